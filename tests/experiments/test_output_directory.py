"""Which output directories are accepted, including those that release 0.1.0 wrote."""

import csv
import json
import shutil
from dataclasses import asdict
from pathlib import Path

import networkx as nx
import pytest

import combband as cb
from combband.experiments import csv_reports, result_store
from combband.experiments.grid import CellNames
from combband.experiments.outcomes import Outcome
from combband.paper import build

FORMAT1 = Path(__file__).parent / "format1"
EXPERIMENT = FORMAT1 / "experiment.toml"


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def test_finished_version_1_directory_loads_all_results(read_files, tmp_path):
    directory = shutil.copytree(FORMAT1 / "finished", tmp_path / "out")
    outcomes = cb.run_experiment(EXPERIMENT, directory)
    assert [
        (*outcome.names, str(run), str(t), str(regret))
        for outcome in outcomes
        for run, curve in enumerate(outcome.regret.tolist())
        for t, regret in zip(outcome.rounds.tolist(), curve, strict=True)
    ] == [tuple(row.values()) for row in read_rows(directory / "regret.csv")]
    osmd = read_rows(directory / "tunings.csv")[0]
    assert outcomes[0].tuning.theorem == osmd["theorem"]
    assert outcomes[0].tuning.bound == pytest.approx(float(osmd["bound"]))
    assert read_files(directory) == read_files(FORMAT1 / "finished")


def test_unfinished_version_1_directory_stays_readable(read_files, tmp_path):
    directory = shutil.copytree(FORMAT1 / "unfinished", tmp_path / "out")
    with pytest.raises(ValueError, match=r"other versions: .* Nothing is added .* readable"):
        cb.run_experiment(EXPERIMENT, directory)
    assert read_files(directory) == read_files(FORMAT1 / "unfinished")
    runs = [json.loads(path.read_bytes()) for path in (directory / "runs").iterdir()]
    assert list(map(len, runs)) == [5, 5, 5]


def test_seeded_runs_match_released_results(tmp_path):
    stored = shutil.copytree(FORMAT1 / "finished", tmp_path / "stored")
    old, new = (cb.run_experiment(EXPERIMENT, path) for path in (stored, tmp_path / "new"))
    for expected, actual in zip(old, new, strict=True):
        assert actual.regret == pytest.approx(expected.regret, abs=1e-12)


@pytest.mark.parametrize(
    "name", [".DS_Store", "._.DS_Store", "Thumbs.db", "desktop.ini", "Desktop.ini", ".gitkeep"]
)
def test_metadata_files_are_accepted_and_preserved(tmp_path, name):
    (tmp_path / name).write_bytes(b"metadata")
    with result_store.open_result_store(tmp_path, {}) as output:
        assert output.has_file("experiment.json")
    assert (tmp_path / name).read_bytes() == b"metadata"


@pytest.mark.parametrize("name", ["notes.txt", ".bashrc"])
def test_unrelated_file_is_named_in_error(tmp_path, name):
    (tmp_path / ".DS_Store").touch()
    (tmp_path / name).touch()
    with pytest.raises(ValueError, match=f"contains '{name}' but no experiment"):
        cb.run_experiment(EXPERIMENT, tmp_path)


def test_paper_build_accepts_metadata_files(tmp_path):
    (tmp_path / ".DS_Store").touch()
    build.make(tmp_path, quick=True, figures=["bounds"])
    assert (tmp_path / "figures" / "bounds.csv").exists()


def test_finished_version_1_directory_opens_if_its_input_is_now_rejected(read_files, tmp_path):
    directory = shutil.copytree(FORMAT1 / "both_ways", tmp_path / "copy")
    path, output_directory = directory / "experiment.toml", directory / "finished"
    with pytest.raises(ValueError, match="directed = false"):
        cb.run_experiment(path, tmp_path / "new")
    with pytest.warns(UserWarning, match="returned as stored.*both directions"):
        (outcome,) = cb.run_experiment(path, output_directory)
    expected_regret = [float(row["regret"]) for row in read_rows(output_directory / "regret.csv")]
    assert outcome.regret.ravel().tolist() == expected_regret
    assert outcome.names == ("SpanningTrees", "Bernoulli", "OSMD")
    # The release read the six rows as parallel edges.
    actions = cb.SpanningTrees(nx.MultiGraph(2 * [(0, 1), (1, 2), (0, 2)]))
    assert asdict(outcome.tuning) == pytest.approx(asdict(cb.OSMD().tune(actions, 50)))
    assert read_files(directory) == read_files(FORMAT1 / "both_ways")

    (directory / "both_ways.csv").write_text("source,target,loss\na,b,0.1\nb,a,0.1\n")
    with pytest.raises(ValueError, match=r"sha256\.both_ways\.csv"):
        cb.run_experiment(path, output_directory)


def test_stored_tunings_round_trip(tmp_path):
    learners = {"=1": cb.Exp3(), "é": cb.FTPL(), "007": cb.OSMD(), "'a": cb.Thompson()}
    names = [CellNames("1/2", "", name) for name in learners]
    tunings = [learner.tune(cb.MSets(4, 2), 1000) for learner in learners.values()]
    outcomes = [Outcome(n, None, None, t) for n, t in zip(names, tunings, strict=True)]
    (tmp_path / "tunings.csv").write_bytes(csv_reports.format_tunings_csv(outcomes))
    assert csv_reports.read_tunings(tmp_path / "tunings.csv", names) == tunings
    (tmp_path / "tunings.csv").write_text("my\nnotes")
    with pytest.raises(ValueError, match=r"tunings\.csv is corrupt"):
        csv_reports.read_tunings(tmp_path / "tunings.csv", names)
