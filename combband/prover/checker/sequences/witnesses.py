"""Infinite sequences for a witness: explicit entries, then a tail that satisfies the hypotheses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby, islice, product
from typing import NamedTuple

from combband.prover.checker.evaluator import PRECISION, UndefinedValueError, is_satisfied
from combband.prover.checker.exact_values import ExactValue, to_exact_value
from combband.prover.checker.point_sampler import fold_constants
from combband.prover.checker.sequences.expansion import Expander
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import (
    INT,
    Sort,
    Term,
    apply_function,
    is_subsort,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.tactics.sums.atom_facts import generate_pointwise_slacks
from combband.prover.tactics.sums.atoms import list_atoms, match_linear_atom, solve_for_atom
from combband.prover.tactics.sums.context import SumContext

type Entries = Mapping[tuple[int, ...], Term]
INDEX = make_variable("index", INT)
MAX_TAIL_COMBINATIONS = 400
TESTED_TAIL_LENGTH = 12


class SequenceValue(NamedTuple):
    """Entries by their indices, and a term in `INDEX` for later ones; None repeats the last."""

    entries: Entries
    tail: Term | None

    def to_term(self) -> Term:
        """Return the function, which extends the first entry to all earlier indices."""
        arity = len(next(iter(self.entries)))
        indices = [INDEX, *(make_variable(f"index{k}", INT) for k in range(1, arity))]
        return s.make_curried_lambda(indices, _build_branches(self.entries, indices, self.tail))

    def list_entries(self, name: str) -> dict[str, ExactValue]:
        """Return the entries from index 1 as nested lists, and each earlier one by its name."""
        values: dict[str, ExactValue] = {
            f"{name}[{', '.join(map(str, indices))}]": to_exact_value(entry)
            for indices, entry in self.entries.items()
            if min(indices) < 1
        }
        shape = [max(column) for column in zip(*self.entries, strict=True)]
        function, expander = self.to_term(), Expander()

        def list_rows(*indices: int) -> ExactValue:
            if len(indices) < len(shape):
                return [list_rows(*indices, k + 1) for k in range(shape[len(indices)])]
            with use_precision(PRECISION):
                entry = expander.expand_term(apply_function(function, *map(make_number, indices)))
            return to_exact_value(entry)

        return values | {name: list_rows()}

    def format_tail(self) -> str | None:
        """Return the later entries as a formula in i, or None if they repeat the last entry."""
        index = make_variable("i", INT)
        return format_term(substitute_variables(self.tail, {INDEX: index})) if self.tail else None


def _build_branches(entries: Entries, indices: Sequence[Term], tail: Term | None = None) -> Term:
    if not indices:
        return entries[()]
    last_index_values = [
        (first, _build_branches({key[1:]: entries[key] for key in keys}, indices[1:]))
        for first, keys in groupby(sorted(entries), key=lambda key: key[0])
    ]
    result = tail or last_index_values[-1][1]
    following = result
    for first, value in reversed(last_index_values):
        if value is not following:
            result = make_term("if", s.le(indices[0], make_number(first)), value, result)
        following = value
    return result


def get_entry_sort(sequence: Term) -> Sort:
    """Return the sort of the entries of `sequence`."""
    sort = sequence.sort
    while isinstance(sort, tuple):
        sort = sort[1]
    return sort


def _generate_tails(sequence: Term, entries: Entries, hypotheses: Sequence[Term]) -> Iterator[Term]:
    """Yield continuations of a sequence with one index, some of which make a hypothesis tight."""
    [last_index] = max(entries)
    last, distance = entries[last_index,], s.sub(INDEX, make_number(last_index))
    yield s.ZERO
    context = SumContext().add_theorems(*map(rules.assume, hypotheses))
    entry = normalise_term(apply_function(sequence, INDEX))
    previous = normalise_term(apply_function(sequence, s.sub(INDEX, s.ONE)))
    for index in (INDEX, s.sub(INDEX, s.ONE)):
        for slack in generate_pointwise_slacks(context, index):
            if (bound := solve_for_atom(slack, entry)) is None:
                continue
            step = match_linear_atom(bound, previous)
            if not list_atoms(bound):
                yield bound
            elif step and not any(part.free for part in step):
                ratio, increment = map(fold_constants, step)
                if ratio is s.ONE:
                    yield s.add(last, s.mul(increment, distance))
                else:
                    limit = fold_constants(s.mul(increment, s.inverse(s.sub(s.ONE, ratio))))
                    excess = fold_constants(s.sub(last, limit))
                    decay = s.mul(excess, s.power(ratio, distance))
                    yield decay if limit is s.ZERO else s.add(limit, decay)
    yield s.add(last, s.mul(s.sub(last, entries.get((last_index - 1,), s.ZERO)), distance))
    yield s.mul(last, make_number(last_index), s.inverse(INDEX))
    yield s.add(last, distance)
    yield s.mul(last, s.power(s.HALF, distance))


def extend_sequences(
    tables: Mapping[Term, Entries], hypotheses: Sequence[Term], horizon: int
) -> Iterator[dict[Term, SequenceValue]]:
    """Yield extensions of `tables` that satisfy the first instances of `hypotheses` past them."""
    candidates = []
    with use_precision(PRECISION):
        for v, entries in tables.items():
            tails = _generate_tails(v, entries, hypotheses) if v.sort[1] in ("int", "real") else ()
            valid_tails = (tail for tail in tails if is_subsort(tail.sort, get_entry_sort(v)))
            candidates.append([None, *dict.fromkeys(valid_tails)])
    expander = Expander(horizon + TESTED_TAIL_LENGTH)

    @cache
    def appears_true(p: Term) -> bool:
        with use_precision(PRECISION), suppress(UndefinedValueError):
            return is_satisfied(expander.expand_term(p), {})
        return False

    for choice in islice(product(*candidates), MAX_TAIL_COMBINATIONS):
        values = {v: SequenceValue(tables[v], tail) for v, tail in zip(tables, choice, strict=True)}
        functions = {v: value.to_term() for v, value in values.items()}
        if all(appears_true(substitute_variables(p, functions)) for p in hypotheses):
            yield values
