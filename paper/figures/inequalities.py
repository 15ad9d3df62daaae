"""Three elementary inequalities and their slack, evaluated from the claims' kernel terms."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from combband.experiments.style import BOUND, COLOURS, GREY, WIDTH, line
from combband.paper.claim_checks import evaluate_sides
from combband.paper.measurements import Plot, Row, Rows, filter_rows, get_column, group_rows


def evaluate_inequalities() -> Rows:
    """Evaluate both sides of each inequality on a grid."""

    def make_row(name: str, series: str, x: float, left: float, right: float) -> Row:
        return {"inequality": name, "series": series, "x": x, "left": left, "right": right}

    rows = [
        make_row("counting", f"d = {d}", m / d, *evaluate_sides("exp3.2.sauer", d=d, m=m))
        for d in (8, 16, 32)
        for m in range(1, d + 1)
    ]
    for d in np.unique(np.geomspace(1, 10**6, 19).round().astype(int)).tolist():
        mean, bound = (
            evaluate_sides("ftpl.2.sup_norm", 1, d=d)[0],
            evaluate_sides("ftpl.2.harmonic", d=d)[1],
        )
        rows.append(make_row("sup-norm", "", d, mean, bound))
    for s in (2, 8, 32):
        for x in np.geomspace(1e-3, 1, 120).tolist():
            left, right = (
                evaluate_sides("ftpl.6.peak", x=x, s=s)[0],
                evaluate_sides("ftpl.6.peak", 1, x=x, s=s)[1],
            )
            rows.append(make_row("peak", f"s = {s}", x, left, right))
    return rows


_PANELS = {
    "counting": (r"(a) $\Phi_m(d) \leq (ed/m)^m$", "$m/d$", "linear", "log"),
    "sup-norm": (
        r"(b) $\mathrm{\mathbb{E}}\,\Vert Z\Vert_\infty \leq 1 + \log d$",
        "$d$",
        "log",
        "linear",
    ),
    "peak": (r"(c) $x(1-x)^s \leq 1/(es)$", "$x$", "log", "linear"),
}


def draw_figure(rows: Rows) -> Figure:
    """Plot both sides of each inequality above their ratio."""
    figure = Figure(figsize=(WIDTH, 2.7))
    grid = figure.subplots(2, 3, sharex="col", height_ratios=[3, 2])
    for (top, bottom), (name, (title, label, xscale, yscale)) in zip(
        grid.T, _PANELS.items(), strict=True
    ):
        for k, (series, series_rows) in enumerate(
            group_rows(filter_rows(rows, inequality=name), "series").items()
        ):
            x, left, right = (get_column(series_rows, key) for key in ("x", "left", "right"))
            top.plot(x, left, label=series and f"${series}$", **line(k))
            top.plot(x, right, color=COLOURS[k], **BOUND)
            bottom.plot(x, left / right, **line(k))
        top.set(title=title, xscale=xscale, yscale=yscale)
        top.grid(False)  # grid lines would cross the legends
        bottom.set(xlabel=label)
        bottom.axhline(1, color=GREY, linewidth=0.6)
    grid[0, 0].set(ylabel="Value", ylim=(1, 1e19))
    grid[1, 0].set(ylabel="Left / right", yscale="log")
    for axes, legend_location in ((grid[0, 0], (0.04, 0.66)), (grid[0, 2], (0.06, 0.42))):
        axes.legend(
            loc=legend_location, labelspacing=0.1, borderpad=0, handlelength=1.2, handletextpad=0.4
        )
    return figure


PLOT = Plot(lambda quick: [partial(evaluate_inequalities)], draw_figure)
