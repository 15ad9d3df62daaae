"""Sampling of exact points in the feasible region of the hypotheses, one variable at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from random import Random
from typing import NamedTuple

from flint import fmpq

from combband.prover.checker.evaluator import (
    PRECISION,
    Assignment,
    Number,
    UndefinedValueError,
    evaluate_term,
    to_rational,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.differentiation import differentiate_term
from combband.prover.kernel.normal_form import compute_slack_polynomial, to_polynomial
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Term,
    get_head_definition,
    get_literal_value,
    make_number,
    make_term,
    substitute_variables,
    unfold_definition,
)
from combband.prover.search.closed_form_roots import find_closed_form_roots
from combband.prover.search.polynomial_utils import match_linear_form, negate_polynomial

type Choice = fmpq | Term  # a term may contain the variables assigned earlier
SIMPLE_RATIONALS = [
    *map(fmpq, (0, 1, -1, 2, "1/2", -2, 3, "-1/2", "1/3", 4)),
    *map(fmpq, ("1/4", "2/3", "3/2", "3/4", 5, 10, "1/10", -3)),
]
MAX_CANDIDATE_VALUES = 40
_STRICT_BOUND_OFFSET = fmpq(1, 2**50)  # relative distance from a strict bound
_ROUNDING_BITS = 100  # precision of a rounded value


class SamplePoint(NamedTuple):
    """An assignment to the variables: an exact choice and a numeric value for each."""

    choices: dict[Term, Choice]  # in the order of assignment
    numbers: dict[Term, Number]

    def to_witness(self) -> dict[Term, Term]:
        """Return a closed term for each variable."""
        values: dict[Term, Term] = {}
        for x, choice in self.choices.items():
            term = choice if isinstance(choice, Term) else make_number(choice)
            with use_precision(PRECISION):
                values[x] = fold_constants(substitute_variables(term, values))
        return values


def fold_constants(term: Term) -> Term:
    """Return a closed term with its rational subterms evaluated."""
    if isinstance(a := evaluate_term(term, {}), fmpq):
        return make_number(a)
    parts = [fold_constants(part) if part.op != "named" else part for part in term.args]
    if term.op in ("add", "mul"):
        return to_polynomial(make_term(term.op, *parts)).to_term()
    return make_term(term.op, *parts)


class LinearBound(NamedTuple):
    """The hypothesis 0 op slope (x - end)."""

    slope: Term
    end: Term
    op: str


class EvaluatedBound(NamedTuple):
    """A bound, with the value of its endpoint at a partial assignment."""

    number: Number
    bound: LinearBound


def list_subterms(*terms: Term) -> list[Term]:
    """Return the distinct subterms in post-order, without unfolding the standard functions."""
    seen: dict[Term, None] = {}

    def visit_subterm(term: Term) -> None:
        if term not in seen:
            for part in term.args[term.op == "apply" :]:
                visit_subterm(part)
            seen[term] = None

    for term in terms:
        visit_subterm(term)
    return list(seen)


def round_to_rational(a: Number) -> fmpq:
    """Return a nearby rational whose numerator or denominator has at most about 100 bits."""
    a = to_rational(a)
    if min(a.p.bit_length(), a.q.bit_length()) <= _ROUNDING_BITS:
        return a
    unit = fmpq(2) ** (a.p.bit_length() - a.q.bit_length() - _ROUNDING_BITS)
    return (a / unit).floor() * unit


class VariableSampler:
    """A sampler for one variable, whose bounds may depend on the variables assigned earlier."""

    def __init__(self, x: Term, known: frozenset[Term], region: FeasibleRegion) -> None:
        self.x, self.known, self.region = x, known, region
        self.bounds = []
        for p in region.hypotheses:
            if (
                p.op in RELATIONS
                and p.free <= known
                and (line := match_linear_form(compute_slack_polynomial(p), x))
            ):
                end = negate_polynomial(line[1]) * to_polynomial(s.inverse(line[0].to_term()))
                self.bounds.append(LinearBound(line[0].to_term(), end.to_term(), p.op))

    @cached_property
    def candidate_values(self) -> list[Term]:
        """Values where the claim may be tight: roots of critical terms, and earlier variables."""
        found = [*self.region.find_critical_points(self.x), *self.region.variables]
        return [a for a in found if a.free <= self.known - {self.x}][:MAX_CANDIDATE_VALUES]

    @cached_property
    def solutions(self) -> list[Term]:
        """Candidate solutions of the equations among the hypotheses."""
        equations = (p for p in self.region.hypotheses if p.op == "eq" and p.free <= self.known)
        return [
            a
            for p in equations
            for a in find_closed_form_roots(compute_slack_polynomial(p), self.x)
        ]

    def evaluate_bounds(
        self, assignment: Assignment
    ) -> tuple[EvaluatedBound | None, EvaluatedBound | None]:
        """Return the tightest lower and upper bounds at `assignment`; None where there is none."""
        lo = hi = None
        for bound in self.bounds:
            with suppress(UndefinedValueError):
                slope, end = (
                    evaluate_term(bound.slope, assignment),
                    EvaluatedBound(evaluate_term(bound.end, assignment), bound),
                )
                if bound.op == "eq":
                    return end, end
                if slope > 0 and (lo is None or end.number > lo.number):
                    lo = end
                if slope < 0 and (hi is None or end.number < hi.number):
                    hi = end
        return lo, hi

    def clamp_choice(self, choice: Choice, assignment: Assignment) -> tuple[Choice, Number]:
        """Return `choice` and its value, clamped to the bounds and rounded for an integer."""
        a = evaluate_term(choice, assignment) if isinstance(choice, Term) else choice
        lo, hi = self.evaluate_bounds(assignment)
        if self.x.sort == INT:
            choice = a = fmpq((to_rational(a) + fmpq(1, 2)).floor())
        for side, end in ((1, lo), (-1, hi)):
            if end is None:
                continue
            strict, excess = end.bound.op == "lt", side * (end.number - a)
            if not (excess > 0 or (strict and not excess < 0)):
                continue
            if self.x.sort == INT:
                signed_bound = side * to_rational(end.number)
                choice = a = fmpq(
                    side * (signed_bound.floor() + 1 if strict else signed_bound.ceil())
                )
            elif lo is hi or (not strict and isinstance(end.number, fmpq)):
                choice, a = end.bound.end, end.number
            else:
                size = hi.number - lo.number if lo and hi else abs(end.number) + abs(a)
                choice = a = round_to_rational(
                    end.number + side * _STRICT_BOUND_OFFSET * (size if size > 0 else 1)
                )
        return choice, a

    def sample_choice(
        self, assignment: Assignment, rng: Random, simple_probability: float
    ) -> Choice:
        """Sample a simple value with probability `simple_probability`, else one of any scale."""
        if self.solutions:
            return rng.choice(self.solutions)
        lo, hi = (end and to_rational(end.number) for end in self.evaluate_bounds(assignment))
        for _ in range(6):
            with suppress(UndefinedValueError):
                choice = (
                    self._sample_simple_value(lo, hi, rng)
                    if rng.random() < simple_probability
                    else None
                )
                choice = (
                    self._sample_any_scale(lo, hi, assignment, rng) if choice is None else choice
                )
                a = evaluate_term(choice, assignment) if isinstance(choice, Term) else choice
                if (lo is None or not a < lo) and (hi is None or not a > hi):
                    return choice
        return fmpq(0)

    def _sample_simple_value(self, lo: fmpq | None, hi: fmpq | None, rng: Random) -> Choice:
        kind = rng.random()
        if kind < 0.35 and self.candidate_values:
            return rng.choice(self.candidate_values)
        if kind < 0.5 and lo is not None and hi is not None:
            return round_to_rational((lo + hi) / 2)
        return SIMPLE_RATIONALS[int(len(SIMPLE_RATIONALS) * rng.random() ** 2)]

    def _sample_any_scale(
        self, lo: fmpq | None, hi: fmpq | None, assignment: Assignment, rng: Random
    ) -> fmpq:
        fraction = fmpq(rng.randrange(1, 1024), 1024)
        if lo is not None and hi is not None and rng.random() < 0.5:
            return round_to_rational(lo + fraction * (hi - lo))
        centre = rng.choice([end for end in (lo, hi) if end is not None] or [fmpq(0)])
        if rng.random() < 0.3:
            choice = self._sample_simple_value(lo, hi, rng)
            centre = (
                to_rational(evaluate_term(choice, assignment))
                if isinstance(choice, Term)
                else choice
            )
        max_exponent = rng.choice([2, 2, 2, 6, 6, 12, 12, 40, 40, 200, 3000])
        distance = (1 + fraction) * fmpq(2) ** rng.randint(-max_exponent, max_exponent)
        return round_to_rational(centre + rng.choice((1, -1)) * distance)


class FeasibleRegion:
    """The set where some hypotheses hold, with the critical points of a formula on it."""

    def __init__(
        self, hypotheses: Sequence[Term], formula: Term, variables: Sequence[Term]
    ) -> None:
        self.hypotheses, self.formula, self.variables = hypotheses, formula, variables
        self._samplers: dict[tuple[Term, frozenset[Term]], VariableSampler] = {}
        self._critical_points: dict[Term, list[Term]] = {}

    def find_critical_points(self, x: Term) -> list[Term]:
        """Return the closed-form roots in x of the critical terms."""
        if x not in self._critical_points:
            found: dict[Term, None] = {}
            for u in self._generate_critical_terms(x):
                with suppress(KernelError):
                    found |= dict.fromkeys(find_closed_form_roots(to_polynomial(u), x))
            self._critical_points[x] = list(found)
        return self._critical_points[x]

    def _generate_critical_terms(self, x: Term) -> Iterator[Term]:
        """Yield terms whose roots make a comparison tight or stationary, or a function kinked."""
        for part in list_subterms(*self.hypotheses, self.formula):
            if x not in part.free:
                continue
            if part.op in RELATIONS:
                yield (difference := s.sub(*part.args))
                with suppress(KernelError):
                    yield differentiate_term(difference, x)
            elif part.op in ("log", "floor", "pow"):
                yield from (part.args[0], s.sub(part.args[0], s.ONE))
            elif get_head_definition(part):
                inner = unfold_definition(part)
                is_kinked = inner.op == "if" and inner.args[0].op in RELATIONS
                yield s.sub(*inner.args[0].args) if is_kinked else part.args[-1]

    def get_samplers(self, order: Sequence[Term]) -> list[VariableSampler]:
        """Return a sampler for each variable, given that they are assigned in `order`."""
        keys = [(x, frozenset(order[: k + 1])) for k, x in enumerate(order)]
        for key in keys:
            if key not in self._samplers:
                self._samplers[key] = VariableSampler(*key, self)
        return [self._samplers[key] for key in keys]

    def shuffle_samplers(self, rng: Random) -> list[VariableSampler]:
        """Return samplers in random order. Integers tend to be first, as rounding breaks bounds."""
        return self.get_samplers(
            sorted(self.variables, key=lambda x: rng.random() - (x.sort == INT) / 2)
        )


def build_point(
    samplers: Sequence[VariableSampler], choose: Callable[[VariableSampler, Assignment], Choice]
) -> SamplePoint:
    """Return the point of the values from `choose`, each clamped. May raise UndefinedValueError."""
    point = SamplePoint({}, {})
    for sampler in samplers:
        choice, a = sampler.clamp_choice(choose(sampler, point.numbers), point.numbers)
        literal = get_literal_value(choice) if isinstance(choice, Term) else None
        point.choices[sampler.x] = choice if literal is None else literal
        point.numbers[sampler.x] = a
    return point
