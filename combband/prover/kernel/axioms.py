"""The axioms of the operators. Their free variables are universally quantified."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from combband.prover.kernel.constructors import (
    HALF,
    ONE,
    PI,
    ZERO,
    add,
    conjunction,
    disjunction,
    eq,
    exp,
    forall,
    implies,
    inverse,
    le,
    log,
    lt,
    make_range_condition,
    mul,
    ne,
    neg,
    power,
    sub,
)
from combband.prover.kernel.definedness import build_region_condition
from combband.prover.kernel.terms import (
    INT,
    REAL,
    VECTOR,
    Term,
    apply_function,
    make_lambda,
    make_term,
    make_variable,
)

x, y, a, b, c = (make_variable(name) for name in "xyabc")
i, j, d, lo, hi = (make_variable(name, INT) for name in ("i", "j", "d", "lo", "hi"))


def _generate_arithmetic_axioms() -> Iterator[tuple[str, Term]]:
    yield "square", le(ZERO, mul(x, x))
    yield "antisymmetry", implies(le(x, y), le(y, x), eq(x, y))
    yield "inverse", implies(ne(x, ZERO), eq(mul(x, inverse(x)), ONE))
    yield "discrete", implies(lt(i, j), le(add(i, ONE), j))
    yield "floor", conjunction(le(make_term("floor", x), x), lt(x, add(make_term("floor", x), ONE)))
    yield "exp_positive", lt(ZERO, exp(x))
    yield "exp_log", implies(lt(ZERO, x), eq(exp(log(x)), x))
    yield "power_positive", implies(lt(ZERO, x), eq(power(x, y), exp(mul(y, log(x)))))
    yield "power_zero", implies(eq(x, ZERO), lt(ZERO, y), eq(power(x, y), ZERO))
    step = eq(power(x, add(i, ONE)), mul(x, power(x, i)))
    yield "power_step", implies(disjunction(le(ZERO, i), ne(x, ZERO)), step)


def _generate_special_function_axioms() -> Iterator[tuple[str, Term]]:
    # Derivatives and values at 0 determine the functions. These add a zero and a limit.
    yield "cos_half_pi", eq(make_term("cos", mul(HALF, PI)), ZERO)
    tail = make_term("erfc", x)
    yield "erfc_tail", implies(le(ZERO, x), make_range_condition(ZERO, tail, exp(neg(mul(x, x)))))


def _generate_range_axioms() -> Iterator[tuple[str, Term]]:
    f, successor = make_variable("f", VECTOR), add(hi, ONE)
    for op, identity, operation in (("sum", ZERO, add), ("product", ONE, mul)):
        aggregate = make_term(op, lo, hi, make_lambda(i, apply_function(f, i)))
        extended = make_term(op, lo, successor, aggregate.args[2])
        yield f"{op}_empty", implies(lt(hi, lo), eq(aggregate, identity))
        yield (
            f"{op}_step",
            implies(
                le(lo, successor), eq(extended, operation(aggregate, apply_function(f, successor)))
            ),
        )
    total = make_term("sum", lo, hi, make_lambda(i, apply_function(f, i)))
    positive = forall(i, implies(make_range_condition(lo, i, hi), le(ZERO, apply_function(f, i))))
    yield "sum_positive", implies(positive, le(ZERO, total))
    yield (
        "sum_count",
        implies(
            le(lo, successor), eq(make_term("sum", lo, hi, make_lambda(i, ONE)), sub(successor, lo))
        ),
    )
    maximum = make_term("maximum", lo, hi, make_lambda(i, apply_function(f, i)))
    bounded = forall(i, implies(make_range_condition(lo, i, hi), le(apply_function(f, i), c)))
    yield (
        "maximum_above",
        implies(make_range_condition(lo, i, hi), le(apply_function(f, i), maximum)),
    )
    yield "maximum_least", implies(le(lo, hi), bounded, le(maximum, c))


def _build_integral_terms(
    name: str, limits: tuple[Term, ...], v: Term, body: Term
) -> tuple[Term, Term]:
    """Return the formula that `body` is Lebesgue integrable over a region, and its integral."""
    f = make_lambda(v, body)
    return make_term(f"integrable_{name}", *limits, f), make_term(f"integral_{name}", *limits, f)


def _generate_integral_axioms(
    name: str, limits: tuple[Term, ...], v: Term
) -> Iterator[tuple[str, Term]]:
    f, g = (apply_function(make_variable(letter, (v.sort, REAL)), v) for letter in "fg")
    (f_integrable, f_integral), (g_integrable, g_integral) = (
        _build_integral_terms(name, limits, v, f),
        _build_integral_terms(name, limits, v, g),
    )
    combination_integrable, combination_integral = _build_integral_terms(
        name, limits, v, add(f, mul(c, g))
    )
    in_region = build_region_condition(f_integral, v)
    yield f"{name}_zero", _build_integral_terms(name, limits, v, ZERO)[0]
    yield (
        f"{name}_linear",
        implies(
            f_integrable,
            g_integrable,
            conjunction(
                combination_integrable,
                eq(combination_integral, add(f_integral, mul(c, g_integral))),
            ),
        ),
    )
    yield (
        f"{name}_positive",
        implies(f_integrable, forall(v, implies(in_region, le(ZERO, f))), le(ZERO, f_integral)),
    )
    yield (
        f"{name}_dominated",
        implies(
            g_integrable,
            forall(v, implies(in_region, make_range_condition(neg(g), f, g))),
            f_integrable,
        ),
    )


def _generate_ray_axioms() -> Iterator[tuple[str, Term]]:
    f = apply_function(make_variable("f", (REAL, REAL)), x)
    head_integrable, head = _build_integral_terms("interval", (a, b), x, f)
    tail_integrable, tail = _build_integral_terms("ray", (b,), x, f)
    ray_integrable, ray_integral = _build_integral_terms("ray", (a,), x, f)
    split = conjunction(ray_integrable, eq(ray_integral, add(head, tail)))
    yield "ray_split", implies(le(a, b), head_integrable, tail_integrable, split)
    # Monotone convergence, for integrals up to b that come within c/(b - a) of y.
    converges = conjunction(head_integrable, le(head, y), le(mul(sub(y, head), sub(b, a)), c))
    positive = forall(x, implies(lt(a, x), le(ZERO, f)))
    limit = conjunction(ray_integrable, eq(ray_integral, y))
    yield "ray_limit", implies(positive, forall(b, implies(lt(a, b), converges)), limit)


AXIOMS: Mapping[str, Term] = MappingProxyType(
    dict(
        [
            *_generate_arithmetic_axioms(),
            *_generate_special_function_axioms(),
            *_generate_range_axioms(),
            *_generate_integral_axioms("interval", (a, b), x),
            *_generate_integral_axioms("ray", (a,), x),
            *_generate_integral_axioms("space", (d,), make_variable("z", VECTOR)),
            *_generate_ray_axioms(),
        ]
    )
)
