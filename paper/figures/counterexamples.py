"""Counterexamples to two naive proof steps, and the corrected bounds, from the kernel terms."""

import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from mpmath import mp

from combband.experiments.style import BOUND, COLOURS, WIDTH, line
from combband.numerics import sides_at
from combband.numerics.evaluation.evaluator import Vector
from combband.paper.claim_checks import evaluate_sides
from combband.paper.measurements import Plot, Rows, filter_rows, get_column, group_rows
from combband.proofs import CLAIMS

ITEM_COUNT = 40


def _make_constant_vector(value: float) -> Vector:
    return Vector([mp.mpf(value)] * ITEM_COUNT)


def evaluate_counterexamples() -> Rows:
    """Evaluate both sides of each claim, divided by d for OSMD and by md for FTPL."""
    rows = []

    def append_row(
        claim_id: str, series: str, x: float, side_values: tuple[float, float], scale: float
    ) -> None:
        left, right = side_values[0] / scale, side_values[1] / scale
        rows.append({"claim": claim_id, "series": series, "x": x, "left": left, "right": right})

    for m in range(1, ITEM_COUNT + 1):
        # By symmetry and concavity, each left side is greatest at a constant vector.
        entropy_maximiser, uniform_point = (
            _make_constant_vector(min(m / ITEM_COUNT, 1 / math.e)),
            _make_constant_vector(m / ITEM_COUNT),
        )
        append_row(
            "osmd.2.naive",
            "",
            m / ITEM_COUNT,
            evaluate_sides("osmd.2.naive", d=ITEM_COUNT, m=m, v=entropy_maximiser),
            ITEM_COUNT,
        )
        append_row(
            "osmd.2",
            "",
            m / ITEM_COUNT,
            evaluate_sides(
                "osmd.2", d=ITEM_COUNT, m=m, u=_make_constant_vector(0), v=uniform_point
            ),
            ITEM_COUNT,
        )
    two_armed_bandit = {"d": 2, "m": 1, "k": 2, "action": lambda b, i: int(b == i)}
    for beta in (2, 4, 16, 128):
        for p in np.linspace(0.01, 0.99, 99).tolist():
            side_values = evaluate_sides(
                "ftpl.5.naive", **two_armed_bandit, beta=beta, law=Vector(map(mp.mpf, (p, 1 - p)))
            )
            append_row("ftpl.5.naive", rf"\beta = {beta}", p, side_values, 2)
    for claim_id in ("osmd.2.naive", "ftpl.5.naive"):
        left, right = map(
            mp.mpf, sides_at(CLAIMS[claim_id].statement, CLAIMS[claim_id].witness or {})
        )
        append_row(
            claim_id, "witness", 0.5, (float(left), float(right)), 2
        )  # both have d = 2 and m = 1
    return rows


def draw_figure(rows: Rows) -> Figure:
    """Plot each left side against the naive and corrected bounds, and mark the counterexamples."""
    figure = Figure(figsize=(WIDTH, 2.2))
    entropy_axes, moment_axes = figure.subplots(1, 2)
    for k, claim_id in enumerate(("osmd.2", "osmd.2.naive")):
        claim_rows = filter_rows(rows, claim=claim_id, series="")
        x, left, right = (get_column(claim_rows, key) for key in ("x", "left", "right"))
        entropy_axes.plot(x, left, **line(k))
        entropy_axes.plot(x, right, color="black", **BOUND)
    entropy_axes.fill_between(x, left, right, color=COLOURS[1], alpha=0.15, linewidth=0)
    entropy_axes.set(title="(a) OSMD, step 2", xlabel="$m/d$", ylabel="Value / $d$")
    entropy_axes.text(
        0.75, 0.86, "$-F$, and the\ncorrected bound", **_get_annotation_options(above=False)
    )
    entropy_axes.text(0.75, 0.41, "Entropy term", **_get_annotation_options(above=True))
    entropy_axes.text(0.62, 0.16, "Naive bound", **_get_annotation_options(above=False))

    curves = group_rows(filter_rows(rows, claim="ftpl.5.naive"), "series")
    for k, series in enumerate(name for name in curves if name != "witness"):
        x, left = get_column(curves[series], "x"), get_column(curves[series], "left")
        moment_axes.plot(x, left, label=f"${series}$", **line(k))
    moment_axes.axhspan(1, 2, color=COLOURS[1], alpha=0.08, linewidth=0)
    for bound, text in ((1, "Naive bound"), (2, "Corrected bound")):
        moment_axes.axhline(bound, color="black", **BOUND)
        moment_axes.text(
            0.5,
            bound + (0.03 if bound == 2 else -0.03),
            text,
            **_get_annotation_options(bound == 2),
        )
    moment_axes.set(title="(b) FTPL, step 5", xlabel="Probability of the first action")
    moment_axes.set(ylabel="Double sum / $md$", ylim=(0.2, 2.2))
    moment_axes.legend(
        loc="lower center", ncols=4, columnspacing=0.8, handlelength=1.2, borderpad=0
    )
    for axes, witness in zip(
        (entropy_axes, moment_axes), filter_rows(rows, series="witness"), strict=True
    ):
        axes.plot(witness["x"], witness["left"], "k*", markersize=8)
    return figure


def _get_annotation_options(above: bool) -> dict[str, Any]:
    return {"ha": "center", "va": "bottom" if above else "top", "size": "small"}


PLOT = Plot(lambda quick: [partial(evaluate_counterexamples)], draw_figure)
