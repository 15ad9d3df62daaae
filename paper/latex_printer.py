"""Print kernel terms in the paper's notation: inner products, the width G, and short names."""

import re
from itertools import chain

from flint import fmpq

from combband.proofs.ftpl.sharp_bounds import G
from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import ATOM
from combband.prover.kernel.terms import (
    Term,
    get_literal_value,
    make_lambda,
    make_number,
    make_variable,
    open_lambda,
)
from combband.prover.syntax.from_sympy import to_term
from combband.prover.syntax.latex_printer import LatexPrinter

_WIDTH_TERM = to_term(G)
_FACTOR_ORDER = ["c", "eta", "gamma", "delta", "beta", "G", "m", "d", "g", "n"]  # within a product
# Regular expressions applied in order to the printer's output. They change only notation.
_SUBSTITUTIONS = {
    r"\\mathrm\{action\}_\{b,(\w)\}": r"a_{\1}",
    r"\\mathrm\{action\}_\{b\}": "a",
    r"R_\{b\}": "R_n(a)",
    r"\\Phi_\{m,d\}": r"\\Phi_m(d)",
    r"\\mathrm\{reach\}": "c",
    r"\\alpha": "s",
    r"\\mathrm\{fewest\}": "m_0",
    r"\\mathrm\{shift\}": "v",
    r"\^\{\\mathrm\{kept\}\}": "'",
    r"\\mathrm\{sup\}_\{\\mathrm\{norm\}\}\\left\(z\\right\)": r"\\|z\\|_\\infty",
    r"\\operatorname\{xlogx\}\\left\((\w_\{i\})\\right\)": r"\1 \\log \1",
    r"D_\{F\\,\\mathrm\{star\}\}": r"\\Delta",
    r"\\mathrm\{joint\}_\{\\mathrm\{marginal\}\}\\left\(x, i, j\\right\)": "P_{ij}(x)",
    r"\\mathrm\{marginal\}\\left\(x, i\\right\)": "P_i(x)",
    r"H\\left\((.*?), i, j\\right\)": r"H_{ij}\\left(\1\\right)",
    r"\\sum_\{i=1\}\^\{d\} \\sum_\{j=1\}\^\{d\}": r"\\sum_{i,j}",
    r"\\sum_\{([it])=1\}\^\{[dn]\}(?! \\frac\{1\}\{i\})": r"\\sum_{\1}",
    r"_\{t,([ij])\}": r"_{t\1}",
    r"\\log\\left\((\w)\\right\)": r"\\log \1",
    r"\\log\\left\(\\frac\{d e\}\{m\}\\right\)": r"\\log(ed/m)",
    r"\\log\\left\(\\frac\{d\}\{m\}\\right\)": r"\\log(d/m)",
    r"\\frac\{d e\}": r"\\frac{e d}",
    r"\{(\w_\{\w+\})\}\^": r"\1^",
    r"\\frac\{(\w)\}\{(\w)\}(?=\\right\)|\}(?! *\\))": r"\1/\2",
}


def format_term_for_paper(term: Term, statement: Statement, abbreviate_width: bool = True) -> str:
    """Return LaTeX for a subterm of `statement`. `abbreviate_width` prints the width as G."""
    printer = (_WidthAbbreviatingPrinter if abbreviate_width else _PaperPrinter)(
        [statement.conclusion, *statement.hypotheses]
    )
    text = printer.format_term(term)
    for pattern, replacement in _SUBSTITUTIONS.items():
        text = re.sub(pattern, replacement, text)
    return text


def _flatten_product(term: Term) -> list[Term]:
    return [f for part in term.args for f in _flatten_product(part)] if term.op == "mul" else [term]


def _extract_content(term: Term) -> list[Term]:
    """Factor c + c x into [c, 1 + x], undoing sympy's distribution of the constant."""
    if term.op == "pow" and term.args[1] is s.MINUS_ONE:
        parts = _extract_content(term.args[0])
        return [make_number(1 / fmpq(*parts[0].data)), s.inverse(parts[1])] if parts[1:] else [term]
    if term.op == "add" and len(term.args) == 2 and term.args[0].op == "number":
        constant, (first, *rest) = term.args[0], _flatten_product(term.args[1])
        if first is constant and rest:
            return [constant, s.add(s.ONE, s.mul(*rest) if rest[1:] else rest[0])]
    return [term]


def _get_factor_sort_key(factor: Term) -> int:
    base = factor.args[0] if factor.op == "pow" else factor
    return _FACTOR_ORDER.index(base.data) if base.data in _FACTOR_ORDER else len(_FACTOR_ORDER)


def _build_sorted_product(factors: list[Term]) -> Term:
    """Return the product with its constants folded and its other factors in `_FACTOR_ORDER`."""
    constant, symbolic_factors = fmpq(1), []
    for factor in chain.from_iterable(map(_extract_content, factors)):
        if factor.op == "number":
            constant *= fmpq(*factor.data)
        else:
            symbolic_factors.append(factor)
    symbolic_factors.sort(key=_get_factor_sort_key)
    parts = [make_number(constant)] * (constant != 1) + symbolic_factors
    return parts[0] if len(parts) == 1 else s.mul(*parts)


def _is_square_root(term: Term) -> bool:
    return term.op == "pow" and term.args[1] is s.HALF


def _format_decimal(value: fmpq) -> str | None:
    """Return the decimal form of a constant such as 1.5442, or None if a fraction is clearer."""
    return str(float(value)) if value > 1 and value.q > 100 and 10**6 % value.q == 0 else None


class _PaperPrinter(LatexPrinter):
    @staticmethod
    def simplify_for_display(term: Term) -> Term:
        if term.op != "mul":
            return LatexPrinter.simplify_for_display(term)
        term = _build_sorted_product(
            _flatten_product(LatexPrinter.simplify_for_display(s.mul(*_flatten_product(term))))
        )
        first, *rest = _flatten_product(term)
        roots = list(filter(_is_square_root, rest))
        if first.op == "number" and first.data[1] in (50, 100) and len(roots) == 1:
            # sympy extracts the perfect square 10,000 from a square root; move it back inside.
            scaled_root = s.power(s.mul(make_number(fmpq(1, 100**2)), roots[0].args[0]), s.HALF)
            other_factors = (factor for factor in rest if factor not in roots)
            return _build_sorted_product([first, make_number(100), *other_factors, scaled_root])
        return term

    def _format_fraction(
        self, factors: tuple[Term, ...], scope: frozenset[Term]
    ) -> tuple[str, int]:
        if value := get_literal_value(factors[0]):
            for power in (1, -1):
                if digits := _format_decimal(value**power):
                    placeholder = make_variable("Z0")
                    first = placeholder if power == 1 else s.inverse(placeholder)
                    text, precedence = super()._format_fraction((first, *factors[1:]), scope)
                    return text.replace(r"\mathrm{Z0}", digits + r"\,"), precedence
        return super()._format_fraction(factors, scope)

    def _format_binder(self, term: Term, scope: frozenset[Term]) -> tuple[str, int]:
        if term.op == "sum" and self.names.get(term.args[1]) == "d":
            index, body = open_lambda(term.args[2])
            pair = _flatten_product(body)
            if len(pair) == 2 and all(f.op in ("add", "apply") and index in f.free for f in pair):
                vectors = [
                    self._format_lambda(make_lambda(index, factor), scope)[0] for factor in pair
                ]
                if not any(r"\mapsto" in vector for vector in vectors):
                    return rf"\langle {', '.join(vectors)} \rangle", ATOM
        return super()._format_binder(term, scope)


class _WidthAbbreviatingPrinter(_PaperPrinter):
    @staticmethod
    def simplify_for_display(term: Term) -> Term:
        factors = _flatten_product(term)
        if set(_flatten_product(_WIDTH_TERM)) <= set(factors):
            for factor in _flatten_product(_WIDTH_TERM):
                factors.remove(factor)
            term = _build_sorted_product([make_variable("G"), *factors])
        return _PaperPrinter.simplify_for_display(term)
