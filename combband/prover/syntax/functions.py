r"""The table of named functions and constants, which the plain and the LaTeX parser share.

An entry "name" is `name(x)` in the plain syntax, and `\name` or `\operatorname{name}` in LaTeX.
`n!` looks up "factorial", `\binom` "binomial", `\Phi(x)` "Phi" and `\Gamma(x)` "Gamma".
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from combband.prover.kernel import constructors as s
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS, apply_special_function
from combband.prover.kernel.terms import (
    SPECIAL_OPERATORS,
    Term,
    apply_function,
    make_number,
    make_term,
)
from combband.prover.syntax.syntax_tree import MAX_LENGTH, Node, Span

CONSTANTS = {"e": s.exp(s.ONE), "pi": make_term("pi")}


class NamedFunction(NamedTuple):
    """A constructor of terms, and the range of its argument count."""

    build_term: Callable[..., Term]
    min_arguments: int = 1
    max_arguments: int = 1


def _build_logarithm(a: Term, base: Term | None = None) -> Term:
    return s.log(a) if base is None else s.mul(s.log(a), s.inverse(s.log(base)))


def _wrap_definition(name: str) -> NamedFunction:
    return NamedFunction(partial(apply_function, s.STANDARD_FUNCTIONS[name]))


def _wrap_associative_definition(name: str) -> NamedFunction:
    combine = _wrap_definition(name).build_term
    return NamedFunction(lambda *args: reduce(combine, args), 2, MAX_LENGTH)


def _wrap_special_function(name: str) -> NamedFunction:
    argument_count = 2 if name == "binomial" else 1
    return NamedFunction(partial(apply_special_function, name), argument_count, argument_count)


SPECIAL_NAMES = {
    **{name: name for name in (*SPECIAL_OPERATORS, *SPECIAL_FUNCTIONS)},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"ar{name}": f"a{name}" for name in ("sinh", "cosh", "tanh")},
    "Phi": "normal_cdf",
}
FUNCTIONS: dict[str, NamedFunction] = {
    "exp": NamedFunction(s.exp),
    "log": NamedFunction(_build_logarithm, 1, 2),
    "ln": NamedFunction(s.log),
    "log2": NamedFunction(partial(_build_logarithm, base=make_number(2))),
    "log10": NamedFunction(partial(_build_logarithm, base=make_number(10))),
    "sqrt": NamedFunction(lambda a: s.power(a, s.HALF)),
    "floor": NamedFunction(partial(make_term, "floor")),
    "ceil": _wrap_definition("ceiling"),
    "ceiling": _wrap_definition("ceiling"),
    "abs": _wrap_definition("Abs"),
    "cosh": _wrap_definition("cosh"),
    "sinh": _wrap_definition("sinh"),
    "tanh": _wrap_definition("tanh"),
    "xlogx": _wrap_definition("xlogx"),
    **{alias: _wrap_special_function(name) for alias, name in SPECIAL_NAMES.items()},
    "min": _wrap_associative_definition("Min"),
    "max": _wrap_associative_definition("Max"),
}


def find_function_key(name: str) -> str | None:
    """Return the key of `name` in FUNCTIONS, or None. A lower-case key matches in either case."""
    return next((key for key in (name, name.lower()) if key in FUNCTIONS), None)


def require_function_key(name: str, span: Span) -> str:
    """Return the key of `name` in FUNCTIONS, or raise ParseError at `span`."""
    if key := find_function_key(name):
        return key
    raise span.build_error(
        f"the function {name[:60]} is not supported; for a product, write * or \\cdot. "
        f"The functions are {', '.join(sorted(FUNCTIONS))}."
    )


def make_call_node(name: str, span: Span, *arguments: Node) -> Node:
    """Return a call of `name`. Raise ParseError if it is unknown or cannot take `arguments`."""
    key = require_function_key(name, span)
    _, least, most = FUNCTIONS[key]
    if not least <= len(arguments) <= most:
        counts = f"{least} or {'more' if most == MAX_LENGTH else most}" if least < most else least
        expected = "one argument" if most == 1 else f"{counts} arguments"
        raise span.build_error(f"{name} takes {expected}, got {len(arguments)}.")
    return Node("call", span, arguments, key)
