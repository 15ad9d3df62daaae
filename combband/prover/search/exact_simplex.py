"""Farkas certificates by exact linear programming, with each monomial as a separate variable."""

from collections.abc import Callable, Iterable, Sequence

from flint import fmpq

from combband.prover.kernel.budget import consume_budget
from combband.prover.kernel.polynomials import UNIT_MONOMIAL, Monomial, Polynomial
from combband.prover.search.facts import (
    Fact,
    assume_negation,
    combine_linearly,
    discharge_negation,
    round_strict_fact,
)
from combband.prover.search.polynomial_utils import (
    ONE,
    ZERO,
    SignedMonomial,
    compute_integer_form,
    list_signed_monomials,
    sort_monomials,
)

type FactLookup = Callable[[SignedMonomial], Iterable[Fact]]
type SparseRow = dict[int, fmpq]
MAX_COLUMNS = 250
MAX_PIVOTS = 150


def collect_facts(
    p: Polynomial, find_facts: FactLookup, max_rounds: int = MAX_COLUMNS
) -> list[Fact]:
    """Return the facts that contain the terms of `p`, then those that cancel their other terms.

    The closure stops after `max_rounds` rounds, or once it exceeds `MAX_COLUMNS` facts.
    """
    pending = list_signed_monomials(p)
    seen = set(pending)
    collected: dict[Fact, None] = {}
    for _ in range(max_rounds):
        new_facts = dict.fromkeys(
            f
            for signed_monomial in pending
            for f in find_facts(signed_monomial)
            if f not in collected
        )
        collected |= new_facts
        opposite_terms = (
            (m, not positive) for fact in new_facts for m, positive in fact.signed_monomials
        )
        pending = [
            signed_monomial
            for signed_monomial in dict.fromkeys(opposite_terms)
            if signed_monomial not in seen
        ]
        seen.update(pending)
        if not pending or len(collected) > MAX_COLUMNS:
            break
    return list(collected)


def prove_linear_consequence(p: Polynomial, op: str, facts: Sequence[Fact]) -> Fact | None:
    """Prove 0 op p as a nonnegative combination of `facts`, with rounding over the integers."""
    if (form := compute_integer_form(p, op)) is None:
        return _prove_over_reals(p, op, facts)
    q, scale = form
    strict_bound = _prove_over_reals(q + ONE, "lt", facts)
    return strict_bound and combine_linearly(p, op, [(1 / scale, round_strict_fact(strict_bound))])


def _prove_over_reals(p: Polynomial, op: str, facts: Sequence[Fact]) -> Fact | None:
    negated_goal = assume_negation(p, op)
    if (weights := _find_farkas_weights([negated_goal, *facts])) is None:
        return None
    if negated_goal not in weights:
        return discharge_negation(
            p, op, combine_linearly(ZERO, "lt", ((w, f) for f, w in weights.items()))
        )
    scale = weights.pop(negated_goal)
    strict = any(fact.op == "lt" for fact in weights)
    return combine_linearly(p, "lt" if strict else op, ((w / scale, f) for f, w in weights.items()))


def find_linear_contradiction(facts: Sequence[Fact]) -> Fact | None:
    """Derive 0 < 0 as a nonnegative combination of `facts`, or return None."""
    weights = _find_farkas_weights(facts)
    return combine_linearly(ZERO, "lt", ((w, f) for f, w in weights.items())) if weights else None


def _filter_cancellable(facts: Sequence[Fact]) -> Sequence[Fact]:
    """Remove each fact that has a term which no other fact can cancel."""
    while True:
        cancellable_terms = {
            (m, not positive) for fact in facts for m, positive in fact.signed_monomials
        }
        remaining = [fact for fact in facts if cancellable_terms.issuperset(fact.signed_monomials)]
        if len(remaining) == len(facts):
            return remaining
        facts = remaining


def _find_farkas_weights(facts: Sequence[Fact]) -> dict[Fact, fmpq] | None:
    """Return positive weights under which `facts` sum to a false comparison of numbers."""
    if not (facts := _filter_cancellable(facts)):
        return None
    one, slack_column = fmpq(1), len(facts)  # the last column is the fact 0 < 1
    rows: dict[Monomial, SparseRow] = {UNIT_MONOMIAL: {slack_column: one}}
    for column, fact in enumerate(facts):
        for m, c in sort_monomials(fact.p):
            rows.setdefault(m, {})[column] = c
    strictness = {k: one for k, fact in enumerate(facts) if fact.op == "lt"}
    solution = _run_simplex(list(rows.values()), {**strictness, slack_column: one})
    return {facts[k]: w for k, w in solution.items() if k != slack_column} if solution else None


def _run_simplex(rows: list[SparseRow], objective: SparseRow) -> SparseRow | None:
    """Return w >= 0 with row . w = 0 for each row and objective . w > 0, by Bland's rule.

    Every right-hand side is 0, so any basis is feasible and every pivot is degenerate. A solution
    is an unbounded ray: a column that increases `objective` and that no row blocks.
    """
    basis: dict[int, SparseRow] = {}
    pending = sorted(rows, key=len, reverse=True)
    while pending:
        if row := pending.pop():
            column = min(row)
            _pivot_on_column(row, column, [*pending, *basis.values(), objective])
            basis[column] = row
    for _ in range(MAX_PIVOTS):
        improving_columns = sorted(k for k, c in objective.items() if c > 0)
        if not improving_columns:
            return None
        blocked = {k for row in basis.values() for k, c in row.items() if c > 0}
        if (
            unbounded_column := next((k for k in improving_columns if k not in blocked), None)
        ) is not None:
            return {unbounded_column: fmpq(1)} | {
                k: -row[unbounded_column] for k, row in basis.items() if unbounded_column in row
            }
        column = improving_columns[0]
        row = basis.pop(min(k for k, row in basis.items() if row.get(column, 0) > 0))
        _pivot_on_column(row, column, [*basis.values(), objective])
        basis[column] = row
    return None


def _pivot_on_column(row: SparseRow, column: int, other_rows: Iterable[SparseRow]) -> None:
    if (scale := row[column]) != 1:
        for k in row:
            row[k] /= scale
    for other in other_rows:
        if (factor := other.get(column)) is not None:
            consume_budget(len(row) * (1 + factor.height_bits() // 64))
            for k, c in row.items():
                if value := other.get(k, 0) - factor * c:
                    other[k] = value
                else:
                    del other[k]
