"""Expansion of aggregates and quantifiers over literal ranges into scalar terms."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache

from flint import fmpq

from combband.prover.checker.evaluator import UndefinedValueError, evaluate_term, is_satisfied
from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import is_transparent
from combband.prover.kernel.printing import match_index_range
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    make_number,
    make_term,
    open_lambda,
    unfold_definition,
)
from combband.prover.tactics.sums.atoms import AGGREGATES, contains_atom

type EntryLookup = Callable[[Term, tuple[int, ...]], Term]
MAX_EXPANDED_TERMS = 5_000


class ExpansionError(UndefinedValueError):
    """A limit or an index is not a known integer, or a range is too long to expand."""


def evaluate_index(term: Term) -> int:
    """Return the value of a closed integer term."""
    if term.free or not isinstance(value := evaluate_term(term, {}), fmpq):
        raise ExpansionError
    return int(value.p)


def list_indices(lo: Term, hi: Term) -> range:
    """Return the range between two closed limits."""
    first, last = evaluate_index(lo), evaluate_index(hi)
    if last - first >= MAX_EXPANDED_TERMS:
        raise ExpansionError
    return range(first, last + 1)


def list_quantified_indices(formula: Term, horizon: int) -> range:
    """Return the range of a quantifier if it is stated, and otherwise the indices to `horizon`."""
    v, body = open_lambda(formula.args[0])
    if v.sort != INT:
        raise ExpansionError
    limits = match_index_range(v, body)
    return list_indices(*limits) if limits else range(-1, horizon + 1)


def _build_maximum(values: Sequence[Term]) -> Term:
    if not values:
        raise ExpansionError
    if len(values) == 1:
        return values[0]
    halves = values[: len(values) // 2], values[len(values) // 2 :]
    return apply_function(s.STANDARD_FUNCTIONS["Max"], *map(_build_maximum, halves))


@lru_cache(maxsize=1 << 12)
def _needs_expansion(term: Term) -> bool:
    return term.op != "named" and (
        contains_atom(term) or term.op == "if" or any(map(_needs_expansion, term.args))
    )


class Expander:
    """Rewrites terms with closed limits and indices to terms that the evaluator accepts."""

    def __init__(self, horizon: int = 0, get_entry: EntryLookup | None = None) -> None:
        """An unbounded quantifier stops at `horizon`; `get_entry` replaces a sequence's entry."""
        self.horizon, self._get_entry = horizon, get_entry
        self._cache: dict[Term, Term] = {}

    def expand_term(self, term: Term) -> Term:
        """Return `term` without aggregates, quantifiers and sequences."""
        if not _needs_expansion(term):
            return term
        if term not in self._cache:
            self._cache[term] = self._expand_uncached(term)
        return self._cache[term]

    def _expand_uncached(self, term: Term) -> Term:
        if is_transparent(term):
            return self.expand_term(unfold_definition(term))
        if term.op in AGGREGATES:
            return self._expand_aggregate(term)
        if term.op == "forall":
            return self._expand_quantifier(term)
        if term.op == "apply" and term.args[0].op == "var" and self._get_entry:
            indices = (evaluate_index(self.expand_term(a)) for a in term.args[1:])
            return self._get_entry(term.args[0], tuple(indices))
        if term.op in ("if", "implies") and not (guard := self.expand_term(term.args[0])).free:
            if is_satisfied(guard, {}):
                return self.expand_term(term.args[1])
            return self.expand_term(term.args[2]) if term.op == "if" else s.TRUE
        if term.op in ("if", "lambda"):
            raise ExpansionError
        return make_term(term.op, *map(self.expand_term, term.args))

    def _expand_aggregate(self, term: Term) -> Term:
        indices = list_indices(*map(self.expand_term, term.args[:2]))
        counts = Counter(
            self.expand_term(apply_function(term.args[2], make_number(k))) for k in indices
        )
        if term.op == "maximum":
            return _build_maximum(list(counts))
        combine, repeat = (s.add, s.mul) if term.op == "sum" else (s.mul, s.power)
        return combine(*(a if n == 1 else repeat(a, make_number(n)) for a, n in counts.items()))

    def _expand_quantifier(self, formula: Term) -> Term:
        instances = []
        for k in list_quantified_indices(formula, self.horizon):
            try:
                instances.append(self.expand_term(apply_function(formula.args[0], make_number(k))))
            except IndexError:  # `get_entry` has no such entry
                continue
        return s.conjunction(*(p for p in dict.fromkeys(instances) if p is not s.TRUE))
