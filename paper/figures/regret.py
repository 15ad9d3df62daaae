"""Regret of Exp3, OSMD and FTPL against their bounds, on four families of action sets."""

from functools import partial

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter

from combband.experiments.style import BOUND, COLOURS, GREY, WIDTH, line
from combband.paper.figures._common import (
    FAMILIES,
    LEARNERS,
    LOSS_GAP,
    format_math_label,
    plot_regret_curve,
    summarise_columns,
)
from combband.paper.measurements import SEED, Job, Plot, Rows, group_rows
from combband.simulation.environments import Hard
from combband.simulation.simulator import simulate

SIZES = {"m-sets": 12, "Paths": 3, "Matchings": 4, "Spanning trees": 5}


def measure_regret(family: str, learner_name: str, horizon: int, run_count: int) -> Rows:
    """Return the regret at each checkpoint; the last row also has the bounds."""
    actions, learner = FAMILIES[family](SIZES[family]), LEARNERS[learner_name]
    result = simulate(learner(), actions, Hard(LOSS_GAP), horizon, run_count, SEED, checkpoints=50)
    metadata = {"family": family, "d": actions.d, "m": actions.m, "learner": learner_name}
    bound_columns = {
        "theorem": result.theorem,
        "bound": result.bound,
        "ratio": result.bound and float(result.regret[:, -1].mean() / result.bound),
        "original": learner(tuning="original").tune(actions, horizon).bound,
    }
    return [
        metadata
        | {"round": t}
        | row
        | (bound_columns if t == horizon else dict.fromkeys(bound_columns))
        for t, row in zip(result.rounds.tolist(), summarise_columns(result.regret), strict=True)
    ]


def list_jobs(quick: bool) -> list[Job]:
    """Return a job for each family and learner."""
    horizon_and_run_count = (10_000, 10) if quick else (100_000, 20)
    return [
        partial(measure_regret, family, name, *horizon_and_run_count)
        for family in FAMILIES
        for name in LEARNERS
    ]


def draw_figure(rows: Rows) -> Figure:
    """Plot the regret curves above the final regrets as percentages of the original bounds."""
    figure = Figure(figsize=(WIDTH, 3))
    grid = figure.subplots(2, 4, height_ratios=[5, 3], sharey="row")
    for (top, bottom), (family, family_rows) in zip(
        grid.T, group_rows(rows, "family").items(), strict=True
    ):
        for k, (name, learner_rows) in enumerate(group_rows(family_rows, "learner").items()):
            plot_regret_curve(top, learner_rows, label=name, **line(k))
            final_row = learner_rows[-1]
            mean, high, bound = (
                100 * final_row[key] / final_row["original"] for key in ("mean", "high", "bound")
            )
            bar_options = {"color": COLOURS[k], "edgecolor": COLOURS[k], "error_kw": {"lw": 0.8}}
            bottom.barh(k, mean, 0.6, xerr=high - mean, **bar_options)
            bottom.barh(k, bound, 0.6, edgecolor=COLOURS[k], fill=False, **BOUND)
        bottom.axvline(100, color="black", linewidth=1)
        top.set(
            title=f"{format_math_label(family)}\n$d = {final_row['d']}$, $m = {final_row['m']}$",
            xlabel="Round",
        )
        top.set(xlim=(0, None))
        bottom.set(xlabel="% of original bound", xlim=(0, 105), ylim=(2.6, -0.6))
        bottom.set_yticks(range(len(LEARNERS)), LEARNERS)
        bottom.grid(False, axis="y")
        top.xaxis.set_major_formatter(EngFormatter(sep=""))
    grid[0, 0].set(ylabel="Regret", ylim=(0, None))
    handles = [
        *top.get_lines(),
        Patch(edgecolor=GREY, fill=False, label="Sharper bound", **BOUND),
        Line2D([], [], color="black", linewidth=1, label="Original bound"),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=5)
    return figure


PLOT = Plot(list_jobs, draw_figure)
