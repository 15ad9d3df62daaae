"""A statement from the syntax trees of a claim and its hypotheses, with free indices quantified."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import INT, Term, make_variable
from combband.prover.syntax.clauses import GENERATED_INDEX
from combband.prover.syntax.name_resolution import (
    find_index_names,
    find_integer_names,
    find_limit_names,
    iterate_nodes,
    resolve_subscripts,
)
from combband.prover.syntax.syntax_tree import BINDERS, SYMBOLS, Node
from combband.prover.syntax.term_builder import DECLARATIONS, TermBuilder

_RUNNING_INDICES = frozenset("ijkst")  # quantified in a hypothesis even if a sum has it as a limit


class ParsedStatement(NamedTuple):
    """A statement, and what its source says beyond it.

    Attributes
    ----------
    statement
        The hypotheses and the conclusion.
    notes
        Warnings about likely typing errors, and about conventions that may surprise.
    doubts
        The notes which say that a hypothesis may be weaker than its author meant.
    index_names
        The indices of sums, products and maxima.
    declared_names
        The names that a hypothesis mentions, if only as in "x is real".
    real_names
        The names that a hypothesis declares to be real.
    limit_names
        The free names in the limits of sums, and the lengths of sequences.
    """

    statement: Statement
    notes: tuple[str, ...]
    doubts: tuple[str, ...]
    index_names: frozenset[str]
    declared_names: frozenset[str]
    real_names: frozenset[str]
    limit_names: frozenset[str]


class _Hypothesis(NamedTuple):
    assertion: Node
    conditions: tuple[Node, ...]
    is_implication: bool


def _collect_free_names(formulas: Sequence[Node]) -> set[str]:
    return set().union(*(p.get_free_names() for p in formulas))


def _split_claim(formulas: Sequence[Node], notes: list[str]) -> tuple[list[Node], list[Node]]:
    """Return the conditions and the assertions of a claim."""
    if len(formulas) == 1 and formulas[0].kind == "conditional":
        conditions, body = (part.children for part in formulas[0].children)
        if formulas[0].value == ",":
            notes.append("The range after the comma in the claim is read as a hypothesis.")
        inner_conditions, assertions = _split_claim(body, notes)
        return [*conditions, *inner_conditions], assertions
    return [], list(formulas)


def _flatten_hypotheses(
    formulas: Sequence[Node], conditions: tuple[Node, ...] = (), is_implication: bool = False
) -> Iterator[_Hypothesis]:
    for p in formulas:
        if p.kind != "conditional":
            yield _Hypothesis(p, conditions, is_implication)
        elif p.value in (",", "where"):
            parts = [*p.children[1].children, *p.children[0].children]
            yield from _flatten_hypotheses(parts, conditions, is_implication)
        else:
            all_conditions = (*conditions, *p.children[0].children)
            body = p.children[1].children
            yield from _flatten_hypotheses(body, all_conditions, is_implication or p.value == "if")


def _find_default_limits(formulas: Sequence[Node]) -> dict[str, Sequence[Node]]:
    """Return the only stated range of each index, and of each sequence declared with a length."""
    ranges: dict[str, set[tuple[Node, ...]]] = defaultdict(set)
    bound_names = {node.value for node in iterate_nodes(formulas, *BINDERS)}
    for node in iterate_nodes(formulas, *BINDERS):
        if node.children[1:]:
            ranges[node.value].add(node.children[1:])
    for node in iterate_nodes(formulas, "conditional"):
        conditions, body = node.children
        bounds = [a.children for a in conditions.children if a.kind == "compare"]
        if len(bounds) == 2 and bounds[0][1] == bounds[1][0] and bounds[0][1].kind == "name":
            for element in iterate_nodes([body], "element"):
                is_entry = element.children == (bounds[0][1],)
                ranges[element.value].add((bounds[0][0], bounds[1][1]) if is_entry else ())
    return {
        key: limits
        for key, (limits, *others) in ranges.items()
        if limits and not others and not _collect_free_names(limits) & bound_names
    }


def _is_lower_bound(p: Term, index: Term) -> bool:
    return p.op in ("le", "lt", "eq") and p.args[1] is index and index not in p.args[0].free


class _StatementBuilder:
    def __init__(
        self, claim: Sequence[Node], given: Sequence[Node], integers: Collection[str]
    ) -> None:
        self.claim, self.hypotheses = claim, list(_flatten_hypotheses(given))
        formulas = [*claim, *given]
        self.integers = {*integers, *find_integer_names(formulas, given)}
        self.builder = TermBuilder(self.integers, _find_default_limits(formulas))
        self.claim_names = _collect_free_names(claim)
        self.length_names = _collect_free_names(list(iterate_nodes(formulas, "length")))
        self.limit_names = find_limit_names(claim) & self.claim_names
        for p, *_ in self.hypotheses:
            self.limit_names |= find_limit_names([p]) & p.get_free_names() - find_index_names([p])
        self.notes: list[str] = []

    def find_quantified_names(self, hypothesis: _Hypothesis) -> list[str]:
        """Return the free indices of `hypothesis`, for all values of which it holds."""
        p = hypothesis.assertion
        bound = _collect_free_names([a for a in hypothesis.conditions if a.kind == "bound"])
        indices = find_index_names([p]) & p.get_free_names()
        for name in sorted(bound & p.get_free_names() - indices - self.integers):
            raise p.span.build_error(
                f"a hypothesis may hold for all values of an index, but {name} is not one."
            )
        elements = set(iterate_nodes([p], "element"))

        def is_parameter(name: str) -> bool:
            if name in self.length_names or (name.isupper() and name in self.claim_names):
                return True
            stems = [a.value for a in elements if name in a.get_free_names()]
            is_recurrence = name.islower() and len(set(stems)) < len(stems)
            return name in self.limit_names - _RUNNING_INDICES and not is_recurrence

        names = bound & p.get_free_names() | {a for a in indices if not is_parameter(a)}
        for name in sorted(names & self.limit_names - bound):
            self.notes.append(f"{p.span} is read for every {name}, although {name} is a limit.")
        return sorted(names)

    def quantify_term(self, body: Term, names: Sequence[str], guards: Sequence[Term]) -> Term:
        """Return `body` for all values of `names` that meet `guards`, from 1 by default."""
        remaining = list(dict.fromkeys(guards))
        for name in reversed(names):
            index = make_variable(name, INT)
            own = [p for p in remaining if index in p.free]
            remaining = [p for p in remaining if p not in own]
            lower_bounds = [p for p in own if _is_lower_bound(p, index)] or [s.le(s.ONE, index)]
            guard = s.conjunction(*dict.fromkeys([*lower_bounds, *own]))
            body = s.forall(index, s.implies(guard, body))
        return s.implies(*remaining, body)

    def build_hypotheses(self) -> list[Term]:
        """Return the hypotheses, each quantified over its free indices."""
        quantified = [self.find_quantified_names(h) for h in self.hypotheses]
        all_indices = set().union(*quantified)
        # `t <= T` beside `a_t > 0` is the range of t, unless the claim is about one t.
        ranges = [
            p
            for (p, conditions, _), names in zip(self.hypotheses, quantified, strict=True)
            if not names and not conditions and p.get_free_names() & all_indices - self.claim_names
        ]
        terms, used_ranges = [], set[Node]()
        for (p, conditions, is_implication), names in zip(self.hypotheses, quantified, strict=True):
            other_indices = (all_indices - self.claim_names | {GENERATED_INDEX}) - set(names)
            unranged = set(names) - _collect_free_names(
                [a for a in conditions if a.kind not in DECLARATIONS]
            )
            guards = [
                a
                for a in [*conditions, *(a for a in ranges if a.get_free_names() & unranged)]
                if (is_implication and a in conditions)
                or (a.get_free_names() & set(names) and not a.get_free_names() & other_indices)
            ]
            used_ranges.update(guards)
            builder = TermBuilder(self.integers | set(names), self.builder.default_limits)
            for body in builder.build_formulas([p]):
                terms.append((p, self.quantify_term(body, names, builder.build_formulas(guards))))
        for a in (a for h in self.hypotheses for a in h.conditions):
            if a.kind not in DECLARATIONS and a not in used_ranges:
                raise a.span.build_error(f"{a.span} is not the range of its hypothesis's index.")
        hypotheses = [term for p, term in terms if not (p in ranges and p in used_ranges)]
        for name in sorted(all_indices & self.claim_names):
            index = make_variable(name, INT)
            if not any(_is_lower_bound(p, index) for p in hypotheses):
                hypotheses.append(s.le(s.ONE, index))
        return hypotheses

    def list_doubts(self) -> Iterator[str]:
        """Yield a warning for each hypothesis from index 1 on a sequence that is used from 0."""
        zero_based = {
            element.value
            for node in iterate_nodes(self.claim, *BINDERS)
            if node.children[1:] and node.children[1].value == 0
            for element in iterate_nodes([node], "element")
            if any(a.value == node.value for a in element.children)
        }
        zero_based |= {
            element.value
            for element in iterate_nodes(self.claim, "element")
            if any(a.kind == "number" and a.value == 0 for a in element.children)
        }
        assertions = [h.assertion for h in self.hypotheses]
        bounded = (p.children[1] for p in assertions if p.kind == "compare")
        indices = find_index_names(assertions) - self.claim_names
        has_range = any(a.kind == "name" and a.value in indices for a in bounded)
        for p, conditions, _ in self.hypotheses:
            stems = {a.value for a in iterate_nodes([p], "element") if a.get_free_names()}
            is_ranged = has_range or any(a.kind == "compare" for a in conditions)
            if stems & zero_based and find_index_names([p]) & p.get_free_names() and not is_ranged:
                yield f"{p.span} is read from index 1, but the claim uses entry 0."


def _validate_constants(hypotheses: Sequence[Node]) -> None:
    r"""Raise ParseError for a hypothesis such as \pi \in [0, 1], where LaTeX's pi is a variable."""
    for p in iterate_nodes(hypotheses, "compare", *DECLARATIONS):
        constants = [a for a in p.children if a.kind == "constant" and str(a.span) in ("e", r"\pi")]
        if constants and not any(a.kind in SYMBOLS for a in p.iterate_nodes()):
            raise constants[0].span.build_ambiguity_error(
                "the constant", "a variable, which needs another name"
            )


def _list_typing_notes(statement: Statement) -> Iterator[str]:
    variables = sorted(statement.formula.free, key=lambda v: (v.data, str(v.sort)))
    names = [v.data for v in variables]
    for name in dict.fromkeys(names):
        if name == "e":
            yield "Here e is a variable. Euler's number is E."
        elif len(name) > 1 and set(name) <= set(names):
            yield f"Here {name} is one variable. The product is {'*'.join(name)}."
        elif f"var{name}" in names:
            yield f"Here {name} and var{name} are different variables."
        if names.count(name) > 1:
            yield f"Here {name} is a sequence, and also an unrelated number."


def build_parsed_statement(
    claim: Sequence[Node], given: Sequence[Node], integers: Collection[str]
) -> ParsedStatement:
    """Return the statement that the formulas `given` imply the formulas `claim`."""
    notes: list[str] = []
    conditions, assertions = _split_claim(claim, notes)
    _validate_constants([*given, *conditions])
    assertions, given = resolve_subscripts(assertions, [*given, *conditions], integers)
    builder = _StatementBuilder(assertions, given, integers)
    conclusion = s.conjunction(*builder.builder.build_formulas(assertions))
    statement = Statement(tuple(builder.build_hypotheses()), conclusion)
    doubts = tuple(dict.fromkeys(builder.list_doubts()))
    declarations = (node.children[0] for node in iterate_nodes(given, "real"))
    return ParsedStatement(
        statement,
        tuple(dict.fromkeys([*notes, *builder.notes, *doubts, *_list_typing_notes(statement)])),
        doubts,
        frozenset(node.value for node in iterate_nodes([*assertions, *given], *BINDERS)),
        frozenset(node.value for node in iterate_nodes(given, "name", "element")),
        frozenset(node.value for node in declarations if node.kind == "name"),
        frozenset(builder.limit_names | builder.length_names),
    )
