"""Taylor's theorem for one function of several variables, derived from the mean value theorem.

The expansion is at the lower corner a of a box, where every offset x - a is nonnegative. A lower
bound on each derivative therefore gives a lower bound on the function. The theorem is proved once,
with variables for the box and for those bounds; each box then costs three uses of ball arithmetic.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from flint import fmpq

from combband.prover.derived_rules import apply_modus_ponens, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.differentiation import differentiate_term, list_regularity_conditions
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    make_lambda,
    make_number,
    make_variable,
    substitute_variables,
)
from combband.prover.search.lemmas import apply_mean_value

type MultiIndex = tuple[int, ...]
MAX_DERIVATIVE_TERMS = 400  # in all derivatives of one order; a higher order is then not formed


def _increment_index(index: MultiIndex, position: int) -> MultiIndex:
    return (*index[:position], index[position] + 1, *index[position + 1 :])


def _get_last_position(index: MultiIndex) -> int:
    return max((position for position, k in enumerate(index) if k), default=0)


def _sum_theorems(goal: Term, *premises: Theorem) -> Theorem:
    return rules.linear(goal, [s.ONE] * len(premises), premises)


class TaylorModel:
    """The derivatives of `function` up to at most `max_order`, and the theorem that uses them."""

    def __init__(self, function: Term, variables: Sequence[Term], max_order: int) -> None:
        self.function, self.variables = function, variables
        self.lower_ends = [make_variable(f"$lo{k}") for k in range(len(variables))]
        self.upper_ends = [make_variable(f"$hi{k}") for k in range(len(variables))]
        layer = self.derivatives = {(0,) * len(variables): function}
        self.order = 0
        while self.order < max_order and (
            self.order < 2
            or sum(len(to_polynomial(f)) for f in layer.values()) < MAX_DERIVATIVE_TERMS / 3
        ):
            layer = {
                _increment_index(index, k): normalise_term(differentiate_term(f, variables[k]))
                for index, f in layer.items()
                for k in range(_get_last_position(index), len(variables))
            }
            self.derivatives = self.derivatives | layer
            self.order += 1
        # A bound holds on the whole box for the highest derivatives, and at its corner otherwise.
        self.bounds = {index: make_variable(f"$c{k}") for k, index in enumerate(self.derivatives)}
        self.regularity = s.conjunction(*dict.fromkeys(self._generate_regularity_conditions()))

    def _generate_regularity_conditions(self) -> Iterator[Term]:
        for index, f in self.derivatives.items():
            for x in self.variables[_get_last_position(index) :] if sum(index) < self.order else ():
                yield from list_regularity_conditions(f, x, True)
                yield from list_regularity_conditions(f, x, False)

    def build_polynomial(
        self, coefficients: Mapping[MultiIndex, Term], point: Sequence[Term]
    ) -> Term:
        """Return the sum of coefficient * (point - a)^index / index!, in Horner's form."""

        def build_from(index: MultiIndex) -> Term:
            summands = [coefficients.get(index, s.ZERO)]
            for k in range(_get_last_position(index), len(point)):
                successor = _increment_index(index, k)
                if any(all(map(int.__ge__, other, successor)) for other in coefficients):
                    offset = s.sub(point[k], self.lower_ends[k])
                    summands.append(
                        s.mul(make_number(fmpq(1, successor[k])), offset, build_from(successor))
                    )
            return s.add(*summands)

        return build_from((0,) * len(point))

    @cached_property
    def polynomial(self) -> Term:
        """The lower bound on the function, in terms of `bounds` and `lower_ends`."""
        return self.build_polynomial(self.bounds, self.variables)

    @cached_property
    def theorem(self) -> Theorem:
        """bounds at the corner -> bounds on the box -> 0 < polynomial -> 0 < function.

        Its hypotheses are that each variable lies between its ends.
        """
        corner = dict(zip(self.variables, self.lower_ends, strict=True))
        ranges = list(map(s.make_range_condition, self.lower_ends, self.variables, self.upper_ends))
        comparisons = {index: s.le(self.bounds[index], f) for index, f in self.derivatives.items()}
        at_corner = s.conjunction(
            *(
                substitute_variables(p, corner)
                for index, p in comparisons.items()
                if sum(index) < self.order
            )
        )
        on_box = s.conjunction(
            self.regularity, *(p for index, p in comparisons.items() if sum(index) == self.order)
        )
        for x, condition in reversed(list(zip(self.variables, ranges, strict=True))):
            on_box = s.forall(x, s.implies(condition, on_box))
        premises = [at_corner, on_box, s.lt(s.ZERO, self.polynomial)]
        derivation = _Derivation(self, rules.assume(at_corner), rules.assume(on_box))
        bound = derivation.prove_bound((0,) * len(ranges), 0, list(map(rules.assume, ranges)))
        theorem = _sum_theorems(s.lt(s.ZERO, self.function), bound, rules.assume(premises[-1]))
        for premise in reversed(premises):
            theorem = rules.discharge(premise, theorem)
        return theorem


class _Derivation:
    """The proof of the lower bounds. A point is a list of theorems lo <= coordinate <= hi."""

    def __init__(self, model: TaylorModel, at_corner: Theorem, on_box: Theorem) -> None:
        self.model, self.on_box = model, on_box
        self.corner_bounds = {part.conclusion.args[0]: part for part in split_conjuncts(at_corner)}

    def _specialise_premise(self, point: Sequence[Theorem]) -> list[Theorem]:
        theorem = self.on_box
        for membership in point:
            theorem = apply_modus_ponens(
                rules.specialise(theorem, _get_coordinate(membership)), membership
            )
        return list(split_conjuncts(theorem))

    def _build_bound(self, index: MultiIndex, position: int, coordinates: Sequence[Term]) -> Term:
        """Return the Taylor polynomial of one derivative, in the variables from `position` on."""
        coefficients = {
            tuple(map(int.__sub__, other, index)): bound
            for other, bound in self.model.bounds.items()
            if other[:position] == index[:position] and all(map(int.__ge__, other, index))
        }
        return self.model.build_polynomial(coefficients, coordinates)

    def _evaluate_derivative(self, index: MultiIndex, coordinates: Sequence[Term]) -> Term:
        substitution = dict(zip(self.model.variables, coordinates, strict=True))
        return substitute_variables(self.model.derivatives[index], substitution)

    def prove_bound(self, index: MultiIndex, position: int, point: list[Theorem]) -> Theorem:
        """Prove that a derivative exceeds its Taylor polynomial at `point`.

        The coordinates before `position` are those of the corner.
        """
        model, coordinates = self.model, list(map(_get_coordinate, point))
        if sum(index) == model.order:
            parts = self._specialise_premise(point)
            return next(part for part in parts if part.conclusion.args[0] is model.bounds[index])
        if position == len(point):
            return self.corner_bounds[model.bounds[index]]
        lo, hi = model.lower_ends[position], model.upper_ends[position]
        above_lower, below_upper = split_conjuncts(point[position])

        def move_coordinate(
            value: Term, lower: Sequence[Theorem], upper: Sequence[Theorem]
        ) -> list[Theorem]:
            membership = rules.conjoin(
                [
                    _sum_theorems(s.le(lo, value), *lower),
                    _sum_theorems(s.le(value, hi), *upper, below_upper),
                ]
            )
            return [*point[:position], membership, *point[position + 1 :]]

        def build_difference(value: Term) -> Term:
            moved = [*coordinates[:position], value, *coordinates[position + 1 :]]
            return s.sub(
                self._evaluate_derivative(index, moved), self._build_bound(index, position, moved)
            )

        def prove_premise(smooth: bool, v: Term, membership: Theorem) -> Theorem:
            left, right = split_conjuncts(membership)
            moved = move_coordinate(v, [left], [right])
            known = {
                normalise_term(part.conclusion): part for part in self._specialise_premise(moved)
            }
            difference = build_difference(v)
            parts = [
                known[normalise_term(p)] for p in list_regularity_conditions(difference, v, smooth)
            ]
            if smooth:
                derivative_bound = self.prove_bound(
                    _increment_index(index, position), position, moved
                )
                parts.append(
                    _sum_theorems(s.le(s.ZERO, differentiate_term(difference, v)), derivative_bound)
                )
            return rules.conjoin(parts)

        v = make_variable("$point")
        increment = apply_mean_value(
            make_lambda(v, build_difference(v)),
            above_lower,
            partial(prove_premise, True),
            partial(prove_premise, False),
            [p for membership in point for p in membership.hypotheses],
        )
        start = self.prove_bound(index, position + 1, move_coordinate(lo, [], [above_lower]))
        return _sum_theorems(
            s.le(s.ZERO, build_difference(coordinates[position])), increment, start
        )


def _get_coordinate(membership: Theorem) -> Term:
    return membership.conclusion.args[0].args[1]
