"""Rational estimates of roots, fitted on a grid so that their tangent bounds lose little."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, islice, product
from math import prod
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpq_mpoly

from combband.prover.search.algebraic.elimination import RootDefinition
from combband.prover.search.algebraic.problem import Problem, is_homogeneous, list_variables
from combband.prover.search.algebraic.sampling import TOLERANCE, FeasiblePoints, Values

GRID_LEVELS = (1e-4, 0.03, 0.15, 0.4, 0.75, 1, 2.5, 40)
COEFFICIENT_DENOMINATOR = 12
REWEIGHTING_ITERATIONS = 6
FITTED_DEGREES = (0, 1, -1, 2, -2)  # negative where the fitted polynomial is the denominator
MAX_FACTOR_PRODUCTS = 16
MAX_COMBINATIONS = 3000


class RootEstimate(NamedTuple):
    """The estimate radicand^(1/k) * numerator / denominator of a k-th root."""

    radicand: fmpq_mpoly
    numerator: fmpq_mpoly
    denominator: fmpq_mpoly


class Candidate(NamedTuple):
    """An estimate, with the amount by which its bound lowers the target at each grid point."""

    estimate: RootEstimate
    loss: Values


def create_grid(
    problem: Problem, radicals: Sequence[RootDefinition], variables: list[int]
) -> FeasiblePoints | None:
    """Return feasible points, symmetric in `variables`; the first is the centre, if feasible."""
    levels = np.array([(1,) * len(variables), *product(GRID_LEVELS, repeat=len(variables))])
    logarithms = np.zeros((len(levels), len(problem.ring.atoms)))
    logarithms[:, variables] = np.log(levels)
    equations, inequalities = (
        [c.p for c in constraints if set(list_variables(c.p)) <= set(variables)]
        for constraints in (problem.equations, problem.inequalities)
    )
    points = FeasiblePoints(0 * logarithms, logarithms).project_onto(equations, inequalities)
    for root in reversed(radicals):
        numerator, denominator = map(points.evaluate_polynomial, (root.numerator, root.denominator))
        points.logarithms[:, root.variable_index] = np.log(numerator / denominator) / root.degree
    is_finite = np.isfinite(points.logarithms).all(axis=1)
    return FeasiblePoints(*(array[is_finite] for array in points)) if is_finite.any() else None


class RootEstimator:
    """Chooses estimates of roots, as functions of `variables`, that keep the target nonnegative."""

    def __init__(self, problem: Problem, variables: list[int], points: FeasiblePoints) -> None:
        self.problem, self.points, ring = problem, points, problem.ring
        self.slack = points.evaluate_polynomial(problem.target)
        self.has_equation = any(
            set(list_variables(c.p)) <= set(variables) for c in problem.equations
        )
        self.coordinates = [ring.generators[index] for index in variables]

    def generate_estimates(
        self, roots: Sequence[RootDefinition], common_radicand: fmpq_mpoly | None
    ) -> Iterator[list[RootEstimate]]:
        """Yield lists with an estimate of each of `roots`, those of one shape first.

        With `common_radicand`, every estimate is a rational multiple of the root of that.
        """
        is_scalable = all(is_homogeneous(root.numerator * root.denominator) for root in roots)
        constants = [] if is_scalable or self.has_equation else [self.problem.ring.one]
        tables = [
            _RootFitter(
                self, root, [*self.coordinates, *constants], common_radicand
            ).list_candidates()
            for root in roots
        ]
        # Symmetric roots get symmetric estimates from one shape, which keeps the symmetry.
        for row in zip(*tables, strict=False):
            candidates = [candidate for candidate in row if candidate]
            if (
                len(candidates) == len(roots)
                and (sum(c.loss for c in candidates) <= self.slack).all()
            ):
                yield [candidate.estimate for candidate in candidates]
        steps = self._search_combinations(tables, self.slack)
        yield from filter(None, islice(steps, MAX_COMBINATIONS))

    def _search_combinations(
        self, tables: Sequence[list[Candidate | None]], slack: Values
    ) -> Iterator[list[RootEstimate] | None]:
        """Yield each combination whose losses fit in `slack`, and None for each dead end."""
        if not tables:
            yield []
            return
        for candidate in filter(None, tables[0]):
            if (candidate.loss <= slack).all():
                for rest in self._search_combinations(tables[1:], slack - candidate.loss):
                    yield None if rest is None else [candidate.estimate, *rest]
            else:
                yield None


class _RootFitter:
    """The candidate estimates of one root: (c base total^j)^(1/k) times a rational function."""

    def __init__(
        self,
        estimator: RootEstimator,
        root: RootDefinition,
        coordinates: list[fmpq_mpoly],
        common_radicand: fmpq_mpoly | None,
    ) -> None:
        problem, self.points = estimator.problem, estimator.points
        self.root, self.coordinates, self.one = root, coordinates, problem.ring.one
        self.total = sum(coordinates, problem.ring.zero)
        self.totals = self.points.evaluate_polynomial(self.total)
        self.common_radicand, self.has_equation = common_radicand, estimator.has_equation
        self.values = self.points.coordinates[:, root.variable_index]
        self.slope = self.points.evaluate_polynomial(problem.target.derivative(root.variable_index))
        self.contribution = np.abs(self.slope * self.values)
        self.weights = self.contribution / (np.abs(estimator.slack) + 1e-7 * self.contribution)
        problem.solver.state.consume_budget(10 + len(self.values) / 50)

    def list_candidates(self) -> list[Candidate | None]:
        """Return a candidate or None for each shape, in an order that is the same for all roots."""
        central, plain = self._choose_scales()
        estimates = [
            *(central and self._fit_polynomial(central, degree, True) for degree in FITTED_DEGREES),
            *(plain and self._fit_polynomial(plain, degree, False) for degree in FITTED_DEGREES),
            *(
                islice(self._generate_factor_products(central), MAX_FACTOR_PRODUCTS)
                if central
                else ()
            ),
        ]
        return [estimate and self._assess_estimate(estimate) for estimate in estimates]

    def _evaluate_estimate(self, estimate: RootEstimate) -> Values:
        radicand, numerator, denominator = map(self.points.evaluate_polynomial, estimate)
        return np.asarray(radicand ** (1 / self.root.degree) * numerator / denominator)

    def _assess_estimate(self, estimate: RootEstimate) -> Candidate:
        k, ratio = self.root.degree, self._evaluate_estimate(estimate) / self.values
        lower, upper = k * ratio / (ratio**k + k - 1), (ratio ** (1 - k) + (k - 1) * ratio) / k
        loss = self.contribution * (np.where(self.slope > 0, 1 - lower, upper - 1) - TOLERANCE)
        common = estimate.numerator.gcd(estimate.denominator)
        reduced = RootEstimate(
            estimate.radicand, estimate.numerator / common, estimate.denominator / common
        )
        return Candidate(reduced, loss)

    def _choose_scales(self) -> tuple[RootEstimate | None, RootEstimate | None]:
        """Return (c base total^j)^(1/k) for the c that is exact at the centre, and for c = 1."""
        root, k = self.root, self.root.degree
        base = self.one if self.common_radicand is None else self.common_radicand
        degree = int(
            root.numerator.total_degree() - root.denominator.total_degree() - base.total_degree()
        )
        centre_value = self.values[0] ** k / self.points.evaluate_polynomial(base)[0]
        is_scalable = not self.has_equation and is_homogeneous(self.total)
        exponents = [degree] if is_scalable else [degree - degree % k, 0, k, degree]
        constants = [(j, centre_value / self.totals[0] ** j) for j in exponents]
        j, value = next(((j, c) for j, c in constants if _is_simple_rational(c)), constants[0])

        def build_scale(constant: fmpq) -> RootEstimate | None:
            if not constant > 0:
                return None
            factor, remainder = _extract_power(constant, k)
            if self.common_radicand is not None and (remainder != 1 or j % k):
                return None
            return RootEstimate(
                base * remainder * self.total ** (j % k),
                factor * self.total ** max(j // k, 0),
                self.total ** max(-(j // k), 0),
            )

        return build_scale(_round_to_rational(value)), build_scale(fmpq(1))

    def _fit_polynomial(
        self, scale: RootEstimate, signed_degree: int, is_anchored: bool
    ) -> RootEstimate | None:
        """Fit scale * (q / total^d)^(+-1) to the root; exactly at the centre if `is_anchored`."""
        degree = abs(signed_degree)
        factor_lists = list(combinations_with_replacement(range(len(self.coordinates)), degree))
        monomials = [
            prod((self.coordinates[i] for i in indices), start=self.one) for indices in factor_lists
        ]
        design = np.stack(
            [self.points.evaluate_polynomial(m) / self.totals**degree for m in monomials], axis=1
        )
        ratios = (self.values / self._evaluate_estimate(scale)) ** (1 if signed_degree >= 0 else -1)
        counts = np.round(
            COEFFICIENT_DENOMINATOR * _fit_nonnegative(design / ratios[:, None], self.weights)
        )
        if not counts.any():
            return None
        # Rounding keeps a simple value at a vertex exact, so only mixed terms restore the centre.
        is_adjustable = np.array([len(set(indices)) > 1 for indices in factor_lists]) & (counts > 0)
        is_adjustable = is_adjustable if is_adjustable.any() else counts > 0
        fixed_part, adjustable_part = (
            design[0] @ (counts * mask) for mask in (~is_adjustable, is_adjustable)
        )
        adjustment = (
            _round_to_rational((COEFFICIENT_DENOMINATOR - fixed_part) / adjustable_part)
            if is_anchored
            else 1
        )
        if not adjustment > 0:
            return None
        terms = zip(counts, is_adjustable, monomials, strict=True)
        fitted = sum(int(c) * (adjustment if adjusted else 1) * m for c, adjusted, m in terms)
        sides = [fitted / COEFFICIENT_DENOMINATOR, self.total**degree]
        numerator, denominator = sides if signed_degree >= 0 else sides[::-1]
        return RootEstimate(
            scale.radicand, scale.numerator * numerator, scale.denominator * denominator
        )

    def _generate_factor_products(self, scale: RootEstimate) -> Iterator[RootEstimate]:
        """Yield estimates made of the radicand's factors, which give sqrt(u v) <= (u + v)/2."""
        numerator, denominator = self.root.numerator, self.root.denominator * scale.radicand
        common = numerator.gcd(denominator)
        factors = [
            (factor, is_numerator)
            for p, is_numerator in ((numerator, True), (denominator, False))
            for factor, _ in (p / common).factor()[1]
            if (self.points.evaluate_polynomial(factor) > 0).all()
        ]
        for subset in (c for size in range(1, len(factors)) for c in combinations(factors, size)):
            top, bottom = (
                prod(
                    (factor for factor, is_numerator in subset if is_numerator == side),
                    start=self.one,
                )
                for side in (True, False)
            )
            if is_homogeneous(self.total) and not self.has_equation:
                excess = int(
                    top.total_degree()
                    - bottom.total_degree()
                    - scale.numerator.total_degree()
                    + scale.denominator.total_degree()
                )
                top, bottom = (
                    top * self.total ** max(-excess, 0),
                    bottom * self.total ** max(excess, 0),
                )
            estimate = RootEstimate(scale.radicand, top, bottom)
            if (
                constant := _round_to_rational(
                    self.values[0] / self._evaluate_estimate(estimate)[0]
                )
            ) > 0:
                yield estimate._replace(numerator=constant * top)


def _fit_nonnegative(design: Values, weights: Values) -> Values:
    """Return c >= 0 that nearly minimises the maximum of weights * (design c - 1)^2."""
    is_active, multipliers = np.full(design.shape[1], True), np.ones(len(design))
    for _ in range(REWEIGHTING_ITERATIONS):  # Lawson's algorithm
        scales, coefficients = np.sqrt(weights * multipliers), np.zeros(design.shape[1])
        matrix = design[:, is_active] * scales[:, None]
        if not np.isfinite(matrix).all():
            break
        coefficients[is_active] = np.linalg.lstsq(matrix, scales)[0]
        is_active &= coefficients > 0
        multipliers *= np.sqrt(weights) * np.abs(design @ coefficients.clip(0) - 1) + 0.01
        multipliers /= multipliers.max()
    return coefficients.clip(0)


def _round_to_rational(x: float) -> fmpq:
    """Return a simple rational near `x`, or 0 if `x` is out of range."""
    return fmpq(*Fraction(x if abs(x) < 1e12 else 0).limit_denominator(10_000).as_integer_ratio())


def _is_simple_rational(x: float) -> bool:
    return abs(float(_round_to_rational(x)) - x) < 1e-12 * x


def _extract_power(c: fmpq, k: int) -> tuple[fmpq, int]:
    """Return a rational a and an integer b, free of k-th powers, with c = a^k b."""
    factor, remainder = 1 / fmpq(c.q), 1
    for prime, exponent in [*c.p.factor(), *((p, e * (k - 1)) for p, e in c.q.factor())]:
        factor *= prime ** (exponent // k)
        remainder *= int(prime) ** (exponent % k)
    return factor, remainder
