"""Goals of the search, the operations that create subgoals, and the search budget."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Protocol

from combband.prover.kernel import constructors as s
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term, make_variable
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    assume_negation,
    make_comparison,
    merge_cases,
    scale_fact,
)
from combband.prover.search.polynomial_utils import match_linear_form, to_key
from combband.prover.search.rewriting import Rewrite
from combband.prover.search.subgoal_filter import SamplePoints, sample_context


class SearchBudgetError(Exception):
    """The search has used up its budget."""


class SearchState:
    """The remaining budget, the cache and the variable counter of one search."""

    def __init__(self) -> None:
        self.remaining_budget = 0.0
        self.cache: dict[Hashable, Any] = {}
        self._variable_indices: Iterator[int] = count()

    def consume_budget(self, units: float = 1) -> None:
        """Subtract `units` from the budget; raise `SearchBudgetError` if it becomes negative."""
        self.remaining_budget -= units
        if self.remaining_budget < 0:
            raise SearchBudgetError

    @contextmanager
    def limit_budget(self, units: float) -> Iterator[None]:
        """Limit the block to `units`; suppress its `SearchBudgetError` if other budget remains."""
        reserved_budget = max(self.remaining_budget - units, 0)
        self.remaining_budget -= reserved_budget
        try:
            yield
        except SearchBudgetError:
            if not reserved_budget:
                raise
        finally:
            self.remaining_budget += reserved_budget

    def get_or_compute[T](self, cache_key: Hashable, compute_value: Callable[[], T]) -> T:
        """Return the value cached under `cache_key`, calling `compute_value` on a miss."""
        if cache_key not in self.cache:
            self.cache[cache_key] = compute_value()
        result: T = self.cache[cache_key]
        return result

    def create_variable(self) -> Term:
        """Return a real variable whose name cannot collide with a sympy symbol or a kernel name."""
        return make_variable(f"$v{next(self._variable_indices)}")


class GoalSolver(Protocol):
    """The interface through which steps prove their subgoals."""

    state: SearchState

    def solve_goal(self, goal: Goal) -> Fact | None:
        """Prove `goal` with the steps of the current round, or return None."""

    def prove_side_condition(
        self, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Prove 0 op p by a shallow search, or return None."""

    def solve_with_steps(self, steps: Sequence[Step], goal: Goal) -> Fact | None:
        """Prove `goal` with `steps` instead of those of the current round."""

    def run_subsearch(self, goal: Goal) -> Fact | None:
        """Prove `goal` with the general steps, under a small separate budget."""

    def rewrite_special_call(self, context: ArithmeticContext, atom: Term) -> Rewrite | None:
        """Return a rewrite of a special function's call towards canonical form, or None."""

    def list_special_bounds(self, goal: Goal) -> list[Fact]:
        """Return facts about the calls of special functions in `goal`."""


@dataclass(frozen=True)
class Goal:
    """The proof obligation 0 op p in `context`, with at most `depth` choice points per branch."""

    solver: GoalSolver
    context: ArithmeticContext
    p: Polynomial
    op: str
    depth: int

    @property
    def samples(self) -> SamplePoints:
        """Sample points that satisfy the context."""
        return sample_context(self.context)

    @property
    def subgoal(self) -> Goal:
        """The same goal with `depth` reduced by one."""
        return replace(self, depth=self.depth - 1)

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p in `context` at this goal's depth."""
        return self.solver.solve_goal(Goal(self.solver, context, p, op, self.depth))

    def prove_sign(self, p: Polynomial, op: str | None = None) -> Fact | None:
        """Prove 0 op p in this goal's context; `op` defaults to that of the goal."""
        return self.prove_comparison(self.context, p, op or self.op)

    def prove_in_context(self, context: ArithmeticContext) -> Fact | None:
        """Prove this goal's comparison in `context`."""
        return self.prove_comparison(context, self.p, self.op)

    def assume_condition(self, condition: Term, holds: bool = True) -> Goal:
        """Return this goal with `condition` assumed, or its negation if `holds` is false."""
        case = condition if holds else s.negation(condition)
        return replace(self, context=self.context.assume_formula(case))

    def find_sign(self, p: Polynomial, op: str = "lt") -> tuple[int, Fact] | None:
        """Return a sign, 1 or -1, and the side condition 0 op sign * p, or None."""
        for sign in (1, -1):
            if fact := self.solver.prove_side_condition(
                self.context, p.scale_coefficients(sign), op
            ):
                return sign, fact
        return None

    def split_on_condition(self, condition: Term) -> Fact | None:
        """Prove this goal by a case split on `condition`."""
        if_true = self.prove_in_context(self.context.assume_formula(condition))
        if_false = if_true and self.prove_in_context(
            self.context.assume_formula(s.negation(condition))
        )
        return merge_cases(condition, if_true, if_false) if if_true and if_false else None

    def assume_zero(self, weak: Fact) -> ArithmeticContext:
        """Return the context with u = 0, from `weak`: 0 <= u and the negation of 0 < u."""
        return self.solver.state.get_or_compute(
            (self.context, "zero", to_key(weak.p)),
            lambda: self.context.add_facts(
                [apply_antisymmetry(weak, assume_negation(weak.p, "lt"))]
            ),
        )

    def split_on_zero(self, weak: Fact) -> Fact | None:
        """Prove this goal in the cases 0 < u and u = 0, given `weak`: 0 <= u."""
        positive = make_comparison(weak.p, "lt")
        if_true = self.prove_in_context(self.context.assume_formula(positive))
        if_false = if_true and self.prove_in_context(self.assume_zero(weak))
        return merge_cases(positive, if_true, if_false) if if_true and if_false else None

    def find_bounds(self, x: Term) -> list[tuple[int, Polynomial, Fact]]:
        """Return (sign, bound, fact) for each fact 0 <= sign * (x - bound) of the context."""
        bounds = []
        for fact in self.context.inequalities:
            if (linear_form := match_linear_form(fact.p, x)) and (
                c := linear_form[0].get_constant_value()
            ):
                bounds.append(
                    (
                        1 if c > 0 else -1,
                        linear_form[1].scale_coefficients(-1 / c),
                        scale_fact(fact, 1 / abs(c)),
                    )
                )
        return bounds


def exchange_fact(goal: Goal, fact: Fact, *replacements: Fact) -> ArithmeticContext:
    """Return the goal's context with `fact` removed and `replacements` added."""

    def build_context() -> ArithmeticContext:
        goal.solver.state.consume_budget(1)
        return goal.context.replace_facts(
            [*(f for f in goal.context.facts if f is not fact), *replacements]
        )

    return goal.solver.state.get_or_compute(
        (goal.context, fact, *((to_key(f.p), f.op) for f in replacements)), build_context
    )


type Step = Callable[[Goal], Fact | None]
