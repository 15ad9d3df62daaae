"""The functions that are defined from sin, cos, atan, erfc, logarithms and finite products.

Each definition is defined exactly on the real domain of its function. Unlike the names of
`STANDARD_FUNCTIONS`, these are reserved only in a statement that uses the function.
"""

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import (
    INT,
    SPECIAL_OPERATORS,
    Term,
    apply_function,
    make_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)

SPECIAL_FUNCTIONS: dict[str, Term] = {}
_x, _k, _i = make_variable("x"), make_variable("k"), make_variable("i", INT)
_TWO, _SQUARE = make_number(2), s.mul(_x, _x)


def _define_function(name: str, body: Term, opaque: bool = False) -> None:
    # The prefix keeps the term distinct from any definition in a script, which stays listed.
    parameters = [v for v in (_x, _k) if v in body.free]
    function = s.make_curried_lambda(parameters, body)
    SPECIAL_FUNCTIONS[name] = make_definition(f"${name}", function, opaque)


def apply_special_function(name: str, *args: Term) -> Term:
    """Return the call of the operator or the definition `name` on `args`."""
    if name in SPECIAL_OPERATORS:
        return make_term(name, *args)
    return apply_function(SPECIAL_FUNCTIONS[name], *args)


def _make_root(a: Term) -> Term:
    return s.power(a, s.HALF)


def _make_domain_guard(natural: Term, *integers: Term) -> Term:
    """Return a term that equals 0, and is defined iff all arguments are integers, natural >= 0."""
    signs = (s.power(s.MINUS_ONE, a) for a in (natural, *integers))
    return s.mul(s.ZERO, _make_root(natural), *signs)


_sin, _cos = make_term("sin", _x), make_term("cos", _x)
_define_function("tan", s.mul(_sin, s.inverse(_cos)))
_define_function("cot", s.mul(_cos, s.inverse(_sin)))
_define_function("sec", s.inverse(_cos))
_define_function("csc", s.inverse(_sin))

# tan(t/2) = sin(t)/(1 + cos(t)), which also holds at t = -pi/2 and t = pi/2.
_half_tangent = s.mul(_x, s.inverse(s.add(s.ONE, _make_root(s.sub(s.ONE, _SQUARE)))))
_define_function("asin", s.mul(_TWO, make_term("atan", _half_tangent)))
_define_function("acos", s.sub(s.mul(s.HALF, s.PI), apply_special_function("asin", _x)))

_define_function("asinh", s.log(s.add(_x, _make_root(s.add(_SQUARE, s.ONE)))))
_define_function("acosh", s.log(s.add(_x, _make_root(s.sub(_SQUARE, s.ONE)))))
_define_function("atanh", s.mul(s.HALF, s.sub(s.log(s.add(s.ONE, _x)), s.log(s.sub(s.ONE, _x)))))

_define_function("erf", s.sub(s.ONE, make_term("erfc", _x)))
_scaled_argument = s.neg(s.mul(s.HALF, _make_root(_TWO), _x))
_define_function("normal_cdf", s.mul(s.HALF, make_term("erfc", _scaled_argument)))

_product = make_term("product", s.ONE, make_term("floor", _x), make_lambda(_i, _i))
_define_function("factorial", s.add(_product, _make_domain_guard(_x)), opaque=True)
_top, _left, _right = (apply_special_function("factorial", a) for a in (_x, _k, s.sub(_x, _k)))
_define_function(
    "binomial",
    make_term(
        "if",
        s.make_range_condition(s.ZERO, _k, _x),
        s.mul(_top, s.inverse(_left), s.inverse(_right)),
        _make_domain_guard(_x, _k),
    ),
)
