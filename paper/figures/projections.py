"""Coordinatewise error and running time of projections, for combband and for cvxpy."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from combband._utils.typing import FloatArray
from combband.experiments.style import BOUND, GREY, WIDTH, line
from combband.numerics.evaluation.arithmetic import use_digits
from combband.paper.figures._common import FAMILIES, format_math_label
from combband.paper.measurements import SEED, Job, Plot, Rows, filter_rows, get_column, group_rows
from combband.potentials import NEGENTROPY
from combband.projection.api import project
from combband.projection.cvxpy_backend import ConicModel
from combband.sets.base import ActionSet

SOLVERS = {"cvxpy, Clarabel": "CLARABEL", "cvxpy, SCS": "SCS"}
COMBBAND_LABEL = "Ours"
ERROR_MEASUREMENT_SIZES = {"m-sets": 40, "Paths": 4, "Matchings": 6, "Spanning trees": 8}
TIMING_SIZES = {
    "m-sets": (16, 64, 256, 1024, 4096),
    "Paths": (2, 4, 8, 14, 24),
    "Matchings": (4, 8, 16, 28, 48),
    "Spanning trees": (5, 7, 10, 13, 17),
}
LOG_Y_STANDARD_DEVIATION = 10  # for the error measurements
ERROR_TOLERANCE, MIN_PLOTTED_ERROR = 1e-11, 1e-17


def _build_solvers(actions: ActionSet) -> dict[str, Callable[[FloatArray], FloatArray | None]]:
    """Return solvers by label. Each maps log y to x, or to None if it fails."""
    return {COMBBAND_LABEL: lambda log_y: project(actions, log_y=log_y).x} | {
        name: partial(ConicModel(actions, NEGENTROPY).solve_projection, solver=solver)
        for name, solver in SOLVERS.items()
    }


def measure_errors(family: str, point_count: int) -> Rows:
    """Return each coordinate's error relative to the midpoint of its certified enclosure."""
    actions = FAMILIES[family](ERROR_MEASUREMENT_SIZES[family])
    solvers, rows = _build_solvers(actions), []
    for log_y in np.random.default_rng(SEED).normal(
        0, LOG_Y_STANDARD_DEVIATION, (point_count, actions.d)
    ):
        enclosure = project(actions, log_y=log_y).certify(digits=30)
        for method, solve in solvers.items():
            metadata = {"measure": "error", "family": family, "d": actions.d, "method": method}
            x = solve(log_y)
            with use_digits(40):
                for i, endpoints in enumerate(zip(enclosure.lower, enclosure.upper, strict=True)):
                    reference, computed = sum(endpoints) / 2, None if x is None else float(x[i])
                    error = (
                        None if computed is None else float(abs(computed - reference) / reference)
                    )
                    rows.append(
                        metadata | {"reference": float(reference), "x": computed, "error": error}
                    )
    return rows


def measure_times(family: str, sizes: tuple[int, ...], point_count: int) -> Rows:
    """Time each solver once on each point, since cvxpy would warm-start a repeated solve."""
    rows = []
    for size in sizes:
        actions = FAMILIES[family](size)
        warmup_point, *timed_points = np.random.default_rng(SEED).normal(
            size=(1 + point_count, actions.d)
        )
        for method, solve in _build_solvers(actions).items():
            solve(warmup_point)  # excludes compilation from the timings
            metadata = {"measure": "time", "family": family, "d": actions.d, "method": method}
            for log_y in timed_points:
                start_time, x = time.process_time(), solve(log_y)
                elapsed_ms = 1e3 * (time.process_time() - start_time)
                rows.append(metadata | {"ms": None if x is None else elapsed_ms})
    return rows


def list_jobs(quick: bool) -> list[Job]:
    """Return an error job and a timing job for each family."""
    point_count, size_count = (3, 3) if quick else (9, 5)
    return [partial(measure_errors, family, point_count) for family in FAMILIES] + [
        partial(measure_times, family, TIMING_SIZES[family][:size_count], point_count)
        for family in FAMILIES
    ]


def compute_median_time(rows: Rows) -> float:
    """Return the median time in milliseconds, counting a failed solve as infinite."""
    return float(np.median(np.nan_to_num(get_column(rows, "ms"), nan=np.inf)))


def draw_figure(rows: Rows) -> Figure:
    """Plot each family's relative errors above its running times."""
    figure = Figure(figsize=(WIDTH, 3.4))
    grid = figure.subplots(2, 4, sharey="row", gridspec_kw={"wspace": 0.1})
    for (top, bottom), (family, family_rows) in zip(
        grid.T, group_rows(rows, "family").items(), strict=True
    ):
        for k, (method, method_rows) in enumerate(group_rows(family_rows, "method").items()):
            error_rows, options = (
                filter_rows(method_rows, measure="error"),
                line(k) | {"markevery": 1},
            )
            reference, error = (
                get_column(error_rows, "reference"),
                np.maximum(get_column(error_rows, "error"), MIN_PLOTTED_ERROR),
            )
            top.plot(
                reference,
                error,
                linestyle="",
                markersize=2,
                markeredgewidth=0,
                alpha=0.7,
                **options,
            )
            by_size = group_rows(filter_rows(method_rows, measure="time"), "d")
            medians = [compute_median_time(timing_rows) for timing_rows in by_size.values()]
            bottom.plot(list(by_size), medians, label=method, **options)
            quartiles = np.quantile(
                [get_column(t, "ms") for t in by_size.values()], [0.25, 0.75], axis=1
            )
            bottom.fill_between(
                list(by_size), *quartiles, color=options["color"], alpha=0.2, linewidth=0
            )
        tolerance_line = top.axhline(ERROR_TOLERANCE, color=GREY, label="Our tolerance", **BOUND)
        top.set(
            title=format_math_label(family), xlabel="Exact coordinate", xscale="log", yscale="log"
        )
        top.set_xticks([1e-20, 1e-10, 1])
        bottom.set(xlabel="Dimension $d$", xscale="log", yscale="log")
        bottom.set_xticks(list(by_size)[::2], map(str, list(by_size)[::2]))
        bottom.minorticks_off()
    grid[0, 0].set(ylabel="Relative error")
    grid[1, 0].set(ylabel="CPU time, ms")
    for axes in grid[:, 0]:
        axes.locator_params(axis="y", numticks=7)
    figure.legend(
        handles=[*bottom.get_lines(), tolerance_line], loc="outside lower center", ncols=4
    )
    return figure


PLOT = Plot(list_jobs, draw_figure)
