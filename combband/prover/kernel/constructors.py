"""Term constructors, and the standard functions, each defined from the primitive operators."""

from collections.abc import Sequence
from functools import reduce

from flint import fmpq

from combband.prover.kernel.terms import (
    Term,
    make_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)

ZERO, ONE, MINUS_ONE, HALF = (
    make_number(0),
    make_number(1),
    make_number(-1),
    make_number(fmpq(1, 2)),
)
PI = make_term("pi")
TRUE, FALSE = make_term("le", ZERO, ZERO), make_term("lt", ZERO, ZERO)


def add(*terms: Term) -> Term:
    """Return the sum of `terms`; the empty sum is 0."""
    return make_term("add", *terms) if terms else ZERO


def mul(*terms: Term) -> Term:
    """Return the product of `terms`; the empty product is 1."""
    return make_term("mul", *terms) if terms else ONE


def neg(a: Term) -> Term:
    """Return -a."""
    return mul(MINUS_ONE, a)


def sub(a: Term, b: Term) -> Term:
    """Return a - b."""
    return add(a, neg(b))


def power(base: Term, exponent: Term) -> Term:
    """Return base**exponent."""
    return make_term("pow", base, exponent)


def inverse(a: Term) -> Term:
    """Return 1/a."""
    return power(a, MINUS_ONE)


def exp(a: Term) -> Term:
    """Return the exponential of a."""
    return make_term("exp", a)


def log(a: Term) -> Term:
    """Return the natural logarithm of a."""
    return make_term("log", a)


def le(a: Term, b: Term) -> Term:
    """Return the formula a <= b."""
    return make_term("le", a, b)


def lt(a: Term, b: Term) -> Term:
    """Return the formula a < b."""
    return make_term("lt", a, b)


def eq(a: Term, b: Term) -> Term:
    """Return the formula a == b."""
    return make_term("eq", a, b)


def conjunction(*formulas: Term) -> Term:
    """Return the conjunction of `formulas`; the empty conjunction is TRUE."""
    return make_term("and", *formulas) if formulas else TRUE


def implies(*formulas: Term) -> Term:
    """Return the right-associated implication p -> q -> ... of `formulas`."""
    return reduce(lambda q, p: make_term("implies", p, q), reversed(formulas))


def negation(p: Term) -> Term:
    """Return not p, reversing an inequality and eliminating a double negation."""
    if p.op in ("le", "lt"):
        return make_term("lt" if p.op == "le" else "le", p.args[1], p.args[0])
    return p.args[0] if p.op == "implies" and p.args[1] is FALSE else implies(p, FALSE)


def disjunction(p: Term, q: Term) -> Term:
    """Return p or q, encoded as not p -> q."""
    return implies(negation(p), q)


def ne(a: Term, b: Term) -> Term:
    """Return the formula a != b."""
    return negation(eq(a, b))


def forall(v: Term, p: Term) -> Term:
    """Return the formula that p holds for all values of the variable v."""
    return make_term("forall", make_lambda(v, p))


def make_curried_lambda(parameters: Sequence[Term], body: Term) -> Term:
    """Return the curried function that maps `parameters` to `body`."""
    return reduce(lambda inner, v: make_lambda(v, inner), reversed(parameters), body)


def make_range_condition(lo: Term, v: Term, hi: Term, op: str = "le") -> Term:
    """Return lo <= v <= hi, or lo < v < hi if `op` is "lt"."""
    return conjunction(make_term(op, lo, v), make_term(op, v, hi))


_x, _y = make_variable("x"), make_variable("y")
_exp_x, _exp_minus_x = exp(_x), exp(neg(_x))
STANDARD_FUNCTIONS = {
    name: make_definition(name, make_curried_lambda(parameters, body), opaque)
    for name, parameters, body, opaque in [
        ("Abs", [_x], make_term("if", le(ZERO, _x), _x, neg(_x)), True),
        ("Min", [_x, _y], make_term("if", le(_x, _y), _x, _y), True),
        ("Max", [_x, _y], make_term("if", le(_x, _y), _y, _x), True),
        ("xlogx", [_x], make_term("if", eq(_x, ZERO), ZERO, mul(_x, log(_x))), True),
        ("ceiling", [_x], neg(make_term("floor", neg(_x))), False),
        ("cosh", [_x], mul(HALF, add(_exp_x, _exp_minus_x)), False),
        ("sinh", [_x], mul(HALF, sub(_exp_x, _exp_minus_x)), False),
        ("tanh", [_x], mul(sub(_exp_x, _exp_minus_x), inverse(add(_exp_x, _exp_minus_x))), False),
    ]
}
