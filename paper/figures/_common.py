"""The learners, action sets, summary statistics and plotting functions that figures share."""

from collections.abc import Callable
from typing import Any

import networkx as nx
from matplotlib.axes import Axes

from combband._utils.typing import FloatArray
from combband.experiments.published import grid_paths
from combband.experiments.statistics import summarise_samples
from combband.learners.base import Learner
from combband.learners.exp3 import Exp3
from combband.learners.ftpl import FTPL
from combband.learners.osmd import OSMD
from combband.paper.measurements import Rows, get_column
from combband.sets.base import ActionSet
from combband.sets.matchings import Matchings
from combband.sets.msets import MSets
from combband.sets.spanning_trees import SpanningTrees

LEARNERS: dict[str, Callable[..., Learner]] = {"Exp3": Exp3, "OSMD": OSMD, "FTPL": FTPL}
# The size argument is, in order: d, the grid's side, the nodes in each part of a complete bipartite
# graph, and the nodes of a complete graph.
FAMILIES: dict[str, Callable[[int], ActionSet]] = {
    "m-sets": lambda d: MSets(d, d // 4),
    "Paths": grid_paths,
    "Matchings": lambda side: Matchings(side, side),
    "Spanning trees": lambda nodes: SpanningTrees(nx.complete_graph(nodes)),
}
# The optimal action's items have a mean loss lower by this much, so failing to identify them
# incurs linear regret.
LOSS_GAP = 0.25


def summarise_columns(samples: FloatArray) -> Rows:
    """Return the mean, standard error and 95% interval of each column; a row is one run."""
    summary = summarise_samples(samples)
    return [
        {"runs": len(samples), **dict(zip(summary._fields, map(float, numbers), strict=True))}
        for numbers in zip(*summary, strict=True)
    ]


def plot_mean_with_interval(axes: Axes, rows: Rows, x_column: str, **line_options: Any) -> None:
    """Plot the mean against `x_column`, and shade its confidence interval."""
    x, mean, low, high = (get_column(rows, name) for name in (x_column, "mean", "low", "high"))
    axes.plot(x, mean, **line_options)
    axes.fill_between(x, low, high, color=line_options["color"], alpha=0.2, linewidth=0)


def plot_regret_curve(axes: Axes, rows: Rows, **line_options: Any) -> None:
    """Plot mean regret against the round, starting at the origin."""
    plot_mean_with_interval(axes, [dict.fromkeys(rows[0], 0), *rows], "round", **line_options)


def format_math_label(label: str) -> str:
    """Enclose the formulas of `label` in dollar signs, for both matplotlib and LaTeX."""
    return f"${label}$" if "=" in label else label.replace("m-sets", "$m$-sets")
