"""Exact regret against the kernel's R_n, and the worst-case search against enumeration."""

from fractions import Fraction
from itertools import product

import pytest
from mpmath import mp

from combband import bounds
from combband.numerics import compare_bounds, exact_regret, exact_regret_search, worst_regret
from combband.numerics.falsification.fixture_registry import (
    enumerate_subsets,
    extract_tuning,
    parse_actions,
    parse_losses,
)
from combband.numerics.falsification.game_fixtures import (
    Exp3Fixture,
    FTPLFixture,
    GameFixture,
    OSMDFixture,
)
from combband.proofs import CLAIMS, setting
from combband.prover.syntax.from_sympy import to_term

PAIR, TRIANGLE = enumerate_subsets(2, 1), parse_actions("11 10 01")


@pytest.mark.parametrize(
    ("theorem", "algorithm", "actions", "table"),
    [
        ("exp3", Exp3Fixture(), TRIANGLE, "1 1/2; 0 1; 1 1"),
        ("exp3.sharp", Exp3Fixture(), parse_actions("110 100 010 001"), "1 1/2 0; 0 1 1"),
        ("osmd", OSMDFixture(), parse_actions("110 100 011"), "1 1/2 0; 0 1 1; 1 1 1/4"),
        ("osmd.sharp", OSMDFixture((0, 1, 2, 3)), enumerate_subsets(4, 2), "1 1/2 0 0; 0 1 1 0"),
        ("ftpl", FTPLFixture(shared=True), TRIANGLE, "1 1/2; 0 1"),
        ("ftpl.sharp", FTPLFixture(), parse_actions("11 00"), "1 1/2; 1 1"),
        ("ftpl.sharp.independent", FTPLFixture(), PAIR, "1 1/2; 1 0"),
        ("ftpl.sharp.msets", FTPLFixture(shared=True), PAIR, "1 1/2; 1 0"),
    ],
)
def test_exact_regret_matches_kernel_definition(theorem, algorithm, actions, table):
    statement, shared = CLAIMS[theorem].statement, algorithm == FTPLFixture(shared=True)
    actual = exact_regret(theorem, actions, parse_losses(table), shared=shared)
    with mp.workdps(70):
        game = GameFixture(
            algorithm, actions, parse_losses(table), tuning=extract_tuning(statement)
        )
        evaluate = game.build_instance().evaluate
        assert all(map(evaluate, statement.hypotheses))
        assert abs(actual - evaluate(to_term(setting.R_n))) < 1e-50


def test_two_round_osmd_regret_matches_closed_form():
    with mp.workdps(60):
        expected = mp.mpf(3) / 4 + 1 / (2 * (1 + mp.e))
        assert abs(exact_regret("osmd", PAIR, [[1, 0], [1, 0]], eta=0.5) - expected) < 1e-50


def test_osmd_coordinate_clamping_preserves_requested_digits():
    # A coordinate decays to about exp(-exp(8)), and the clamp decreases as digits increases.
    actions, table = (
        parse_actions("100 011"),
        parse_losses("1 1 0; 1 0 1; 1 1 0; 0 1 1; 1 0 1; 1 1 1"),
    )
    coarse, fine = (exact_regret("osmd", actions, table, eta=1, digits=d) for d in (50, 120))
    assert 0 < abs(coarse - fine) < 1e-50


def test_counter_coupling_affects_regret_only_with_two_nonzero_losses():
    def compute_coupling_difference(table):
        shared_regret, independent_regret = (
            exact_regret("ftpl.sharp", TRIANGLE, table, eta=0.25, shared=s) for s in (True, False)
        )
        return abs(shared_regret - independent_regret)

    assert (
        compute_coupling_difference([[1, 0], [1, 0]])
        < 1e-50
        < 1e-4
        < compute_coupling_difference([[1, 1], [1, 1]])
    )


@pytest.mark.parametrize("theorem", ["exp3.sharp", "osmd"])
def test_worst_regret_dominates_all_binary_tables(theorem):
    worst = worst_regret(theorem, TRIANGLE, 3)
    tables = product(product((0, 1), repeat=2), repeat=3)
    assert worst.regret - max(exact_regret(theorem, TRIANGLE, y) for y in tables) > -1e-50
    assert worst.is_local_maximum
    assert abs(worst.regret - exact_regret(theorem, TRIANGLE, worst.losses)) < 1e-50


def test_worst_regret_improves_on_initial_tables():
    actions = parse_actions("110 100 011")
    initial_regret = max(exact_regret("osmd", actions, [[1 - x for x in a]] * 4) for a in actions)
    assert worst_regret("osmd", actions, 4).regret > initial_regret + 0.005


def test_compare_bounds_uses_bound_of_each_theorem():
    cases = {case.theorem: case for case in compare_bounds(enumerate_subsets(3, 2), 2)}
    assert list(cases) == list(exact_regret_search.THEOREMS)
    assert all(0 < case.regret < case.bound for case in cases.values())
    assert float(cases["exp3"].bound) == pytest.approx(bounds.exp3_bound(3, 2, 3, 2))
    assert float(cases["osmd.sharp"].bound) == pytest.approx(bounds.osmd_sharp_bound(3, 2, 2))
    irregular = {case.theorem for case in compare_bounds(TRIANGLE, 1)}
    assert set(cases) - irregular == {"osmd.sharp", "ftpl.sharp.msets"}


def test_exceeded_state_limit_is_reported(monkeypatch):
    monkeypatch.setattr(exact_regret_search, "_STATES_PER_EFFORT", 5)
    assert not worst_regret("exp3", PAIR, 4).is_local_maximum
    monkeypatch.setattr(exact_regret_search, "MAX_STATES", 5)
    with pytest.raises(ValueError, match="more than 5 states"):
        exact_regret("exp3", PAIR, [[1, 1]] * 4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"theorem": "ucb"}, "must be one of"),
        ({"theorem": "osmd.sharp", "actions": TRIANGLE}, "does not cover"),
        ({"actions": [[1, 2], [0, 1]]}, "0s and 1s"),
        ({"actions": [[1, 0], [1]]}, "one length"),
        ({"actions": [[1, 1], [1, 1]]}, "at least 2 actions"),
        ({"actions": enumerate_subsets(5, 1)}, "at most 4 items"),
        ({"actions": [[1, 0], [0, 0]]}, "drop the columns"),
        ({"actions": 3}, "list of rows"),
        ({"losses": [[1, 0]] * 7}, "from 1 to 6 rounds"),
        ({"losses": [[2, 0]]}, "from 0 to 1"),
        ({"losses": [[float("nan"), 0]]}, "finite number"),
        ({"eta": 0}, "must be positive"),
        ({"shared": True}, "no shared counters"),
        ({"order": [0, 0]}, "must permute"),
    ],
)
def test_invalid_game_raises_value_error(change, message):
    game = {"theorem": "osmd", "actions": PAIR, "losses": [[Fraction(1, 3), 0]]}
    with pytest.raises(ValueError, match=message):
        exact_regret(**game | change)
