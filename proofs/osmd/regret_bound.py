"""Online stochastic mirror descent with the negentropy, under semi-bandit feedback."""

from sympy import Sum, log

from combband import bounds
from combband.proofs.entropy import (
    D_F,
    F,
    coordinate_stability_bound,
    diameter_bound,
    list_hull_constraints,
)
from combband.proofs.osmd.estimator import (
    Yhat,
    current_iterate,
    estimated_regret_identity,
    importance_weighting_identity,
    iterate_feasibility,
    list_iterate_constraints,
    next_iterate,
    sampling_hypothesis,
    weight,
    x,
)
from combband.proofs.osmd.mirror_descent import (
    build_optimality_gap,
    chi_square_bound,
    first_order_optimality,
    is_minimiser,
    mix_actions,
    pathwise_regret_bound,
)
from combband.proofs.setting import (
    EXACT,
    A,
    R_n,
    action,
    actions,
    b,
    d,
    eta,
    game,
    i,
    inner,
    items,
    k,
    m,
    n,
    regret_against,
    rounds,
    t,
    valid_action,
    valid_round,
    valid_round_and_outcome,
)
from combband.prover.library.probability import E, outcome, outcomes, w
from combband.prover.script import (
    Eq,
    Expr,
    Proof,
    Reasons,
    at,
    axiom,
    between,
    both,
    claim,
    define,
    every,
    integers,
    maximum,
    specialised,
    unfold,
    when,
)

algorithm = [
    *list_iterate_constraints(n + 1),
    every(is_minimiser(lambda point: F(at(i, point)), x(1, i, w)), outcomes),
    sampling_hypothesis,
    every(
        is_minimiser(
            lambda point: eta * inner(point, Yhat(t, i, w)) + D_F(at(i, point), current_iterate),
            x(t + 1, i, w),
        ),
        rounds,
        outcomes,
    ),
]
hypotheses = [*game, eta > 0, *algorithm]

# The convex F attains its maximum at a vertex, and its minimum at the first iterate.
first_iterate = at(i, x(1, i, 1))
diam_F = define("diam_F", [], maximum(F(at(i, action(b, i))) - F(first_iterate), actions))
Yhat_kept = define(
    "Yhat_kept", [t, i, w], when(x(t + 1, i, w) <= x(t, i, w), Yhat(t, i, w)), opaque=True
)
iterate_decrease = x(t, i, w) - x(t + 1, i, w)
local_norm = eta / 2 * Sum(A(t, i, w) / x(t, i, w), items)

vertex = at(i, action(b, i))
stability_term = inner(iterate_decrease, Yhat(t, i, w)) - D_F(next_iterate, current_iterate) / eta


@claim(
    "mirror.gaps",
    both(
        build_optimality_gap(x(1, i, w), 0) <= 0,
        every(
            build_optimality_gap(x(t + 1, i, w), log(x(t, i, w)) - eta * Yhat(t, i, w)) <= 0, rounds
        ),
    ),
    [*hypotheses, valid_action, outcome],
)
def iterate_optimality(p: Proof) -> None:
    """Each iterate is an exact minimiser, so its optimality gap is at most 0."""

    def instantiate_optimality(round_index: Expr, theta: Expr) -> Reasons:
        """Return the optimality lemma for iterate `round_index`, with linear term `theta`."""
        return [
            first_order_optimality(
                u=at(b, weight(round_index, b, w)),
                v=at(i, x(round_index, i, w)),
                theta=at(i, theta),
                c=b,
            )
        ]

    p.have(every(Eq(x(t, i, w), mix_actions(weight(t, b, w))), (t, 1, n + 1), items), by=unfold(x))
    p.have(build_optimality_gap(x(1, i, w), 0) <= 0, by=instantiate_optimality(1, 0))
    with p.fix(rounds):
        log_target = log(x(t, i, w)) - eta * Yhat(t, i, w)
        p.have(
            build_optimality_gap(x(t + 1, i, w), log_target) <= 0,
            by=instantiate_optimality(t + 1, -log_target),
        )


@claim("osmd.1", R_n <= diam_F / eta + E(Sum(stability_term, rounds)), hypotheses)
def mirror_descent_bound(p: Proof) -> None:
    """Apply the pathwise bound of mirror descent to the estimated losses."""
    estimated_regret = Sum(inner(x(t, i, w) - action(b, i), Yhat(t, i, w)), rounds)
    initial_iterate, final_iterate = at(i, x(1, i, w)), at(i, x(n + 1, i, w))
    with p.fix(actions):
        p.have(
            F(vertex) - F(first_iterate) <= diam_F,
            by=axiom("maximum_above")(f=at(b, F(vertex) - F(first_iterate)), lo=1, hi=k, i=b),
        )
        with p.fix(outcomes):
            (
                p.chain(F(first_iterate))
                .le(
                    F(at(i, mix_actions(weight(1, b, w)))),
                    by=specialised(1, at(b, weight(1, b, w))),
                )
                .eq(F(initial_iterate), by=unfold(x))
            )
            p.have(
                D_F(vertex, final_iterate) >= 0,
                by=chi_square_bound(new=action(b, i), old=x(n + 1, i, w)),
            )
            pathwise_bound = pathwise_regret_bound(
                point=at(t, current_iterate),
                losses=at(t, at(i, Yhat(t, i, w))),
                slack=at(t, 0),
                r=n,
            )
            p.have(iterate_optimality.statement.conclusion, by=iterate_optimality)
            p.have(
                eta * estimated_regret
                <= diam_F
                + eta * Sum(inner(iterate_decrease, Yhat(t, i, w)), rounds)
                - Sum(D_F(next_iterate, current_iterate), rounds),
                by=pathwise_bound,
            )
            p.have(estimated_regret <= diam_F / eta + Sum(stability_term, rounds))
        (
            p.chain(regret_against(b))
            .eq(E(estimated_regret), by=estimated_regret_identity)
            .le(E(diam_F / eta + Sum(stability_term, rounds)))
            .eq(diam_F / eta + E(Sum(stability_term, rounds)))
        )


@claim("osmd.2.hull", diam_F <= bounds.entropy_diameter(d, m, EXACT), hypotheses)
def hull_diameter_bound(p: Proof) -> None:
    """The actions and the first iterate satisfy the constraints of step 2."""
    p.have(
        both(*list_hull_constraints(lambda item: x(1, item, 1))), by=iterate_feasibility(t=1, w=1)
    )
    with p.fix(actions):
        p.have(
            F(vertex) - F(first_iterate) <= bounds.entropy_diameter(d, m, EXACT),
            by=diameter_bound(u=vertex, v=first_iterate),
        )


@claim(
    "osmd.3",
    inner(iterate_decrease, Yhat(t, i, w)) <= inner(iterate_decrease, Yhat_kept(t, i, w)),
    [*hypotheses, *valid_round_and_outcome],
)
def decreasing_coordinates_bound(p: Proof) -> None:
    """A coordinate that increases contributes a nonpositive term, which can be dropped."""
    p.show(by=unfold(Yhat_kept))


@claim(
    "osmd.4",
    inner(iterate_decrease, Yhat_kept(t, i, w)) - D_F(next_iterate, current_iterate) / eta
    <= local_norm,
    [*hypotheses, *valid_round_and_outcome],
)
def local_norm_bound(p: Proof) -> None:
    """Bound the stability term of each coordinate by its local norm."""
    coordinate_bound = coordinate_stability_bound(
        old=x(t, i, w), new=x(t + 1, i, w), loss=Yhat_kept(t, i, w)
    )
    (
        p.chain(
            inner(iterate_decrease, Yhat_kept(t, i, w)) - D_F(next_iterate, current_iterate) / eta
        )
        .le(
            eta / 2 * inner(x(t, i, w), Yhat_kept(t, i, w) ** 2),
            by=[coordinate_bound, unfold(Yhat_kept)],
        )
        .le(local_norm, by=unfold(Yhat_kept))
    )


@claim("osmd.4.mean", E(local_norm) <= eta * d / 2, [*hypotheses, valid_round])
def expected_local_norm_bound(p: Proof) -> None:
    """Conditioned on the history, item i is played with probability x_ti."""
    (
        p.chain(E(local_norm))
        .eq(eta / 2 * Sum(E(A(t, i, w) / x(t, i, w)), items))
        .eq(eta / 2 * Sum(E(1), items), by=importance_weighting_identity(G=at(w, 1)))
    )


@claim("osmd.5.diameter", R_n <= diam_F / eta + eta * n * d / 2, hypotheses)
def diameter_regret_bound(p: Proof) -> None:
    """Combine steps 1, 3 and 4."""
    divergence = D_F(next_iterate, current_iterate) / eta
    (
        p.chain(R_n)
        .le(
            diam_F / eta + E(Sum(inner(iterate_decrease, Yhat(t, i, w)) - divergence, rounds)),
            by=mirror_descent_bound,
        )
        .le(
            diam_F / eta + E(Sum(inner(iterate_decrease, Yhat_kept(t, i, w)) - divergence, rounds)),
            by=decreasing_coordinates_bound,
        )
        .le(diam_F / eta + E(Sum(local_norm, rounds)), by=local_norm_bound)
        .eq(diam_F / eta + Sum(E(local_norm), rounds))
        .le(diam_F / eta + Sum(eta * d / 2, rounds), by=expected_local_norm_bound)
    )


@claim("osmd.5", R_n <= bounds.entropy_diameter(d, m, EXACT) / eta + eta * n * d / 2, hypotheses)
def untuned_regret_bound(p: Proof) -> None:
    """Substitute the diameter bound of step 2."""
    p.show(by=[diameter_regret_bound, hull_diameter_bound])


tuned_hypotheses = [*game, Eq(eta, bounds.osmd_rate(d, m, n, EXACT)), *algorithm]


@claim("osmd", R_n <= bounds.osmd_bound(d, m, n, EXACT), tuned_hypotheses)
def regret_bound(p: Proof) -> None:
    """OSMD's regret is at most sqrt(2 n m d (1 + log(d/m)))."""
    (
        p.chain(R_n)
        .le(bounds.entropy_diameter(d, m, EXACT) / eta + eta * n * d / 2, by=untuned_regret_bound)
        .eq(bounds.osmd_bound(d, m, n, EXACT))
    )


d_all, m_all = integers("d_all m_all")


@claim(
    "osmd.unused",
    R_n <= bounds.osmd_bound(d_all, m_all, n, EXACT),
    [*tuned_hypotheses, d <= d_all, between(m, m_all, d_all)],
)
def regret_bound_with_unused_items(p: Proof) -> None:
    """Remove unused items, whose estimates would be 0/0. The bound is monotone in d and m."""
    diameter_for_d_all, diameter_for_m_all = (
        bounds.entropy_diameter(d_all, size, EXACT) for size in (m, m_all)
    )
    p.chain(bounds.entropy_diameter(d, m, EXACT)).le(diameter_for_d_all).le(diameter_for_m_all)
    p.chain(R_n).le(bounds.osmd_bound(d, m, n, EXACT), by=regret_bound).le(
        bounds.osmd_bound(d_all, m_all, n, EXACT)
    )
