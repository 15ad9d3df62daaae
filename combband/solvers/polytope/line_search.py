"""A curvilinear line search, for coordinates that differ by hundreds of orders of magnitude.

A linear step can shrink a coordinate only to 0, and the objective is insensitive to small ones. So
the search path makes each f'(x_i) linear in the step length t: a vertex's weight is scaled with its
smallest item, and only its fraction of that item changes linearly. A length is accepted if every
coordinate is close to its predicted value.
"""

import math

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import FloatArray
from combband.solvers.primitives.curvilinear_step import compute_log_growth
from combband.solvers.primitives.linalg import combine_rows

_MAX_LOG_DEVIATION = 0.5  # largest accepted deviation of log x_i from its prediction
_SAFE_RELATIVE_STEP = 0.1  # a step with no larger relative change is always accepted


@jit_internal
def compute_convex_combination(
    vertices: FloatArray, log_w: FloatArray, n: int, log_x: FloatArray, scratch: FloatArray
) -> None:
    """Normalise `log_w`, and write `log_x` for the convex combination, free of cancellation."""
    max_log_w, total = -math.inf, 0.0
    for v in range(n):
        max_log_w = max(max_log_w, log_w[v])
    for v in range(n):
        total += math.exp(log_w[v] - max_log_w)
    for v in range(n):
        log_w[v] = log_w[v] - max_log_w - math.log(total)
        scratch[3, v], scratch[4, v] = 1.0, log_w[v]
    combine_rows(vertices, n, len(log_x), scratch[3:], scratch)
    for i in range(len(log_x)):
        log_x[i] = min(math.log(scratch[0, i]) + scratch[1, i], 0.0)


@jit_cached
def run_line_search(
    vertices: FloatArray,
    log_w: FloatArray,
    n: int,
    log_x: FloatArray,
    dw: FloatArray,
    relative_step: FloatArray,
    power: float,
) -> bool:
    """Update `log_w` and `log_x` along a direction. Return whether the full step was taken.

    The direction changes weight v by dw[0, v] * exp(dw[1, v]), and x_i by relative_step[i] * x_i. A
    vertex that leaves the simplex gets log weight -inf.
    """
    d = len(log_x)
    scratch = np.empty((11, max(d, n)))
    vertex_rate, linear_step, log_linear_step = scratch[5], scratch[6], scratch[7]
    trial_w, trial_x = scratch[8], scratch[9, :d]
    log_t, max_relative_step = 0.0, 0.0
    for v in range(n):
        min_log_x, vertex_rate[v] = math.inf, 0.0
        for i in range(d):
            item_log_x = log_x[i] if vertices[v, i] != 0 else math.inf
            if item_log_x < min_log_x:
                min_log_x, vertex_rate[v] = item_log_x, relative_step[i]
        log_dw = math.log(abs(dw[0, v])) + dw[1, v]
        scale = max(log_w[v], log_dw)
        scaled_step = vertex_rate[v] * math.exp(log_w[v] - scale)
        linear_step[v] = math.copysign(math.exp(log_dw - scale), dw[0, v]) - scaled_step
        if abs(linear_step[v]) < 1e-9 * abs(scaled_step):  # sole vertex with its item
            linear_step[v] = 0.0
        log_linear_step[v] = math.log(abs(linear_step[v])) + scale
        if linear_step[v] < 0:
            log_t = min(log_t, log_w[v] - log_linear_step[v])
    for i in range(d):
        max_relative_step = max(max_relative_step, abs(relative_step[i]))
        if relative_step[i] > _SAFE_RELATIVE_STEP:  # keep x_i below about 1, and f' away from 0
            max_change = 1 - log_x[i]
            if power > 0:
                max_change = -math.expm1(-min(power * max_change, 14.0)) / power
            log_t = min(log_t, math.log(max_change / relative_step[i]))

    log_accepted, log_rejected = math.log(_SAFE_RELATIVE_STEP / max_relative_step), log_t
    for _ in range(64):
        t = math.exp(log_t)
        for v in range(n):
            log_change = log_t + log_linear_step[v]
            if linear_step[v] >= 0:
                larger = max(log_w[v], log_change)
                trial_w[v] = larger + math.log1p(math.exp(min(log_w[v], log_change) - larger))
            elif log_t < log_w[v] - log_linear_step[v]:
                trial_w[v] = log_w[v] + math.log(
                    -math.expm1(log_t - (log_w[v] - log_linear_step[v]))
                )
            else:
                trial_w[v] = -math.inf
            trial_w[v] += compute_log_growth(t * vertex_rate[v], power)
        compute_convex_combination(vertices, trial_w, n, trial_x, scratch)
        if log_t <= log_accepted:
            break
        is_accepted = True
        for i in range(d):
            growth = compute_log_growth(t * relative_step[i], power)
            is_accepted &= abs(trial_x[i] - log_x[i] - growth) <= _MAX_LOG_DEVIATION + 1e-12 * abs(
                log_x[i]
            )
        if is_accepted and log_rejected - log_t < 0.7:
            break
        log_accepted, log_rejected = (log_t, log_rejected) if is_accepted else (log_accepted, log_t)
        log_t = (
            (log_accepted + log_rejected) / 2
            if log_rejected - log_accepted >= 0.7
            else log_accepted
        )
    for v in range(n):
        log_w[v] = trial_w[v]
    for i in range(d):
        log_x[i] = trial_x[i]
    return log_t == 0
