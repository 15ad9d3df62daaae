"""Publication-quality regret plots. User-supplied names are rendered verbatim."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from combband.experiments.grid import CellNames
from combband.experiments.outcomes import Outcome
from combband.experiments.statistics import CONFIDENCE, summarise_samples
from combband.experiments.style import BOUND, GREY, WIDTH, band, line, rendered, style
from combband.io.encoding import FilePath
from combband.simulation.simulator import SimulationResult

_FILE_FORMATS = ("pdf", "png", "svg")


def plot_regret(
    results: Mapping[str, SimulationResult],
    path: FilePath | None = None,
    *,
    title: str = "",
    bounds: bool = True,
    width: float = WIDTH,
) -> Figure:
    """Plot mean regret against the round, with a pointwise 95% confidence band.

    Parameters
    ----------
    results
        The results of `simulate`, by legend label. All must have the same horizon.
    path
        A .pdf, .png or .svg file to write. By default nothing is written.
    title
        The figure's title.
    bounds
        Whether to add a panel that compares the final regrets with the proved bounds.
    width
        The figure's width, in inches.

    Returns
    -------
    matplotlib.figure.Figure
        The figure, which is not registered with pyplot.

    Raises
    ------
    TypeError
        If `results` is not a non-empty mapping of simulation results.
    ValueError
        If the horizons differ, or `path` has another extension.
    """
    if not (isinstance(results, Mapping) and results) or not all(
        isinstance(result, SimulationResult) for result in results.values()
    ):
        raise TypeError('plot_regret takes results by name, as in {"OSMD": simulate(...)}.')
    if len(horizons := {int(result.rounds[-1]) for result in results.values()}) > 1:
        raise ValueError(f"The results must have one horizon, got {sorted(horizons)}.")
    file_format = "pdf" if path is None else Path(path).suffix[1:].lower()
    if file_format not in _FILE_FORMATS:
        raise ValueError(f"The figure's file must end in .pdf, .png or .svg, got {path}.")
    outcomes = [
        Outcome(CellNames("", "", str(name)), result.rounds, result.regret, result.tuning)
        for name, result in results.items()
    ]
    with style(math=False):
        figure = create_regret_figure(outcomes, title, bounds, width)
        if path is not None:
            Path(path).write_bytes(rendered(figure, file_format))
    return figure


def render_regret_plot(outcomes: Sequence[Outcome], title: str, file_format: str) -> bytes:
    """Return the regret figure as the contents of a "pdf", "png" or "svg" file."""
    with style(math=False):
        return rendered(create_regret_figure(outcomes, title), file_format)


def create_regret_figure(
    outcomes: Sequence[Outcome], title: str, bounds: bool = True, width: float = WIDTH
) -> Figure:
    """Return a figure with one row for each action set and environment.

    A row has the regret curves, and a separate panel with the final regrets and the bounds: a bound
    is often many times the regret, so on one linear scale it would flatten the curves.
    """
    panels: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        panels.setdefault(outcome.names[:2], []).append(outcome)
    learners = list(dict.fromkeys(outcome.names.learner for outcome in outcomes))
    labels = [fill(name, 28) for name in learners]
    label_height = 0.2 * max(1 + label.count("\n") for label in labels)  # in inches
    panel_height = max(2.1, 0.9 + label_height * len(labels) * bounds)
    legend_column_count = 3 if width >= 5.5 else 2 if max(map(len, learners)) < 16 else 1
    legend_height = label_height * math.ceil((len(labels) + 1 + bounds) / legend_column_count)
    figure = Figure(figsize=(width, panel_height * len(panels) + legend_height + 0.4))
    width_ratios = [3, 2] if bounds else [1]
    rows = figure.subplots(len(panels), len(width_ratios), squeeze=False, width_ratios=width_ratios)
    for (curve_axes, *bar_axes), (heading, panel) in zip(rows, panels.items(), strict=True):
        handles: list[Any] = _plot_curves(curve_axes, panel)
        curve_axes.set_title(fill(": ".join(filter(None, heading)), 50), loc="left")
        if bounds:
            _plot_final_regret(bar_axes[0], panel, labels)
    run_counts = {len(outcome.regret) for outcome in outcomes}
    if max(run_counts) > 1:
        handles.append(Patch(color=GREY, alpha=0.25, linewidth=0))
        run_count_suffix = (
            f" of {max(run_counts)} runs"
            if len(run_counts) == 1 and legend_column_count == 3
            else ""
        )
        labels.append(f"{CONFIDENCE:.0%} band of the mean{run_count_suffix}")
    if bounds and any(outcome.tuning.bound is not None for outcome in outcomes):
        handles.append(Patch(edgecolor=GREY, fill=False, **BOUND))
        labels.append("Proved bound")
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_column_count)
    if title:
        figure.suptitle(fill(title, int(14 * width)))
    return figure


def _plot_curves(axes: Axes, panel: Sequence[Outcome]) -> list[Line2D]:
    """Plot mean regret, on logarithmic axes if most checkpoints are early."""
    horizon = panel[0].rounds[-1]
    is_log_scaled = all(np.median(outcome.rounds) < horizon / 5 for outcome in panel)
    first = int(is_log_scaled)  # round 0 has no position on a log axis
    curves = [
        band(axes, [0, *o.rounds][first:], np.pad(o.regret, ((0, 0), (1, 0)))[:, first:], **line(k))
        for k, o in enumerate(panel)
    ]
    if is_log_scaled:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:,.0f}")  # the default needs mathtext, which is off
        axes.xaxis.set_minor_formatter("")
        if max(outcome.regret.max() for outcome in panel) > 10:
            axes.set_yscale("symlog", linthresh=1, linscale=0.5)  # regret may be 0 or negative
            axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.autoscale(axis="y")  # else the margins of the linear scale remain
    else:
        axes.locator_params(axis="x", nbins=5)
    first_round = min(outcome.rounds[0] for outcome in panel) if is_log_scaled else 0
    axes.set(xlabel="Round", ylabel="Regret", xlim=(first_round, horizon))
    return curves


def _plot_final_regret(axes: Axes, panel: Sequence[Outcome], labels: Sequence[str]) -> None:
    for k, outcome in enumerate(panel):
        mean, _, low, _ = summarise_samples(outcome.regret[:, -1])
        colour = line(k)["color"]
        axes.barh(k, mean, 0.6, xerr=mean - low, color=colour, error_kw={"linewidth": 0.8})
        if outcome.tuning.bound is not None:
            axes.barh(k, outcome.tuning.bound, 0.6, edgecolor=colour, fill=False, **BOUND)
    axes.set_yticks(range(len(panel)), labels)
    axes.set(xlabel=f"Regret at round {panel[0].rounds[-1]:,}", ylim=(len(panel) - 0.4, -0.6))
    axes.grid(False, axis="y")
    axes.locator_params(axis="x", nbins=4)
