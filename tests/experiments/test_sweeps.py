"""Sweeps, experiments given as dicts, and results as data frames."""

import numpy as np
import pandas as pd
import pytest

import combband as cb
from combband.experiments import plots, sweep_reports
from combband.experiments.config import read_config

pytestmark = pytest.mark.usefixtures("stub_plots")

ETAS = [1.0, 0.01, 0.1]
EXPERIMENT = {
    "horizon": 100,
    "runs": 3,
    "checkpoints": {"log": 3},
    "actions": {"kind": "MSets", "d": 4, "sweep": {"m": range(1, 3)}},
    "environments": {"kind": "Hard", "actions": ["MSets"], "gap": None},
    "learners": [{"kind": "OSMD", "sweep": {"eta": np.array(ETAS)}}, {"kind": "Thompson"}],
}
EXPERIMENT_TOML = f"""
horizon = 100
runs = 3
checkpoints.log = 3
actions = {{kind = "MSets", d = 4, sweep.m = [1, 2]}}
environments = {{kind = "Hard", actions = ["MSets"]}}
learners = [{{kind = "OSMD", sweep.eta = {ETAS}}}, {{kind = "Thompson"}}]
"""


def compute_final_regret(learner, m):
    return cb.simulate(learner, cb.MSets(4, m), cb.Hard(), 100, 3).regret[:, -1].mean()


def test_dict_and_toml_give_the_same_files(tmp_path, read_files):
    (tmp_path / "e.toml").write_text(EXPERIMENT_TOML)
    cb.run_experiment(tmp_path / "e.toml", tmp_path / "toml")
    cb.run_experiment(EXPERIMENT, tmp_path / "dict")
    assert read_files(tmp_path / "dict") == read_files(tmp_path / "toml")


def test_frame_and_sweep_table_match_simulate(tmp_path):
    frame = cb.run_experiment(EXPERIMENT, tmp_path).to_frame()
    stored = pd.read_csv(tmp_path / "regret.csv")
    pd.testing.assert_frame_equal(frame.drop(columns=["actions.m", "learner.eta"]), stored)
    assert frame["round"].unique().tolist() == [1, 10, 100]
    means = frame[frame["round"] == 100].groupby(["actions.m", "learner.eta"]).regret.mean()
    expected = {(m, eta): compute_final_regret(cb.OSMD(eta=eta), m) for m in (1, 2) for eta in ETAS}
    assert means.to_dict() == pytest.approx(expected)
    table = pd.read_csv(tmp_path / "sweep.csv").query("parameter == 'learner.eta'")
    assert table["mean"].tolist() == pytest.approx(list(expected.values()))
    assert table.learner.tolist()[:3] == ["OSMD (eta=1)", "OSMD (eta=0.01)", "OSMD (eta=0.1)"]


def test_figure_plots_final_regret_against_each_parameter(tmp_path):
    outcomes = cb.run_experiment(EXPERIMENT, tmp_path)
    figure = sweep_reports.create_sweep_figure(outcomes, read_config(EXPERIMENT).grid, "")
    m_axes, eta_axes, _ = figure.axes
    assert [axes.get_xscale() for axes in figure.axes] == ["linear", "log", "log"]
    assert (m_axes.get_xlabel(), eta_axes.get_xlabel()) == ("m", "eta")
    expected = [[m, compute_final_regret(cb.Thompson(), m)] for m in (1, 2)]
    assert m_axes.lines[-1].get_xydata() == pytest.approx(np.array(expected))
    curve, reference = eta_axes.lines
    assert reference.get_ydata()[0] == pytest.approx(expected[0][1])
    expected = [[eta, compute_final_regret(cb.OSMD(eta=eta), 1)] for eta in sorted(ETAS)]
    assert curve.get_xydata() == pytest.approx(np.array(expected))
    assert plots.create_regret_figure(outcomes[:1], "").axes[0].get_xscale() == "log"


def test_text_values_are_categories_and_render_verbatim(tmp_path, monkeypatch):
    monkeypatch.undo()
    learner = {"kind": "OSMD", "name": r"$\frac$", "sweep": {"tuning": ["best", "original"]}}
    experiment = EXPERIMENT | {"runs": 1, "actions": {"kind": "MSets", "d": 4, "m": 1}}
    cb.run_experiment(experiment | {"learners": learner}, tmp_path)
    assert (tmp_path / "sweep.pdf").read_bytes().startswith(b"%PDF")
    assert pd.read_csv(tmp_path / "sweep.csv").value.tolist() == ["best", "original"]


def test_order_of_swept_keys_does_not_change_the_cells():
    sweep = {"eta": [0.1, 0.2], "beta": [3, 4]}
    first, second = (
        read_config(EXPERIMENT | {"learners": {"kind": "FTPL", "sweep": dict(items)}}).grid
        for items in (sweep.items(), reversed(sweep.items()))
    )
    assert first.cell_names == second.cell_names
    assert len(first.cell_names) == 8


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"eta": [0.1, 0.2]}, r"write sweep\.eta = "),
        ({"sweep": {"eta": 0.1}}, "a list of values"),
        ({"sweep": {"eta": []}}, "a list of values"),
        ({"sweep": {"eta": [1, 1.0]}}, "repeated value"),
        ({"sweep": {"etta": [1]}}, "Did you mean 'eta'"),
        ({"sweep": {"eta": [1, -1]}}, r"OSMD \(eta=-1\).*positive"),
        ({"sweep": {"kind": ["FTPL"]}}, "cannot be swept"),
        ({"sweep": {"eta": [1]}, "eta": 1}, "both set and swept"),
        ({"sweep": dict.fromkeys("abcd", range(100))}, "the limit is 10,000"),
        ({"sweeps": {"eta": [1]}}, "Did you mean 'sweep'"),
        ({"eta": pd.Series([1.0])}, "got Series"),
        ({"kind": cb.OSMD}, "Give a kind by its name"),
    ],
)
def test_invalid_entry_is_rejected_before_any_write(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        cb.run_experiment(EXPERIMENT | {"learners": {"kind": "OSMD"} | keys}, tmp_path / "out")
    assert not (tmp_path / "out").exists()
