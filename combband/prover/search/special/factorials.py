"""The order of the methods for a goal with factorials or binomial coefficients."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, permutations

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Monomial, Polynomial
from combband.prover.kernel.terms import INT, Term
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.canonical import canonicalise_polynomial
from combband.prover.search.facts import (
    Fact,
    divide_by_positive,
    make_comparison,
    merge_cases,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import Goal, SearchBudgetError
from combband.prover.search.lemmas import prove_log_reflects_order
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    collect_nested_atoms,
    collect_unknowns,
    is_factorial,
    make_single_term,
    negate_polynomial,
    sort_monomials,
    sort_terms,
)
from combband.prover.search.propositional import try_lemma
from combband.prover.search.sign_inference import (
    clear_denominator,
    prove_directly,
    prove_with_propagation,
)
from combband.prover.search.special.atoms import (
    get_argument,
    make_constant,
    make_inverse,
    make_log,
)
from combband.prover.search.special.even_powers import find_even_power_split
from combband.prover.search.special.factorial_lemmas import (
    prove_binomial_mass_bound,
    prove_stirling_bound,
)
from combband.prover.search.special.lemma_proof import (
    instantiate_lemma,
)
from combband.prover.search.special.recurrence import (
    PREPARATION_BUDGET,
    RecurrenceSearch,
    add_factorial_facts,
    list_factorials,
)
from combband.prover.search.steps.case_split import find_split_condition

MAX_INDUCTIONS = 6  # attempts per goal
MAX_BASE_CASES = 4  # values that are proved separately, so that the induction starts later


class FactorialSearch(RecurrenceSearch):
    """A search that differs from `SpecialFunctionSearch` only on goals with factorials."""

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p in `context`, running each round until one succeeds."""
        if self._is_nested or not list_factorials(p, *(f.p for f in context.input_facts)):
            return super().prove_comparison(context, p, op)
        with suppress(SearchBudgetError):
            return self._prove_by_cases(context, p, op, MAX_BASE_CASES)
        return None

    def _prove_by_cases(
        self, context: ArithmeticContext, p: Polynomial, op: str, base_case_count: int
    ) -> Fact | None:
        """Remove branches and denominators, then try the recurrence, induction and the bounds."""
        self.state.remaining_budget = PREPARATION_BUDGET
        context = add_factorial_facts(context, p)
        if fact := prove_with_propagation(context, p, op):
            return fact
        if step := canonicalise_polynomial(self, context, p):
            return step.apply_backward(self._prove_by_cases(context, step.new, op, base_case_count))
        goal = Goal(self, context, p, op, 0)
        if not list_factorials(p):
            return self.prove_by_recurrence(context, p, op)
        if condition := find_split_condition(
            goal, collect_nested_atoms(p)
        ) or find_even_power_split(goal):
            return self._split_goal(goal, condition, base_case_count)
        if cleared_form := clear_denominator(context, p, self.prove_side_condition):
            factor, step = cleared_form
            multiple = self._prove_by_cases(context, step.new, op, base_case_count)
            multiple = step.apply_backward(multiple)
            return multiple and divide_by_positive(p, factor, multiple)
        if fact := self.prove_by_recurrence(context, p, op):
            return fact
        for k, start, companion in islice(_generate_inductions(goal), MAX_INDUCTIONS):
            if fact := self.prove_by_induction(context, p, op, k, start, companion):
                return fact
        for bound in self._generate_mass_bounds(goal) if op != "eq" else ():
            if fact := self.prove_from_fact(bound, context, p, op):
                return fact
        for is_sharp in (False, True) if op != "eq" else ():
            if fact := self._prove_by_stirling(goal, is_sharp):
                return fact
        return self._split_base_case(goal, base_case_count)

    def _split_goal(self, goal: Goal, condition: Term | Fact, base_case_count: int) -> Fact | None:
        """Prove `goal` by cases on a formula, or on whether the fact 0 <= u is strict."""
        formula = condition if isinstance(condition, Term) else make_comparison(condition.p, "lt")
        negated_context = (
            goal.context.assume_formula(s.negation(condition))
            if isinstance(condition, Term)
            else goal.assume_zero(condition)
        )
        if_false = self._prove_by_cases(negated_context, goal.p, goal.op, base_case_count)
        if_true = if_false and self._prove_by_cases(
            goal.context.assume_formula(formula), goal.p, goal.op, base_case_count
        )
        return merge_cases(formula, if_true, if_false) if if_true and if_false else None

    def _split_base_case(self, goal: Goal, base_case_count: int) -> Fact | None:
        """Prove the least value of a factorial's argument separately."""
        variables = {v for atom in list_factorials(goal.p) for v in atom.free}
        if len(variables) == 1 and base_case_count:
            for k, start, _ in islice(_generate_inductions(goal), 1):
                if weak := prove_directly(goal.context, to_polynomial(s.sub(k, start)), "le"):
                    return self._split_goal(goal, weak, base_case_count - 1)
        for atom in list_factorials(goal.p) if base_case_count else ():
            u = get_argument(atom)
            if (weak := prove_directly(goal.context, u, "le")) and not prove_directly(
                goal.context, u, "lt"
            ):
                return self._split_goal(goal, weak, base_case_count - 1)
        return None

    def _generate_mass_bounds(self, goal: Goal) -> Iterator[Fact]:
        """Yield facts that a probability of a binomial distribution is at most 1."""
        arguments = [get_argument(atom) for atom in list_factorials(goal.p)]
        prover = self.prove_by_recurrence
        for k, m, n in permutations(arguments, 3):
            if n - k - m or arguments.index(k) > arguments.index(m):
                continue
            unknowns = [x for x in sort_terms(collect_unknowns(goal.p)) if x.op == "var"]
            weights = [Polynomial.from_atom(x) for x in unknowns if x.sort != INT]
            weights += [ONE - w for w in weights]
            for w in (*weights, make_constant(1, 2), k * make_inverse(n)):
                if goal.samples.is_plausible(w * (ONE - w)) and (
                    fact := instantiate_lemma(
                        goal.context,
                        prover,
                        prove_binomial_mass_bound(),
                        k=k,
                        m=m,
                        x=make_log(w),
                        y=make_log(ONE - w),
                    )
                ):
                    yield fact

    def _prove_by_stirling(self, goal: Goal, is_sharp: bool) -> Fact | None:
        """Take logs if `goal` compares two products of factorials, and bound each log(n!)."""
        groups: dict[Monomial, Polynomial] = {}
        for m, c in sort_monomials(goal.p):
            factorials = frozenset(pair for pair in m if is_factorial(pair[0]))
            groups[factorials] = groups.get(factorials, ZERO) + make_single_term(m, c)
        prover = partial(self._bound_logarithms, is_sharp)
        if not any(groups):
            return prover(goal.context, goal.p, goal.op)
        for greater, lesser in permutations(groups.values()) if len(groups) == 2 else ():
            x = negate_polynomial(lesser)
            if self.prove_by_recurrence(goal.context, x, "lt"):
                lemma = prove_log_reflects_order(goal.op)
                return try_lemma(goal.context, prover, lemma, x=x, y=greater)
        return None

    def _bound_logarithms(
        self, is_sharp: bool, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Prove 0 op p after replacing each summand c log(n!) by its Stirling bound."""
        rewrite, parts = self._canonicalise_fully(context, p), []
        for atom in list_factorials(rewrite.new):
            [logarithm] = make_log(Polynomial.from_atom(atom)).coefficients
            if c := rewrite.new.coefficients.get(logarithm):
                lemma = prove_stirling_bound(
                    "upper" if c < 0 else "lower" if is_sharp else "simple"
                )
                bound = instantiate_lemma(context, prove_directly, lemma, k=get_argument(atom))
                if bound is None:
                    return None
                parts.append(scale_fact(bound, abs(c)))
        remainder = rewrite.new - Polynomial.from_summands(part.p for part in parts)
        fact = self.prove_by_recurrence(context, remainder, op)
        return fact and rewrite.apply_backward(sum_facts([fact, *parts]))


def _generate_inductions(goal: Goal) -> Iterator[tuple[Term, Term, Term | None]]:
    """Yield an integer variable, a lower bound on it, and a variable that increases with it."""
    variables = sort_terms({v for a in list_factorials(goal.p) for v in a.free if v.sort == INT})
    for k in variables:
        values = goal.samples.evaluate_atom(k)
        if len(values) and abs(values.min()) < 1e9:
            start = make_constant(int(values.min())).to_term()
            yield k, start, None
            yield from ((k, start, other) for other in variables if other is not k)
        for sign, bound, _ in goal.find_bounds(k):
            if sign > 0 and (start := bound.to_term()).sort == INT and start.free:
                yield k, start, None
