"""Extending an experiment computes only the missing runs, and gives the files of a fresh run."""

import os
import shutil
from itertools import count

import pytest

import combband as cb
from combband.experiments import runner

pytestmark = pytest.mark.usefixtures("stub_plots")

BERNOULLI, HARD = {"kind": "Bernoulli", "mean_losses": [0.2, 0.4, 0.6, 0.8]}, {"kind": "Hard"}
OSMD, THOMPSON = {"kind": "OSMD"}, {"kind": "Thompson"}
BASE = {
    "horizon": 60,
    "runs": 2,
    "checkpoints": 3,
    "actions": [{"kind": "MSets", "d": 4, "m": 2}],
    "environments": [BERNOULLI],
    "learners": [OSMD, THOMPSON],
}
SWEEP = {"kind": "OSMD", "sweep": {"eta": [0.1, 0.3]}}
# The stored cells get the indices 1 and 0, so each takes the file names of the other.
EXTENDED = BASE | {"title": "T", "environments": [BERNOULLI, HARD], "learners": [THOMPSON, OSMD]}


@pytest.fixture
def executed_runs(monkeypatch):
    runs, execute_run = [], runner._execute_run
    monkeypatch.setattr(
        runner, "_execute_run", lambda *call: runs.append(call) or execute_run(*call)
    )
    return runs


@pytest.mark.parametrize(
    ("change", "missing_count"),
    [
        ({"title": "New"}, 0),
        ({"runs": 3}, 2),
        ({"learners": [THOMPSON, OSMD]}, 0),
        ({"learners": [SWEEP, OSMD, THOMPSON]}, 4),
        ({"environments": [HARD, BERNOULLI]}, 4),
        ({"actions": [{"kind": "AtMost", "d": 4, "m": 1}, *BASE["actions"]]}, 4),
        (EXTENDED | {"runs": 3}, 8),
    ],
)
def test_extension_matches_fresh_run(tmp_path, read_files, executed_runs, change, missing_count):
    cb.run_experiment(BASE, tmp_path / "extended")
    executed_runs.clear()
    cb.run_experiment(BASE | change, tmp_path / "extended")
    assert len(executed_runs) == missing_count
    cb.run_experiment(BASE | change, tmp_path / "fresh")
    assert read_files(tmp_path / "extended") == read_files(tmp_path / "fresh")


def test_sweep_is_extended_with_more_values(tmp_path, executed_runs):
    cb.run_experiment(BASE | {"learners": SWEEP}, tmp_path)
    cb.run_experiment(BASE | {"learners": SWEEP | {"sweep": {"eta": [0.1, 0.2, 0.3]}}}, tmp_path)
    assert [task.cell.learner.eta for task, _ in executed_runs] == [0.1, 0.3, 0.1, 0.3, 0.2, 0.2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runs": 1}, "runs is 1, expected at least 2"),
        ({"seed": 1}, "seed is 1, expected 0"),
        ({"horizon": 61}, "horizon is 61"),
        ({"checkpoints": {"log": 3}}, "checkpoints is"),
        ({"learners": [OSMD]}, r"Thompson, but .* no such combination.*1-\*\.json"),
        ({"learners": [OSMD | {"eta": 0.5}, THOMPSON]}, r"learner\.eta is 0\.5, expected unset"),
        ({"environments": BERNOULLI | {"mean_losses": [0, 0.4, 0.6, 0.8]}}, "mean_losses.1 is 0"),
    ],
)
def test_change_to_stored_runs_is_rejected_without_writes(tmp_path, read_files, change, message):
    cb.run_experiment(BASE, tmp_path)
    expected = read_files(tmp_path)
    with pytest.raises(ValueError, match=message):
        cb.run_experiment(BASE | change, tmp_path)
    assert read_files(tmp_path) == expected


def test_cell_without_stored_runs_may_change(tmp_path, read_files):
    cb.run_experiment(BASE | {"learners": [SWEEP, OSMD, THOMPSON]}, tmp_path / "changed")
    for path in (tmp_path / "changed" / "runs").glob("[01]-*.json"):
        path.unlink()
    for name in "changed", "fresh":
        cb.run_experiment(BASE, tmp_path / name)
    assert read_files(tmp_path / "changed") == read_files(tmp_path / "fresh")


@pytest.mark.parametrize("name", ["2-0.json", "0-2.json"])
def test_unrelated_run_file_is_not_adopted(tmp_path, name):
    cb.run_experiment(BASE, tmp_path)
    shutil.copy(tmp_path / "runs/1-0.json", tmp_path / "runs" / name)
    with pytest.raises(ValueError, match=f"{name} is not a run"):
        cb.run_experiment(EXTENDED | {"runs": 3}, tmp_path)


def test_directory_of_other_versions_is_not_extended(tmp_path, read_files):
    cb.run_experiment(BASE, tmp_path)
    manifest = tmp_path / "experiment.json"
    manifest.write_text(manifest.read_text().replace('"source": "', '"source": "0'))
    expected = read_files(tmp_path)
    with pytest.raises(ValueError, match="other versions"):
        cb.run_experiment(EXTENDED, tmp_path)
    assert read_files(tmp_path) == expected


def test_kill_at_any_step_loses_and_mixes_nothing(tmp_path, read_files, executed_runs, monkeypatch):
    class KillSignal(BaseException):
        pass

    def add_kill_point(patch, function_name, remaining_steps):
        function = getattr(os, function_name)

        def call_or_kill(*arguments, **keywords):
            if next(remaining_steps) <= 0:  # later steps fail too, as nothing runs after a kill
                raise KillSignal
            return function(*arguments, **keywords)

        patch.setattr(os, function_name, call_or_kill)

    # The process that resumes may itself have another extension.
    final = EXTENDED | {"environments": [HARD, BERNOULLI]}
    expected = {}
    for name, experiment in ("base", BASE), ("extended", EXTENDED), ("final", final):
        cb.run_experiment(experiment, tmp_path / name)
        expected[name] = read_files(tmp_path / name)
    for step_count in count():
        directory = shutil.copytree(tmp_path / "base", tmp_path / str(step_count))
        executed_runs.clear()
        with monkeypatch.context() as patch:
            remaining_steps = count(step_count, -1)
            for function_name in "replace", "unlink", "rmdir", "fsync":
                add_kill_point(patch, function_name, remaining_steps)
            try:
                cb.run_experiment(EXTENDED, directory)
                break
            except KillSignal:
                pass
        files = {name: data for name, data in read_files(directory).items() if name[0] != "."}
        assert any(files.items() <= expected[name].items() for name in ("base", "extended"))
        cb.run_experiment(final, directory)
        assert read_files(directory) == expected["final"]
        assert {task.cell.names.environment for task, _ in executed_runs} == {"Hard"}
    assert step_count > 30
