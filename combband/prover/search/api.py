"""Entry points of the proof search, and the schedule of rounds for each effort level."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import IntEnum
from functools import lru_cache

import numpy as np

from combband.prover.kernel.budget import LimitExceededError
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term
from combband.prover.search.algebraic.translation import (
    AlgebraicSearch,
    has_many_quotients_or_roots,
)
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import Fact
from combband.prover.search.products import prove_product_comparison
from combband.prover.search.propositional import SignProver, prove_formula
from combband.prover.search.sign_inference import prove_with_propagation
from combband.prover.search.special.factorials import FactorialSearch
from combband.prover.search.strategy import (
    CALCULUS_STEPS,
    FULL_STEPS,
    NORMAL_STEPS,
    REFORMULATION_STEPS,
    ProofSearch,
)
from combband.prover.search.taylor.bisection import TaylorSearch


class Effort(IntEnum):
    """The size of the search. Each level includes the methods of the previous one."""

    QUICK = 0  # linear arithmetic and signs
    NORMAL = 1  # algebra, case splits, roots, monotonicity and tangent bounds
    FULL = 2  # differentiation, ball arithmetic and sums of squares


# A round is (steps, depth, budget), per comparison in the goal. A subgoal costs about one unit.
_ROUNDS_BY_EFFORT = {
    Effort.NORMAL: [(NORMAL_STEPS, 2, 100), (NORMAL_STEPS, 5, 200)],
    Effort.FULL: [
        (NORMAL_STEPS, 2, 100),
        (FULL_STEPS, 2, 250),
        (FULL_STEPS, 3, 400),
        (CALCULUS_STEPS, 6, 250),
        (NORMAL_STEPS, 5, 200),
        (FULL_STEPS, 5, 500),
        (REFORMULATION_STEPS, 4, 1200),
        (FULL_STEPS, 8, 700),
    ],
}
_FALLBACK_ROUNDS = [(REFORMULATION_STEPS, 4, 4000), (FULL_STEPS, 4, 2000), (FULL_STEPS, 8, 4000)]
# For the round with each index, the budget of the Taylor and algebraic searches that follow it.
_SOLVER_BUDGETS = {0: 1500, 2: 3000, 7: 20_000}


def find_proof(
    goal: Term, facts: Sequence[Theorem], effort: Effort = Effort.FULL
) -> Theorem | None:
    """Return a theorem whose conclusion is `goal`, or None if the search finds no proof.

    `goal` and `facts` must be quantifier-free. The theorem's hypotheses are a subset of those of
    `facts`. None does not imply that `goal` is false.
    """
    try:
        # The empty context is not cached, because all threads without facts would share it.
        context = _build_context(tuple(facts)) if facts else ArithmeticContext()
        if (
            theorem := prove_formula(context, goal, prove_with_propagation)
        ) or effort is Effort.QUICK:
            return theorem
        search = FactorialSearch(_ROUNDS_BY_EFFORT[effort])
        with np.errstate(all="ignore"):  # samples that overflow are ignored
            theorem = prove_formula(context, goal, search.prove_comparison)
            if theorem or effort is Effort.NORMAL:
                return theorem
            search.rounds = _ROUNDS_BY_EFFORT[Effort.NORMAL][:1]
            solvers = TaylorSearch(search, _SOLVER_BUDGETS[0]), AlgebraicSearch(_SOLVER_BUDGETS[0])
            return prove_formula(context, goal, _chain_provers(search, *solvers))
    except LimitExceededError, RecursionError:
        return None


def generate_proof_attempts(goal: Term, facts: Sequence[Theorem]) -> Iterator[Theorem | None]:
    """Yield a theorem or None after each round, so that the caller can interleave other work.

    The rounds are those of `Effort.FULL`, followed by rounds with larger budgets. Sums of squares
    and Taylor models are tried after the first round already, and again with larger budgets.
    """
    context, search = ArithmeticContext().add_theorems(*facts), FactorialSearch(())
    algebraic_search, taylor_search = AlgebraicSearch(), TaylorSearch(search)
    prover = _chain_provers(search, taylor_search, algebraic_search)
    for index, search_round in enumerate([*_ROUNDS_BY_EFFORT[Effort.FULL], *_FALLBACK_ROUNDS]):
        search.rounds = [search_round]
        algebraic_search.budget = taylor_search.budget = _SOLVER_BUDGETS.get(index, 0)
        try:
            with np.errstate(all="ignore"):
                theorem = None
                if index == 0:
                    theorem = prove_product_comparison(
                        context, goal, facts, search.prove_comparison
                    )
                theorem = theorem or prove_formula(context, goal, prover)
        except LimitExceededError, RecursionError:
            theorem = None
        yield theorem


def _chain_provers(*searches: ProofSearch | TaylorSearch | AlgebraicSearch) -> SignProver:
    """Return a prover that tries each of `searches`, normally in the given order."""

    def prove_comparison(context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        ordered_searches = list(searches)
        if has_many_quotients_or_roots(p):  # the general search can spend seconds on such a goal
            ordered_searches.sort(key=lambda search: not isinstance(search, AlgebraicSearch))
        for search in ordered_searches:
            with suppress(LimitExceededError):
                if fact := search.prove_comparison(context, p, op):
                    return fact
        return None

    return prove_comparison


@lru_cache(maxsize=1 << 6)
def _build_context(facts: tuple[Theorem, ...]) -> ArithmeticContext:
    return ArithmeticContext().add_theorems(*facts)
