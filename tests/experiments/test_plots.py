"""`plot_regret`, on results that need no learner to run."""

from dataclasses import replace

import numpy as np
import pytest

import combband as cb
from combband.simulation.simulator import SimulationResult

RESULT = SimulationResult(
    np.array([5, 10]), np.array([[1.0, 2], [3, 6]]), cb.OSMD().tune(cb.MSets(4, 2), 10)
)


def test_figure_has_mean_curve_verbatim_label_and_width(tmp_path):
    figure = cb.plot_regret({r"$\frac$": RESULT}, tmp_path / "a.svg", bounds=False, width=3)
    (axes,) = figure.axes
    assert axes.lines[0].get_xydata().tolist() == [[0, 0], [5, 2], [10, 4]]
    assert figure.legends[0].get_texts()[0].get_text() == r"$\frac$"
    assert 'width="216pt"' in (tmp_path / "a.svg").read_text()


def test_invalid_plot_arguments_are_rejected(tmp_path):
    with pytest.raises(TypeError, match="by name"):
        cb.plot_regret(RESULT)
    with pytest.raises(ValueError, match="one horizon"):
        cb.plot_regret({"a": RESULT, "b": replace(RESULT, rounds=np.array([5, 9]))})
    with pytest.raises(ValueError, match="must end in"):
        cb.plot_regret({"a": RESULT}, tmp_path / "a.doc")
