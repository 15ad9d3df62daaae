"""The constructors with which proof scripts build variables, expressions and formulas."""

from collections.abc import Sequence
from functools import reduce

from combband.prover.kernel import constructors as s
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import INT, REAL, Sort, make_definition, make_variable
from combband.prover.syntax.from_sympy import (
    Expr,
    Formula,
    Name,
    Operator,
    Range,
    bind_variable,
    build_node,
    to_term,
)


def reals(names: str) -> Expr:
    """Create real variables.

    Parameters
    ----------
    names
        Names separated by spaces or commas.

    Returns
    -------
    Expr
        The variable, or a tuple of variables if there are several names.
    """
    return functions(names)


def integers(names: str) -> Expr:
    """Create integer variables.

    Parameters
    ----------
    names
        Names separated by spaces or commas.

    Returns
    -------
    Expr
        The variable, or a tuple of variables if there are several names.
    """
    return functions(names, result=INT)


def functions(names: str, *arguments: Sort, result: Sort = REAL) -> Expr:
    """Create function variables: `functions("y", INT, INT)` is a table of reals y(t, i).

    Parameters
    ----------
    names
        Names separated by spaces or commas.
    *arguments
        The sort of each argument: `INT`, `REAL` or `VECTOR`.
    result
        The sort of the value.

    Returns
    -------
    Expr
        The callable variable, or a tuple of them if there are several names.
    """
    sort = reduce(lambda rest, first: (first, rest), reversed(arguments), result)
    variables = tuple(Name(make_variable(name, sort)) for name in names.replace(",", " ").split())
    return variables[0] if len(variables) == 1 else variables


def define(name: str, parameters: Sequence[Expr], body: Expr, opaque: bool = False) -> Expr:
    """Define a named constant or function.

    Parameters
    ----------
    name
        The name that is printed.
    parameters
        The variables that a call replaces; empty for a constant.
    body
        The defining expression or formula.
    opaque
        If true, a step can use `body` only with `by=unfold(...)`. Otherwise it is always used.

    Returns
    -------
    Expr
        The definition, callable if it has parameters.
    """
    function = reduce(
        lambda f, v: bind_variable(to_term(v), f), reversed(parameters), to_term(body)
    )
    return Name(make_definition(name, function, opaque))


def Eq(a: Expr, b: Expr) -> Expr:
    """Build the equation a = b, without letting sympy evaluate it.

    Parameters
    ----------
    a, b
        The two sides.

    Returns
    -------
    Expr
        The formula.
    """
    return build_node(Formula, "eq", a, b)


def Ne(a: Expr, b: Expr) -> Expr:
    """Build the formula a != b, without letting sympy evaluate it.

    Parameters
    ----------
    a, b
        The two sides.

    Returns
    -------
    Expr
        The formula.
    """
    return implies(Eq(a, b), build_node(Formula, "lt", 0, 0))


def both(*formulas: Expr) -> Expr:
    """Build a conjunction that keeps its order.

    Parameters
    ----------
    *formulas
        The conjuncts. Each needs to be defined only where the earlier ones hold.

    Returns
    -------
    Expr
        The formula.
    """
    return build_node(Formula, "and", *formulas)


def between(lo: Expr, value: Expr, hi: Expr) -> Expr:
    """Build the formula lo <= value <= hi.

    Parameters
    ----------
    lo, value, hi
        The lower bound, the bounded expression and the upper bound.

    Returns
    -------
    Expr
        The formula.
    """
    return both(build_node(Formula, "le", lo, value), build_node(Formula, "le", value, hi))


def implies(*formulas: Expr) -> Expr:
    """Build the implication p -> (q -> ... -> r).

    Parameters
    ----------
    *formulas
        The premises, followed by the conclusion.

    Returns
    -------
    Expr
        The formula.
    """
    return reduce(lambda q, p: build_node(Formula, "implies", p, q), reversed(formulas))


def every(formula: Expr, *ranges: Range) -> Expr:
    """Build a universally quantified formula.

    Parameters
    ----------
    formula
        The body.
    *ranges
        Variables, or tuples (index, first, last) with both ends included; outermost first.

    Returns
    -------
    Expr
        The formula.
    """
    for v in reversed(ranges):
        if isinstance(v, tuple):
            v, formula = v[0], implies(between(v[1], v[0], v[2]), formula)
        formula = build_node(Formula, "forall", at(v, formula))
    return formula


def at(v: Expr, body: Expr) -> Expr:
    """Build the function v -> body, which is a vector if `v` is an integer.

    Parameters
    ----------
    v
        The bound variable.
    body
        The value, as an expression in `v`.

    Returns
    -------
    Expr
        The function.
    """
    return build_node(Operator, "lambda", v, body)


def when(condition: Expr, value: Expr = 1, otherwise: Expr = 0) -> Expr:
    """Build a conditional expression; by default the indicator of `condition`.

    Parameters
    ----------
    condition
        The formula that selects the value.
    value, otherwise
        The values where `condition` is true and where it is false.

    Returns
    -------
    Expr
        The expression.
    """
    return build_node(Operator, "if", condition, value, otherwise)


def maximum(body: Expr, limits: Range) -> Expr:
    """Build the maximum of an expression over an index range.

    Parameters
    ----------
    body
        An expression in the index.
    limits
        The tuple (index, first, last), with both ends included.

    Returns
    -------
    Expr
        The expression.
    """
    return build_node(Operator, "maximum", *limits[1:], at(limits[0], body))


def integral_over_space(body: Expr, z: Expr, dimension: Expr) -> Expr:
    """Build a Lebesgue integral over R^dimension.

    Parameters
    ----------
    body
        The integrand, as an expression in `z`.
    z
        The vector variable of integration.
    dimension
        The number of coordinates of `z`.

    Returns
    -------
    Expr
        The integral.
    """
    return build_node(Operator, "integral_space", dimension, at(z, body))


def integrable(integral: Expr) -> Expr:
    """Build the formula that an integral converges absolutely.

    Parameters
    ----------
    integral
        A sympy `Integral`, or the result of `integral_over_space`.

    Returns
    -------
    Expr
        The formula.
    """
    return build_node(Formula, "integrable", integral)


def converges(integral: Expr, value: Expr) -> Expr:
    """Build the formula that an integral converges absolutely and equals `value`.

    Parameters
    ----------
    integral
        A sympy `Integral`, or the result of `integral_over_space`.
    value
        The value of the integral.

    Returns
    -------
    Expr
        The formula.
    """
    return both(integrable(integral), Eq(integral, value))


def has_value(expression: Expr) -> Expr:
    """Build the formula that every subterm of an expression is defined.

    Parameters
    ----------
    expression
        An expression or a formula.

    Returns
    -------
    Expr
        The formula.
    """
    return build_node(Formula, "has_value", expression)


xlogx = Name(s.STANDARD_FUNCTIONS["xlogx"])
normal_cdf = Name(SPECIAL_FUNCTIONS["normal_cdf"])
