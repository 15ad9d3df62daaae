"""The search order: equivalence-preserving simplifications, then depth-first backtracking."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import cast

from combband.prover.kernel.budget import LimitExceededError
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.canonical import (
    canonicalise_polynomial,
    derive_consequences,
    normalise_fact,
)
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    divide_by_positive,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import Goal, SearchBudgetError, SearchState, Step
from combband.prover.search.polynomial_utils import (
    collect_nested_atoms,
    collect_unknowns,
    is_piecewise,
    negate_polynomial,
    to_key,
)
from combband.prover.search.premise_selection import select_premises
from combband.prover.search.rewriting import Rewrite
from combband.prover.search.sign_inference import (
    clear_denominator,
    propagate_to_fixpoint,
    prove_directly,
    prove_with_propagation,
)
from combband.prover.search.steps import (
    branch_and_bound,
    case_split,
    change_of_variables,
    contradiction,
    equations,
    monotonicity,
    polynomial,
    transcendental,
    univariate,
)
from combband.prover.search.steps.separable_sum import split_separable_sum

SIDE_CONDITION_STEPS: Sequence[Step] = (
    transcendental.prove_by_squaring,
    polynomial.prove_by_division,
    polynomial.prove_by_chord,
    polynomial.prove_by_discriminant,
)
_EARLY_STEPS: Sequence[Step] = (
    contradiction.prove_by_inconsistency,
    equations.prove_by_power_recurrence,
    case_split.split_on_small_range,
    transcendental.prove_log_free_by_squaring,
    change_of_variables.substitute_root,
    polynomial.prove_by_discriminant,
    branch_and_bound.prove_by_bernstein,
    transcendental.prove_powers_by_logarithms,
)
_LATE_STEPS: Sequence[Step] = (
    polynomial.prove_by_division,
    transcendental.prove_by_squaring,
    transcendental.prove_by_logarithms,
    transcendental.prove_by_exponentiation,
    polynomial.prove_by_chord,
    case_split.split_on_fact_atoms,
    case_split.split_on_clause,
    polynomial.prove_by_products,
    contradiction.prove_by_contraposition,
)
NORMAL_STEPS: Sequence[Step] = (*_EARLY_STEPS, *_LATE_STEPS)
FULL_STEPS: Sequence[Step] = (
    change_of_variables.substitute_reciprocal,
    *_EARLY_STEPS,
    monotonicity.prove_by_monotonicity,
    *_LATE_STEPS,
    branch_and_bound.prove_by_ball_arithmetic,
    case_split.split_on_integer_minimum,
    case_split.split_on_variable_order,
)
# A low branching factor allows a large depth: isolate a log or an exp, differentiate, and repeat.
CALCULUS_STEPS: Sequence[Step] = (
    change_of_variables.substitute_reciprocal,
    transcendental.prove_powers_by_logarithms,
    transcendental.prove_log_free_by_squaring,
    polynomial.prove_by_discriminant,
    branch_and_bound.prove_by_bernstein,
    monotonicity.prove_by_monotonicity,
    transcendental.prove_by_logarithms,
    change_of_variables.substitute_root,
    polynomial.prove_algebraic_by_division,
)
# These steps reformulate or partition the goal, and run subsearches on the resulting subgoals.
REFORMULATION_STEPS: Sequence[Step] = (
    equations.prove_by_elimination,
    case_split.split_on_divisor_sign,
    change_of_variables.substitute_ratio,
    lambda goal: goal.solver.run_subsearch(goal),
    univariate.prove_by_partition,
    change_of_variables.substitute_logarithm,
)
# Each round is (steps, depth, budget).
SUBSEARCH_ROUNDS = [(FULL_STEPS, 2, 60), (CALCULUS_STEPS, 5, 100), (FULL_STEPS, 4, 200)]
SIDE_CONDITION_DEPTH = 2
MAX_OPEN_GOALS = 60
MAX_TERMS = 150


class ProofSearch:
    """The search for a proof of one formula, in rounds that share their caches."""

    def __init__(self, rounds: Sequence[tuple[Sequence[Step], int, int]]) -> None:
        """Store `rounds`, each a tuple (steps, depth, budget)."""
        self.rounds, self.state = rounds, SearchState()
        self._steps: Sequence[Step] = ()
        self._proved: dict[Hashable, Fact] = {}
        self._failed_depths: dict[Hashable, int] = {}
        self._cost_by_goal: defaultdict[Hashable, float] = defaultdict(float)
        self._open_goals: set[Hashable] = set()
        self._normalised_contexts: dict[ArithmeticContext, ArithmeticContext] = {}
        self._normalised_facts: set[Fact] = set()

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p in `context`, running each round until one succeeds."""
        if fact := prove_with_propagation(context, p, op):
            return fact
        context = propagate_to_fixpoint(context)
        if step := context.apply_substitutions(p):
            return step.apply_backward(self.prove_comparison(context, step.new, op))
        if op != "eq" and (parts := split_separable_sum(context, p)):
            part_facts = list(
                takewhile(bool, (self.prove_comparison(context, part, op) for part in parts))
            )
            if len(part_facts) == len(parts):
                return sum_facts(cast(list[Fact], part_facts))
        target_unknowns = collect_unknowns(p)
        for steps, depth, budget in self.rounds:
            self._steps, self.state.remaining_budget = steps, budget
            try:
                relevant_context = (
                    select_premises(context, target_unknowns) if target_unknowns else context
                )
                if fact := self.solve_goal(
                    self._add_congruences(Goal(self, relevant_context, p, op, depth))
                ):
                    return fact
            except SearchBudgetError:
                continue
        return None

    def _add_congruences(self, goal: Goal) -> Goal:
        def build_context() -> ArithmeticContext:
            congruence_facts = equations.find_congruences(goal)
            return goal.context.add_facts(congruence_facts) if congruence_facts else goal.context

        return replace(
            goal,
            context=self.state.get_or_compute(
                (goal.context, "congruences", to_key(goal.p)), build_context
            ),
        )

    def prove_side_condition(
        self, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Prove 0 op p by a shallow search, or return None."""
        if p.get_constant_value() is not None:
            return prove_directly(context, p, op)
        return self.solve_with_steps(
            SIDE_CONDITION_STEPS, Goal(self, context, p, op, SIDE_CONDITION_DEPTH)
        )

    def solve_with_steps(self, steps: Sequence[Step], goal: Goal) -> Fact | None:
        """Prove `goal` with `steps` instead of those of the current round."""
        previous_steps, self._steps = self._steps, steps
        try:
            return self.solve_goal(goal)
        finally:
            self._steps = previous_steps

    def run_subsearch(self, goal: Goal) -> Fact | None:
        """Prove `goal` with `SUBSEARCH_ROUNDS`, unless it has already cost more than they allow."""
        if self._cost_by_goal[goal.context, to_key(goal.p), goal.op] > SUBSEARCH_ROUNDS[-1][-1]:
            return None
        outer_goals, self._open_goals = self._open_goals, set()  # `goal` itself may be open
        try:
            for steps, depth, budget in SUBSEARCH_ROUNDS:
                with self.state.limit_budget(budget):
                    if fact := self.solve_with_steps(steps, replace(goal, depth=depth)):
                        return fact
        finally:
            self._open_goals = outer_goals
        return None

    def solve_goal(self, goal: Goal) -> Fact | None:
        """Prove `goal` with the current steps, caching the result and detecting cyclic subgoals."""
        if goal.p and (leading_magnitude := abs(goal.p.get_leading_coefficient())) != 1:
            fact = self.solve_goal(
                replace(goal, p=goal.p.scale_coefficients(1 / leading_magnitude))
            )
            return fact and scale_fact(fact, leading_magnitude)
        goal_key = (goal.context, to_key(goal.p), goal.op)
        attempt_key = (goal_key, id(self._steps))
        if goal_key in self._proved:
            return self._proved[goal_key]
        if self._failed_depths.get(attempt_key, -1) >= goal.depth or len(goal.p) > MAX_TERMS:
            return None
        if goal_key in self._open_goals or len(self._open_goals) > MAX_OPEN_GOALS:
            return prove_directly(goal.context, goal.p, goal.op)
        self._open_goals.add(goal_key)
        initial_budget = self.state.remaining_budget
        try:
            fact = self._solve_uncached(goal)
        except LimitExceededError:
            fact = None
        finally:
            self._open_goals.discard(goal_key)
            self._cost_by_goal[goal_key] += initial_budget - self.state.remaining_budget
        if fact is None:
            self._failed_depths[attempt_key] = goal.depth
        else:
            self._proved[goal_key] = fact
        return fact

    def _solve_uncached(self, goal: Goal) -> Fact | None:
        context, p, op = goal.context, goal.p, goal.op
        self.state.consume_budget(0.1)
        if p.get_constant_value() is not None and (fact := prove_directly(context, p, op)):
            return fact
        if step := context.apply_substitutions(p):
            return step.apply_backward(goal.prove_sign(step.new))
        if not goal.samples.is_plausible(p, op):
            return None
        self.state.consume_budget(1 + (len(p) / 6) ** 1.5)
        if fact := (prove_directly if goal.samples.size else prove_with_propagation)(
            context, p, op
        ):
            return fact
        if (propagated_context := propagate_to_fixpoint(context)) is not context:
            return goal.prove_in_context(propagated_context)
        if self._steps is not SIDE_CONDITION_STEPS and (
            case := case_split.find_required_split(goal)
        ):
            return goal.split_on_condition(case)
        if (normalised_context := self._get_normalised_context(context)) is not context:
            return goal.prove_in_context(normalised_context)
        if step := canonicalise_polynomial(self, context, p):
            return step.apply_backward(goal.prove_sign(step.new))
        if (
            split_condition := case_split.find_split_condition(goal, collect_nested_atoms(p))
        ) is not None:
            return case_split.prove_by_split(goal, split_condition)
        if cleared_form := clear_denominator(context, p, self.prove_side_condition):
            multiple = cleared_form[1].apply_backward(goal.prove_sign(cleared_form[1].new))
            return multiple and divide_by_positive(p, cleared_form[0], multiple)
        if op == "eq":
            nonnegative = goal.prove_sign(p, "le")
            nonpositive = nonnegative and goal.prove_sign(negate_polynomial(p), "le")
            return (
                apply_antisymmetry(nonnegative, nonpositive)
                if nonnegative and nonpositive
                else None
            )
        if p and polynomial.is_reducible(p) and (fact := polynomial.prove_by_factoring(goal)):
            return fact
        if goal.depth > 0:
            for search_step in self._select_steps(goal):
                if fact := search_step(goal.subgoal):
                    return fact
        return None

    def rewrite_special_call(self, context: ArithmeticContext, atom: Term) -> Rewrite | None:
        """Return None: this class proves the identities that `SpecialFunctionSearch` applies."""
        return None

    def list_special_bounds(self, goal: Goal) -> list[Fact]:
        """Return no facts: this class proves the bounds that `SpecialFunctionSearch` applies."""
        return []

    def _select_steps(self, goal: Goal) -> Sequence[Step]:
        return self._steps

    def _get_normalised_context(self, context: ArithmeticContext) -> ArithmeticContext:
        """Return the cached context with its facts in canonical form."""
        if context not in self._normalised_contexts:
            # Normalisation proves side conditions, which must not start it again.
            self._normalised_contexts[context] = context
            try:
                normalised_context = self._normalise_facts(context)
            finally:
                del self._normalised_contexts[context]
            self._normalised_contexts[context] = self._normalised_contexts[normalised_context] = (
                normalised_context
            )
        return self._normalised_contexts[context]

    def _normalise_facts(self, context: ArithmeticContext) -> ArithmeticContext:
        facts: list[Fact] = []
        for fact in context.facts:
            if fact in self._normalised_facts:
                facts.append(fact)
                continue
            self.state.consume_budget(0.2)
            fact = normalise_fact(self, context, fact)
            forms = [fact, *derive_consequences(self, context, fact)]
            facts += forms
            if all(a.op != "pow" and not is_piecewise(a) for a in collect_nested_atoms(fact.p)):
                self._normalised_facts.update(forms)
        if facts == context.facts:
            return context
        return context.replace_facts({(to_key(f.p), f.op): f for f in facts}.values(), context)
