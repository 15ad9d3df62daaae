"""Parsing of potentials that are given as text."""

import re
from functools import cache
from typing import TYPE_CHECKING

from combband.potentials.base import Potential, hybrid

if TYPE_CHECKING:
    import sympy

_HYBRID = re.compile(r"hybrid\s*[:(]\s*([\d.e+-]+)\s*\)?")


@cache
def parse_potential(text: str) -> str | Potential | sympy.Expr:
    """Return the potential for hybrid:GAMMA, the expression for a formula in x, or else `text`."""
    if match := _HYBRID.fullmatch(text):
        return hybrid(float(match[1]))
    if not re.search(r"\bx\b", text):
        return text
    import sympy

    from combband.prover.kernel.printing import format_term
    from combband.prover.syntax.parser import parse_claim
    from combband.prover.syntax.syntax_tree import ParseError

    # sympify evaluates its input, so it receives only the formatted form of a parsed term in x.
    try:
        relation, *other_relations = parse_claim(f"0 <= {text}")
    except ParseError as error:
        raise ValueError(f"The potential {text!r} is not a formula in x. {error}") from None
    formula = relation.args[1]
    if other_relations or [format_term(name) for name in formula.free] != ["x"]:
        raise ValueError(f"A potential must be a formula in x alone, got {text!r}.")
    return sympy.sympify(format_term(formula))
