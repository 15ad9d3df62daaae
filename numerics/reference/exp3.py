"""The reference Exp3 learner in arbitrary precision, with an optimal or approximate design."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from flint import arb, arb_mat
from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    EvaluationLimitError,
    Value,
    exp,
    multiply_values,
    subtract_values,
    sum_values,
    to_mpf,
)
from combband.numerics.reference.game_tree import (
    ActionRows,
    Point,
    ReferenceLearner,
    Update,
    compute_dot_product,
    find_independent_rows,
)
from combband.prover.kernel.precision import use_precision

type Matrix = list[list[Value]]


@lru_cache(maxsize=128)
def _find_basis(rows: ActionRows) -> list[tuple[int, ...]]:
    return [rows[b] for b in find_independent_rows(rows)]


def _compute_arb_inverse(rows: ActionRows, distribution: Sequence[Value]) -> Value:
    basis = arb_mat(_find_basis(rows))
    weighted = arb_mat([[p * c for c in a] for p, a in zip(distribution, rows, strict=True)])
    inner = basis * arb_mat(rows).transpose() * weighted * basis.transpose()
    try:
        return basis.transpose() * inner.solve(basis)
    except ZeroDivisionError:
        raise EvaluationLimitError from None


def compute_pseudo_inverse(rows: ActionRows, distribution: Sequence[Value]) -> Matrix:
    """Return the pseudo-inverse of sum_a distribution(a) a a^T."""
    with use_precision(mp.prec):
        inverse = _compute_arb_inverse(rows, [arb(to_mpf(p)) for p in distribution]).tolist()
        # An entry whose enclosure contains 0 becomes an exact 0, not its rounding error.
        return [
            [0 if x.contains(0) else mp.mpf(x.mid()) for x in matrix_row] for matrix_row in inverse
        ]


def _evaluate_bilinear_form(a: Sequence[int], matrix: Matrix, b: Sequence[int]) -> Value:
    matrix_rows = (matrix_row for bit, matrix_row in zip(a, matrix, strict=True) if bit)
    return to_mpf(
        sum_values(
            x for matrix_row in matrix_rows for bit, x in zip(b, matrix_row, strict=True) if bit
        )
    )


def compute_leverages(rows: ActionRows, design: Sequence[Value]) -> list[Value]:
    """Return the leverage a^T Q^-1 a of each action a under `design`."""
    inverse = compute_pseudo_inverse(rows, design)
    return [_evaluate_bilinear_form(a, inverse, a) for a in rows]


def compute_design(rows: ActionRows, steps: int | None = None) -> list[Value]:
    """Return the Kiefer-Wolfowitz design, which minimises max_a a^T Q^-1 a to the rank.

    With `steps`, return the result of that many Titterington updates of a non-uniform design.
    """
    return _compute_design_cached(rows, steps, mp.prec)


@lru_cache(maxsize=128)
def _compute_design_cached(rows: ActionRows, steps: int | None, precision: int) -> list[Value]:
    k, rank = len(rows), len(_find_basis(rows))
    if not rank:
        raise EvaluationLimitError
    if steps is None:
        uniform = [mp.one / k] * k
        return (
            _solve_optimal_design(rows, rank)
            if subtract_values(max(compute_leverages(rows, uniform)), rank)
            else uniform
        )
    design = [mp.mpf(2 * b) / (k * (k + 1)) for b in range(1, k + 1)]
    for _ in range(steps):
        design = [
            p * v / rank for p, v in zip(design, compute_leverages(rows, design), strict=True)
        ]
    return design


def _solve_optimal_design(rows: ActionRows, rank: int) -> list[Value]:
    """Follow the central path a^T Q^-1 a + s_a = rank, p_a s_a = mu, as mu tends to 0."""
    # Titterington's updates can converge very slowly. Here a weight's error is at most sqrt(mu).
    k = len(rows)
    with use_precision(3 * mp.prec):
        actions, p, s = arb_mat(rows), np.full(k, arb(1) / k), np.full(k, arb(1))
        for _ in range(10 * mp.dps):
            if (mu := p @ s / (10 * k)) < arb(2) ** (-2 * mp.prec - 20):
                return [mp.chop(mp.mpf(weight)) for weight in p]
            M = np.array(
                (actions * _compute_arb_inverse(rows, p.tolist()) * actions.transpose()).tolist()
            )
            system = arb_mat((M * M + np.diag(s / p)).tolist())
            right_side = arb_mat([[x] for x in M.diagonal() - rank + mu / p])
            dp = np.array(system.solve(right_side, algorithm="approx").entries())
            ds = (mu - s * dp) / p - s
            max_relative_decrease = max(float(-x) for x in (*dp / p, *ds / s))
            step = 0.95 / max(max_relative_decrease, 0.95)  # keep p and s positive
            p, s = (np.array([x.mid() for x in v]) for v in (p + step * dp, s + step * ds))
    raise EvaluationLimitError


def build_learner(
    rows: ActionRows, eta: Value, gamma: Value, design: list[Value]
) -> ReferenceLearner:
    """Build Exp3. Its state is each action's estimated total loss, and its record is Q^-1."""
    m, eta, gamma = max(map(sum, rows)), to_mpf(eta), to_mpf(gamma)
    exploration = [gamma * p for p in design]

    @cache
    def compute_distribution(scores: Point) -> list[Value]:
        """Return the exponential weights of `scores`, mixed with the design."""
        weights = [exp(-eta * score) for score in scores]
        scale = (1 - gamma) / sum_values(weights)
        return [scale * weight + p for weight, p in zip(weights, exploration, strict=True)]

    compute_inverse = cache(
        lambda scores: compute_pseudo_inverse(rows, compute_distribution(scores))
    )

    @cache
    def list_updates(scores: Point, b: int, observed_losses: Point) -> list[Update]:
        """Return the single deterministic update after playing row `b`."""
        loss = to_mpf(compute_dot_product(rows[b], observed_losses)) / m
        estimates = [
            loss
            and multiply_values(
                (loss, _evaluate_bilinear_form(a, compute_inverse(scores), rows[b]))
            )
            for a in rows
        ]
        next_scores = tuple(map(sum_values, zip(scores, estimates, strict=True)))
        return [(1, compute_inverse(scores), next_scores)]

    return ReferenceLearner((mp.zero,) * len(rows), compute_distribution, list_updates)
