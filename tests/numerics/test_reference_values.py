"""The kernel's definitions, evaluated numerically, against independently computed values."""

import json
from pathlib import Path

import pytest
from flint import fmpq
from mpmath import mp
from sympy import Min

from combband import bounds
from combband.numerics import exact_regret, widths
from combband.numerics.evaluation.arithmetic import multiply_values, sum_values, to_mpf
from combband.numerics.evaluation.evaluator import Evaluator, Vector
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.slack import compute_slack
from combband.numerics.falsification.fixture_registry import (
    enumerate_subsets,
    parse_actions,
    parse_losses,
)
from combband.numerics.falsification.fixtures import ActionSetFixture, GeometricCounterFixture
from combband.numerics.falsification.game_fixtures import GameFixture, OSMDFixture
from combband.numerics.reference import ftpl, game_tree
from combband.proofs import CLAIMS, setting
from combband.proofs.exp3 import action_count
from combband.proofs.ftpl import laplace_noise, sharp_bounds, smoothed_maximum, truncated_geometric
from combband.proofs.osmd import regret_bound
from combband.prover.library.probability import E, w
from combband.prover.syntax.from_sympy import to_term

REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())


@pytest.fixture(autouse=True)
def _precision():
    with mp.workdps(70):
        yield


def assert_matches_reference(value, name):
    """Assert agreement to 35 of the 40 digits stored under `name`."""

    def assert_entries_match(actual, expected):
        if isinstance(expected, list):
            for pair in zip(actual, expected, strict=True):
                assert_entries_match(*pair)
        else:
            assert abs(to_mpf(actual) / mp.mpf(expected) - 1) < mp.mpf(10) ** -35

    assert_entries_match(value, REFERENCE[name]["value"])


def evaluate_expression(expression, **values):
    """Evaluate `expression`, with its variables given by name."""
    term = to_term(expression)
    return Evaluator({}, FAST_PATHS)(term, {v: values[v.data] for v in term.free})


def get_conclusion_subterm(id, *path):
    """Return the subterm of a claim's conclusion at the argument indices `path`."""
    term = CLAIMS[id].statement.conclusion
    for index in path:
        term = term.args[index]
    return term


@pytest.mark.parametrize(("d", "m"), [(10, 3), (100, 10), (1000, 50), (1, 2)])
def test_subset_count_and_sauer_bound_match_reference(d, m):
    assert_matches_reference(evaluate_expression(action_count.Phi(m, d)), f"Phi_{m}({d})")
    assert_matches_reference(
        evaluate_expression(get_conclusion_subterm("exp3.2.sauer", 1), d=d, m=m), f"sauer_d{d}_m{m}"
    )


@pytest.mark.parametrize("d", [10, 100, 1000])
def test_mean_sup_norm_matches_reference(d):
    assert_matches_reference(
        evaluate_expression(laplace_noise.E_Z(laplace_noise.sup_norm(laplace_noise.z)), d=d),
        f"H_{d}",
    )
    assert_matches_reference(evaluate_expression(laplace_noise.harmonic, d=d), f"H_{d}")


@pytest.mark.parametrize("s", [1, 10, 100])
def test_bias_function_maximum_matches_reference(s):
    assert_matches_reference(
        evaluate_expression(get_conclusion_subterm("ftpl.6.peak", 0, 0), x=fmpq(1, s + 1), s=s),
        f"sup_x(1-x)^{s}",
    )


@pytest.mark.parametrize(("p", "beta"), [("1/2", 4), ("1/10", 20)])
def test_truncated_counter_moments_match_reference(p, beta):
    evaluate, truncated = (
        GeometricCounterFixture(fmpq(p), beta).build_instance().evaluate,
        Min(truncated_geometric.K(w), beta),
    )
    assert_matches_reference(evaluate(to_term(E(truncated))), f"E_minK_p{p}_beta{beta}")
    assert_matches_reference(evaluate(to_term(E(truncated**2))), f"E_minK2_p{p}_beta{beta}")


def build_smoothed_functions(d, m):
    """Return F*, its gradient and its Hessian on the m-sets of d items."""
    evaluate = ActionSetFixture(enumerate_subsets(d, m)).build_instance().evaluate
    return (
        evaluate(to_term(f))
        for f in (smoothed_maximum.F_star, smoothed_maximum.marginal, smoothed_maximum.H)
    )


@pytest.mark.parametrize(("m", "point"), [(1, "0 -1"), (1, "0 -1/2 -2"), (2, "0 -1/2 -1 -2")])
def test_marginals_and_hessian_match_reference(m, point):
    x = Vector(*parse_losses(point))
    d = len(x.entries)
    _, marginal, H = build_smoothed_functions(d, m)
    items = range(1, d + 1)
    assert_matches_reference([marginal(x, i) for i in items], f"ftpl_marginals_d{d}_m{m}")
    assert_matches_reference(
        [[H(x, i, j) for j in items] for i in items], f"ftpl_hessian_d{d}_m{m}"
    )


def test_smoothed_maximum_and_divergence_match_reference():
    F_star, marginal, _ = build_smoothed_functions(4, 2)
    x, v, moved = map(Vector, parse_losses("0 -1/2 -1 -2; 3/4 0 1/4 0; -3/4 -1/2 -5/4 -2"))
    assert_matches_reference(F_star(x), "ftpl_Fstar_d4_m2")
    linear_term = game_tree.compute_dot_product(v.entries, [marginal(x, i) for i in range(1, 5)])
    assert_matches_reference(F_star(moved) - F_star(x) + linear_term, "ftpl_bregman_d4_m2")


@pytest.mark.parametrize(
    ("actions", "name"),
    [
        (enumerate_subsets(2, 1), "d2_m1"),
        (enumerate_subsets(4, 2), "d4_m2"),
        (parse_actions("1100 0011"), "two_blocks_d4_m2"),
    ],
)
def test_shared_counter_cross_moment_matches_reference(actions, name):
    # Only two items matter, and truncating at 140 loses about 140^2 / 2^140 < 1e-37.
    distribution = ftpl.compute_counter_distribution(
        [a[:2] for a in actions], [fmpq(1, len(actions))] * len(actions), 140, True
    )
    assert_matches_reference(
        sum_values(multiply_values((*K, p)) for K, p in distribution.items()),
        f"E_KiKj_shared_{name}",
    )


@pytest.mark.parametrize(
    ("actions", "name"),
    [
        (enumerate_subsets(4, 2), "msets_d4_m2"),
        (enumerate_subsets(4, 0, 1, 2), "atmost_d4_m2"),
        (parse_actions("100 011"), "100_011"),
    ],
)
def test_bregman_diameter_matches_reference(actions, name):
    instance = GameFixture(OSMDFixture(), actions, ((0,) * len(actions[0]),)).build_instance()
    assert_matches_reference(instance.evaluate(to_term(regret_bound.diam_F)), f"diam_{name}")


def test_entropy_at_counterexample_matches_reference():
    claim = CLAIMS["osmd.2.naive"]
    evaluate = Evaluator({}, FAST_PATHS)
    scope = {v: evaluate(term) for v, term in claim.witness.items()}
    assert_matches_reference(
        compute_slack(evaluate, claim.statement.conclusion, scope).sides[0], "entropy_max_d2_m1"
    )


def test_osmd_regret_matches_reference():
    table = parse_losses("1 0 1/2; 1/4 1 0; 1 1/2 0; 0 3/4 1/4")
    instance = GameFixture(
        OSMDFixture(), enumerate_subsets(3, 1), table, fmpq(1, 2)
    ).build_instance()
    assert_matches_reference(instance.evaluate(to_term(setting.R_n)), "osmd_regret_d3_m1")
    assert_matches_reference(
        exact_regret("osmd", enumerate_subsets(3, 1), table, eta=0.5), "osmd_regret_d3_m1"
    )


@pytest.mark.parametrize("order", ["0123", "0213"])
@pytest.mark.parametrize("eta", [0.5, 1])
def test_systematic_osmd_regret_matches_reference(eta, order):
    table = parse_losses("1 0 1/2 1/4; 3/4 1/4 1 0; 1 1/2 0 1/4; 1/2 0 1 3/4")
    actual = exact_regret(
        "osmd", enumerate_subsets(4, 2), table, eta=eta, order=list(map(int, order))
    )
    assert_matches_reference(actual, f"osmd_regret_d4_m2_eta{eta}_order{order}")


SIZES = [(10, 1, 10**4), (10, 3, 10**4), (100, 10, 10**6), (1000, 50, 10**8)]


@pytest.mark.parametrize(("d", "m", "n"), SIZES)
def test_regret_bounds_match_reference(d, m, n):
    for id, path in ("exp3", (1, 1)), ("osmd", (1,)), ("ftpl", (1,)):
        assert_matches_reference(
            evaluate_expression(get_conclusion_subterm(id, *path), d=d, m=m, n=n),
            f"bound_{id}_d{d}_m{m}_n{n}",
        )


@pytest.mark.parametrize(("d", "m"), [(1, 1), (3, 1), (3, 2), (4, 1)])
def test_greatest_width_equals_smoothed_maximum_of_largest_set(d, m):
    evaluate = ActionSetFixture(enumerate_subsets(d, *range(m + 1))).build_instance().evaluate
    by_definition = evaluate(to_term(smoothed_maximum.F_star(smoothed_maximum.origin)))
    assert abs(to_mpf(by_definition) - to_mpf(widths.greatest_width(d, m))) < 1e-55


@pytest.mark.parametrize(("d", "m", "n"), SIZES)
def test_sharp_bounds_at_greatest_width_match_reference(d, m, n):
    G, closed_form = widths.greatest_width(d, m), evaluate_expression(sharp_bounds.G, d=d, m=m)
    assert_matches_reference(G, f"G_d{d}_m{m}")
    assert to_mpf(G) < closed_form
    # Each bound is the root of G times the rest, so this replaces Lemma C's G by the exact one.
    actual = [
        evaluate_expression(get_conclusion_subterm(id, 1), d=d, m=m, n=n)
        * mp.sqrt(to_mpf(G) / closed_form)
        for id in ("ftpl.sharp", "ftpl.sharp.independent")
    ]
    assert_matches_reference(actual, f"sharp_ftpl_d{d}_m{m}_n{n}")


def test_exp3_constant_matches_reference():
    def evaluate_bound(reach):
        """Return the untuned bound, with log k = 0 and every other factor 1."""
        return evaluate_expression(
            get_conclusion_subterm("exp3.sharp.untuned", 1), reach=reach, m=1, k=1, eta=1, g=1, n=1
        )

    h = mp.mpf(10) ** -22  # a central difference is off by h^2, and by rounding over h
    minimiser = mp.findroot(
        lambda c: (evaluate_bound(c + h) - evaluate_bound(c - h)) / (2 * h), 1.6, tol=1e-80
    )
    assert_matches_reference([minimiser, evaluate_bound(minimiser)], "exp3_constant")
    assert mp.nint(minimiser * 10**4) == bounds.EXP3_REACH
    assert mp.ceil(evaluate_bound(minimiser) * 10**4) == bounds.EXP3_CONSTANT
