"""Conversion of a caller's claim, as text or in sympy, to a kernel statement."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import LimitExceededError, use_fixed_budget
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.normal_form import normalise_term
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    INT,
    PROP,
    REAL,
    RELATIONS,
    SPECIAL_OPERATORS,
    Term,
    get_head_definition,
)
from combband.prover.syntax.parser import CONSTANT_NAMES, parse_plain_formulas
from combband.prover.syntax.statement_builder import ParsedStatement, build_parsed_statement
from combband.prover.syntax.syntax_tree import Node
from combband.prover.syntax.term_builder import wrap_term

if TYPE_CHECKING:
    from sympy import Symbol
    from sympy.logic.boolalg import Boolean

type Relation = str | Boolean
type VariableName = str | Symbol
type Syntax = Literal["auto", "plain", "latex"]

MAX_HYPOTHESES = 100
MAX_VARIABLES = 40
MAX_EXPANSION_WORK = 400_000  # units of the kernel's work
_SCALAR_FUNCTIONS = {*s.STANDARD_FUNCTIONS.values(), *SPECIAL_FUNCTIONS.values()}
_SCALAR_OPERATORS = {
    *SPECIAL_OPERATORS,
    *RELATIONS,
    "and",
    "implies",
    "number",
    "pi",
    "add",
    "mul",
    "pow",
    "exp",
    "log",
    "floor",
}


def build_statement(
    claim: Relation,
    given: Relation | Iterable[Relation],
    integers: VariableName | Iterable[VariableName],
    syntax: Syntax = "auto",
) -> Statement:
    """Return the statement as written. Raise ValueError or TypeError if invalid or past a limit."""
    return parse_statement(claim, given, integers, syntax).statement


def parse_statement(
    claim: Relation,
    given: Relation | Iterable[Relation],
    integers: VariableName | Iterable[VariableName],
    syntax: Syntax = "auto",
) -> ParsedStatement:
    """Return what `build_statement` does, with the notes on how it was read."""
    names = {
        re.sub(r"[\\{}]", "", name)
        for item in _to_list(integers)
        for name in str(item).replace(",", " ").split()
    }
    if len(given := _to_list(given)) > MAX_HYPOTHESES:
        raise LimitExceededError(f"A claim may have at most {MAX_HYPOTHESES} hypotheses.")
    symbolic = [item for item in [claim, *given] if not isinstance(item, str)]
    parse_formulas = _select_parser(syntax, [a for a in [claim, *given] if isinstance(a, str)])
    notes: list[str] = []
    try:
        translated = {id(item): _translate_sympy_relation(item) for item in symbolic}
        assumed = list(_generate_symbol_assumptions(symbolic))
    except RecursionError:
        raise LimitExceededError("A sympy expression may be nested at most 150 deep.") from None
    # One name is one variable, whether it came as text or as a symbol.
    symbols = frozenset().union(*(p.free for p in translated.values()))
    names |= {v.data for v in symbols if v.sort == INT}

    def convert_relation(item: Any) -> list[Node]:
        if isinstance(item, str):
            return parse_formulas(item, notes)
        return [wrap_term(translated[id(item)])]

    stated = [*map(wrap_term, assumed), *(p for item in given for p in convert_relation(item))]
    parsed = build_parsed_statement(convert_relation(claim), stated, names)
    hypotheses = flatten_conjunctions(*parsed.statement.hypotheses)
    statement = Statement(tuple(hypotheses), parsed.statement.conclusion)
    _validate_statement(statement, names - parsed.declared_names - parsed.index_names)
    return parsed._replace(statement=statement, notes=(*notes, *parsed.notes))


def _select_parser(syntax: Syntax, texts: list[str]) -> Callable[[str, list[str]], list[Node]]:
    if syntax not in ("auto", "plain", "latex"):
        raise ValueError(f"syntax must be 'auto', 'plain' or 'latex', got {syntax!r}.")
    if syntax == "plain" or (syntax == "auto" and not re.search(r"[\\{}]", "".join(texts))):
        return parse_plain_formulas
    from combband.prover.syntax.latex_parser import parse_latex_formulas  # lark is slow to import

    return parse_latex_formulas


def _to_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def flatten_conjunctions(*formulas: Term) -> list[Term]:
    """Return the distinct conjuncts of `formulas` in order, flattening nested conjunctions."""
    seen: dict[Term, None] = {}
    pending = list(reversed(formulas))
    while pending:
        if (p := pending.pop()) not in seen:
            seen[p] = None
            pending += reversed(p.args) if p.op == "and" else ()
    return [p for p in seen if p.op != "and"]


def _validate_statement(statement: Statement, integers: set[str]) -> None:
    if len(statement.hypotheses) > MAX_HYPOTHESES:
        raise LimitExceededError(f"A claim may have at most {MAX_HYPOTHESES} hypotheses.")
    names = {v.data for v in statement.formula.free}
    if len(names) > MAX_VARIABLES:
        raise LimitExceededError(f"A claim may have at most {MAX_VARIABLES} variables.")
    for name in sorted(integers - names):
        reason = "is a constant" if name in CONSTANT_NAMES else "is not in the claim"
        raise ValueError(f"{name[:40]!r} is listed as an integer, but {reason}.")
    with use_fixed_budget(MAX_EXPANSION_WORK):
        for p in (*statement.hypotheses, statement.conclusion):
            normalise_term(p)


# ---- sympy, which is imported only if the claim uses it ----


def _translate_sympy_relation(item: Any) -> Term:
    import sympy

    from combband.prover.syntax.from_sympy import to_term

    if not isinstance(item, bool | sympy.Basic):
        raise TypeError(f"A claim must be text or a sympy relation, got a {type(item).__name__}.")
    term = to_term(item)
    if term.sort != PROP:
        raise TypeError("A claim must be a comparison such as x <= y, got a number.")
    seen, pending = set(), [term]
    while pending:
        if (part := pending.pop()) not in seen:
            seen.add(part)
            standard = get_head_definition(part) in _SCALAR_FUNCTIONS
            if not (
                standard
                or part.op in _SCALAR_OPERATORS
                or (part.op == "var" and part.sort in (INT, REAL))
            ):
                raise TypeError(
                    "A sympy claim must be scalar. Write a sum as text, or write a script."
                )
            pending += part.args[standard:]
    return term


def _generate_symbol_assumptions(items: list[Any]) -> Iterator[Term]:
    """Yield the assumptions on the symbols of `items`, which sympy may already have used."""
    if not items:
        return
    from combband.prover.syntax.from_sympy import translate_assumptions

    symbols = {symbol for item in items for symbol in item.free_symbols}
    if len(set(map(str, symbols))) < len(symbols):
        raise ValueError("Two symbols have the same name but different assumptions.")
    for symbol in sorted(symbols, key=str):
        yield from translate_assumptions(symbol)
