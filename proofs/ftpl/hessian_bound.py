"""Lemma A: bounds on the Hessian of the smoothed maximum, for any action set and for m-sets.

The Hessian compares the maximiser at z with the maximiser after z_j changes sign. To compare them
at every z, ties are broken by a fixed rule. Ties have probability 0, so no distribution depends on
the rule.
"""

from sympy import Integral, Sum

from combband.proofs.ftpl.laplace_noise import (
    E_Z,
    density_normalisation,
    integral_linearity,
    is_d_dimensional,
    q,
    reflected_noise,
    reflection_symmetry,
    shift,
    z,
)
from combband.proofs.ftpl.smoothed_maximum import (
    H,
    alpha,
    best,
    bregman,
    build_taylor_remainder,
    leader,
    marginal,
    oracle_hypotheses,
    sign,
    taylor_theorem,
    x,
)
from combband.proofs.setting import (
    action,
    actions,
    b,
    d,
    i,
    inner,
    items,
    items_j,
    j,
    m,
    sum_over_pairs,
    valid_item,
)
from combband.prover.library.sums import diagonal, one_term
from combband.prover.script import (
    Eq,
    Expr,
    Ne,
    Proof,
    Reasons,
    antiderivative,
    at,
    between,
    both,
    claim,
    converges,
    define,
    dominated,
    every,
    has_value,
    implies,
    integers,
    integrable,
    integrand,
    reals,
    unfold,
    when,
)

r = integers("r")
c = reals("c")
valid_item_pair = [valid_item, between(1, j, d)]
nonnegative_shift = [is_d_dimensional(shift(i)), every(shift(i) >= 0, items)]
interpolated_scores = at(i, x(i) - alpha * shift(i))
domination: Reasons = [density_normalisation, dominated(z, q(z))]


def select_leader_row(point: Expr, noise: Expr) -> Expr:
    """Return the row of the maximiser at `point + noise`, both expressions in i."""
    return best(at(i, point + noise))


leader_row, reflected_row, shifted_row = (
    select_leader_row(x(i), z(i)),
    select_leader_row(x(i), reflected_noise),
    select_leader_row(x(i) - alpha * shift(i), z(i)),
)
joint = define("joint_marginal", [x, i, j], E_Z(leader * action(leader_row, j)), opaque=True)


@claim(
    "curvature.joint",
    both(
        has_value(joint(x, i, j)),
        between(0, joint(x, i, j), marginal(x, i)),
        joint(x, i, j) <= marginal(x, j),
    ),
    [*oracle_hypotheses, *valid_item_pair],
    about=joint(x, i, j),
)
def joint_marginal_bound(p: Proof) -> None:
    """The joint probability of two items is at most each of their marginals."""
    for body in (leader, action(leader_row, j), leader * action(leader_row, j)):
        p.have(integrable(E_Z(body)), by=domination)
    p.show(by=unfold(joint, marginal))


leader_difference = (leader - action(reflected_row, i)) * when(z(j) > 0)


@claim(
    "curvature.mirror",
    converges(E_Z(leader_difference), H(x, i, j)),
    [*oracle_hypotheses, *valid_item_pair],
)
def hessian_reflection_identity(p: Proof) -> None:
    """Reflect the half-space z_j < 0 onto the half-space z_j > 0."""
    negative_part, reflected_part = (
        leader * when(z(j) < 0),
        action(reflected_row, i) * when(z(j) > 0),
    )
    for body in (negative_part, leader_difference, leader * sign):
        p.have(integrable(E_Z(body)), by=domination)
    p.have(
        converges(E_Z(reflected_part), E_Z(negative_part)),
        by=reflection_symmetry(f=at(z, negative_part)),
    )
    p.have(
        Eq(H(x, i, j) + E_Z(negative_part), E_Z(leader_difference) + E_Z(reflected_part)),
        by=unfold(H),
    )


@claim(
    "curvature.taylor",
    bregman(x, shift) <= c / 2,
    [
        *oracle_hypotheses,
        is_d_dimensional(shift(i)),
        every(
            implies(
                both(alpha > 0, alpha < 1),
                sum_over_pairs(shift(i) * shift(j) * H(interpolated_scores, i, j)) <= c,
            ),
            alpha,
        ),
    ],
)
def divergence_bound_from_hessian(p: Proof) -> None:
    """By Taylor's theorem, a bound on the Hessian along the segment bounds the divergence."""
    remainder_bound = Integral((1 - alpha) * c, (alpha, 0, 1))
    p.have(converges(remainder_bound, c / 2), by=antiderivative(alpha, c * (alpha - alpha**2 / 2)))
    p.have(converges(build_taylor_remainder(x(i), shift(i)), bregman(x, shift)), by=taylor_theorem)
    p.have(build_taylor_remainder(x(i), shift(i)) <= remainder_bound)


@claim(
    "curvature.linear",
    converges(E_Z(inner(shift(i), leader)), inner(shift(i), marginal(x, i))),
    oracle_hypotheses,
)
def linear_form_mean(p: Proof) -> None:
    """The expectation of a linear form in the perturbed leader, in terms of the marginals."""
    with p.fix(items):
        p.have(integrable(E_Z(leader)), by=domination)
        p.have(
            converges(E_Z(shift(i) * leader), shift(i) * marginal(x, i)),
            by=[integrand(z, shift(i) * leader * q(z)), unfold(marginal)],
        )
    p.have(Eq(Sum(E_Z(shift(i) * leader), items), inner(shift(i), marginal(x, i))))
    p.show(by=integral_linearity(row=at(i, at(z, shift(i) * leader * q(z))), k=d))


second_moment_form = sum_over_pairs(shift(i) * shift(j) * joint(x, i, j))


@claim(
    "curvature.quadratic",
    converges(E_Z(inner(shift(i), leader) ** 2), second_moment_form),
    oracle_hypotheses,
)
def quadratic_form_mean(p: Proof) -> None:
    """The second moment of that linear form, in terms of the joint marginals."""
    term = shift(i) * shift(j) * leader * action(leader_row, j)
    with p.fix(items):
        with p.fix(items_j):
            p.have(integrable(E_Z(leader * action(leader_row, j))), by=domination)
            p.have(
                converges(E_Z(term), shift(i) * shift(j) * joint(x, i, j)),
                by=[integrand(z, term * q(z)), unfold(joint)],
            )
        row_sum = Sum(shift(i) * shift(j) * joint(x, i, j), items_j)
        p.have(Eq(Sum(E_Z(term), items_j), row_sum))
        p.have(
            converges(E_Z(Sum(term, items_j)), row_sum),
            by=integral_linearity(row=at(j, at(z, term * q(z))), k=d),
        )
    p.have(Eq(Sum(E_Z(Sum(term, items_j)), items), second_moment_form))
    p.show(by=integral_linearity(row=at(i, at(z, Sum(term, items_j) * q(z))), k=d))


# ---- Any action set ----

lowest_index_tie_breaking = every(
    implies(inner(action(best(x), i), x(i)) <= inner(action(b, i), x(i)), best(x) <= b), x, actions
)
tie_breaking_hypotheses = [*oracle_hypotheses, lowest_index_tie_breaking]


@claim(
    "curvature.entry", H(x, i, j) <= joint(x, i, j), [*tie_breaking_hypotheses, *valid_item_pair]
)
def hessian_entry_bound(p: Proof) -> None:
    """A maximiser that excludes item j remains the maximiser when z_j decreases."""
    with p.fix(z):
        for row in (leader_row, reflected_row):
            score_decrease = 2 * action(row, i) * z(i)
            (
                p.chain(inner(action(row, i), x(i) + reflected_noise))
                .eq(
                    inner(action(row, i), x(i) + z(i)) - Sum(when(Eq(i, j)) * score_decrease, items)
                )
                .eq(
                    inner(action(row, i), x(i) + z(i)) - 2 * action(row, j) * z(j),
                    by=diagonal(f=at(i, score_decrease), lo=1, hi=d),
                )
            )
        with p.suppose(both(z(j) > 0, action(leader_row, j) <= 0)):
            p.have(Eq(action(leader_row, j), 0))
            p.have(Eq(leader_row, reflected_row))
            p.have(Eq(leader, action(reflected_row, i)))
        p.have(leader_difference <= leader * action(leader_row, j))
    p.have(integrable(E_Z(leader * action(leader_row, j))), by=domination)
    p.have(converges(E_Z(leader_difference), H(x, i, j)), by=hessian_reflection_identity)
    p.have(E_Z(leader_difference) <= joint(x, i, j), by=unfold(joint))


@claim(
    "ftpl.sharp.A",
    bregman(x, shift) <= second_moment_form / 2,
    [*tie_breaking_hypotheses, *nonnegative_shift],
)
def divergence_bound(p: Proof) -> None:
    """Lemma A. Along the segment, <a, v> is nonincreasing for the perturbed leader a."""
    initial_load, shifted_load = (
        inner(shift(i), action(row, i)) for row in (leader_row, shifted_row)
    )
    p.have(converges(E_Z(initial_load**2), second_moment_form), by=quadratic_form_mean)
    with p.fix(alpha), p.suppose(both(alpha > 0, alpha < 1)):
        with p.fix(z):
            p.have(between(0, shifted_load, initial_load))
            p.have(shifted_load**2 <= initial_load**2)
        shifted_form = sum_over_pairs(shift(i) * shift(j) * joint(interpolated_scores, i, j))
        p.have(
            converges(E_Z(shifted_load**2), shifted_form),
            by=quadratic_form_mean(x=interpolated_scores),
        )
        (
            p.chain(sum_over_pairs(shift(i) * shift(j) * H(interpolated_scores, i, j)))
            .le(shifted_form, by=hessian_entry_bound(x=interpolated_scores))
            .eq(E_Z(shifted_load**2))
            .le(E_Z(initial_load**2))
            .eq(second_moment_form)
        )
    p.show(by=divergence_bound_from_hessian(c=second_moment_form))


# ---- m-sets ----


def has_higher_rank(score: Expr, item: Expr, other_item: Expr) -> Expr:
    """State that `item` has a greater `score` than `other_item`, or ties with a lower index."""
    item_score, other_score = score.subs(i, item), score.subs(i, other_item)
    return both(item_score >= other_score, implies(item_score <= other_score, item < other_item))


# Every action has m items, and the maximiser consists of the m items of highest rank.
mset_hypotheses = [
    *oracle_hypotheses,
    every(Eq(Sum(action(b, i), items), m), actions),
    every(
        implies(action(best(x), i) > action(best(x), j), has_higher_rank(x(i), i, j)),
        x,
        items,
        items_j,
    ),
]


@claim(
    "curvature.entry.msets",
    H(x, i, j) <= when(Eq(i, j)) * marginal(x, i),
    [*mset_hypotheses, *valid_item_pair],
)
def mset_hessian_entry_bound(p: Proof) -> None:
    """When z_j decreases, no item other than j leaves the top m."""
    p.have(converges(E_Z(leader_difference), H(x, i, j)), by=hessian_reflection_identity)
    p.have(integrable(E_Z(leader)), by=domination)
    p.have(E_Z(leader_difference) <= marginal(x, i), by=unfold(marginal))
    with p.suppose(Ne(i, j)):
        with p.fix(z):
            with p.suppose(both(z(j) > 0, leader > action(reflected_row, i))):
                with p.fix((r, 1, d)):
                    original_score, reflected_score = x(i) + z(i), x(i) + reflected_noise
                    p.have(
                        implies(
                            leader > action(leader_row, r), has_higher_rank(original_score, i, r)
                        )
                    )
                    p.have(
                        implies(
                            action(reflected_row, r) > action(reflected_row, i),
                            has_higher_rank(reflected_score, r, i),
                        )
                    )
                    with p.suppose(action(leader_row, r) < action(reflected_row, r)):
                        p.have(
                            both(
                                has_higher_rank(original_score, i, r),
                                has_higher_rank(reflected_score, r, i),
                            )
                        )
                        with p.suppose(Eq(r, j)):
                            p.have(action(leader_row, r) >= action(reflected_row, r))
                        with p.suppose(Ne(r, j)):
                            p.have(
                                both(
                                    Eq(reflected_score, original_score),
                                    Eq(reflected_score.subs(i, r), original_score.subs(i, r)),
                                )
                            )
                            p.have(action(leader_row, r) >= action(reflected_row, r))
                    p.have(action(leader_row, r) >= action(reflected_row, r))
                membership_difference = action(leader_row, r) - action(reflected_row, r)
                p.have(
                    leader - action(reflected_row, i) <= Sum(membership_difference, (r, 1, d)),
                    by=one_term(f=at(r, membership_difference), lo=1, hi=d, j=i),
                )
                p.have(leader <= action(reflected_row, i))
            p.have(leader_difference <= 0)
        p.have(E_Z(leader_difference) <= 0)


squared_shift = shift(i) ** 2


@claim(
    "curvature.exchange",
    inner(squared_shift, action(shifted_row, i)) <= inner(squared_shift, leader),
    [*mset_hypotheses, *nonnegative_shift, alpha > 0],
)
def exchange_inequality(p: Proof) -> None:
    """The shift v of an item that enters the top m is at most that of any item that leaves."""
    enters = action(shifted_row, j) * (1 - action(leader_row, j))
    leaves = leader * (1 - action(shifted_row, i))
    exchange_count, entering_load, leaving_load = (
        Sum(enters, items_j),
        Sum(enters * shift(j) ** 2, items_j),
        inner(leaves, squared_shift),
    )
    with p.fix(items, items_j):
        with p.suppose(
            both(leader > action(leader_row, j), action(shifted_row, j) > action(shifted_row, i))
        ):
            p.have(shift(j) <= shift(i))
            p.have(shift(j) ** 2 <= squared_shift)
        p.have(enters * leaves * (squared_shift - shift(j) ** 2) >= 0)
    p.have(Eq(Sum(leaves, items), exchange_count))
    p.have(sum_over_pairs(enters * leaves * (squared_shift - shift(j) ** 2)) >= 0)
    p.have(exchange_count * (leaving_load - entering_load) >= 0)
    with p.suppose(exchange_count > 0):
        p.have(entering_load <= leaving_load)
    with p.suppose(exchange_count <= 0):
        p.have(every(enters <= 0, items_j), by=one_term(f=at(j, enters), lo=1, hi=d))
        p.chain(entering_load).le(0).le(leaving_load)


@claim(
    "ftpl.sharp.A.msets",
    bregman(x, shift) <= inner(squared_shift, marginal(x, i)) / 2,
    [*mset_hypotheses, *nonnegative_shift],
)
def mset_divergence_bound(p: Proof) -> None:
    """Lemma A on m-sets, where the off-diagonal Hessian entries are nonpositive."""
    diagonal_form = inner(squared_shift, marginal(x, i))
    p.have(
        converges(E_Z(inner(squared_shift, leader)), diagonal_form),
        by=linear_form_mean(shift=at(i, squared_shift)),
    )
    with p.fix(alpha), p.suppose(both(alpha > 0, alpha < 1)):
        shifted_form, load = (
            inner(squared_shift, marginal(interpolated_scores, i)),
            inner(squared_shift, action(shifted_row, i)),
        )
        p.have(
            converges(E_Z(load), shifted_form),
            by=linear_form_mean(x=interpolated_scores, shift=at(i, squared_shift)),
        )
        term = shift(i) * shift(j) * marginal(interpolated_scores, i)
        (
            p.chain(sum_over_pairs(shift(i) * shift(j) * H(interpolated_scores, i, j)))
            .le(
                sum_over_pairs(when(Eq(i, j)) * term),
                by=mset_hessian_entry_bound(x=interpolated_scores),
            )
            .eq(shifted_form, by=diagonal(f=at(j, term), lo=1, hi=d, j=i))
            .eq(E_Z(load))
            .le(E_Z(inner(squared_shift, leader)), by=exchange_inequality)
            .eq(diagonal_form)
        )
    p.show(by=divergence_bound_from_hessian(c=diagonal_form))
