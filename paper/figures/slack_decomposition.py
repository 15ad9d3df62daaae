"""The difference between the regret bound and the regret, decomposed by proof step."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from combband.auditing.api import audit
from combband.experiments.style import COLOURS, GREY, WIDTH
from combband.paper.figures._common import LEARNERS, LOSS_GAP, summarise_columns
from combband.paper.measurements import SEED, Job, Plot, Rows, get_column, group_rows
from combband.sets.msets import MSets
from combband.simulation.environments import Hard


def measure_step_slacks(learner_name: str, horizon: int, run_count: int) -> Rows:
    """Audit a learner, and return a row for its regret and one for each proof step's slack."""
    actions = MSets(5, 2)
    audit_result = audit(
        LEARNERS[learner_name](), actions, Hard(LOSS_GAP), horizon, run_count, SEED
    )
    metadata = {"learner": learner_name, "d": actions.d, "m": actions.m, "n": horizon}
    metadata |= {"theorem": audit_result.theorem, "bound": audit_result.bound}
    components = [
        ("regret", "the regret", audit_result.regret),
        *(s[:3] for s in audit_result.shares),
    ]
    summary_rows = summarise_columns(np.transpose([values for _, _, values in components]))
    return [
        metadata | {"step": step, "meaning": description} | summary_row
        for (step, description, _), summary_row in zip(components, summary_rows, strict=True)
    ]


def list_jobs(quick: bool) -> list[Job]:
    """Return a job for each learner."""
    return [
        partial(measure_step_slacks, name, *((200, 8) if quick else (2000, 10)))
        for name in LEARNERS
    ]


def _format_step_description(description: str) -> str:
    return description.replace("1 - gamma", r"$1 - \gamma$").replace("F*", "$F^*$")


def draw_figure(rows: Rows) -> Figure:
    """Plot the regret and each step's slack as percentages of the bound."""
    panels = group_rows(rows, "learner")
    figure = Figure(figsize=(WIDTH, 0.6 + 0.125 * len(rows)))
    heights = [len(learner_rows) for learner_rows in panels.values()]
    grid = figure.subplots(len(panels), sharex=True, height_ratios=heights)
    for k, (axes, (name, learner_rows)) in enumerate(zip(grid, panels.items(), strict=True)):
        mean, high = (
            100 * get_column(learner_rows, key) / learner_rows[0]["bound"]
            for key in ("mean", "high")
        )
        bar_positions, colours = (
            range(len(learner_rows)),
            [GREY] + [COLOURS[k]] * (len(learner_rows) - 1),
        )
        axes.barh(bar_positions, mean, 0.7, xerr=high - mean, color=colours, error_kw={"lw": 0.7})
        descriptions = [_format_step_description(row["meaning"]) for row in learner_rows]
        axes.set_yticks(bar_positions, descriptions)
        axes.secondary_yaxis("right").set_yticks(
            bar_positions, ["", *(row["step"] for row in learner_rows[1:])]
        )
        axes.set(ylabel=name, ylim=(len(learner_rows) - 0.4, -0.6))
        axes.axvline(0, color="black", linewidth=0.6)
        axes.grid(False, axis="y")
    grid[-1].set(xlabel="% of the bound")
    figure.align_ylabels()
    return figure


PLOT = Plot(list_jobs, draw_figure)
