"""Follow the perturbed leader with geometric resampling, under semi-bandit feedback."""

from sympy import Abs, Integral, Rational, Sum, exp, log
from sympy import E as e

from combband import bounds
from combband.proofs.ftpl import estimator, smoothed_maximum
from combband.proofs.ftpl.estimator import (
    Lhat,
    P,
    T,
    Yhat,
    build_score_vector,
    counter_second_moment_bound,
    estimator_mean,
    history_measurability,
    item_indicator_mean,
    observation_measurability,
    per_play,
    played_item_positivity,
    seen,
    truncation_probability,
)
from combband.proofs.ftpl.laplace_noise import is_d_dimensional
from combband.proofs.ftpl.smoothed_maximum import (
    F_star,
    H,
    alpha,
    bregman,
    comparator_bound,
    origin,
    penalty_bound,
    shifted_hessian_bound,
)
from combband.proofs.ftpl.truncated_geometric import beta, r, truncation_probability_bound
from combband.proofs.setting import (
    EXACT,
    A,
    R_n,
    action,
    action_set,
    actions,
    b,
    d,
    eta,
    game,
    i,
    inner,
    items,
    items_j,
    j,
    k,
    m,
    n,
    past,
    regret_against,
    rounds,
    sum_over_pairs,
    t,
    trivial_regret_bound,
    valid_action,
    valid_item,
    valid_round,
    valid_round_and_outcome,
    y,
)
from combband.prover.library.probability import E, N, determined, outcomes, w
from combband.prover.library.sums import telescope
from combband.prover.script import (
    INT,
    Eq,
    Proof,
    antiderivative,
    at,
    axiom,
    between,
    both,
    claim,
    converges,
    define,
    every,
    functions,
    integrable,
    integrand,
    refuted,
    unfold,
    when,
)

truncation = Eq(beta, bounds.ftpl_truncation(m, eta, EXACT))
base_hypotheses = [*estimator.hypotheses, eta > 0]
hypotheses = [*base_hypotheses, truncation]
small_rate_hypotheses = [*hypotheses, eta * m <= 1]

D = define(
    "D",
    [t, w],
    F_star(build_score_vector(t))
    - F_star(build_score_vector(t - 1))
    + eta * inner(P(t, i, w), Yhat(t, i, w)),
    opaque=True,
)
marginal_difference = P(t, i, w) - action(b, i)
bias_term = inner(marginal_difference, y(t, i) - Yhat(t, i, w))


@claim(
    "ftpl.1.path",
    eta * Sum(inner(marginal_difference, Yhat(t, i, w)), rounds)
    <= F_star(origin) + Sum(D(t, w), rounds),
    [*base_hypotheses, valid_action, between(1, w, N)],
)
def pathwise_regret_bound(p: Proof) -> None:
    """The D_t telescope. Only F* is used, so the hull need not be full-dimensional."""
    linear_term = eta * inner(P(t, i, w), Yhat(t, i, w))
    (
        p.chain(Sum(D(t, w), rounds))
        .eq(
            Sum(
                F_star(build_score_vector(t)) - F_star(build_score_vector(t - 1)) + linear_term,
                rounds,
            ),
            by=unfold(D),
        )
        .eq(
            F_star(build_score_vector(n)) - F_star(origin) + Sum(linear_term, rounds),
            by=telescope(f=at(t, F_star(build_score_vector(t - 1))), lo=1, hi=n),
        )
    )
    p.show(by=comparator_bound(x=build_score_vector(n)))


@claim(
    "ftpl.1",
    regret_against(b)
    <= (F_star(origin) + E(Sum(D(t, w), rounds))) / eta + E(Sum(bias_term, rounds)),
    [*base_hypotheses, valid_action],
)
def regret_decomposition(p: Proof) -> None:
    """Decompose the regret into the regret on the estimated losses and the bias term."""
    (
        p.chain(regret_against(b))
        .eq(Sum(inner(E(A(t, i, w)) - E(action(b, i)), y(t, i)), rounds))
        .eq(
            Sum(inner(E(P(t, i, w)) - E(action(b, i)), y(t, i)), rounds),
            by=item_indicator_mean(G=at(w, 1)),
        )
        .eq(E(Sum(inner(marginal_difference, Yhat(t, i, w)), rounds)) + E(Sum(bias_term, rounds)))
        .le(
            E(F_star(origin) + Sum(D(t, w), rounds)) / eta + E(Sum(bias_term, rounds)),
            by=pathwise_regret_bound,
        )
        .eq((F_star(origin) + E(Sum(D(t, w), rounds))) / eta + E(Sum(bias_term, rounds)))
    )


interpolated_scores = at(i, -eta * Lhat(t - 1, i, w) - alpha * eta * Yhat(t, i, w))
remainder = Integral(
    (1 - alpha) * sum_over_pairs(Yhat(t, i, w) * Yhat(t, j, w) * H(interpolated_scores, i, j)),
    (alpha, 0, 1),
)
scaled_estimate = eta * Yhat(t, i, w)


@claim(
    "ftpl.3.divergence",
    Eq(D(t, w), bregman(build_score_vector(t - 1), at(i, scaled_estimate))),
    [*base_hypotheses, *valid_round_and_outcome],
)
def divergence_identity(p: Proof) -> None:
    """D_t is the Bregman divergence of F* between consecutive score vectors."""
    with p.fix(i):
        last_term = axiom("sum_step")(f=at(t, Yhat(t, i, w)), lo=1, hi=t - 1)
        p.have(Eq(Lhat(t, i, w), Lhat(t - 1, i, w) + Yhat(t, i, w)), by=last_term)
    p.have(
        Eq(F_star(build_score_vector(t)), F_star(at(i, -eta * Lhat(t - 1, i, w) - scaled_estimate)))
    )
    p.have(
        Eq(
            inner(P(t, i, w), scaled_estimate),
            inner(smoothed_maximum.marginal(build_score_vector(t - 1), i), scaled_estimate),
        ),
        by=unfold(P),
    )
    p.show(by=unfold(D))


@claim(
    "ftpl.3",
    both(integrable(remainder), Eq(D(t, w), eta**2 * remainder)),
    [*base_hypotheses, *valid_round_and_outcome],
)
def taylor_expansion(p: Proof) -> None:
    """Taylor's theorem, with the remainder in integral form."""
    scaled_remainder = smoothed_maximum.build_taylor_remainder(
        -eta * Lhat(t - 1, i, w), scaled_estimate
    )
    p.have(is_d_dimensional(scaled_estimate), by=unfold(Yhat))
    p.have(
        converges(scaled_remainder, D(t, w)),
        by=[
            divergence_identity,
            smoothed_maximum.taylor_theorem(
                x=build_score_vector(t - 1), shift=at(i, scaled_estimate)
            ),
        ],
    )
    p.have(
        converges(remainder, scaled_remainder / eta**2),
        by=integrand(alpha, scaled_remainder.function / eta**2),
    )


@claim("ftpl.4.cap", eta * m * beta <= 2, [m >= 1, eta > 0, truncation, eta * m <= 1])
def step_norm_bound(p: Proof) -> None:
    """The bound eta m beta <= 2 is the step that requires eta m <= 1."""


@claim(
    "ftpl.4",
    both(
        H(interpolated_scores, i, j) <= exp(2 * alpha) * P(t, i, w),
        exp(2 * alpha) * P(t, i, w) <= e**2 * P(t, i, w),
    ),
    [
        *small_rate_hypotheses,
        *valid_round_and_outcome,
        valid_item,
        between(1, j, d),
        between(0, alpha, 1),
    ],
)
def hessian_marginal_bound(p: Proof) -> None:
    """One round changes the scores by at most 2 in the 1-norm, which bounds the density ratio."""
    partial_step = alpha * eta * Yhat(t, i, w)
    (
        p.chain(Sum(Abs(partial_step), items))
        .eq(Sum(partial_step, items))
        .le(alpha * eta * beta * Sum(A(t, i, w), items))
        .le(alpha * eta * beta * m)
        .le(2 * alpha, by=step_norm_bound)
    )
    p.have(is_d_dimensional(partial_step), by=unfold(Yhat))
    (
        p.chain(H(interpolated_scores, i, j))
        .le(
            exp(Sum(Abs(partial_step), items)) * P(t, i, w),
            by=[
                shifted_hessian_bound(x=build_score_vector(t - 1), shift=at(i, partial_step)),
                unfold(P),
            ],
        )
        .le(exp(2 * alpha) * P(t, i, w))
    )


pair_indicator = A(t, i, w) * A(t, j, w)
double_sum = sum_over_pairs(P(t, i, w) * T(t, i, w) * T(t, j, w) * pair_indicator)


@claim("ftpl.5.sum", E(double_sum) <= 2 * m * d, [*estimator.hypotheses, valid_round])
def second_moment_bound(p: Proof) -> None:
    """The AM-GM inequality separates the two counters, for any coupling."""
    weight = pair_indicator * per_play(t, j, w)
    squares = [P(t, item, w) ** 2 * T(t, item, w) ** 2 for item in (i, j)]
    with p.fix(items, items_j):
        p.have(
            determined(weight, seen(t, w)),
            by=[observation_measurability, observation_measurability(i=j)],
        )
        with p.fix(outcomes):
            product = P(t, i, w) * T(t, i, w) * T(t, j, w)
            p.have(Eq(weight * P(t, j, w), pair_indicator), by=played_item_positivity(i=j))
            p.have(2 * product * P(t, j, w) <= sum(squares))
            p.chain(product * pair_indicator).eq(weight * product * P(t, j, w)).le(
                weight * sum(squares) / 2
            )
        (
            p.chain(E(product * pair_indicator))
            .le(E(weight * sum(squares) / 2))
            .le(
                2 * E(weight),
                by=[counter_second_moment_bound(G=at(w, weight), i=item) for item in (i, j)],
            )
        )
    with p.fix(items_j):
        p.have(determined(per_play(t, j, w), past(t, w)), by=history_measurability(i=j))
        (
            p.chain(E(A(t, j, w) * per_play(t, j, w)))
            .eq(
                E(P(t, j, w) * per_play(t, j, w)),
                by=item_indicator_mean(G=at(w, per_play(t, j, w)), i=j),
            )
            .le(E(1))
        )
    (
        p.chain(E(double_sum))
        .eq(sum_over_pairs(E(product * pair_indicator)))
        .le(sum_over_pairs(2 * E(weight)))
        .eq(2 * Sum(E(A(t, j, w) * per_play(t, j, w) * Sum(A(t, i, w), items)), items_j))
        .le(2 * m * Sum(E(A(t, j, w) * per_play(t, j, w)), items_j))
        .le(2 * m * Sum(E(1), items_j))
        .eq(2 * m * d)
    )


# The naive argument's model: one round, an action with distribution `law`, independent counters.
law = functions("law", INT)
joint = define("joint", [i, j], Sum(law(b) * action(b, i) * action(b, j), actions))
mean_T = define("mean_T", [i], Sum((1 - joint(i, i)) ** r, (r, 0, beta - 1)))
mean_T_squared = define(
    "mean_T_squared", [i], Sum((2 * r + 1) * (1 - joint(i, i)) ** r, (r, 0, beta - 1))
)


@refuted(
    "ftpl.5.naive",
    sum_over_pairs(
        joint(i, i) * joint(i, j) * when(Eq(i, j), mean_T_squared(i), mean_T(i) * mean_T(j))
    )
    <= m * d,
    [*action_set, every(law(b) >= 0, actions), Eq(Sum(law(b), actions), 1), beta >= 1],
    witness={
        d: 2,
        m: 1,
        k: 2,
        beta: 4,
        action: at(b, at(i, when(Eq(b, i)))),
        law: at(b, Rational(1, 2)),
    },
    repair=second_moment_bound,
)
def naive_second_moment_bound(p: Proof) -> None:
    """On the diagonal E K^2 is (2 - P)/P^2, not 1/P^2."""


@claim("ftpl.5", E(D(t, w)) <= e**2 * m * d * eta**2 / 2, [*small_rate_hypotheses, valid_round])
def stability_bound(p: Proof) -> None:
    """The integral form of Taylor's remainder offsets the factor 2 in the double sum."""
    remainder_weight = (1 - alpha) * exp(2 * alpha)
    weight_integral = (e**2 - 3) / 4
    p.have(
        converges(Integral(remainder_weight, (alpha, 0, 1)), weight_integral),
        by=antiderivative(alpha, (3 - 2 * alpha) * exp(2 * alpha) / 4),
    )
    quadratic_form = sum_over_pairs(P(t, i, w) * Yhat(t, i, w) * Yhat(t, j, w))
    with p.fix(outcomes):
        p.have(integrable(remainder), by=taylor_expansion)
        (
            p.chain(D(t, w))
            .eq(eta**2 * remainder, by=taylor_expansion)
            .le(
                eta**2 * Integral(remainder_weight * quadratic_form, (alpha, 0, 1)),
                by=hessian_marginal_bound,
            )
            .eq(
                eta**2 * weight_integral * quadratic_form,
                by=integrand(alpha, remainder_weight * quadratic_form),
            )
            .le(eta**2 * weight_integral * double_sum)
        )
    (
        p.chain(E(D(t, w)))
        .le(eta**2 * weight_integral * E(double_sum))
        .le(eta**2 * weight_integral * 2 * m * d, by=second_moment_bound)
        .le(e**2 * m * d * eta**2 / 2)
    )


@claim(
    "ftpl.6.item",
    E(marginal_difference * (y(t, i) - Yhat(t, i, w))) <= E(P(t, i, w) * truncation_probability),
    [*estimator.hypotheses, valid_round, valid_action, valid_item],
)
def item_bias_bound(p: Proof) -> None:
    """The estimate is biased only by the event that its counter is truncated."""
    p.have(determined(marginal_difference, past(t, w)), by=history_measurability)
    p.have(determined(marginal_difference, seen(t, w)), by=observation_measurability)
    (
        p.chain(E(marginal_difference * (y(t, i) - Yhat(t, i, w))))
        .eq(
            E(marginal_difference * y(t, i) * truncation_probability),
            by=estimator_mean(G=at(w, marginal_difference)),
        )
        .le(E(P(t, i, w) * truncation_probability))
    )


@claim(
    "ftpl.6",
    both(E(bias_term) <= d / (2 * beta), d / (2 * beta) <= d * m * eta / 2),
    [*hypotheses, valid_round, valid_action],
)
def bias_bound(p: Proof) -> None:
    """An item is played with a truncated counter with probability at most 1/(e beta)."""
    with p.fix(items):
        (
            p.chain(E(marginal_difference * (y(t, i) - Yhat(t, i, w))))
            .le(E(P(t, i, w) * truncation_probability), by=item_bias_bound)
            .le(E(1 / (e * beta)), by=truncation_probability_bound(x=P(t, i, w), s=beta))
            .le(1 / (2 * beta))
        )
    p.chain(E(bias_term)).eq(Sum(E(marginal_difference * (y(t, i) - Yhat(t, i, w))), items)).le(
        Sum(1 / (2 * beta), items)
    ).eq(d / (2 * beta))


untuned_bound = m * (1 + log(d)) / eta + (1 + e**2) * d * n * m * eta / 2


@claim("ftpl.7", R_n <= untuned_bound, small_rate_hypotheses)
def untuned_regret_bound(p: Proof) -> None:
    """Substitute the penalty, stability and bias bounds into the regret decomposition."""
    p.have(F_star(origin) <= m * (1 + log(d)), by=penalty_bound)
    with p.fix(actions):
        (
            p.chain(regret_against(b))
            .le(
                (F_star(origin) + Sum(E(D(t, w)), rounds)) / eta + Sum(E(bias_term), rounds),
                by=regret_decomposition,
            )
            .le(
                (F_star(origin) + Sum(e**2 * m * d * eta**2 / 2, rounds)) / eta
                + Sum(E(bias_term), rounds),
                by=stability_bound,
            )
            .le(
                (F_star(origin) + Sum(e**2 * m * d * eta**2 / 2, rounds)) / eta
                + Sum(d * m * eta / 2, rounds),
                by=bias_bound,
            )
            .le(untuned_bound)
        )


bound = bounds.ftpl_bound(d, m, n, EXACT)


@claim(
    "ftpl",
    R_n <= bound,
    [*game, Eq(eta, bounds.ftpl_rate(d, n, EXACT)), truncation, *estimator.algorithm],
)
def regret_bound(p: Proof) -> None:
    """FTPL's regret is at most m sqrt(2 (1 + e^2) n d (1 + log d))."""
    with p.suppose(eta * m <= 1):
        p.chain(R_n).le(untuned_bound, by=untuned_regret_bound).eq(bound)
    with p.suppose(eta * m > 1):  # short horizon: use the trivial bound m n
        p.chain(R_n).le(m * n, by=trivial_regret_bound).le(bound)
