"""The translation of sympy expressions into kernel terms, and the node types that sympy lacks.

Sums, products and integrals are sympy's own classes. sympy simplifies an expression as it builds
it, so the translated term is the statement that is proved and printed.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, reduce
from typing import Any

import sympy
from flint import fmpq
from sympy.logic.boolalg import BooleanAtom, BooleanFunction

from combband.prover.kernel import constructors as s
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS, apply_special_function
from combband.prover.kernel.terms import (
    INT,
    REAL,
    SPECIAL_OPERATORS,
    Term,
    apply_function,
    get_head_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
    unfold_definition,
)
from combband.prover.syntax.eta_expansion import expand_to_lambda

type Expr = sympy.Basic  # an expression or relation; an int or a kernel term is converted
type Range = Expr | tuple[Expr, Expr, Expr]  # a variable, or (index, first, last)

# The variable that each translated lambda bound most recently, for messages: terms do not keep it.
BOUND_VARIABLES: dict[Term, Term] = {}


class Name(sympy.Symbol):  # type: ignore[misc]
    """A variable or a definition. It has no assumptions, so sympy cannot evaluate its relations."""

    __slots__ = ("term",)
    term: Term

    def __new__(cls, term: Term) -> Name:
        label = term.data if term.op == "var" else term.data[0] if term.op == "named" else "term"
        self: Name = sympy.Symbol.__xnew__(cls, label)
        self.term = term
        return self

    def _hashable_content(self) -> tuple[object, ...]:
        return self.name, self.term.key, id(self.term)

    def __call__(self, *args: Expr) -> Expr:
        return Call(self, *map(convert_to_sympy, args))


class Call(sympy.Expr):  # type: ignore[misc]
    """The application of a function variable or a definition."""

    is_commutative = True

    def _sympystr(self, printer: Any) -> str:
        return f"{self.args[0]}({', '.join(map(printer.doprint, self.args[1:]))})"


class Operator(sympy.Expr):  # type: ignore[misc]
    """A kernel operator that sympy lacks. Its first argument is the operator's name."""

    is_commutative = True


class Formula(BooleanFunction):  # type: ignore[misc]
    """An `Operator` whose value is true or false."""


def convert_to_sympy(value: Expr) -> Expr:
    """Convert a kernel term or an exact number to sympy. Raise TypeError for a string."""
    if isinstance(value, str):  # sympy would run it as code
        raise TypeError(f"A claim must be a sympy expression, not a string; got {value!r}.")
    return Name(value) if isinstance(value, Term) else sympy.sympify(value, strict=True)


def build_node(node_class: Any, op: str, *args: Expr) -> Expr:
    """Return an unevaluated `node_class` node for the kernel operator `op`."""
    return sympy.Basic.__new__(node_class, sympy.Symbol(op), *map(convert_to_sympy, args))


_UNARY_BUILDERS: dict[Any, Callable[[Term], Term]] = {
    sympy.exp: s.exp,
    sympy.log: s.log,
    sympy.floor: lambda a: make_term("floor", a),
    sympy.Not: s.negation,
}
_RELATION_BUILDERS: dict[Any, Callable[..., Term]] = {
    sympy.Le: s.le,
    sympy.Lt: s.lt,
    sympy.Ge: lambda a, b: s.le(b, a),
    sympy.Gt: lambda a, b: s.lt(b, a),
    sympy.Eq: s.eq,
    sympy.Ne: s.ne,
    sympy.And: s.conjunction,
    sympy.Or: lambda *parts: reduce(s.disjunction, parts),
    sympy.Implies: s.implies,
}
_ARITHMETIC_BUILDERS: dict[Any, Callable[..., Term]] = {
    sympy.Add: s.add,
    sympy.Mul: s.mul,
    sympy.Pow: s.power,
}
_STANDARD_FUNCTIONS = (sympy.Abs, sympy.ceiling, sympy.cosh, sympy.sinh, sympy.tanh)
_SPECIAL_FUNCTION_NAMES = {
    getattr(sympy, name): name
    for name in (*SPECIAL_OPERATORS, *SPECIAL_FUNCTIONS)
    if name != "normal_cdf"
}


def to_term(expression: Expr) -> Term:
    """Translate a sympy expression or relation into a kernel term, or raise TypeError."""
    if isinstance(expression, Term):
        return expression
    if isinstance(expression, bool | BooleanAtom):
        raise TypeError(
            f"sympy evaluated the relation to {expression}, which the kernel cannot check. "
            "Build the relation with evaluate=False."
        )
    return _translate_expression(convert_to_sympy(expression))


@lru_cache(maxsize=1 << 14, typed=True)
def _translate_expression(e: Any) -> Term:
    if isinstance(e, Name):
        return e.term
    if isinstance(e, sympy.Symbol):
        name = f"{e.name}_{e.dummy_index}" if e.is_Dummy else e.name
        return make_variable(name, INT if e.is_integer else REAL)
    if e.is_Rational:
        return make_number(fmpq(int(e.p), int(e.q)))
    if e.is_Float:
        raise TypeError(f"{e} is a rounded float. Write an exact number, such as Rational(1, 10).")
    if e is sympy.E or e is sympy.pi:
        return s.exp(s.ONE) if e is sympy.E else make_term("pi")
    if isinstance(e, sympy.Sum | sympy.Product | sympy.Integral):
        return reduce(
            lambda body, limits: _translate_binder(e, body, *limits), e.limits, to_term(e.function)
        )
    if isinstance(e, Operator | Formula):
        return _translate_operator(e.args[0].name, *map(to_term, e.args[1:]))
    if isinstance(e, Call):
        return apply_function(
            *(expand_to_lambda(to_term(a)) if k else a.term for k, a in enumerate(e.args))
        )
    build = (
        _UNARY_BUILDERS.get(e.func)
        or _RELATION_BUILDERS.get(e.func)
        or _ARITHMETIC_BUILDERS.get(e.func)
    )
    if e.func in _ARITHMETIC_BUILDERS and not e.is_Pow:
        # Subtracted terms go last, as in conventional notation.
        parts = sorted(e.args, key=lambda a: e.is_Add and a.as_coeff_Mul()[0].is_negative is True)
        return _ARITHMETIC_BUILDERS[e.func](*map(to_term, parts))
    if build:
        return build(*map(to_term, e.args))
    if e.func in _STANDARD_FUNCTIONS:
        return apply_function(s.STANDARD_FUNCTIONS[e.func.__name__], to_term(e.args[0]))
    if e.func in _SPECIAL_FUNCTION_NAMES:
        return apply_special_function(_SPECIAL_FUNCTION_NAMES[e.func], *map(to_term, e.args))
    if e.func in (sympy.Min, sympy.Max):
        extremum = s.STANDARD_FUNCTIONS[e.func.__name__]
        return reduce(lambda a, b: apply_function(extremum, a, b), map(to_term, e.args))
    raise TypeError(f"The prover does not support the sympy type {type(e).__name__}; got {e}.")


def bind_variable(v: Term, body: Term) -> Term:
    """Return the function v -> body, and record `v` in `BOUND_VARIABLES`."""
    f = make_lambda(v, body)
    BOUND_VARIABLES[f] = v
    return f


def _translate_binder(e: Any, body: Term, v: Any, *limits: Any) -> Term:
    if len(limits) != 2:
        raise TypeError(f"{e} must have a lower and an upper limit.")
    f = bind_variable(to_term(v), body)
    if not isinstance(e, sympy.Integral):
        return make_term("sum" if isinstance(e, sympy.Sum) else "product", *map(to_term, limits), f)
    if limits[1] is sympy.oo:
        return make_term("integral_ray", to_term(limits[0]), f)
    return make_term("integral_interval", *map(to_term, limits), f)


def _translate_operator(op: str, *args: Term) -> Term:
    if op == "lambda":
        return bind_variable(*args)
    if op == "has_value":
        return build_definedness_condition(*args)
    if op != "integrable":
        return make_term(op, *args)
    integral = args[0]
    while (head := get_head_definition(integral)) is not None and not head.data[1]:
        integral = unfold_definition(integral)
    return make_term(integral.op.replace("integral", "integrable"), *integral.args)


def translate_assumptions(symbol: Any) -> Iterator[Term]:
    """Yield the assumptions of `symbol` as hypotheses, since sympy may have simplified by them."""
    v = to_term(symbol)
    unsupported_kinds = (
        "prime",
        "composite",
        "irrational",
        "transcendental",
        "imaginary",
        "infinite",
    )
    unsupported = [kind for kind in unsupported_kinds if getattr(symbol, f"is_{kind}")]
    unsupported += ["rational or algebraic"] * bool(symbol.is_algebraic and not symbol.is_integer)
    if unsupported or symbol.is_real is False or symbol.is_integer is False:
        kind = unsupported[0] if unsupported else "not real or not an integer"
        raise ValueError(f"{symbol} is assumed to be {kind}, which no hypothesis can express.")
    signs = [
        (symbol.is_zero, s.eq(v, s.ZERO)),
        (symbol.is_extended_positive, s.lt(s.ZERO, v)),
        (symbol.is_extended_negative, s.lt(v, s.ZERO)),
        (symbol.is_negative is False, s.le(s.ZERO, v)),
        (symbol.is_positive is False, s.le(v, s.ZERO)),
        (symbol.is_zero is False, s.ne(v, s.ZERO)),
    ]
    yield from [p for holds, p in signs if holds][:1]
    if symbol.is_even or symbol.is_odd:
        even_part = s.mul(make_number(2), make_term("floor", s.mul(s.HALF, v)))
        yield s.eq(v, even_part if symbol.is_even else s.add(even_part, s.ONE))
