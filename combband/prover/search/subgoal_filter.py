"""Random points that satisfy a context. They prune false subgoals, and never prove anything."""

from collections.abc import Iterable, Mapping
from math import erfc

import numpy as np
from numpy.typing import NDArray

from combband._utils.typing import FloatArray
from combband.prover.kernel.normal_form import compute_slack_polynomial, to_polynomial
from combband.prover.kernel.polynomials import Monomial, Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, RELATIONS, Term, unfold_definition
from combband.prover.search.arithmetic_context import ArithmeticContext, cache_per_context
from combband.prover.search.facts import Fact
from combband.prover.search.polynomial_utils import (
    is_unknown,
    match_linear_form,
    sort_powers,
    sort_terms,
)

type SampleMask = NDArray[np.bool_]
SAMPLE_COUNT = 256
RELATIVE_TOLERANCE = 1e-9  # times the sum of |terms|, with which rounding errors scale


def _create_generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(abs(seed))


class SamplePoints:
    """Values of the unknowns at `size` points. An unassigned unknown is sampled on first use."""

    def __init__(self, values: Mapping[Term, FloatArray], size: int) -> None:
        self.assignment, self.size = dict(values), size
        self._atom_values = dict(values)
        self._monomial_values: dict[Monomial, FloatArray] = {}

    def assign_values(self, x: Term, values: FloatArray) -> SamplePoints:
        """Return a copy in which the unknown `x` has `values`."""
        return SamplePoints({**self.assignment, x: values}, self.size)

    def evaluate_atom(self, atom: Term) -> FloatArray:
        """Return the value of `atom` at each point."""
        if atom not in self._atom_values:
            self._atom_values[atom] = self._compute_atom_values(atom)
        return self._atom_values[atom]

    def _compute_atom_values(self, atom: Term) -> FloatArray:
        if is_unknown(atom):
            infinity = np.full(self.size, np.inf)
            self.assignment[atom] = _sample_intervals(-infinity, infinity, atom)
            return self.assignment[atom]
        if atom.op == "apply":
            return self.evaluate_polynomial(to_polynomial(unfold_definition(atom)))
        if atom.op == "pi":
            return np.full(self.size, np.pi)
        args = [self.evaluate_polynomial(to_polynomial(a)) for a in atom.args[atom.op == "if" :]]
        if atom.op == "if":
            return np.where(self.evaluate_formula(atom.args[0]), args[0], args[1])
        if atom.op == "erfc":
            return np.array([erfc(a) for a in args[0].tolist()])
        result: FloatArray = getattr(np, "power" if atom.op == "pow" else atom.op)(*args)
        return result

    def _evaluate_monomial(self, m: Monomial) -> FloatArray:
        if m not in self._monomial_values:
            value, exponent = np.ones(self.size), None
            for atom, k in sort_powers(m):
                if atom.op == "exp":  # sum the exponents, so that no single factor overflows
                    part = float(k) * self.evaluate_polynomial(to_polynomial(atom.args[0]))
                    exponent = part if exponent is None else exponent + part
                else:
                    value = value * self.evaluate_atom(atom) ** int(k)
            self._monomial_values[m] = value if exponent is None else value * np.exp(exponent)
        return self._monomial_values[m]

    def evaluate_with_error(self, p: Polynomial) -> tuple[FloatArray, FloatArray]:
        """Return the values of `p`, and a conservative estimate of their rounding errors."""
        if not p:
            return np.zeros(self.size), np.zeros(self.size)
        weights = np.array([_to_float(c) for c in p.coefficients.values()])
        terms = np.array([self._evaluate_monomial(m) for m in p.coefficients]) * weights[:, None]
        return terms.sum(axis=0), RELATIVE_TOLERANCE * (np.abs(terms).sum(axis=0) + 1e-3)

    def evaluate_polynomial(self, p: Polynomial) -> FloatArray:
        """Return the value of `p` at each point."""
        return self.evaluate_with_error(p)[0]

    def is_plausible(self, p: Polynomial, op: str = "le") -> bool:
        """Return whether no point violates 0 op p beyond the rounding error."""
        return not self.find_violations(p, op).any()

    def find_violations(self, p: Polynomial, op: str) -> SampleMask:
        """Return the mask of the points that violate 0 op p beyond the rounding error."""
        value, error = self.evaluate_with_error(p)
        if op == "lt" and (np.abs(value) <= error).all():
            return np.isfinite(error)
        return (np.abs(value) if op == "eq" else -value) > error

    def evaluate_comparison(self, p: Polynomial, op: str) -> SampleMask:
        """Return the mask of the points that satisfy 0 op p."""
        value, error = self.evaluate_with_error(p)
        if op == "eq":
            return np.abs(value) <= error * 1e-5
        return value > error * 1e-5 if op == "lt" else value >= 0

    def evaluate_formula(self, formula: Term) -> SampleMask:
        """Return the mask of the points that satisfy `formula`."""
        if formula.op in RELATIONS:
            return self.evaluate_comparison(compute_slack_polynomial(formula), formula.op)
        if formula.op == "implies":
            return ~self.evaluate_formula(formula.args[0]) | self.evaluate_formula(formula.args[1])
        result = np.full(self.size, True)
        for part in formula.args if formula.op == "and" else ():
            result &= self.evaluate_formula(part)
        return result

    def filter_points(self, mask: SampleMask) -> SamplePoints:
        """Return the points selected by `mask`, repeated up to `size`; no points if it is empty."""
        if mask.all():
            return self
        indices = np.resize(np.flatnonzero(mask), self.size if mask.any() else 0)
        return SamplePoints(
            {x: values[indices] for x, values in self.assignment.items()}, len(indices)
        )


def _to_float(c: object) -> float:
    try:
        return float(c)  # type: ignore[arg-type]
    except OverflowError:
        return np.nan


def _sample_intervals(lo: FloatArray, hi: FloatArray, x: Term) -> FloatArray:
    """Sample one point per interval, at several scales of distance from the endpoints."""
    u, endpoint_draw, scale_draw, unconstrained_draw = _create_generator(x.key).random((4, len(lo)))
    distance = np.where(scale_draw < 0.6, 3 * u, 10 ** (5 * u - 2.5))
    fraction = np.where(scale_draw < 0.6, u, 10 ** (-3 * u))
    step = np.where(np.isfinite(hi - lo), fraction * (hi - lo), distance)
    uses_lower_endpoint = np.isfinite(lo) & (~np.isfinite(hi) | (endpoint_draw < 0.5))
    unconstrained = np.where(endpoint_draw < 0.5, distance, -distance)
    values = np.where(
        uses_lower_endpoint, lo + step, np.where(np.isfinite(hi), hi - step, unconstrained)
    )
    # Some points are drawn around 0 instead of an endpoint, so that its neighbourhood is covered.
    values = np.where(
        (unconstrained_draw < 0.3) & (lo < unconstrained) & (unconstrained < hi),
        unconstrained,
        values,
    )
    if x.sort == INT:
        values = np.clip(np.round(values), np.ceil(lo), np.floor(hi))
    return np.asarray(values, dtype=np.float64)


def _sample_unknown(points: SamplePoints, x: Term, facts: Iterable[Fact]) -> FloatArray:
    lo, hi = np.full(points.size, -np.inf), np.full(points.size, np.inf)
    for fact in facts:
        if linear_form := match_linear_form(fact.p, x):
            coefficient = points.evaluate_polynomial(linear_form[0])
            root = -points.evaluate_polynomial(linear_form[1]) / coefficient
            lo = np.where((coefficient > 0) | (fact.op == "eq"), np.fmax(lo, root), lo)
            hi = np.where((coefficient < 0) | (fact.op == "eq"), np.fmin(hi, root), hi)
    return _sample_intervals(lo, hi, x)


@cache_per_context
def sample_context(context: ArithmeticContext) -> SamplePoints:
    """Return points that satisfy the facts and the clauses of `context`."""
    points = sample_facts(context)
    mask = np.full(points.size, True)
    for holds in evaluate_clauses(context).values():
        mask &= holds
    return points.filter_points(mask)


@cache_per_context
def evaluate_clauses(context: ArithmeticContext) -> dict[Theorem, SampleMask]:
    """Return, for each clause, the mask of the points of `sample_facts` that satisfy it."""
    points, values = sample_facts(context), {}
    for x in context.substitutions if context.clauses else ():
        if step := context.apply_substitutions(Polynomial.from_atom(x)):
            values[x] = points.evaluate_polynomial(step.new)
    complete_points = SamplePoints({**points.assignment, **values}, points.size)
    return {
        clause: complete_points.evaluate_formula(clause.conclusion) for clause in context.clauses
    }


@cache_per_context
def sample_facts(context: ArithmeticContext) -> SamplePoints:
    """Return points that satisfy the facts, sampling each unknown within its bounds in turn."""
    pending = list(context.facts)
    clause_unknowns = (
        x for clause in context.clauses for x in context.collect_formula_unknowns(clause.conclusion)
    )
    unknowns = sort_terms({*clause_unknowns, *(x for fact in pending for x in fact.unknowns)})

    def get_sampling_rank(x: Term) -> tuple[bool, bool, bool]:
        related_facts = [fact for fact in pending if x in fact.unknowns]
        is_linear = all(match_linear_form(fact.p, x) for fact in related_facts)
        is_bounded = any(len(fact.unknowns) == 1 for fact in related_facts)
        return x.sort != INT, is_linear, not is_bounded

    points = SamplePoints({}, SAMPLE_COUNT)
    for x in [None, *sorted(unknowns, key=get_sampling_rank)]:
        assigned = {x, *points.assignment}
        evaluable_facts = [fact for fact in pending if fact.unknowns <= assigned]
        pending = [fact for fact in pending if not fact.unknowns <= assigned]
        if x is not None:
            points = points.assign_values(x, _sample_unknown(points, x, evaluable_facts))
        mask = np.full(points.size, True)
        for fact in evaluable_facts:
            mask &= points.evaluate_comparison(fact.p, fact.op)
        points = points.filter_points(mask)
    return points
