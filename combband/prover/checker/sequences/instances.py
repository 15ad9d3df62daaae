"""Scalar instances of a claim: fixed lengths, and a few variables for each sequence's entries."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, product

from combband.prover.checker.claim_input import flatten_conjunctions
from combband.prover.checker.counterexample_search import CounterexampleSearch
from combband.prover.checker.evaluator import PRECISION, UndefinedValueError, is_satisfied
from combband.prover.checker.point_sampler import SamplePoint, fold_constants, list_subterms
from combband.prover.checker.sequences.expansion import Expander
from combband.prover.checker.sequences.witnesses import Entries, get_entry_sort
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.terms import (
    INT,
    REAL,
    RELATIONS,
    Term,
    apply_function,
    is_locally_closed,
    make_lambda,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.tactics.instantiation import sort_by_key
from combband.prover.tactics.sums.atoms import (
    AGGREGATES,
    contains_atom,
    get_slack,
    list_atoms,
    shift_index,
    solve_for_atom,
)
from combband.prover.tactics.sums.context import SumContext

# A pattern builds an entry from its indices, the last index, and a source of named variables.
type Pattern = Callable[[tuple[int, ...], int, Callable[[object], Term]], Term]
PATTERNS: dict[str, Pattern] = {
    "free": lambda indices, _, get_variable: get_variable(indices),
    "constant": lambda _, __, get_variable: get_variable(0),
    "first": lambda indices, _, get_variable: get_variable(indices[-1] <= 1),
    "last": lambda indices, last, get_variable: get_variable(indices[-1] >= last),
    "geometric": lambda indices, _, get_variable: s.mul(
        get_variable(0), s.power(get_variable(1), make_number(max(indices[-1] - 1, 0)))
    ),
}
MAX_VARIABLES = 24
MAX_LOOKAHEAD = 2
MAX_ASSIGNMENTS = 12  # of several lengths, for one greatest length


def list_length_variables(*formulas: Term) -> list[Term]:
    """Return the integer variables in the limits, indices and quantifier ranges of `formulas`."""
    positions: list[Term] = []
    for term in list_subterms(*formulas):
        if term.op in AGGREGATES:
            positions += term.args[:2]
        elif term.op == "apply" and term.args[0].op == "var":
            positions += term.args[1:]
        elif term.op == "forall" and (body := term.args[0].args[1]).op == "implies":
            positions.append(body.args[0])
    variables = {v for term in positions for v in term.free if v.sort == INT}
    return sort_by_key(filter(is_locally_closed, variables))


def find_recurrences(hypotheses: Sequence[Term]) -> dict[Term, Term]:
    """Return, by sequence, the function of an index that makes a hypothesis tight at that entry."""
    context = SumContext().add_theorems(*map(rules.assume, hypotheses))
    index = context.create_variable(INT)
    recurrences: dict[Term, Term] = {}
    for schema in (item for item in context.schemas if [v.sort for v in item.variables] == [INT]):
        for shift in (-2, -1, 0):  # the latest entry of the hypothesis comes first
            binding = {schema.variables[0]: shift_index(index, shift)}
            p = schema.instantiate(binding).conclusion
            atoms = list_atoms(p) if p.op in RELATIONS else []
            entries = [a for a in atoms if a.args[1:] == (index,) and a.sort == REAL]
            if len(atoms) > 1 and entries and (value := solve_for_atom(get_slack(p), entries[0])):
                guard = substitute_variables(s.conjunction(*schema.guards), binding)
                body = make_term("if", guard, value, entries[0])
                recurrences.setdefault(entries[0].args[0], make_lambda(index, body))
                break
    return recurrences


def generate_lengths(
    variables: Sequence[Term], hypotheses: Sequence[Term], size: int
) -> Iterator[dict[Term, Term]]:
    """Yield values of `variables`, the greatest being `size`, that no hypothesis rules out."""
    conditions = [p for p in hypotheses if p.free <= set(variables) and not contains_atom(p)]
    values = sorted({k for k in (1, 2, 3, size // 2, size - 1, size) if min(1, size) <= k <= size})

    def is_admissible(assignment: Mapping[Term, Term]) -> bool:
        with use_precision(PRECISION), suppress(UndefinedValueError):
            return all(is_satisfied(substitute_variables(p, assignment), {}) for p in conditions)
        return True

    assignments = (
        dict(zip(variables, map(make_number, choice), strict=True))
        for choice in product(values, repeat=len(variables))
        if max(choice, default=1) == size
    )
    yield from islice(filter(is_admissible, assignments), MAX_ASSIGNMENTS)


class ScalarInstance:
    """A formula and its hypotheses at fixed lengths, with a search for a counterexample."""

    def __init__(
        self,
        hypotheses: Sequence[Term],
        formula: Term,
        lengths: Mapping[Term, Term],
        pattern: Pattern,
        recurrences: Mapping[Term, Term],
        allow_undefined: bool,
    ) -> None:
        """Raise UndefinedValueError if the instance cannot be expanded.

        An entry is given by its function in `recurrences` if that applies, and else by `pattern`.
        """
        self._recurrences = {v: substitute_variables(f, lengths) for v, f in recurrences.items()}
        self.lengths, self._pattern = lengths, pattern
        formulas = [substitute_variables(p, lengths) for p in (formula, *hypotheses)]
        self.entries: dict[Term, dict[tuple[int, ...], Term]] = {}
        self.horizon = max([1, *(n.data[0] for n in lengths.values())])
        with use_precision(PRECISION):
            probe = Expander(1, self._extend_horizon)
            for p in formulas:
                if p.op != "forall":
                    probe.expand_term(p)
            # A recurrence at the horizon adds later entries, on which the hypotheses then hold too.
            for lookahead, can_create in ((0, True), (MAX_LOOKAHEAD, False)):
                expander = Expander(self.horizon + lookahead, partial(self._get_entry, can_create))
                target, *conditions = map(expander.expand_term, formulas)
        self.horizon = max([self.horizon, *(max(k) for t in self.entries.values() for k in t)])
        variables = sort_by_key(target.free.union(*(p.free for p in conditions)))
        if len(variables) > MAX_VARIABLES:
            raise UndefinedValueError
        self.search = CounterexampleSearch(
            flatten_conjunctions(*conditions),
            s.conjunction(*flatten_conjunctions(target)),
            variables,
            allow_undefined,
        )

    def _extend_horizon(self, sequence: Term, indices: tuple[int, ...]) -> Term:
        self.horizon = max(self.horizon, *indices)
        return make_variable("entry", get_entry_sort(sequence))

    def _get_entry(self, can_create: bool, sequence: Term, indices: tuple[int, ...]) -> Term:
        if indices in self.entries.get(sequence, ()):
            return self.entries[sequence][indices]
        if not can_create:
            raise IndexError

        def get_variable(key: object) -> Term:
            return make_variable(f"{sequence.data}[{key}]", get_entry_sort(sequence))

        table = self.entries.setdefault(sequence, {})
        table[indices] = self._pattern(indices, self.horizon, get_variable)
        if sequence in self._recurrences:
            value = apply_function(self._recurrences[sequence], make_number(indices[0]))
            expander = Expander(self.horizon, partial(self._get_entry, True))
            table[indices] = expander.expand_term(value)
        return table[indices]

    def evaluate_point(
        self, point: SamplePoint, variables: Sequence[Term]
    ) -> tuple[dict[Term, Term], dict[Term, Entries]]:
        """Return the values of the scalars among `variables`, and the entries of the sequences."""
        values = {**point.to_witness(), **self.lengths}

        def evaluate_entry(term: Term) -> Term:
            assignment = {v: values.get(v, s.ONE) for v in term.free}
            with use_precision(PRECISION):
                return fold_constants(substitute_variables(term, assignment))

        scalars, tables = {}, {}
        for v in variables:
            if isinstance(v.sort, str):
                scalars[v] = values.get(v, s.ONE)
                continue
            arity = str(v.sort).count("(")
            entries = self.entries.get(v) or {(1,) * arity: s.ONE}
            tables[v] = {indices: evaluate_entry(entries[indices]) for indices in sorted(entries)}
        return scalars, dict(tables)
