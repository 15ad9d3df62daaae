"""The reference OSMD learner in arbitrary precision, with certified projections."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise

import numpy as np
from flint import arb, fmpq_mat
from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    EvaluationLimitError,
    Value,
    multiply_values,
    subtract_values,
    sum_values,
    to_fmpq,
    to_mpf,
)
from combband.numerics.reference.game_tree import (
    ActionRows,
    Point,
    ReferenceLearner,
    Update,
    compute_mean_action,
    find_independent_rows,
)
from combband.prover.kernel.precision import use_precision

_MAX_LOG_MAGNITUDE = 300  # the limit on |log y|; a projection's working precision grows with it


def compute_projection_weights(rows: ActionRows, log_y: Sequence[Value]) -> Point:
    """Return weights on the actions whose mean is the certified negentropy projection of y."""
    # Imported here so that claims which need no projection do not load the solvers.
    from combband.potentials import NEGENTROPY
    from combband.projection.problem import ProjectionProblem
    from combband.projection.refinement import refine_mixture
    from combband.sets.base import Mixture
    from combband.sets.explicit import Explicit

    actions = Explicit(rows)
    if not len(actions.free):
        return (1,)
    # Refining from a simplex that spans the hull avoids compiling the float64 solver.
    bits = np.array(rows, np.uint8)[:, actions.free]
    simplex = bits[find_independent_rows([(1, *a) for a in rows])]
    start = Mixture(simplex, np.full(len(simplex), -np.log(len(simplex))))
    with use_precision(mp.prec):
        point = np.array([arb(to_mpf(log_y[i])) for i in actions.free])
    solution, certificate = refine_mixture(
        ProjectionProblem(actions, NEGENTROPY, point, True), start, mp.dps
    )
    support = [
        bits.tolist().index(vertex) for vertex in actions.get_mixture(solution).vertices.tolist()
    ]
    # Solve exactly, and from the smallest coordinates, so that tiny weights keep their digits.
    columns = zip(*((1, *rows[b]) for b in support), strict=True)
    equations = sorted(zip((mp.one, *certificate.upper), columns, strict=True))
    x, system = zip(
        *(equations[i] for i in find_independent_rows([c for _, c in equations])), strict=True
    )
    weights = fmpq_mat(list(map(list, system))).solve(fmpq_mat([[to_fmpq(c)] for c in x]))
    return tuple(
        to_mpf(weights[support.index(b), 0]) if b in support else 0 for b in range(len(rows))
    )


def compute_systematic_distribution(
    rows: ActionRows, x: Sequence[Value], order: Sequence[int]
) -> list[Value]:
    """Return the distribution on m-sets of systematic sampling with marginals `x`.

    Intervals of lengths x_i are concatenated in `order`, and those containing U, U + 1, ... are
    selected, for U uniform on [0, 1).
    """
    endpoints = [mp.zero, *accumulate(to_mpf(x[i]) for i in order)]
    distribution = [mp.zero] * len(rows)
    for lo, hi in pairwise(sorted([1, *map(mp.frac, endpoints)])):
        if subtract_values(1 + hi, 1 + lo):  # otherwise the endpoints differ only by rounding
            cumulative_counts = [int(mp.floor(end - (lo + hi) / 2)) for end in endpoints]
            selections = sorted(zip(order, np.diff(cumulative_counts).tolist(), strict=True))
            distribution[rows.index(tuple(is_selected for _, is_selected in selections))] += hi - lo
    return distribution


def build_learner(
    rows: ActionRows,
    rates: Point,
    projection_error: Value,
    order: Sequence[int] | None,
    is_clamped: bool,
) -> ReferenceLearner:
    """Build OSMD, whose state is the iterate's weights on the actions.

    `order` selects systematic sampling. `rates` holds eta times the error factor of each item's
    estimate. The fraction `projection_error` of each projection is moved to the first action.

    A coordinate can decay doubly exponentially, which raises EvaluationLimitError. With
    `is_clamped` it is instead clamped so low that no probability changes at the working precision.
    """
    min_log = -3 * mp.dps * max(map(sum, rows))
    compute_iterate = cache(lambda weights: [to_mpf(x) for x in compute_mean_action(rows, weights)])

    def compute_distribution(weights: Point) -> Sequence[Value]:
        """Return the probability of each action in the state `weights`."""
        return (
            weights
            if order is None
            else compute_systematic_distribution(rows, compute_iterate(weights), order)
        )

    def project_point(log_y: Sequence[Value]) -> Point:
        """Return the weights of the projection of y, with the error injected."""
        first, *rest = (
            multiply_values((1 - projection_error, weight))
            for weight in compute_projection_weights(rows, log_y)
        )
        return sum_values((first, projection_error)), *rest

    @cache
    def apply_mirror_step(weights: Point, observed_losses: Point) -> Point:
        """Return the weights after one mirror descent step on `observed_losses`."""
        log_y = [
            mp.log(x) - to_mpf(multiply_values((rate, y))) / x
            for x, rate, y in zip(compute_iterate(weights), rates, observed_losses, strict=True)
        ]
        if not is_clamped and max(map(abs, log_y)) > _MAX_LOG_MAGNITUDE:
            raise EvaluationLimitError
        return project_point([max(c, min_log) for c in log_y] if is_clamped else log_y)

    def list_updates(weights: Point, b: int, observed_losses: Point) -> list[Update]:
        """Return the single deterministic update."""
        if any(observed_losses) or projection_error:
            weights = apply_mirror_step(weights, observed_losses)
        return [(1, None, weights)]

    return ReferenceLearner(
        project_point([0] * len(rows[0])), cache(compute_distribution), list_updates
    )
