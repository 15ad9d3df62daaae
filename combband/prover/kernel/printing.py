"""The term printer. Displayed statements are printed here, from the term that was proved.

Certificates store this output and replay compares it, so it must not change.
"""

import re
from collections.abc import Iterable
from itertools import chain, count

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import LimitExceededError, consume_budget
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    INT,
    REAL,
    RELATIONS,
    SPECIAL_OPERATORS,
    Sort,
    Term,
    get_head_definition,
    get_literal_integer,
    get_literal_value,
    is_locally_closed,
    is_subsort,
    make_number,
    make_variable,
    open_lambda,
    substitute_variables,
    unfold_definition,
)

MAX_TEXT_LENGTH = 200_000
RESERVED = {
    *s.STANDARD_FUNCTIONS,
    *("E", "pi", "exp", "log", "sqrt", "floor", "sum", "product", "max", "integral", "integrable"),
    *("if", "else", "and", "or", "not", "for", "all", "in", "oo", "true", "false"),
}
# A variable may be named e or ln, but such a function or definition would look like a built-in.
_BUILTIN_NAMES = {*map(str.lower, RESERVED), "ln", "log2", "log10", "ceil", "sin", "cos", "tan"}
_SPECIAL_NAMES = {definition: name for name, definition in SPECIAL_FUNCTIONS.items()}
_CONFUSABLE_CHARACTER = re.compile(
    "[^A-Za-z0-9_α-ξρ-ωΓΔΘΛΞΦΨΩ]"
)  # allows Greek, except pi and homoglyphs
_RELATION_SYMBOLS = {"le": "<=", "lt": "<", "eq": "=="}
_CONVENTIONAL_INDICES = {"n": "ts", "d": "ij", "N": "wv", "k": "bc"}  # index names by upper limit
IMPLIES, AND, RELATION, SUM, PRODUCT, POWER, ATOM = range(7)


def format_term(term: Term) -> str:
    """Return `term` as text."""
    return Printer([term]).format_term(term)


def list_index_letters(sort: Sort, limit: str) -> str:
    """Return names for a bound variable, in order of preference, given its upper limit's name."""
    return _CONVENTIONAL_INDICES.get(limit, "") + (
        "ijlrs" if sort == INT else "suvx" if sort == REAL else "zuf"
    )


def format_sort(sort: Sort) -> str:
    """Return `sort` as text, such as "int -> real"."""
    if isinstance(sort, str):
        return sort
    argument = format_sort(sort[0])
    return f"{argument if isinstance(sort[0], str) else f'({argument})'} -> {format_sort(sort[1])}"


def match_index_range(v: Term, p: Term) -> tuple[Term, Term] | None:
    """Return (lo, hi) if p is `lo <= v <= hi => ...` over the integers, and otherwise None."""
    guard = p.args[0] if p.op == "implies" else p
    if guard is p or guard.op != "and" or [a.op for a in guard.args] != ["le", "le"]:
        return None
    lo, hi = guard.args[0].args[0], guard.args[1].args[1]
    is_range = guard is s.make_range_condition(lo, v, hi) and v not in lo.free | hi.free
    return (lo, hi) if is_range and v.sort == lo.sort == hi.sort == INT else None


def _find_argument_uses(f: Term) -> list[tuple[Term, int]]:
    """Return each (function, position) that has the variable of the lambda f as an argument."""
    uses, pending, seen = [], [f.args[1]] if f.op == "lambda" else [], set()
    while pending:
        consume_budget(1)
        if (term := pending.pop()) not in seen and f.args[0] in term.free:
            seen.add(term)
            pending += term.args
            if term.op == "apply":
                uses += [(term.args[0], k) for k, a in enumerate(term.args) if a is f.args[0]]
    return uses


class Printer:
    """A printer for related terms, which gives distinct symbols distinct names."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.names = {definition: name for name, definition in s.STANDARD_FUNCTIONS.items()}
        self.definitions: list[Term] = []
        self.variables: list[Term] = []
        self._symbols: list[Term] = []
        self._used_names = set(RESERVED)
        self._upper_limits: dict[tuple[Term, int], Term] = {}  # upper limit by (function, position)
        seen: set[Term] = set()
        for term in terms:
            self._collect_symbols(term, seen)
        # Every special function of the terms has now reserved its name.
        for symbol in self._symbols:
            self.names[symbol] = self._allocate_name(symbol)
            (self.variables if symbol.op == "var" else self.definitions).append(symbol)

    def _collect_symbols(self, term: Term, seen: set[Term]) -> None:
        if term in seen or term in self.names:
            return
        seen.add(term)
        if term in _SPECIAL_NAMES:
            self.names[term] = _SPECIAL_NAMES[term]
            self._used_names.add(self.names[term])
            return
        if term.op in SPECIAL_OPERATORS:
            self._used_names.add(term.op)
        for arg in term.args:
            self._collect_symbols(arg, seen)
        if term.op in ("sum", "product", "maximum", "forall"):
            *bounds, f = term.args
            for limit in (bounds or match_index_range(*f.args) or ())[1:]:
                self._upper_limits.update(dict.fromkeys(_find_argument_uses(f), limit))
        if term.op in ("var", "named") and is_locally_closed(term):
            self._symbols.append(term)

    def _allocate_name(self, term: Term) -> str:
        name: str = term.data if term.op == "var" else term.data[0]
        name = (
            _CONFUSABLE_CHARACTER.sub(lambda c: f"U{ord(c[0]):04X}", name)
            if name.isidentifier()
            else "v"
        )
        if name.lower() in _BUILTIN_NAMES and (term.op == "named" or isinstance(term.sort, tuple)):
            name += "'"
        while name in self._used_names:
            consume_budget(1)
            name += "'"
        self._used_names.add(name)
        return name

    def format_definition(self, term: Term) -> str:
        """Return the definition `term` as `name(parameters) := body`."""
        parameters, body = self._open_parameters(term.args[0], frozenset())
        head = f"({', '.join(v.data for v in parameters)})" if parameters else ""
        return f"{self.names[term]}{head} := {self.format_term(body, frozenset(parameters))}"

    def format_term(
        self, term: Term, scope: frozenset[Term] = frozenset(), min_precedence: int = 0
    ) -> str:
        """Return `term` as text, parenthesised if it binds less tightly than the context requires.

        `scope` holds the bound variables of the enclosing binders.
        """
        text, term_precedence = self._format_with_precedence(term, scope, min_precedence)
        consume_budget(5 + len(text) // 256)
        if len(text) > MAX_TEXT_LENGTH:
            raise LimitExceededError(
                f"A statement may be at most {MAX_TEXT_LENGTH} characters long."
            )
        return f"({text})" if term_precedence < min_precedence else text

    def _can_inline(self, call: Term) -> bool:
        """Return whether unfolding `call` cannot drop an argument that may be undefined."""
        return all(
            build_definedness_condition(a) is s.TRUE
            for a in call.args[1:]
            if isinstance(a.sort, str)
        )

    def _open_binder(
        self, f: Term, scope: frozenset[Term], limit: Term | None = None
    ) -> tuple[Term, Term]:
        sort = f.sort[0]
        limit = limit or next(
            filter(None, map(self._upper_limits.get, _find_argument_uses(f))), None
        )
        sizes = [self.names.get(v, "") for v in limit.free] if limit else []
        letters = list_index_letters(sort, sizes[0] if len(sizes) == 1 else "")
        names = chain(letters, (f"{letters[0]}{k}" for k in count(1)))
        bound = {v.data for v in scope}
        v = make_variable(
            next(a for a in names if a not in self._used_names and a not in bound), sort
        )
        placeholder, body = open_lambda(f, [v])
        return v, substitute_variables(body, {placeholder: v})

    def _open_parameters(self, f: Term, scope: frozenset[Term]) -> tuple[list[Term], Term]:
        parameters: list[Term] = []
        while f.op == "lambda":
            v, f = self._open_binder(f, scope.union(parameters))
            parameters.append(v)
        return parameters, f

    def _format_with_precedence(
        self, term: Term, scope: frozenset[Term], min_precedence: int
    ) -> tuple[str, int]:
        op, args = term.op, term.args

        def format_subterm(operand: Term, min_precedence: int = 0) -> str:
            return self.format_term(operand, scope, min_precedence)

        if term in scope or term in self.names or op == "var":
            return self.names.get(term, term.data) if term not in scope else term.data, ATOM
        if term in (s.TRUE, s.FALSE) or op == "pi" or term is s.exp(s.ONE):
            return {"le": "true", "lt": "false", "pi": "pi", "exp": "E"}[op], ATOM
        if (head := get_head_definition(term)) and head not in self.names:
            # It is not among the listed definitions, as when it depends on a bound variable.
            if self._can_inline(term):
                return self._format_with_precedence(unfold_definition(term), scope, min_precedence)
            return (
                f"{format_subterm(head.args[0], ATOM)}({', '.join(map(format_subterm, args[1:]))})",
                ATOM,
            )
        if op == "number":
            value = get_literal_value(term)
            return str(value), ATOM if term.data[0] >= 0 and term.sort == INT else PRODUCT
        if op == "add" and args:
            rest = (format_subterm(a, PRODUCT) for a in args[1:])
            signed = (
                f" - {operand[1:]}" if operand[0] == "-" else f" + {operand}" for operand in rest
            )
            return format_subterm(args[0], SUM) + "".join(signed), SUM
        if op == "mul" or (op == "pow" and (get_literal_integer(args[1]) or 0) < 0):
            return self._format_product(args if op == "mul" else (term,), scope), PRODUCT
        if op == "pow":
            if args[1] is s.HALF:
                return f"sqrt({format_subterm(args[0])})", ATOM
            return f"{format_subterm(args[0], ATOM)}**{format_subterm(args[1], ATOM)}", POWER
        if op in _RELATION_SYMBOLS:
            return (
                f"{format_subterm(args[0], SUM)} {_RELATION_SYMBOLS[op]} "
                f"{format_subterm(args[1], SUM)}",
                RELATION,
            )
        if op == "and":
            if len(args) == 2 and {a.op for a in args} <= {"le", "lt"}:
                (a, b), (c, d) = (p.args for p in args)
                if b is c:
                    a_, b_, d_ = (format_subterm(side, SUM) for side in (a, b, d))
                    return (
                        f"{a_} {_RELATION_SYMBOLS[args[0].op]} {b_} "
                        f"{_RELATION_SYMBOLS[args[1].op]} {d_}",
                        RELATION,
                    )
            return " and ".join(format_subterm(a, RELATION) for a in args) or "true", AND
        if op == "implies":
            if args[1] is s.FALSE and args[0].op == "eq":
                return " != ".join(format_subterm(side, SUM) for side in args[0].args), RELATION
            if args[0] is s.TRUE:
                return self._format_with_precedence(args[1], scope, min_precedence)
            # A disjunction is encoded as an implication. Inside a condition it is printed as `or`.
            other = s.negation(args[0])
            if (
                min_precedence
                and {other.op, args[1].op} <= set(RELATIONS)
                and args[1] is not s.FALSE
            ):
                return f"{format_subterm(other)} or {format_subterm(args[1])}", IMPLIES
            if args[0].op == "implies" and args[0].args[1] is s.FALSE and other.op != "eq":
                return (
                    f"{format_subterm(other, RELATION)} or {format_subterm(args[1], RELATION)}",
                    IMPLIES,
                )
            return f"{format_subterm(args[0], AND)} => {format_subterm(args[1])}", IMPLIES
        if op == "forall":
            return self._format_quantifier(term, scope), IMPLIES
        if op == "if":
            return (
                f"({format_subterm(args[1])} if {format_subterm(args[0])} "
                f"else {format_subterm(args[2])})",
                ATOM,
            )
        if op == "lambda":
            parameters, body = self._open_parameters(term, scope)
            is_call = body.op == "apply" and list(body.args[1:]) == parameters
            if is_call and body.args[0].free.isdisjoint(parameters):
                return self._format_with_precedence(body.args[0], scope, min_precedence)
            names = ", ".join(v.data for v in parameters)
            names = names if len(parameters) == 1 else f"({names})"
            return f"{names} -> {self.format_term(body, scope.union(parameters))}", IMPLIES
        if args and op != "apply" and not is_subsort(args[-1].sort, REAL):
            return self._format_binder(term, scope)
        name, args = (format_subterm(args[0], ATOM), args[1:]) if op == "apply" else (op, args)
        return f"{name}({', '.join(map(format_subterm, args))})", ATOM

    def _format_product(self, factors: tuple[Term, ...], scope: frozenset[Term]) -> str:
        sign, numerator, denominator = "", [], []
        ordered = sorted(factors, key=lambda a: (a.op != "number", a.op not in ("var", "named")))
        for position, factor in enumerate(ordered):
            if factor.op == "number" and position == 0:
                p, q = factor.data
                sign = "-" * (p < 0)
                numerator += [str(get_literal_value(make_number(abs(p))))] * (abs(p) != 1)
                denominator += [str(get_literal_value(make_number(q)))] * (q != 1)
            elif factor.op == "pow" and (n := get_literal_integer(factor.args[1]) or 0) < 0:
                base = factor.args[0] if n == -1 else s.power(factor.args[0], make_number(-n))
                denominator.append(self.format_term(base, scope, POWER))
            else:
                numerator.append(self.format_term(factor, scope, POWER))
        divisor = "*".join(denominator) if len(denominator) < 2 else f"({'*'.join(denominator)})"
        return sign + ("*".join(numerator) or "1") + (divisor and f"/{divisor}")

    def _format_quantifier(self, p: Term, scope: frozenset[Term]) -> str:
        declarations = []
        while p.op == "forall":
            bounds = match_index_range(*open_lambda(p.args[0]))
            v, p = self._open_binder(p.args[0], scope, bounds[1] if bounds else None)
            if bounds:
                declarations.append(
                    f"{v.data}={'..'.join(self.format_term(a, scope, PRODUCT) for a in bounds)}"
                )
                p = p.args[1]
            elif isinstance(v.sort, tuple):
                declarations.append(f"{v.data} in ({format_sort(v.sort)})")
            else:
                declarations.append(f"{'integer' if v.sort == INT else 'real'} {v.data}")
            scope |= {v}
        return f"for all {', '.join(declarations)}: {self.format_term(p, scope)}"

    def _format_binder(self, term: Term, scope: frozenset[Term]) -> tuple[str, int]:
        *limits, f = term.args
        kind, _, region = term.op.partition("_")
        v, body = self._open_binder(f, scope, limits[-1] if limits and not region else None)
        inner, bounds = (
            self.format_term(body, scope | {v}),
            [self.format_term(a, scope, SUM) for a in limits],
        )
        if region == "space":
            return (
                f"{kind}({inner}, {v.data} in R^{self.format_term(limits[0], scope, ATOM)})",
                ATOM,
            )
        name = "max" if kind == "maximum" else kind
        return (
            f"{name}({inner}, {v.data}={bounds[0]}..{'oo' if region == 'ray' else bounds[1]})",
            ATOM,
        )
