"""Growth of the regret and of its bound with n, d and m, on m-sets."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator
from scipy.stats import linregress

from combband.experiments.style import BOUND, COLOURS, WIDTH, line
from combband.paper.figures._common import (
    LEARNERS,
    LOSS_GAP,
    plot_mean_with_interval,
    summarise_columns,
)
from combband.paper.measurements import SEED, Job, Plot, Rows, filter_rows, get_column, group_rows
from combband.sets.msets import MSets
from combband.simulation.environments import Hard
from combband.simulation.simulator import simulate

# The bounds' exponents, ignoring logarithmic factors. For FTPL, the bound is the one for m-sets.
LEADING_EXPONENTS = {
    "Exp3": {"n": 0.5, "d": 0.5, "m": 1.5},
    "OSMD": {"n": 0.5, "d": 0.5, "m": 0.5},
    "FTPL": {"n": 0.5, "d": 0.5, "m": 0.5},
}


def measure_final_regret(
    learner_name: str,
    varied_parameter: str,
    problem_sizes: list[tuple[int, int, int]],
    run_count: int,
) -> Rows:
    """Return the final regret and its bound for each (n, d, m) in `problem_sizes`."""
    rows = []
    for n, d, m in problem_sizes:
        result = simulate(
            LEARNERS[learner_name](), MSets(d, m), Hard(LOSS_GAP), n, run_count, SEED, checkpoints=1
        )
        metadata = {"learner": learner_name, "varies": varied_parameter, "n": n, "d": d, "m": m}
        rows.append(metadata | summarise_columns(result.regret)[0] | {"bound": result.bound})
    return rows


def list_jobs(quick: bool) -> list[Job]:
    """Return a job for each learner and each of the parameters n, d and m."""
    n, run_count = (20_000, 5) if quick else (200_000, 12)
    sweeps = {
        "n": [(n * 2**k // 8, 8, 2) for k in range(6)],
        "d": [(n, d, 2) for d in (6, 8, 12, 16, 24, 32)],
        "m": [(n, 14, m) for m in (1, 2, 3, 4)],
    }
    return [
        partial(measure_final_regret, name, *sweep, run_count)
        for name in LEARNERS
        for sweep in sweeps.items()
    ]


def fit_exponents(rows: Rows) -> Rows:
    """Fit least-squares slopes on logarithmic axes, to the regret and to its bound."""
    fits = []
    for name, powers in LEADING_EXPONENTS.items():
        for parameter, power in powers.items():
            sweep_rows = filter_rows(rows, learner=name, varies=parameter)
            x, regret, bound = (
                np.log(get_column(sweep_rows, key)) for key in (parameter, "mean", "bound")
            )
            fit = linregress(x, regret)
            slopes = {"bound": linregress(x, bound).slope, "fitted": fit.slope, "error": fit.stderr}
            slopes["difference"] = fit.slope - slopes["bound"]
            fits.append({"learner": name, "varies": parameter, "power": power} | slopes)
    return fits


def draw_figure(rows: Rows) -> Figure:
    """Plot final regret and its bound against each parameter, on logarithmic axes."""
    figure = Figure(figsize=(WIDTH, 2.5))
    panels, fits = group_rows(rows, "varies"), fit_exponents(rows)
    for axes, (parameter, panel_rows) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for k, (name, learner_rows) in enumerate(group_rows(panel_rows, "learner").items()):
            (fit,) = filter_rows(fits, learner=name, varies=parameter)
            label = f"{name}: fitted {fit['fitted']:.2f}, bound {fit['bound']:.2f}"
            plot_mean_with_interval(
                axes, learner_rows, parameter, label=label, **line(k) | {"markevery": 1}
            )
            axes.plot(
                get_column(learner_rows, parameter),
                get_column(learner_rows, "bound"),
                color=COLOURS[k],
                **BOUND,
            )
        fixed_parameters = ", ".join(
            f"${key}$ = {panel_rows[0][key]:,}" for key in "ndm" if key != parameter
        )
        axes.set(xscale="log", yscale="log", xlabel=f"${parameter}$, with {fixed_parameters}")
        ticks = get_column(learner_rows, parameter)[:: 2 if parameter == "n" else 1]
        axes.set_xticks(ticks, map(EngFormatter(sep=""), ticks.tolist()))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), labelspacing=0.1, borderpad=0)
    figure.axes[0].set(ylabel="Final regret")
    return figure


PLOT = Plot(list_jobs, draw_figure)
