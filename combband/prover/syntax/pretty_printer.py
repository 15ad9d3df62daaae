"""Statements in the paper's notation.

By default nothing is omitted. `abbreviate` omits the outcome of a random variable and the index of
a vector, and merges square roots. Different statements can then print identically, so it is only
for the bundled claims, whose conventions the paper states.
"""

import re
from collections.abc import Iterable

from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import ATOM, PRODUCT, RESERVED, SUM, Printer
from combband.prover.kernel.terms import (
    INT,
    Term,
    apply_function,
    get_head_definition,
    substitute_variables,
)
from combband.prover.syntax.expectation_patterns import (
    EXPECTATION_DEFINITIONS,
    OUTCOME,
    PROBABILITY,
)
from combband.prover.syntax.from_sympy import BOUND_VARIABLES

_UNICODE_NAMES = {
    **{"alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ε", "eta": "η"},
    **{"Phi": "Φ", "Yhat": "Ŷ"},
}
_UNICODE_OPERATORS = {"**": "^", "*": " ", "<=": "≤", "==": "=", "!=": "≠", "_star": "*"}


def format_compact_conclusion(statement: Statement, abbreviate: bool = False) -> str:
    """Format the conclusion of `statement` on one line, with Unicode symbols."""
    printer = _CompactPrinter([statement.conclusion, *statement.hypotheses], abbreviate)
    names = list(printer.names.values())
    # Symbols are skipped if they would make two names equal, as with eta and η.
    if len(set(map(_substitute_symbols, names))) < len(names):
        return statement.format_parts()[0]
    return _substitute_symbols(printer.format_term(statement.conclusion))


def _substitute_symbols(text: str) -> str:
    text = re.sub(
        "|".join(map(re.escape, _UNICODE_OPERATORS)), lambda sign: _UNICODE_OPERATORS[sign[0]], text
    )
    text = re.sub(r"\bsqrt\(", "√(", text)
    return re.sub("[A-Za-z]+", lambda word: _UNICODE_NAMES.get(word[0], word[0]), text)


class PaperPrinter(Printer):
    """The base class of the Unicode and LaTeX printers."""

    def __init__(self, terms: Iterable[Term], abbreviate: bool = True) -> None:
        super().__init__(terms)
        self.abbreviate = abbreviate

    def format_arguments(
        self, head: Term, args: tuple[Term, ...], scope: frozenset[Term]
    ) -> list[str]:
        """Format the arguments of `head`; with `abbreviate`, omit a random variable's outcome."""
        is_random = PROBABILITY in self.names and head is not PROBABILITY and head not in scope
        omitted = OUTCOME if self.abbreviate and is_random else None
        return [self.format_term(a, scope) for a in args if a is not omitted]

    def format_expectation_operands(self, term: Term, scope: frozenset[Term]) -> list[str]:
        """Return the formatted [X] for the library's E[X], [X, label] for E[X | label], or []."""
        head = get_head_definition(term)
        if head not in EXPECTATION_DEFINITIONS or term is head:
            return []
        if term.args[3:] not in ((), (OUTCOME,)):
            return []
        # The brackets bind w implicitly, so nothing else inside them may have that name.
        functions = term.args[1:3]
        others = {name for v, name in self.names.items() if v is not OUTCOME}
        if "w" in others or any(v.data == "w" for f in functions for v in f.free):
            return []
        return [self.format_term(apply_function(f, OUTCOME), scope | {OUTCOME}) for f in functions]

    @staticmethod
    def simplify_for_display(term: Term) -> Term:
        """Return an equal term in conventional form: t + 1, and one root over a product."""
        if term.op == "add" and term.sort == INT and term.args[0].op == "number":
            return s.add(*term.args[1:], term.args[0])
        roots = [a for a in term.args if term.op == "mul" and a.op == "pow" and a.args[1] is s.HALF]
        if len(roots) < 2:
            return term
        under = (a.args[0] for a in roots)
        root = s.power(
            s.mul(*(b for a in under for b in (a.args if a.op == "mul" else [a]))), s.HALF
        )
        return s.mul(*(a for a in term.args if a not in roots), root)


class ScriptPrinter(PaperPrinter):
    """The kernel's notation, with the script's bound variables, and E[X] for an expectation."""

    def _open_binder(
        self, f: Term, scope: frozenset[Term], limit: Term | None = None
    ) -> tuple[Term, Term]:
        v = None if self.abbreviate else BOUND_VARIABLES.get(f)
        if v and v.data.isascii() and v.data.isidentifier():
            # The name may shadow a free variable, but must not capture any symbol of the body.
            symbols = f.free | scope | (self.names.keys() - self.variables)
            used_names = {*RESERVED, *(self.names.get(symbol, symbol.data) for symbol in symbols)}
            if _substitute_symbols(v.data) not in map(_substitute_symbols, used_names):
                return v, substitute_variables(f.args[1], {f.args[0]: v})
        return super()._open_binder(f, scope, limit)

    def _format_with_precedence(
        self, term: Term, scope: frozenset[Term], min_precedence: int
    ) -> tuple[str, int]:
        if operands := self.format_expectation_operands(term, scope):
            return f"E[{' | '.join(operands)}]", ATOM
        return super()._format_with_precedence(term, scope, min_precedence)


def create_script_printer(statement: Statement, *other_terms: Term) -> ScriptPrinter:
    """Return a printer for `statement` and `other_terms` that abbreviates nothing."""
    return ScriptPrinter([statement.conclusion, *statement.hypotheses, *other_terms], False)


class _CompactPrinter(ScriptPrinter):
    def _format_with_precedence(
        self, term: Term, scope: frozenset[Term], min_precedence: int
    ) -> tuple[str, int]:
        term = self.simplify_for_display(term) if self.abbreviate else term
        op, args = term.op, term.args
        if self.abbreviate and (text := self._abbreviate_term(term, scope, min_precedence)):
            return text
        if op == "sum":
            v, body = self._open_binder(args[2], scope, args[1])
            limits = "..".join(self.format_term(end, scope, PRODUCT) for end in args[:2])
            inner = self.format_term(body, scope | {v}, SUM if body.op == "sum" else PRODUCT)
            return f"Σ_{{{v.data}={limits}}} {inner}", PRODUCT
        has_name = op == "apply" and (args[0] in self.names or args[0] in scope)
        if has_name and args[0].sort[0] == INT:
            indices = ",".join(self.format_arguments(args[0], args[1:], scope))
            indices = indices.replace(" + ", "+").replace(" - ", "-")
            return self.format_term(args[0], scope) + (f"[{indices}]" if indices else ""), ATOM
        return super()._format_with_precedence(term, scope, min_precedence)

    def _abbreviate_term(
        self, term: Term, scope: frozenset[Term], min_precedence: int
    ) -> tuple[str, int] | None:
        op, args = term.op, term.args
        if term is s.exp(s.ONE) and "e" not in self.names.values():
            return "e", ATOM
        if op == "and" and len(args) > 1 and args[0].op.startswith("integrable"):
            return self._format_with_precedence(s.conjunction(*args[1:]), scope, min_precedence)
        if op == "lambda":
            v, body = self._open_binder(term, scope)
            vector = (
                self.format_term(body, scope | {v})
                .replace(f",{v.data}]", "]")
                .replace(f"[{v.data}]", "")
            )
            if not re.search(rf"\b{v.data}\b", vector):
                return vector, SUM
        return None
