"""The proof search, extended by the rewrites, bounds and steps for sin, cos, atan and erfc."""

from collections.abc import Sequence

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import SPECIAL_OPERATORS, Term
from combband.prover.search.arithmetic_context import ArithmeticContext, cache_per_context
from combband.prover.search.facts import Fact, sum_facts
from combband.prover.search.goals import Goal, Step
from combband.prover.search.ground_terms import prove_ground_positive
from combband.prover.search.polynomial_utils import (
    is_small_factorial,
    match_linear_form,
    negate_polynomial,
)
from combband.prover.search.rewriting import Rewrite, orient_equation
from combband.prover.search.sign_inference import prove_directly
from combband.prover.search.special import inequalities, steps
from combband.prover.search.special.angles import reduce_angle, reflect_argument
from combband.prover.search.special.atoms import (
    get_argument,
    list_calls,
    make_constant,
)
from combband.prover.search.special.bounds import list_call_bounds
from combband.prover.search.special.even_powers import find_even_power_split, negate_even_power_base
from combband.prover.search.steps import transcendental
from combband.prover.search.steps.branch_and_bound import prove_by_ball_arithmetic
from combband.prover.search.strategy import (
    CALCULUS_STEPS,
    FULL_STEPS,
    NORMAL_STEPS,
    REFORMULATION_STEPS,
    SIDE_CONDITION_STEPS,
    ProofSearch,
)
from combband.prover.search.subgoal_filter import SamplePoints

_BOUND_DENOMINATOR = 1024  # of the rational that replaces a bound such as pi/2
_ALGEBRAIC_STEPS = (steps.prove_by_identities, steps.prove_by_circle, steps.prove_by_sine)
# After these steps, erfc no longer occurs linearly, so differentiation cannot eliminate it.
_STEPS_THAT_NEST_CALLS = (
    transcendental.prove_by_squaring,
    transcendental.prove_log_free_by_squaring,
    transcendental.prove_powers_by_logarithms,
    transcendental.prove_by_logarithms,
)
# The steps that precede and follow those of a round.
_EXTRA_STEPS: dict[Sequence[Step], tuple[Sequence[Step], Sequence[Step]]] = {
    SIDE_CONDITION_STEPS: ((), ()),
    NORMAL_STEPS: (_ALGEBRAIC_STEPS, (steps.split_on_argument_sign,)),
    FULL_STEPS: (
        (
            *_ALGEBRAIC_STEPS,
            steps.substitute_argument,
            prove_by_ball_arithmetic,
            steps.prove_by_polynomial_bounds,
            steps.prove_by_limit,
            steps.split_at_maximum,
        ),
        (steps.split_on_argument_sign, steps.split_on_quadrant),
    ),
    CALCULUS_STEPS: ((*_ALGEBRAIC_STEPS, steps.prove_by_limit), (steps.split_on_argument_sign,)),
    REFORMULATION_STEPS: ((steps.split_at_maximum,), (steps.split_on_argument_sign,)),
}


class SpecialFunctionSearch(ProofSearch):
    """A search that differs from `ProofSearch` only on goals with special functions."""

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p in `context`, running each round until one succeeds."""
        if list_calls(p, *SPECIAL_OPERATORS):
            context = _add_rational_bounds(context)
        return super().prove_comparison(context, p, op)

    def rewrite_special_call(self, context: ArithmeticContext, atom: Term) -> Rewrite | None:
        """Return a rewrite of a special function's call towards canonical form, or None."""
        if atom.op == "pow":
            return negate_even_power_base(context, atom)
        if is_small_factorial(atom):
            return orient_equation(atom, Fact.from_theorem(rules.unfold(atom)))
        if atom.op == "atan" and atom.args[0] is s.ONE:
            return orient_equation(atom, Fact.from_theorem(inequalities.prove_arctangent_of_one()))
        if atom.op != "erfc" or not (u := get_argument(atom)):
            return reduce_angle(atom) if atom.op in SPECIAL_OPERATORS else None
        # The tail bounds apply to a nonnegative argument.
        is_reflected = not prove_directly(context, u, "le") and (
            prove_directly(context, negate_polynomial(u), "le") or u.get_leading_coefficient() < 0
        )
        return reflect_argument(atom) if is_reflected else None

    def list_special_bounds(self, goal: Goal) -> list[Fact]:
        """Return facts about the calls of special functions in `goal`."""
        return list_call_bounds(goal)

    def _select_steps(self, goal: Goal) -> Sequence[Step]:
        if not list_calls(goal.p, *SPECIAL_OPERATORS):
            return (_split_even_power, *self._steps) if find_even_power_split(goal) else self._steps
        first_steps, last_steps = _EXTRA_STEPS.get(self._steps, ((), ()))
        skipped = _STEPS_THAT_NEST_CALLS if list_calls(goal.p, "erfc") else ()
        return (*first_steps, *(step for step in self._steps if step not in skipped), *last_steps)


def _split_even_power(goal: Goal) -> Fact | None:
    condition = find_even_power_split(goal)
    return goal.split_on_condition(condition) if condition else None


@cache_per_context
def _add_rational_bounds(context: ArithmeticContext) -> ArithmeticContext:
    """Return `context` with a rational consequence of each irrational bound on a variable."""
    facts = []
    for fact in context.inequalities:
        if len(fact.unknowns) != 1 or not (form := match_linear_form(fact.p, *fact.unknowns)):
            continue
        slope, offset = form
        if slope.get_constant_value() is not None and offset.get_constant_value() is None:
            [value] = SamplePoints({}, 1).evaluate_polynomial(offset)
            if abs(value) < 1e9:
                rational = make_constant(
                    int(value * _BOUND_DENOMINATOR // 1) + 1, _BOUND_DENOMINATOR
                )
                if margin := prove_ground_positive(rational - offset):
                    facts.append(sum_facts([fact, margin]))
    return context.add_facts(facts) if facts else context
