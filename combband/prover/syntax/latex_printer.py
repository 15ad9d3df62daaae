"""The LaTeX printer, for papers, reports and notebooks.

User text occurs only in names, which the kernel's printer reduces to letters and digits.
"""

import re
import unicodedata
from collections import Counter
from functools import cached_property
from itertools import pairwise

from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import (
    AND,
    ATOM,
    IMPLIES,
    POWER,
    PRODUCT,
    RELATION,
    SUM,
    match_index_range,
)
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    INT,
    REAL,
    RELATIONS,
    SPECIAL_OPERATORS,
    Sort,
    Term,
    apply_function,
    get_head_definition,
    get_literal_value,
    make_number,
    open_lambda,
    unfold_definition,
)
from combband.prover.syntax.latex_lexer import ACCENTS, GREEK_LETTERS
from combband.prover.syntax.pretty_printer import PaperPrinter

_RELATION_SYMBOLS = {"le": r"\le", "lt": "<", "eq": "="}
_BRACKETS = {
    "Abs": ("|", "|"),
    "ceiling": (r"\lceil", r"\rceil"),
    "floor": (r"\lfloor", r"\rfloor"),
}
_FUNCTION_COMMANDS = {
    **{name: f"\\{name}" for name in ("sin", "cos", "tan", "cot", "sec", "csc")},
    **{f"a{name}": rf"\arc{name}" for name in ("sin", "cos", "tan")},
}
_OPERATORS = {"sum": r"\sum", "product": r"\prod", "maximum": r"\max"}


def format_statement_latex(statement: Statement) -> str:
    """Format the conclusion and then the hypotheses of `statement`, for math mode."""
    printer = LatexPrinter([statement.conclusion, *statement.hypotheses], abbreviate=False)
    given = [
        *(printer.format_term(p, min_precedence=AND) for p in statement.hypotheses),
        *printer.format_sort_declarations(),
    ]
    conclusion = printer.format_term(statement.conclusion)
    return conclusion + r" \quad \text{if} \quad " + r",\; ".join(given) if given else conclusion


def _format_sort(sort: Sort) -> str:
    if isinstance(sort, str):
        return r"\mathbb{Z}" if sort == INT else r"\mathbb{R}"
    return rf"({_format_sort(sort[0])} \to {_format_sort(sort[1])})"


def _format_word(word: str) -> str:
    if len(word) == 1 and not word.isascii():
        name = unicodedata.name(word).split()[-1].lower().replace("lamda", "lambda")
        word = name.capitalize() if word.isupper() else name
    if word in GREEK_LETTERS:
        return f"\\{word}"
    accented = re.fullmatch(f"(.+)({'|'.join(ACCENTS)})", word)
    if accented and (len(accented[1]) == 1 or accented[1] in GREEK_LETTERS):
        return rf"\{accented[2]}{{{_format_word(accented[1])}}}"
    letters = "".join(c if c.isascii() else f"{_format_word(c)} " for c in word)
    return letters if len(word) == 1 else rf"\mathrm{{{letters}}}"


def _format_symbol(name: str, indices: list[str]) -> str:
    """Format a name such as D_F. If `indices` take the subscript, its suffix is a superscript."""
    primes = "'" * name.count("'")
    first, _, rest = name.rstrip("'").partition("_")
    suffix = (
        "*"
        if rest == "star"
        else r"\,".join(_format_word(word) for word in rest.split("_") if word)
    )
    superscript, subscript = (
        (suffix, ",".join(indices)) if indices or rest == "star" else ("", suffix)
    )
    head = f"{{{_format_word(first or 'v')}{primes}}}" if primes else _format_word(first or "v")
    return head + (subscript and f"_{{{subscript}}}") + (superscript and f"^{{{superscript}}}")


def _choose_separator(factor: str) -> str:
    """Return the spacing or dot that separates `factor` from the previous factor."""
    is_word = factor.startswith((r"\log", r"\exp", r"\mathrm", r"\operatorname"))
    return r"\cdot " if factor[0].isdigit() else r"\, " * is_word


class LatexPrinter(PaperPrinter):
    """A printer of kernel terms as LaTeX for math mode."""

    def format_sort_declarations(self) -> list[str]:
        """Return a set membership formula for the variables of each sort other than REAL."""
        groups: dict[Sort, list[str]] = {}
        for v in self.variables:
            if v.sort != REAL:
                groups.setdefault(v.sort, []).append(self.format_term(v))
        return [rf"{', '.join(names)} \in {_format_sort(sort)}" for sort, names in groups.items()]

    @cached_property
    def _verbatim_names(self) -> set[str]:
        """Names whose symbols would mislead: eta beside η, or x_t beside an indexed x."""
        if self.abbreviate:
            return set()
        counts = Counter(_format_symbol(name, []) for name in self.names.values())
        indexed = {name for term, name in self.names.items() if term.sort[0] == INT}
        stems = {_format_symbol(name, []) for name in indexed}
        return {
            name
            for name in self.names.values()
            if (counts[_format_symbol(name, [])] > 1 and name.isascii())
            or (
                "_" in name
                and (name in indexed or _format_symbol(name.partition("_")[0], []) in stems)
            )
        }

    def _format_name(self, name: str, indices: list[str]) -> str:
        if name not in self._verbatim_names:
            return _format_symbol(name, indices)
        letters = "".join(c if c.isascii() else f"{_format_word(c)} " for c in name).replace(
            "_", r"\_"
        )
        return rf"\mathtt{{{letters}}}" + (f"_{{{','.join(indices)}}}" if indices else "")

    def format_definition(self, term: Term) -> str:
        """Format the defining equation of the named `term`."""
        parameters, body = self._open_parameters(term.args[0], frozenset())
        scope = frozenset(parameters)
        return (
            f"{self._format_call(term, tuple(parameters), scope)} = {self.format_term(body, scope)}"
        )

    def format_term(
        self, term: Term, scope: frozenset[Term] = frozenset(), min_precedence: int = 0
    ) -> str:
        """Format `term`, in parentheses if its precedence is below `level`."""
        text, precedence = self._format_with_precedence(
            self.simplify_for_display(term) if self.abbreviate else term, scope, min_precedence
        )
        return rf"\left({text}\right)" if precedence < min_precedence else text

    def _format_with_precedence(
        self, term: Term, scope: frozenset[Term], min_precedence: int
    ) -> tuple[str, int]:
        op, args = term.op, term.args

        def format_subterm(part: Term, min_precedence: int = 0) -> str:
            return self.format_term(part, scope, min_precedence)

        if op == "var" or term in self.names:
            return self._format_call(term, (), scope), ATOM
        if (head := get_head_definition(term)) and head not in self.names:
            if self._can_inline(term):
                return self._format_with_precedence(unfold_definition(term), scope, min_precedence)
            arguments = ", ".join(map(format_subterm, args[1:]))
            return rf"{format_subterm(head.args[0], ATOM)}\left({arguments}\right)", ATOM
        if parts := self.format_expectation_operands(term, scope):
            return r"\mathbb{E}\left[" + r" \mid ".join(parts) + r"\right]", ATOM
        if op in ("number", "mul") or (op == "pow" and (get_literal_value(args[1]) or 0) < 0):
            return self._format_fraction(args if op == "mul" else (term,), scope)
        if op == "add":
            rest = (format_subterm(a, SUM + (a.op == "add")) for a in args[1:])
            return format_subterm(args[0], SUM) + "".join(
                f" {'+ ' * (t[0] != '-')}{t}" for t in rest
            ), SUM
        if op == "pow":
            if args[1] is s.HALF:
                return rf"\sqrt{{{format_subterm(args[0])}}}", POWER
            return f"{{{format_subterm(args[0], ATOM)}}}^{{{format_subterm(args[1])}}}", POWER
        if op == "exp":
            e = "e" if self.abbreviate and "e" not in self.names.values() else r"\mathrm{e}"
            if args[0].depth > 4:
                return rf"\exp\left({format_subterm(args[0])}\right)", POWER
            return (e, ATOM) if args[0] is s.ONE else (f"{e}^{{{format_subterm(args[0])}}}", POWER)
        if op == "pi":
            return r"\pi", ATOM
        if op == "log":
            return rf"\log\left({format_subterm(args[0])}\right)", POWER
        if op == "floor":
            return self._format_brackets(op, format_subterm(args[0])), ATOM
        if op in SPECIAL_OPERATORS:
            return self._format_special_call(op, args, scope)
        if op == "apply" and args[0] in SPECIAL_FUNCTIONS.values() and args[0] in self.names:
            return self._format_special_call(self.names[args[0]], args[1:], scope)
        if op == "apply":
            return self._format_call(args[0], args[1:], scope), ATOM
        if op == "if":
            # A product with an indicator must be defined everywhere, unlike an `if`.
            if args[2] is not s.ZERO or not (self.abbreviate or args[1] is s.ONE):
                then, condition, otherwise = (format_subterm(args[k]) for k in (1, 0, 2))
                rows = rf"{then} & \text{{if }} {condition} \\ {otherwise}"
                return rf"\begin{{cases}} {rows} & \text{{otherwise}} \end{{cases}}", SUM
            value = "" if args[1] is s.ONE else format_subterm(args[1], POWER)
            return (
                rf"{value} \mathbf{{1}}\left[{format_subterm(args[0])}\right]",
                PRODUCT if value else ATOM,
            )
        if op == "lambda":
            return self._format_lambda(term, scope)
        if op in _OPERATORS or op.startswith("integra"):
            return self._format_binder(term, scope)
        return self._format_formula(term, scope)

    def _format_brackets(self, name: str, inside: str) -> str:
        left, right = _BRACKETS[name]
        return rf"\left{left} {inside} \right{right}"

    def _format_special_call(
        self, name: str, args: tuple[Term, ...], scope: frozenset[Term]
    ) -> tuple[str, int]:
        if name == "factorial":
            return f"{self.format_term(args[0], scope, ATOM)}!", POWER
        texts = [self.format_term(a, scope) for a in args]
        if name == "binomial":
            return rf"\binom{{{texts[0]}}}{{{texts[1]}}}", ATOM
        if name == "normal_cdf":
            is_phi_used = {"Phi", "Φ"} & set(self.names.values())
            command = r"\operatorname{normal\_cdf}" if is_phi_used else r"\Phi"
        else:
            command = _FUNCTION_COMMANDS.get(name, rf"\operatorname{{{name}}}")
        return rf"{command}\left({texts[0]}\right)", POWER

    def _format_call(self, head: Term, args: tuple[Term, ...], scope: frozenset[Term]) -> str:
        name = head.data if head in scope else self.names.get(head, head.data)
        arguments = self.format_arguments(head, args, scope)
        if head in s.STANDARD_FUNCTIONS.values():
            if name in _BRACKETS:
                return self._format_brackets(name, arguments[0])
            return rf"\operatorname{{{name.lower()}}}\left({', '.join(arguments)}\right)"
        if not args or head.sort[0] == INT:
            return self._format_name(name, arguments)
        return rf"{self._format_name(name, [])}\left({', '.join(arguments)}\right)"

    def _format_fraction(
        self, factors: tuple[Term, ...], scope: frozenset[Term]
    ) -> tuple[str, int]:
        sign, numerator, denominator = "", [], []
        ordered = sorted(
            factors,
            key=lambda a: (a.op != "number", a.op not in ("var", "named"), a.op in _OPERATORS),
        )
        for position, factor in enumerate(ordered):
            if factor.op == "number" and position == 0:
                p, q = factor.data
                sign = "-" * (p < 0)
                numerator += [make_number(abs(p))] * (abs(p) != 1)
                denominator += [make_number(q)] * (q != 1)
            elif factor.op == "pow" and (k := get_literal_value(factor.args[1]) or 0) < 0:
                denominator.append(
                    factor.args[0] if k == -1 else s.power(factor.args[0], make_number(-k))
                )
            else:
                numerator.append(factor)

        def join_factors(parts: list[Term], is_delimited: bool) -> str:
            texts: list[str] = []
            for index, part in enumerate(parts, 1):
                if part.op == "number" and not texts and part.sort == INT and part.data[0] >= 0:
                    texts.append(str(get_literal_value(part)))
                else:
                    level = 0 if is_delimited and len(parts) == 1 else POWER
                    text = self.format_term(
                        part,
                        scope,
                        PRODUCT if part.op in _OPERATORS and index == len(parts) else level,
                    )
                    texts.append(_choose_separator(text) * bool(texts) + text)
            return " ".join(texts) or "1"

        # A sum is too tall for a numerator, so it goes after the fraction.
        trailing_factors = [
            a for a in numerator if denominator and a.height > 0 and a.op not in ("named", "apply")
        ]
        numerator = [a for a in numerator if a not in trailing_factors]
        if not denominator:
            is_atomic = len(factors) == 1 and not sign
            return sign + join_factors(
                numerator, False
            ), ATOM if is_atomic else SUM if sign else PRODUCT
        text = (
            rf"{sign}\frac{{{join_factors(numerator, True)}}}{{{join_factors(denominator, True)}}}"
        )
        return (
            f"{text} {join_factors(trailing_factors, False)}" if trailing_factors else text,
            SUM if sign else PRODUCT,
        )

    def _format_lambda(self, f: Term, scope: frozenset[Term]) -> tuple[str, int]:
        v, body = self._open_binder(f, scope)
        text = self.format_term(body, scope | {v})
        vector = re.sub(rf"_\{{{v.data}\}}|,{v.data}(?=\}})", "", text)
        has_index = re.search(rf"(?<![A-Za-z\\]){v.data}(?![A-Za-z])", vector)
        if self.abbreviate and v.sort == INT and not has_index:
            return vector, SUM
        return rf"{self.format_term(v, scope | {v})} \mapsto {text}", IMPLIES

    def _format_binder(self, term: Term, scope: frozenset[Term]) -> tuple[str, int]:
        *limits, f = term.args
        kind, _, region = term.op.partition("_")
        v, body = self._open_binder(f, scope, None if region else limits[-1])
        if kind == "integrable":
            body = apply_function(s.STANDARD_FUNCTIONS["Abs"], body)
        inner, index = (
            self.format_term(body, scope | {v}, PRODUCT),
            self.format_term(v, scope | {v}),
        )
        lo, hi = [*(self.format_term(a, scope) for a in limits), r"\infty"][:2]
        if kind == "maximum":
            return rf"\max_{{{lo} \le {index} \le {hi}}} {inner}", PRODUCT
        if not region:
            return f"{_OPERATORS[kind]}_{{{index}={lo}}}^{{{hi}}} {inner}", PRODUCT
        limits_text = rf"_{{\mathbb{{R}}^{{{lo}}}}}" if region == "space" else f"_{{{lo}}}^{{{hi}}}"
        integral = rf"\int{limits_text} {inner} \,\mathrm{{d}}{index}"
        return (rf"{integral} < \infty", RELATION) if kind == "integrable" else (integral, PRODUCT)

    def _format_formula(self, p: Term, scope: frozenset[Term]) -> tuple[str, int]:
        def format_operand(term: Term) -> str:
            return self.format_term(term, scope, SUM)

        op, args = p.op, p.args
        if op in RELATIONS:
            return (
                f"{format_operand(args[0])} {_RELATION_SYMBOLS[op]} {format_operand(args[1])}",
                RELATION,
            )
        if op == "and":
            text = self.format_term(args[0], scope, AND)
            for previous, part in pairwise(args):
                is_chained = (
                    previous.op in RELATIONS
                    and part.op in RELATIONS
                    and previous.args[1] is part.args[0]
                )
                text += (
                    f" {_RELATION_SYMBOLS[part.op]} {format_operand(part.args[1])}"
                    if is_chained
                    else r", \quad " + self.format_term(part, scope, AND)
                )
            return text, AND
        if op == "implies":
            if args[1] is s.FALSE and args[0].op == "eq":
                return r" \ne ".join(map(format_operand, args[0].args)), RELATION
            premise = (
                ""
                if args[0] is s.TRUE
                else self.format_term(args[0], scope, AND) + r" \Rightarrow "
            )
            return premise + self.format_term(args[1], scope), IMPLIES
        binders = []
        while p.op == "forall":
            limits = match_index_range(*open_lambda(p.args[0]))
            v, p = self._open_binder(p.args[0], scope, limits[1] if limits else None)
            scope |= {v}
            if limits:
                lo, hi, p = format_operand(limits[0]), format_operand(limits[1]), p.args[1]
                binders.append(
                    rf"{format_operand(v)} \in [{hi}]"
                    if lo == "1"
                    else rf"{lo} \le {format_operand(v)} \le {hi}"
                )
            else:
                has_sort = v.sort == INT or not self.abbreviate
                binders.append(format_operand(v) + rf" \in {_format_sort(v.sort)}" * has_sort)
        return rf"\forall\, {', '.join(binders)} :\; {self.format_term(p, scope)}", IMPLIES
