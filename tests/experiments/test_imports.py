"""Users' classes in experiments, and progress within a run, on each kind of worker."""

import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest

import combband as cb
from combband.experiments import imports

pytestmark = pytest.mark.usefixtures("stub_plots")

SOURCE = """
import os, time
from dataclasses import dataclass

import numpy as np

import combband as cb
from combband import OSMD


@dataclass
class Noisy:
    scale: float = 1.0
    failing_round: int = 0

    def start(self, actions, horizon, seed=0):
        self.actions, self.rng, self.t = actions, np.random.default_rng(seed), 0
        self.totals = getattr(self, "totals", np.zeros(actions.d))  # needs a new object each run
        return self

    def select(self):
        from my_package.noise import sample_noise

        self.t += 1
        1 / (self.t - self.failing_round)
        return self.actions.best_action(self.totals + self.scale * sample_noise(self.rng))

    def update(self, feedback):
        self.totals += feedback


class Constant:
    def __init__(self, action, **options):
        self.action, self.marker = action, options.get("marker")

    def start(self, actions, horizon, seed=0):
        return self

    def select(self):
        return self.action

    def update(self, feedback):
        if self.marker and not os.path.exists(self.marker):
            time.sleep(0.02)


class Chaser(cb.Adaptive):
    def __init__(self, window):
        super().__init__(lambda t, past, rng: past[-window:].sum(axis=0) / window)
"""
NOISE_SOURCE = "from .sizes import D\ndef sample_noise(rng):\n    return rng.normal(size=D)\n"
MEANS = [0.2, 0.4, 0.6, 0.8]
EXPERIMENT = {
    "horizon": 40,
    "runs": 2,
    "actions": {"kind": "MSets", "d": 4, "m": 2},
    "environments": [{"kind": "Bernoulli", "mean_losses": MEANS}, {"kind": "Chaser", "window": 3}],
    "learners": [{"kind": "Noisy", "scale": 2.0}, {"kind": "OSMD"}],
}


@pytest.fixture
def source_path(tmp_path):
    (tmp_path / "my_package").mkdir()
    (tmp_path / "my_package/noise.py").write_text(NOISE_SOURCE)
    (tmp_path / "my_package/sizes.py").write_text("D = 4")
    (tmp_path / "random.py").write_text(SOURCE)  # must not hide the standard library's module
    return tmp_path / "random.py"


@pytest.fixture
def run_with_import(source_path, tmp_path):
    def run_with_import(experiment=EXPERIMENT, name="out", **options):
        return cb.run_experiment(experiment, tmp_path / name, imports=[source_path], **options)

    return run_with_import


@contextmanager
def open_workers(kind):
    if kind != "dask":
        yield {"jobs": 1 if kind == "serial" else 2}
        return
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster:
        yield {"scheduler": cluster.scheduler_address}


def test_imported_classes_match_simulate(run_with_import, source_path, monkeypatch):
    meta_path = sys.meta_path.copy()
    outcomes = run_with_import()
    assert sys.meta_path == meta_path
    assert "my_package" not in sys.modules
    assert [outcome.tuning.theorem for outcome in outcomes] == [None, "osmd.sharp", None, None]
    assert "osmd.sharp" in (source_path.parent / "out/tunings.csv").read_text()
    monkeypatch.setattr(sys, "path", [*sys.path, str(source_path.parent)])
    classes = runpy.run_path(source_path)
    for index, environment in (0, cb.Bernoulli(MEANS)), (2, classes["Chaser"](3)):
        expected = cb.simulate(classes["Noisy"](2.0), cb.MSets(4, 2), environment, 40)
        assert np.array_equal(outcomes[index].regret[:1], expected.regret)


@pytest.mark.parametrize("kind", ["serial", "processes", "dask"])
def test_workers_run_the_snapshot_and_report_progress(run_with_import, tmp_path, read_files, kind):
    run_with_import(name="expected")
    counts, marker = [], tmp_path / "marker"
    # Each round is slow until progress within a run has been reported.
    learner = {"kind": "Constant", "action": [1, 1, 0, 0], "marker": marker}
    slow = EXPERIMENT | {"horizon": 1000, "environments": {"kind": "Hard"}, "learners": learner}

    def record_progress(count, total):
        counts.append(count)
        if count % 1:
            marker.touch()

    with open_workers(kind) as options:
        run_with_import(slow, "slow", progress=record_progress, **options)
        run_with_import(
            progress=lambda *_: (tmp_path / "my_package/sizes.py").unlink(missing_ok=True),
            **options,
        )
    assert read_files(tmp_path / "out") == read_files(tmp_path / "expected")
    assert counts == sorted(counts)
    assert (counts[0], counts[-1]) == (0, 2)
    assert any(count % 1 for count in counts)


@pytest.mark.parametrize("name", ["random.py", "my_package/sizes.py"])
def test_edit_is_detected_and_takes_effect(run_with_import, tmp_path, read_files, name):
    old_regret, old_files = run_with_import()[0].regret, read_files(tmp_path / "out")
    path = tmp_path / name
    path.write_text(
        path.read_text().replace("+= feedback", "-= feedback").replace("D = 4", "D = 1")
    )
    with pytest.raises(ValueError, match=r"imported code has changed: imports\.Noisy"):
        run_with_import()
    assert read_files(tmp_path / "out") == old_files
    assert not np.array_equal(run_with_import(name="new")[0].regret, old_regret)


def test_thread_with_edited_code_waits_for_the_active_run(source_path):
    old = [imports.read_imported_file(source_path)]
    source_path.write_text("IS_EDITED = True")
    with ThreadPoolExecutor(1) as pool:
        with imports.use_imported_files(old):
            future = pool.submit(
                imports.load_imported_files, [imports.read_imported_file(source_path)]
            )
            assert not wait([future], timeout=0.2).done
            assert hasattr(sys.modules[old[0].main.name], "Noisy")
        assert future.result()[0].IS_EDITED
    imports.unload_imported_files()


def test_learner_that_failed_can_be_corrected_in_the_same_directory(run_with_import):
    run_with_import(EXPERIMENT | {"learners": {"kind": "OSMD"}})
    learners = [{"kind": "Noisy", "failing_round": 3}, {"kind": "OSMD"}]
    message = r"Run 0 of MSets, Bernoulli, Noisy: .*random\.py, line 25: ZeroDivisionError"
    with pytest.raises(ValueError, match=message):
        run_with_import(EXPERIMENT | {"learners": learners})
    counts = []
    run_with_import(progress=lambda count, total: counts.append((count, total)))
    assert counts[0] == (4, 8)


@pytest.mark.parametrize(
    ("suffix", "learner", "message"),
    [
        ("", {"kind": "Noisy", "scal": 1}, "Did you mean 'scale'"),
        ("", {"kind": "Constant"}, "'action' is missing"),
        ("", {"kind": "Chaser"}, "no kind 'Chaser'"),
        ("", {"kind": "Constant", "action": [1, 1, 1, 0]}, "Run 0 of .* round 1, Constant"),
        ("class OSMD(Noisy): pass", {"kind": "OSMD"}, "and combband define OSMD"),
        ("Noisy.feedback = 'all'", {"kind": "Noisy"}, "feedback must be one of"),
        ("Noisy.start = lambda self: self", {"kind": "Noisy"}, "Run 0 of .* positional"),
        ("import absent_module", {"kind": "Noisy"}, r"line \d+: ModuleNotFoundError"),
        ("def (", {"kind": "Noisy"}, "not valid Python"),
    ],
)
def test_invalid_import_is_reported(run_with_import, source_path, suffix, learner, message):
    source_path.write_text(SOURCE + suffix)
    with pytest.raises(ValueError, match=message):
        run_with_import(EXPERIMENT | {"learners": learner})


def test_experiment_alone_executes_no_code(source_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=r"no kind 'Chaser'.*--import"):
        cb.run_experiment(EXPERIMENT, "out")


def test_command_imports_a_file(source_path, tmp_path):
    (tmp_path / "e.toml").write_text(
        'horizon = 10\nruns = 1\nactions = {kind = "MSets", d = 2, m = 1}\n'
        'environments = {kind = "Bernoulli", mean_losses = [0, 1]}\n'
        'learners = {kind = "Constant", action = [0, 1]}'
    )
    arguments = "run", tmp_path / "e.toml", "--out", tmp_path / "out", "--import", source_path
    output = subprocess.check_output([sys.executable, "-m", "combband", *arguments], text=True)
    assert output.splitlines()[1].split() == ["MSets", "Bernoulli", "Constant", "10.0", "-", "-"]
