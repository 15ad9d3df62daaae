"""Derive a potential from a sympy expression f(x)."""

from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from combband.potentials.base import Formula, Potential

X = sp.Symbol("x", positive=True)
# Placeholders in formulas for log x and for 1 - x + eps.
_LOG_X, _Z = sp.Symbol("log_x", real=True), sp.Symbol("z", positive=True)
_FUNCTIONS = {sp.exp: "exp", sp.log: "log", sp.sinh: "sinh", sp.cosh: "cosh", sp.tanh: "tanh"}


@cache
def from_expression(expression: sp.Expr) -> Potential:
    """Return the potential f = `expression`, after proving that f'' > 0 on (0, 1).

    f'' must be asymptotic to a power of x at 0. At 1, f must be smooth except for a multiple of
    (1 - x) log(1 - x). Otherwise raise ValueError. A float in `expression` is taken as exact.
    """
    if len(expression.free_symbols) != 1:
        raise ValueError(f"A potential must be an expression in one variable, got {expression}.")
    f = expression.xreplace({next(iter(expression.free_symbols)): X})
    f = f.xreplace({number: sp.Rational(number) for number in f.atoms(sp.Float)})
    _generate_source(f)  # rejects functions that are not smooth, before they are differentiated
    gamma = sp.limit((1 - X) * f.diff(X, 2), X, 1, "-")
    smooth = sp.expand(f - gamma * (1 - X) * sp.log(1 - X)) if gamma.is_positive else f
    slope, curvature = smooth.diff(X), smooth.diff(X, 2)
    if not (gamma.is_finite and slope.subs(X, 1).is_finite and curvature.subs(X, 1).is_finite):
        raise ValueError(
            f"A potential must be smooth at 1, except for a multiple of (1 - x)*log(1 - x); "
            f"{expression} is not."
        )
    total = curvature + gamma / (1 - X)
    order = sp.S.Zero if total == 0 else -sp.limit(X * total.diff(X) / total, X, 0, "+")
    leading = sp.limit(total * X**order, X, 0, "+") if order.is_finite else sp.nan
    if not _is_positive(total, sp.expand(total * X**order)):
        raise ValueError(
            f"A potential must be strictly convex on (0, 1); {expression} was not proved so."
        )
    if not (leading.is_positive and leading.is_finite):
        raise ValueError(f"The second derivative of {expression} must behave like a power at 0.")

    slope -= gamma * (sp.log(_Z) + 1)
    curvature += gamma / _Z
    if order >= 1:
        log_curvature = sp.log(sp.expand(curvature * X**order)) - order * _LOG_X
        slope, log_curvature = (e.xreplace({sp.log(X): _LOG_X}) for e in (slope, log_curvature))
    else:  # x may be 0, where Newton's method needs a curvature that is neither 0 nor infinite
        log_curvature = sp.log(
            curvature.subs(X, X + sp.Rational(1, 2**100)) if order else curvature
        )

    def make_potential(eps: Any) -> Potential:
        return Potential(
            str(expression),
            _make_formula(slope, eps),
            _make_formula(log_curvature, eps),
            power=float(order - 1) if order >= 1 else -1.0,
            model=partial(_build_cvxpy_model, smooth, gamma),
            barrier=float(gamma),
            regulariser=make_potential if gamma else None,
            always_certify=True,
            reduce_arguments=(from_expression, (expression,)),
        )

    return make_potential(0.0)


def _is_positive(curvature: Any, scaled: Any) -> bool:
    """Prove `curvature` positive on (0, 1), by sympy or by ball arithmetic on `scaled`."""
    u = sp.Symbol("u", positive=True)
    if curvature.is_positive or sp.factor(curvature.subs(X, 1 / (1 + u))).is_positive:
        return True
    formula, intervals = _make_formula(scaled, 0.0), [(0.0, 1.0)]
    for _ in range(10_000):
        if not intervals:
            return True
        low, high = intervals.pop()
        x = np.array([arb(low).union(arb(high))])
        if not formula(x, np.log(x))[0] > 0:
            intervals += [(low, (low + high) / 2), ((low + high) / 2, high)]
    return False


def _make_formula(expression: Any, eps: Any) -> Formula:
    code = _compile_expression(expression)
    # All these lambdas share one name, so their module must not be in a layer that is disk-cached.
    formula: Formula = eval(code, {"np": np, "eps": eps, "__name__": "combband"})
    return formula


@cache
def _compile_expression(expression: Any) -> Any:
    return compile(
        f"lambda x, log_x: 0 * x + {_generate_source(expression)}", "<potential>", "eval"
    )


def _generate_source(expression: Any) -> str:
    """Return code for both floats and balls. Unlike lambdify's, it rounds no constant."""
    if expression == _Z:
        return "(-np.expm1(log_x) + eps)"
    if expression.is_Symbol:
        return str(expression.name)
    if expression.is_Integer:  # as a sum of floats, which has the type of x
        remainder, terms = int(expression), ["0 * x"]
        while remainder:
            terms.append(repr(float(remainder)))
            remainder -= int(float(remainder))
        return f"({' + '.join(terms)})"
    if expression.is_Rational:
        numerator, denominator = sp.Integer(expression.p), sp.Integer(expression.q)
        return f"({_generate_source(numerator)} / {_generate_source(denominator)})"
    if expression.is_Add or expression.is_Mul:
        operator = " + " if expression.is_Add else " * "
        return f"({operator.join(map(_generate_source, expression.args))})"
    if expression.is_Pow:
        base, power = expression.args
        is_exact = power.is_Rational and Fraction(float(power)) == Fraction(power.p, power.q)
        exponent = float(power) if is_exact else _generate_source(power)
        return f"({_generate_source(base)} ** {exponent})"
    if expression.func in _FUNCTIONS:
        return f"np.{_FUNCTIONS[expression.func]}({_generate_source(expression.args[0])})"
    if expression in (sp.E, sp.pi):
        return "np.exp(0 * x + 1)" if expression == sp.E else "(4 * np.arctan(0 * x + 1))"
    raise ValueError(
        f"A potential may use arithmetic, powers, {', '.join(_FUNCTIONS.values())}, E and pi, "
        f"but not {expression}."
    )


def _build_cvxpy_model(smooth: Any, gamma: Any, cp: Any, x: Any) -> Any:
    """Translate f into cvxpy, term by term."""
    atoms = {
        sp.S.One: 0 * x,
        sp.log(X): cp.log(x),
        X * sp.log(X): -cp.entr(x),
        sp.exp(X): cp.exp(x),
    }
    total = -float(gamma) * cp.entr(1 - x) if gamma else 0 * x
    for term in sp.Add.make_args(sp.expand(smooth)):
        factor, part = term.as_independent(X, as_Add=False)
        base, exponent = part.as_base_exp()
        if part not in atoms and not (base == X and exponent.is_number):
            raise ValueError(f"cvxpy has no form for the term {term}; use the default method.")
        total += float(factor) * (atoms[part] if part in atoms else cp.power(x, float(exponent)))
    if not total.is_convex():
        raise ValueError(f"cvxpy needs each term of {smooth} to be convex; use the default method.")
    return cp.sum(total)
