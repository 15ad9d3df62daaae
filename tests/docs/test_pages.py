"""The tutorials and the README print what they show. Each runs in an empty directory."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r'^```(\w+)(?: title="(.*)")?\n((?s:.*?))^```$', re.MULTILINE)
SHELL_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
DOCTEST_FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_console_block(block):
    shell_function = f'combband() {{ {shlex.quote(sys.executable)} -m combband "$@"; }}\n'
    script = shell_function + "".join(SHELL_COMMAND.findall(block))
    process = subprocess.run(["bash", "-c", script], capture_output=True, encoding="utf-8")
    output_matches = doctest.OutputChecker().check_output(
        SHELL_COMMAND.sub("", block), process.stdout, DOCTEST_FLAGS
    )
    assert output_matches, f"{block}\nprinted\n{process.stdout}{process.stderr}"


def run_pycon_block(block, namespace):
    session, report = doctest.DocTestParser().get_doctest(block, namespace, "page", None, 0), []
    result = doctest.DocTestRunner(optionflags=DOCTEST_FLAGS).run(
        session, out=report.append, clear_globs=False
    )
    assert result.attempted
    assert not result.failed, "".join(report)
    namespace.update(session.globs)


def run_page(text):
    namespace = {}
    for language, title, block in CODE_BLOCK.findall(text):
        if title:
            Path(title).write_text(block, encoding="utf-8")
        elif language == "console":
            run_console_block(block)
        else:
            assert language == "pycon", f"A {language} block cannot be checked."
            run_pycon_block(block, namespace)


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("page", "output_file", "expected_prefix"),
    [
        ("correct-a-lemma", "lemma.json", b"{"),
        ("find-a-false-lemma", "report.html", b"<!doctype html>"),
        ("routes-on-a-network", "routes.csv", b"source,target"),
        ("compare-learners", "column.pdf", b"%PDF"),
    ],
)
def test_tutorial_output(page, output_file, expected_prefix):
    run_page((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"))
    assert Path(output_file).read_bytes().startswith(expected_prefix)


@pytest.mark.parametrize("page", ["```console\n$ echo 1\n2\n```", "```pycon\n>>> 1\n2\n```"])
def test_incorrect_output_is_detected(page):
    with pytest.raises(AssertionError):
        run_page(page)


def test_readme_python_blocks():
    readme, namespace = (ROOT / "README.md").read_text(encoding="utf-8"), {}
    blocks = [block for language, _, block in CODE_BLOCK.findall(readme) if language == "python"]
    assert blocks
    for block in blocks:
        exec(block, namespace)
        # A comment that is a quoted word gives the value of its line.
        for code, value in re.findall(r'^(\S.*?)  # "(\w+)"$', block, re.MULTILINE):
            assert eval(code, namespace) == value


def test_readme_verify_output():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    [block] = [block for language, _, block in CODE_BLOCK.findall(readme) if language == "console"]
    assert block.startswith("$ combband verify")
    run_console_block(block)
