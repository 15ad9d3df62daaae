"""The original, sharper and published bounds as d and m grow."""

import math
from collections.abc import Callable
from functools import partial

from matplotlib.figure import Figure

from combband import bounds
from combband.experiments.style import BOUND, WIDTH, line
from combband.paper.measurements import Plot, Rows, filter_rows, get_column, group_rows

FIXED_M, FIXED_D = 8, 1024
PUBLISHED_BOUND_LABEL = "Tsallis"  # Theorem 5.7 of Bubeck and Cesa-Bianchi's survey, at q = 2

# Each bound at n = 1, as a function of d and m. For Exp3, k is the number of m-sets.
_BOUNDS: dict[str, dict[str, Callable[[int, int], float]]] = {
    "Exp3": {
        "Original": lambda d, m: bounds.exp3_bound(d, m, math.comb(d, m), 1),
        "Sharper": lambda d, m: bounds.exp3_sharp_bound(d, m, math.comb(d, m), 1),
        r"Original, any $k$": lambda d, m: bounds.exp3_bound_uncounted(d, m, 1),
    },
    "OSMD": {
        "Original": lambda d, m: bounds.osmd_bound(d, m, 1),
        "Sharper": lambda d, m: bounds.osmd_sharp_bound(d, m, 1),
        PUBLISHED_BOUND_LABEL: lambda d, m: 2 * math.sqrt(2 * m * d),
    },
    "FTPL": {
        "Original": lambda d, m: bounds.ftpl_bound(d, m, 1),
        "Sharper": lambda d, m: bounds.ftpl_sharp_bound(d, m, 1, m),
        "Independent": lambda d, m: bounds.ftpl_sharp_bound(d, m, 1, (m + 1) / 2),
        "On $m$-sets": lambda d, m: bounds.ftpl_sharp_bound(d, m, 1, 1),
    },
}


def evaluate_bounds() -> Rows:
    """Evaluate each bound over a range of d at fixed m, and a range of m at fixed d."""
    sizes = [("d", 2**k, FIXED_M) for k in range(4, 15)] + [("m", FIXED_D, 2**k) for k in range(10)]
    return [
        {
            "learner": learner,
            "bound": name,
            "varies": varied_parameter,
            "d": d,
            "m": m,
            "value": bound(d, m),
        }
        for learner, bounds_by_name in _BOUNDS.items()
        for name, bound in bounds_by_name.items()
        for varied_parameter, d, m in sizes
    ]


def draw_figure(rows: Rows) -> Figure:
    """Plot each bound divided by the minimax rate sqrt(mdn), to make the constants visible."""
    figure = Figure(figsize=(WIDTH, 3.3))
    grid = figure.subplots(2, 3)
    labels = {"d": f"$d$, with $m = {FIXED_M}$", "m": f"$m$, with $d = {FIXED_D}$"}
    for axes_pair, (learner, learner_rows) in zip(
        grid.T, group_rows(rows, "learner").items(), strict=True
    ):
        for axes, (varied_parameter, label) in zip(axes_pair, labels.items(), strict=True):
            for k, (name, bound_rows) in enumerate(
                group_rows(filter_rows(learner_rows, varies=varied_parameter), "bound").items()
            ):
                minimax_rate = (get_column(bound_rows, "m") * get_column(bound_rows, "d")) ** 0.5
                options = BOUND | {"color": "black"} if name == PUBLISHED_BOUND_LABEL else line(k)
                axes.plot(
                    get_column(bound_rows, varied_parameter),
                    get_column(bound_rows, "value") / minimax_rate,
                    label=name,
                    **options,
                )
            axes.set(xlabel=label, xscale="log")
        axes_pair[0].set(title=learner, ylim=(0, None))
        axes_pair[0].locator_params(axis="y", nbins=5)
        axes_pair[1].set(**({"ylim": (0, None)} if learner == "OSMD" else {"yscale": "log"}))
        options = {"labelspacing": 0.1, "borderpad": 0, "handlelength": 1.3, "columnspacing": 0.6}
        options |= {"handletextpad": 0.4}
        axes_pair[1].legend(loc="upper center", bbox_to_anchor=(0.45, -0.45), ncols=2, **options)
    for axes in grid[:, 0]:
        axes.set(ylabel=r"Bound / $\sqrt{mdn}$")
    return figure


PLOT = Plot(lambda quick: [partial(evaluate_bounds)], draw_figure)
