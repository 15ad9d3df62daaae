"""The smoothed maximum F*(x) = E max_a <a, x + Z>, its gradient and its Hessian."""

from sympy import Abs, Integral, Sum, exp, log

from combband.proofs.ftpl.laplace_noise import (
    E_Z,
    coordinate_mean,
    density_normalisation,
    density_ratio_bound,
    expected_sup_norm,
    harmonic,
    harmonic_bound,
    integral_linearity,
    integrate_over_space,
    is_d_dimensional,
    q,
    shift,
    sup_norm,
    translation_invariance,
    z,
)
from combband.proofs.setting import (
    action,
    action_set,
    actions,
    b,
    d,
    i,
    inner,
    items,
    j,
    k,
    m,
    sum_over_pairs,
    valid_action,
    valid_item,
)
from combband.prover.script import (
    INT,
    VECTOR,
    Eq,
    Expr,
    Proof,
    at,
    between,
    both,
    cited,
    claim,
    converges,
    define,
    dominated,
    every,
    functions,
    has_value,
    integrable,
    integrand,
    reals,
    unfold,
    when,
)

x = functions("x", INT)
best = functions("best", VECTOR, result=INT)  # the row of a maximiser, with arbitrary tie-breaking
oracle_hypotheses = [
    *action_set,
    every(between(1, best(x), k), x),
    every(inner(action(b, i), x(i)) <= inner(action(best(x), i), x(i)), x, actions),
]
perturbed_scores = at(i, x(i) + z(i))
leader = action(best(perturbed_scores), i)
sign = when(z(j) > 0) - when(z(j) < 0)

F_star = define("F_star", [x], E_Z(inner(leader, x(i) + z(i))), opaque=True)
chance = define("chance", [x, b], E_Z(when(Eq(best(perturbed_scores), b))), opaque=True)
marginal = define("marginal", [x, i], E_Z(leader), opaque=True)
H = define("H", [x, i, j], E_Z(leader * sign), opaque=True)


@claim(
    "smoothing.marginal",
    both(has_value(marginal(x, i)), between(0, marginal(x, i), 1)),
    [*oracle_hypotheses, valid_item],
    about=marginal(x, i),
)
def marginal_range(p: Proof) -> None:
    """The coordinates of the perturbed leader lie in [0, 1], and so do their means."""
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    p.have(integrable(E_Z(leader)), by=dominated(z, q(z)))
    p.have(marginal(x, i) <= E_Z(1), by=unfold(marginal))
    p.show(by=unfold(marginal))


@claim("smoothing.chance", has_value(chance(x, b)), oracle_hypotheses, about=chance(x, b))
def action_probability_definedness(p: Proof) -> None:
    """The probability that action b is the perturbed leader is the integral of an indicator."""
    p.show(by=[density_normalisation, dominated(z, q(z))])


@claim(
    "smoothing.hessian", has_value(H(x, i, j)), [*oracle_hypotheses, valid_item], about=H(x, i, j)
)
def hessian_definedness(p: Proof) -> None:
    """The integrand of H is dominated by the density q."""
    p.show(by=[density_normalisation, dominated(z, q(z))])


@claim("smoothing.integrable", integrable(E_Z(inner(leader, x(i) + z(i)))), oracle_hypotheses)
def perturbed_maximum_integrability(p: Proof) -> None:
    """The perturbed maximum is dominated by an affine function of the sup-norm of z."""
    score, envelope = inner(leader, x(i) + z(i)), Sum(Abs(x(i)), items) + d * sup_norm(z)
    with p.fix(z):
        for signed_score in (score, -score):
            p.chain(signed_score).le(Sum(Abs(x(i)) + sup_norm(z), items)).eq(envelope)
        p.have(between(-envelope, score, envelope))
    p.show(by=[density_normalisation, expected_sup_norm, dominated(z, envelope * q(z))])


@claim("smoothing.value", has_value(F_star(x)), oracle_hypotheses, about=F_star(x))
def smoothed_maximum_definedness(p: Proof) -> None:
    """The integral that defines F* converges."""
    p.show(by=perturbed_maximum_integrability)


@claim(
    "ftpl.1.comparator", inner(action(b, i), x(i)) <= F_star(x), [*oracle_hypotheses, valid_action]
)
def comparator_bound(p: Proof) -> None:
    """The perturbed leader's score is at least that of any action, and Z has mean zero."""
    term = action(b, i) * (x(i) + z(i))
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    with p.fix(items):
        p.have(converges(E_Z(z(i)), 0), by=coordinate_mean(j=i))
        parts = action(b, i) * x(i) * q(z), action(b, i) * z(i) * q(z)
        p.have(converges(E_Z(term), action(b, i) * x(i)), by=integrand(z, *parts))
    linearity = integral_linearity(row=at(i, at(z, term * q(z))), k=d)
    (
        p.chain(inner(action(b, i), x(i)))
        .eq(Sum(E_Z(term), items))
        .eq(E_Z(Sum(term, items)), by=linearity)
        .le(F_star(x), by=[unfold(F_star), linearity, perturbed_maximum_integrability])
    )


origin = at(i, 0)


@claim(
    "ftpl.2",
    both(
        F_star(origin) <= m * E_Z(sup_norm(z)),
        Eq(E_Z(sup_norm(z)), harmonic),
        m * harmonic <= m * (1 + log(d)),
    ),
    oracle_hypotheses,
)
def penalty_bound(p: Proof) -> None:
    """Apply Hoelder's inequality, and evaluate the expected sup-norm."""
    p.have(converges(E_Z(sup_norm(z)), harmonic), by=expected_sup_norm)
    noise_leader = action(best(z), i)
    with p.fix(z):
        p.have(sup_norm(z) >= Abs(z(1)))
        p.chain(inner(noise_leader, z(i))).le(inner(noise_leader, sup_norm(z))).le(m * sup_norm(z))
    p.have(
        F_star(origin) <= m * E_Z(sup_norm(z)),
        by=[unfold(F_star), perturbed_maximum_integrability(x=origin)],
    )
    p.show(by=harmonic_bound)


shifted_scores = at(i, x(i) - shift(i))


@claim(
    "ftpl.4.shift",
    H(shifted_scores, i, j) <= exp(Sum(Abs(shift(i)), items)) * marginal(x, i),
    [*oracle_hypotheses, valid_item, is_d_dimensional(shift(i))],
)
def shifted_hessian_bound(p: Proof) -> None:
    """Translate the integration variable by the shift, and bound the density ratio."""
    shifted_leader = action(best(at(i, x(i) - shift(i) + z(i))), i)
    p.have(converges(E_Z(1), 1), by=density_normalisation)
    for body in (leader, shifted_leader, shifted_leader * sign):
        p.have(integrable(E_Z(body)), by=dominated(z, q(z)))
    translated_integral = integrate_over_space(leader * q(at(i, z(i) + shift(i))))
    p.have(
        converges(translated_integral, E_Z(shifted_leader)),
        by=translation_invariance(f=at(z, shifted_leader * q(z))),
    )
    (
        p.chain(H(shifted_scores, i, j))
        .le(E_Z(shifted_leader), by=unfold(H))
        .eq(translated_integral)
        .le(
            exp(Sum(Abs(shift(i)), items)) * marginal(x, i),
            by=[unfold(marginal), density_ratio_bound],
        )
    )


alpha = reals("alpha")
bregman = define(
    "D_F_star", [x, shift], F_star(shifted_scores) - F_star(x) + inner(marginal(x, i), shift(i))
)


def build_taylor_remainder(point: Expr, step: Expr) -> Expr:
    """Return Taylor's remainder of F* from `point` to `point - step`, both expressions in i."""
    hessian_form = sum_over_pairs(step * step.subs(i, j) * H(at(i, point - alpha * step), i, j))
    return Integral((1 - alpha) * hessian_form, (alpha, 0, 1))


taylor_theorem = cited(
    "fact.taylor",
    converges(build_taylor_remainder(x(i), shift(i)), bregman(x, shift)),
    [*oracle_hypotheses, is_d_dimensional(shift(i))],
    source="Taylor's theorem, with differentiation under the integral for F*",
)
