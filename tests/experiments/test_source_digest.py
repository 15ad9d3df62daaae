"""The source digest, and the edits that stop an experiment or the paper from resuming."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import combband as cb
from combband._utils.source_digest import compute_source_digest


@pytest.fixture
def package(tmp_path, monkeypatch):
    directory = tmp_path / "digested"
    (directory / "a" / "b").mkdir(parents=True)
    for name in "__init__.py", "top.py", "a/__init__.py", "a/b/deep.py":
        (directory / name).write_bytes(b"x = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield directory
    sys.modules.pop("digested", None)


def test_edits_and_moves_at_any_depth_change_the_digest(package):
    digests = [compute_source_digest(["digested"])]
    (package / "a/b/deep.py").write_text("x = 2\n")
    digests.append(compute_source_digest(["digested"]))
    (package / "a/b/deep.py").rename(package / "a/deep.py")
    digests.append(compute_source_digest(["digested"]))
    assert len(set(digests)) == 3


def test_digest_ignores_line_endings_editor_files_and_excluded_modules(package):
    expected = compute_source_digest(["digested"], exclude=["digested.a"])
    (package / "top.py").write_bytes(b"x = 1\r\n")
    (package / "._top.py").write_bytes(b"\xff")
    (package / "a/b/deep.py").write_text("x = 2\n")
    assert compute_source_digest(["digested"], exclude=["digested.a"]) == expected


@pytest.mark.parametrize("name", ["digested.missing", "digested.empty"])
def test_unmatched_module_name_raises_error(package, name):
    (package / "empty" / "__pycache__").mkdir(parents=True)
    with pytest.raises(ModuleNotFoundError, match=name):
        compute_source_digest([name])
    with pytest.raises(ModuleNotFoundError, match=name):
        compute_source_digest(["digested"], exclude=[name])


def test_digest_changes_with_each_module_that_affects_results(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(cb.__file__).parent, tmp_path / "combband", ignore=ignore)
    code = """
import json, sys
from combband.experiments.result_store import get_versions
from combband.paper.build import compute_code_version

changes = {}
for name in sys.argv[1:]:
    before = get_versions.__wrapped__(), compute_code_version.__wrapped__()
    with open(f"combband/{name}", "a") as file:
        file.write("# edited")
    after = get_versions.__wrapped__(), compute_code_version.__wrapped__()
    changes[name] = [after[0] != before[0], after[1] != before[1]]
print(json.dumps(changes))
"""
    affect_runs = [
        *("projection/refinement.py", "symbolic.py", "inputs.py", "io/tables.py", "new.py"),
        *("experiments/config.py", "experiments/runner.py", "prover/syntax/parser.py"),
    ]
    affect_only_the_paper = ["experiments/style.py", "proofs/setting.py", "numerics/audit.py"]
    command = sys.executable, "-c", code, *affect_runs, *affect_only_the_paper
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == {
        name: [name in affect_runs, True] for name in affect_runs + affect_only_the_paper
    }
