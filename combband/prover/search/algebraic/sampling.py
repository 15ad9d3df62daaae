"""Floating-point points of a semialgebraic set. They guide the search, and never prove anything.

A point is stored as signs and logarithms, in which high degrees do not overflow, and in which an
equation between two sums of positive terms is nearly linear.
"""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from flint import arb, fmpq_mpoly
from numpy.typing import NDArray

from combband.prover.kernel.budget import consume_budget

type Values = NDArray[np.float64]
SAMPLE_COUNT = 320
NEWTON_ITERATIONS = 20
TOLERANCE = 1e-10  # relative to the sum of the absolute values of a polynomial's terms
MAX_GRID_POINTS = 4096


def _to_arrays(p: fmpq_mpoly) -> tuple[Values, Values, Values]:
    """Return the exponent matrix of `p`, and the signs and logarithms of its coefficients."""
    exponents = np.array([list(map(int, m)) for m in p.monoms()], dtype=float)
    coefficients = p.coeffs()
    signs = np.array([1.0 if c > 0 else -1.0 for c in coefficients])
    return exponents, signs, np.array([float(arb(abs(c)).log()) for c in coefficients])


class FeasiblePoints(NamedTuple):
    """Points with no zero coordinate, one in each row."""

    is_negative: Values  # 1 for a negative coordinate, else 0
    logarithms: Values

    @property
    def coordinates(self) -> Values:
        """The points themselves."""
        return (1 - 2 * self.is_negative) * np.exp(self.logarithms)

    def compute_terms(
        self, exponents: Values, signs: Values, scales: Values
    ) -> tuple[Values, Values]:
        """Return the terms of a polynomial divided by the largest one, and the log of that one."""
        consume_budget(20 + len(self.logarithms) * len(exponents) // 50)
        logarithms = self.logarithms @ exponents.T + scales
        largest = logarithms.max(axis=1, keepdims=True)
        if self.is_negative.any():
            signs = signs * (1 - 2 * (self.is_negative @ exponents.T % 2))
        return signs * np.exp(logarithms - largest), largest[:, 0]

    def evaluate_polynomial(self, p: fmpq_mpoly) -> Values:
        """Return the values of `p`."""
        if p.is_zero():
            return np.zeros(len(self.logarithms))
        terms, largest = self.compute_terms(*_to_arrays(p))
        return np.asarray(terms.sum(axis=1) * np.exp(largest))

    def evaluate_relative(self, p: fmpq_mpoly) -> Values:
        """Return the values of the nonzero `p`, divided by the sums of its absolute terms."""
        terms = self.compute_terms(*_to_arrays(p))[0]
        return np.asarray(terms.sum(axis=1) / np.abs(terms).sum(axis=1))

    def is_plausible(self, p: fmpq_mpoly) -> bool:
        """Return whether no point makes `p` negative beyond the rounding error."""
        return p.is_zero() or not (self.evaluate_relative(p) < -TOLERANCE).any()

    def project_onto(
        self, equations: Sequence[fmpq_mpoly], inequalities: Sequence[fmpq_mpoly]
    ) -> FeasiblePoints:
        """Move the points onto `equations` by Gauss-Newton steps, and keep the feasible ones."""
        points, arrays = self, list(map(_to_arrays, equations))
        for _ in range(NEWTON_ITERATIONS if equations else 0):
            residuals, gradients = [], []
            for exponents, signs, scales in arrays:
                terms = points.compute_terms(exponents, signs, scales)[0]
                sides = np.maximum(terms, 0), np.maximum(-terms, 0)
                left, right = (side.sum(axis=1, keepdims=True) for side in sides)
                residuals.append(np.log(left / right))
                gradients.append((sides[0] / left - sides[1] / right) @ exponents)
            residual = np.nan_to_num(np.stack(residuals, axis=1), posinf=0, neginf=0)
            if np.abs(residual).max(initial=0) < 1e-14:
                break
            jacobian = np.nan_to_num(np.stack(gradients, axis=1))
            normal_matrix = jacobian @ jacobian.mT + 1e-9 * np.eye(len(equations))
            step = jacobian.mT @ np.linalg.solve(normal_matrix, residual)
            points = points._replace(logarithms=points.logarithms - np.clip(step[..., 0], -4, 4))
        mask = np.full(len(points.logarithms), True)
        for p in equations:
            mask &= np.abs(points.evaluate_relative(p)) < TOLERANCE / 1000
        for p in inequalities:
            mask &= points.evaluate_relative(p) >= 0
        return FeasiblePoints(points.is_negative[mask], points.logarithms[mask])


def sample_points(
    variable_count: int,
    nonnegative_indices: Sequence[int],
    equations: Sequence[fmpq_mpoly],
    inequalities: Sequence[fmpq_mpoly],
) -> FeasiblePoints:
    """Return seeded random points that satisfy the constraints, at several scales."""
    generator = np.random.default_rng(0)
    shape = (SAMPLE_COUNT * (3 if inequalities else 1), variable_count)
    spreads = generator.choice([0.1, 0.5, 1, 2, 4], (shape[0], 1))
    logarithms = spreads * generator.normal(size=shape) - 6 * (generator.random(shape) < 0.08)
    is_negative = (generator.random(shape) < generator.random((shape[0], 1))).astype(float)
    is_negative[:, nonnegative_indices] = 0
    return FeasiblePoints(is_negative, logarithms).project_onto(equations, inequalities)


def find_integer_zeros(
    vanishing: Sequence[fmpq_mpoly],
    inequalities: Sequence[fmpq_mpoly],
    variables: Sequence[int],
    nonnegative_indices: Sequence[int],
) -> list[tuple[int, ...]]:
    """Return the feasible common zeros of homogeneous polynomials that have small coprime entries.

    Only `variables` vary; every other coordinate is 0.
    """
    variable_count = vanishing[0].context().nvars()
    for bound in (6, 4, 3, 2, 1):
        ranges = [
            range(0 if index in nonnegative_indices else -bound, bound + 1)
            if index in variables
            else range(1)
            for index in range(variable_count)
        ]
        if prod(map(len, ranges)) <= MAX_GRID_POINTS:
            break
    else:
        return []
    grid = np.array(list(product(*ranges)))
    grid = grid[np.gcd.reduce(grid, axis=1) == 1]
    for p in vanishing:
        # The logarithm -100 stands for 0. The exact test below removes what that lets through.
        points = FeasiblePoints((grid < 0) * 1.0, np.log(np.maximum(np.abs(grid), np.exp(-100))))
        terms, largest = points.compute_terms(*_to_arrays(p))
        grid = grid[(np.abs(terms.sum(axis=1)) < TOLERANCE) | (largest < -50)]
    return [
        point
        for point in map(tuple, grid.tolist())
        if all(p(*point) == 0 for p in vanishing) and all(p(*point) >= 0 for p in inequalities)
    ]
