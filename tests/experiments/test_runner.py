"""Experiments are reproducible and resumable, and never corrupt their output directory."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from matplotlib.text import Text
from scipy import stats

import combband as cb
from combband.experiments import csv_reports, plots, result_store, runner
from combband.experiments.config import build_experiment, read_config
from combband.experiments.grid import CellNames
from combband.experiments.style import style

MEANS = [0.2, 0.4, 0.6, 0.8]
EXPERIMENT = f"""
horizon = 200
runs = 4
seed = 3
checkpoints = 5
actions = [{{kind = "MSets", d = 4, m = 2}}]
environments = [{{kind = "Bernoulli", mean_losses = {MEANS}}}]
learners = [{{kind = "OSMD"}}, {{kind = "Thompson"}}]
"""


def parse_csv(data):
    return list(csv.DictReader(data.decode().splitlines()))


def build_run_command(*arguments, setup_code=""):
    code = f"{setup_code}\nfrom combband.cli import main; main()"
    return [sys.executable, "-c", code, "run", *map(str, arguments)]


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("experiment") / "experiment.toml"
    path.write_text(EXPERIMENT)
    return path


@pytest.fixture(scope="module")
def outcomes(config_path):
    return cb.run_experiment(config_path, config_path.parent / "reference")


@pytest.fixture(scope="module")
def reference_directory(config_path, outcomes):
    return config_path.parent / "reference"


@pytest.fixture
def output_directory(reference_directory, tmp_path):
    return shutil.copytree(reference_directory, tmp_path / "copy")


def test_csv_reports_match_simulate(reference_directory):
    runs, summary = (
        parse_csv((reference_directory / name).read_bytes())
        for name in ("regret.csv", "summary.csv")
    )
    for learner in (cb.OSMD(), cb.Thompson()):
        name = type(learner).__name__
        result = cb.simulate(learner, cb.MSets(4, 2), cb.Bernoulli(MEANS), 200, 4, 3, checkpoints=5)
        learner_rows = [row for row in runs if row["learner"] == name]
        assert [float(row["regret"]) for row in learner_rows] == result.regret.ravel().tolist()
        assert [int(row["round"]) for row in learner_rows] == 4 * result.rounds.tolist()
        last = [row for row in summary if row["learner"] == name][-1]
        interval = stats.ttest_1samp(result.regret[:, -1], 0).confidence_interval()
        assert (float(last["low"]), float(last["high"])) == pytest.approx(interval)
        assert (last["bound"], last["theorem"]) == (str(result.bound or ""), result.theorem or "")
    manifest = json.loads((reference_directory / "experiment.json").read_text())
    assert (manifest["format_version"], manifest["settings"]["seed"]) == (1, 3)
    assert manifest["versions"]["numpy"] == np.__version__


def test_resume_after_interrupted_write_gives_identical_files(
    read_files, config_path, reference_directory, tmp_path, monkeypatch
):
    def interrupt_write(descriptor):
        if next(writes) % 2 == 0:
            os.ftruncate(descriptor, 10)
            raise KeyboardInterrupt

    writes = count()
    monkeypatch.setattr(os, "fsync", interrupt_write)
    for file_count in range(len(read_files(reference_directory))):
        with pytest.raises(KeyboardInterrupt):
            cb.run_experiment(config_path, tmp_path)
        assert len(read_files(tmp_path)) == file_count
    cb.run_experiment(config_path, tmp_path)
    assert read_files(tmp_path) == read_files(reference_directory)


@pytest.mark.skipif(os.name != "posix", reason="kills a process group")
def test_parallel_command_resumes_after_sigkill(
    read_files, config_path, reference_directory, tmp_path
):
    kill_on_fifth_write = (
        "import itertools, os; files = itertools.count(1)\n"
        f"os.fsync = lambda _: next(files) == 5 and os.killpg(0, {signal.SIGKILL:d})"
    )
    arguments = config_path, "--out", tmp_path
    killed = subprocess.run(
        build_run_command(*arguments, "--jobs", 2, setup_code=kill_on_fifth_write),
        start_new_session=True,
    )
    assert killed.returncode == -signal.SIGKILL
    resumed = subprocess.run(
        build_run_command(*arguments), capture_output=True, text=True, check=True
    )
    assert "3 of 8 runs done" in resumed.stderr
    assert "osmd.sharp" in resumed.stdout
    assert read_files(tmp_path) == read_files(reference_directory)


def test_cluster_worker_failure_gives_identical_files(
    read_files, config_path, reference_directory, tmp_path
):
    from distributed import Client, LocalCluster, WorkerPlugin

    failure_marker = tmp_path / "lost"

    class FailOncePlugin(WorkerPlugin):
        """Terminate the first worker that starts a third run, discarding its data."""

        started_count = 0

        def transition(self, key, start, finish, **details):
            self.started_count += finish == "executing" and key.startswith("_call")
            if self.started_count == 3:
                with suppress(FileExistsError):
                    failure_marker.touch(exist_ok=False)
                    os._exit(1)

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        with Client(cluster) as client:
            client.register_plugin(FailOncePlugin())
        cb.run_experiment(config_path, tmp_path / "out", scheduler=cluster.scheduler_address)
    assert failure_marker.exists()
    assert read_files(tmp_path / "out") == read_files(reference_directory)


def test_worker_version_mismatch_is_rejected(config_path, tmp_path):
    task = next(runner._create_tasks(build_experiment(read_config(config_path)), None))
    with pytest.raises(ValueError, match="numba is"):
        runner._execute_run(task._replace(versions=task.versions | {"numba": "0.1"}), 0)


def test_settings_mismatch_is_rejected_without_writes(
    read_files, reference_directory, output_directory, tmp_path
):
    other = tmp_path / "other.toml"
    other.write_text(EXPERIMENT.replace("m = 2", "m = 3"))
    with pytest.raises(ValueError, match=r"actions\.m is 3, expected 2"):
        cb.run_experiment(other, output_directory)
    assert read_files(output_directory) == read_files(reference_directory)


def test_modified_data_file_is_rejected(tmp_path):
    (tmp_path / "e.toml").write_text(EXPERIMENT.replace(str(MEANS), '"means.csv"'))
    (tmp_path / "means.csv").write_text("0.1,0.2,0.3,0.4")
    cb.run_experiment(tmp_path / "e.toml", tmp_path / "out")
    (tmp_path / "means.csv").write_text("0.1,0.2,0.3,0.5")
    with pytest.raises(ValueError, match=r"sha256\.means\.csv"):
        cb.run_experiment(tmp_path / "e.toml", tmp_path / "out")


@pytest.mark.parametrize("name", ["regret.csv", "experiment.json"])
def test_unrelated_directory_is_not_modified(config_path, tmp_path, name):
    (tmp_path / name).write_text("[1]")
    with pytest.raises(ValueError, match="Nothing was changed"):
        cb.run_experiment(config_path, tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "[1]")]


def test_only_missing_files_are_written(config_path, reference_directory, output_directory):
    (output_directory / "summary.csv").write_text("my notes")
    (output_directory / "regret.csv").unlink()
    cb.run_experiment(config_path, output_directory)
    assert (output_directory / "summary.csv").read_text() == "my notes"
    assert (output_directory / "regret.csv").read_bytes() == (
        reference_directory / "regret.csv"
    ).read_bytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format_version": 2}, "format version 2"), ({"versions": {}}, "other versions")],
)
def test_version_mismatch_prevents_new_runs(config_path, output_directory, change, message):
    record = output_directory / "experiment.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | change))
    (output_directory / "runs/0-0.json").unlink()
    with pytest.raises(ValueError, match=message):
        cb.run_experiment(config_path, output_directory)
    assert not (output_directory / "runs/0-0.json").exists()


@pytest.mark.parametrize("content", ["", "[1.0]", "{}", "[1, 2, 3, 4, null]"])
def test_corrupt_run_file_is_named_in_error(config_path, output_directory, content):
    (output_directory / "runs/1-2.json").write_text(content)
    with pytest.raises(ValueError, match=r"1-2\.json is corrupt"):
        cb.run_experiment(config_path, output_directory)


def test_locked_directory_is_rejected(config_path, output_directory):
    store_context = result_store.open_result_store(
        output_directory, read_config(config_path).settings
    )
    with store_context, pytest.raises(ValueError, match="Another process"):
        cb.run_experiment(config_path, output_directory)


def test_memory_does_not_grow_with_the_horizon(reference_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "render_regret_plot", lambda *_: b"")  # plots would mask the peak

    def measure_peak_memory(horizon):
        path = tmp_path / f"{horizon}.toml"
        path.write_text(EXPERIMENT.replace("200", str(horizon)).replace("runs = 4", "runs = 1"))
        tracemalloc.start()
        try:
            cb.run_experiment(path, tmp_path / str(horizon))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert (
        measure_peak_memory(300_000) < measure_peak_memory(30_000) + 270_000
    )  # less than a byte a round


@pytest.mark.parametrize("name", ["=1+1", "@x", "'quoted", r"$\frac$ 5%", "_hidden", 'a,"b"'])
def test_names_are_escaped_in_csv_and_plots(outcomes, name):
    renamed = [replace(outcomes[0], names=CellNames(name, name, name))]
    cell = parse_csv(csv_reports.format_regret_csv(renamed))[0]["learner"]
    assert cell[0] not in "=+-@"
    assert cell.removeprefix("'") == name
    with style(math=False):
        figure = plots.create_regret_figure(renamed, name)
        assert not any(text.get_parse_math() for text in figure.findobj(Text))
    assert figure.legends[0].get_texts()[0].get_text() == figure.get_suptitle() == name


def test_single_run_has_no_standard_error_and_renders_to_pdf(outcomes):
    single = [replace(outcomes[0], regret=outcomes[0].regret[:1])]
    assert parse_csv(csv_reports.format_summary_csv(single))[0]["standard_error"] == ""
    assert plots.render_regret_plot(single, r"$\frac$", "pdf").startswith(b"%PDF")


def test_plot_contains_means_and_bound(outcomes):
    curve_axes, bar_axes = plots.create_regret_figure(outcomes, "").axes
    for line, outcome in zip(curve_axes.lines, outcomes, strict=True):
        assert line.get_ydata()[1:] == pytest.approx(outcome.regret.mean(axis=0))
    assert len(curve_axes.collections) == len(outcomes)
    assert [bar.get_width() for bar in bar_axes.patches if not bar.fill] == [
        outcomes[0].tuning.bound
    ]
