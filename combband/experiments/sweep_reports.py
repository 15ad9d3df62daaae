"""Final regret against each swept parameter, as a table and as a figure."""

import math
from collections.abc import Sequence
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from combband.experiments.grid import CellNames, Grid, format_value
from combband.experiments.outcomes import Outcome
from combband.experiments.statistics import CONFIDENCE, SampleSummary, summarise_samples
from combband.experiments.style import WIDTH, line, rendered, style
from combband.io.csv_writer import encode_csv

_LOG_SCALE_RATIO = 8  # the least ratio of the largest value to the smallest, on a log axis


class _Panel(NamedTuple):
    """The parameter on the x axis, and the names of what is constant in the panel."""

    actions: str
    environment: str
    field: str  # of `CellNames`
    key: str


type _Series = list[tuple[Any, Outcome]]  # each swept value, with its outcome


def format_sweep_csv(outcomes: Sequence[Outcome]) -> bytes:
    """Return sweep.csv, with the final regret of each cell for each of its swept parameters."""
    rows = (
        (
            *outcome.names,
            parameter,
            value if _is_number(value) else format_value(value),
            *map(float, summarise_samples(outcome.regret[:, -1])),
            outcome.tuning.bound,
        )
        for outcome in outcomes
        for parameter, value in outcome.parameters.items()
    )
    header = [*CellNames._fields, "parameter", "value", *SampleSummary._fields, "bound"]
    return encode_csv(header, rows)


def render_sweep_plot(
    outcomes: Sequence[Outcome], grid: Grid, title: str, file_format: str
) -> bytes:
    """Return the sweep figure as the contents of a "pdf" or "png" file."""
    with style(math=False):
        return rendered(create_sweep_figure(outcomes, grid, title), file_format)


def create_sweep_figure(outcomes: Sequence[Outcome], grid: Grid, title: str) -> Figure:
    """Return a figure with a panel for each swept parameter, action set and environment.

    A panel has a curve for each learner. If it sweeps a learner's parameter, the learners that
    have no sweep are horizontal lines.
    """
    panels: dict[_Panel, dict[str, _Series]] = {}
    references: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in outcomes:
        variants = grid.get_variants(outcome.names)
        if not variants["learner"].swept_values:
            references.setdefault(outcome.names[:2], []).append(outcome)
        for field, variant in variants.items():
            for key, value in variant.swept_values.items():
                names = outcome.names._replace(**{field: variant.format_name(key)})
                curves = panels.setdefault(_Panel(*names[:2], field, key), {})
                curves.setdefault(names.learner, []).append((value, outcome))

    column_count = min(len(panels), 2)
    row_count = math.ceil(len(panels) / column_count)
    figure, label_indices = Figure(), dict[str, int]()
    handles: dict[tuple[str, bool], Line2D] = {}  # by label, and whether it is a horizontal line

    def get_line_properties(label: str) -> dict[str, Any]:
        """Return a colour and marker that are the same in every panel."""
        return line(label_indices.setdefault(label, len(label_indices))) | {"markevery": 1}

    for panel_number, (panel, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(row_count, column_count, panel_number)
        positions = _set_up_x_axis(axes, [value for s in curves.values() for value, _ in s])
        for label, series in curves.items():
            handles[label, False] = _plot_series(
                axes, series, positions, get_line_properties(label)
            )
        for outcome in references.get(panel[:2], []) if panel.field == "learner" else []:
            label = outcome.names.learner
            colour, mean = get_line_properties(label)["color"], outcome.regret[:, -1].mean()
            handles[label, True] = axes.axhline(mean, color=colour, linewidth=0.9)
        axes.set(xlabel=panel.key, ylabel=f"Regret at round {outcomes[0].rounds[-1]:,}")
        axes.set_title(fill(f"{panel.actions}: {panel.environment}", 45), loc="left")

    legend = {label: handles.get((label, False), handle) for (label, _), handle in handles.items()}
    labels, run_count = [fill(label, 28) for label in legend], len(outcomes[0].regret)
    figure.legend(
        legend.values(),
        labels,
        loc="outside lower center",
        ncols=3,
        title=f"Mean of {run_count} runs, with its {CONFIDENCE:.0%} interval" * (run_count > 1),
        title_fontsize=8,
    )
    label_height = 0.2 * max(1 + label.count("\n") for label in labels)  # in inches
    figure.set_size_inches(WIDTH, 2.3 * row_count + label_height * math.ceil(len(labels) / 3) + 0.6)
    if title:
        figure.suptitle(fill(title, int(14 * WIDTH)))
    return figure


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _set_up_x_axis(axes: Axes, values: list[Any]) -> dict[str, float]:
    """Choose a log, linear or categorical axis, and return each value's position by its text."""
    if not all(map(_is_number, values)):
        labels = list(dict.fromkeys(map(format_value, values)))
        axes.set_xticks(range(len(labels)), [fill(label, 14) for label in labels])
        return {label: index for index, label in enumerate(labels)}
    gaps = np.diff(np.unique(values))
    if 0 < _LOG_SCALE_RATIO * min(values) <= max(values) and gaps.max() > 1.5 * gaps.min():
        axes.set_xscale("log")
        # The default labels are in mathtext, which is off so that users' names stay text.
        ticks = np.unique(values)[:: math.ceil((len(gaps) + 1) / 7)]
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        axes.minorticks_off()
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=all(type(v) is int for v in values)))
    return {format_value(value): value for value in values}


def _plot_series(
    axes: Axes, series: _Series, positions: dict[str, float], properties: dict[str, Any]
) -> Line2D:
    series = sorted(series, key=lambda point: positions[format_value(point[0])])
    x = [positions[format_value(value)] for value, _ in series]
    mean, _, low, _ = summarise_samples(np.transpose([o.regret[:, -1] for _, o in series]))
    axes.errorbar(x, mean, mean - low, fmt="none", ecolor=properties["color"], elinewidth=0.8)
    linestyle = "-" if all(_is_number(value) for value, _ in series) else ""
    return axes.plot(x, mean, linestyle=linestyle, **properties)[0]
