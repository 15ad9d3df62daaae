"""Falsification of the bundled claims, their mutants, and other true and false statements."""

import pickle
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest
from mpmath import mp
from sympy import E, Rational, Sum, exp, log, sqrt

from combband.numerics import attack, sides_at
from combband.numerics.evaluation.arithmetic import EvaluationLimitError
from combband.numerics.evaluation.evaluator import Evaluator
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.slack import compute_slack
from combband.numerics.falsification.fixture_registry import extract_tuning, select_fixture_family
from combband.numerics.falsification.game_fixtures import GameFixture
from combband.numerics.reference.game_tree import is_mset_family
from combband.proofs import CLAIMS, setting
from combband.proofs.exp3 import action_count
from combband.proofs.ftpl import laplace_noise
from combband.prover.kernel.judgement import Statement
from combband.prover.script import INT, Eq, between, both, every, functions, integers, reals
from combband.prover.syntax.from_sympy import to_term

from ..proofs.mutants import MUTANTS, parametrize_mutants  # noqa: TID252

x, y = reals("x y")
i, n = integers("i n")
p, f = functions("p f", INT)
d, m = setting.d, setting.m
index_range = (i, 1, n)
distribution = [n >= 1, every(p(i) > 0, index_range), Eq(Sum(p(i), index_range), 1)]


def make_statement(conclusion, *hypotheses):
    """Return the statement with this conclusion and these hypotheses."""
    return Statement(tuple(map(to_term, hypotheses)), to_term(conclusion))


@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_bundled_claim_has_cases_and_fails_only_if_refuted(claim):
    report = attack(claim.statement)
    assert report.holds is (claim.expected_status != "refuted")
    assert report.cases > 0


@parametrize_mutants(MUTANTS)
def test_mutant_is_false_at_its_witness(claim, mutant, witness):
    spec = witness.fixture_spec
    if isinstance(spec, GameFixture):
        spec = replace(spec, tuning=extract_tuning(mutant))
    with mp.workdps(70):
        evaluate = spec.build_instance().evaluate if spec else Evaluator({}, FAST_PATHS)
        scope = {v: witness.values[v.data] for v in mutant.formula.free - set(evaluate.fixed)}
        assert all(evaluate(p, scope) for p in mutant.hypotheses)
        assert compute_slack(evaluate, mutant.conclusion, scope).slack < -1e-9
        assert evaluate(claim.statement.formula, scope)


@parametrize_mutants(MUTANTS)
def test_attack_refutes_mutant_without_witness(claim, mutant, witness):
    report = attack(mutant)
    assert report.holds is False
    assert report.failed


def list_feasible_games(id):
    """Return the games of a claim that satisfy its hypotheses at the first candidate values."""
    statement, games = CLAIMS[id].statement, []
    with mp.workdps(70):
        for game in select_fixture_family(statement).specs:
            with suppress(EvaluationLimitError):
                instance = game.build_instance()
                scope = {v: samples[0] for v, samples in instance.samples.items()}
                scope |= {to_term(setting.b): 1, to_term(setting.t): 1}
                if all(instance.evaluate(p, scope) for p in statement.hypotheses):
                    games.append(game)
    return games


@pytest.mark.parametrize("id", ["exp3.sharp", "osmd.5", "osmd.inexact", "ftpl.1"])
def test_games_with_bounded_losses_satisfy_hypotheses(id):
    games = select_fixture_family(CLAIMS[id].statement).specs
    bounded_games = [game for game in games if all(0 <= y <= 1 for row in game.losses for y in row)]
    assert list_feasible_games(id) == bounded_games != games


def test_only_sharp_exp3_accepts_approximate_design():
    assert {game.algorithm.steps for game in list_feasible_games("exp3")} == {None}
    assert {game.algorithm.steps for game in list_feasible_games("exp3.sharp")} == {None, 0, 1}


@pytest.mark.parametrize("id", ["ftpl.sharp", "ftpl.sharp.B"])
def test_ftpl_fixtures_cover_both_couplings_on_irregular_sets(id):
    irregular = [game for game in list_feasible_games(id) if not is_mset_family(game.rows)]
    assert {game.algorithm.shared for game in irregular} == {False, True}


@pytest.mark.parametrize("variant", ["ftpl.sharp.{}", "ftpl.sharp.B.{}"])
def test_ftpl_variants_have_feasible_multi_item_games(variant):
    independent, msets = (
        [game for game in list_feasible_games(variant.format(name)) if max(map(sum, game.rows)) > 1]
        for name in ("independent", "msets")
    )
    assert {game.algorithm.shared for game in independent} == {False}
    assert {is_mset_family(game.rows) for game in msets} == {True}


@pytest.mark.parametrize(
    "statement",
    [
        make_statement(log(1 + x) <= x, x > -1),
        make_statement(x <= exp(x) - 1),
        make_statement(1 + exp(-x) > 1),
        make_statement(Eq(log(x * y), log(x) + log(y)), x > 0, y > 0),
        make_statement(2 * sqrt(x * y) <= x + y, x >= 0, y >= 0),
        make_statement(Sum(-p(i) * log(p(i)), index_range) <= log(n), *distribution),
        make_statement(
            exp(Sum(p(i) * f(i), index_range)) <= Sum(p(i) * exp(f(i)), index_range), *distribution
        ),
    ],
)
def test_true_tight_statement_is_not_refuted(statement):
    assert attack(statement).holds is True


@pytest.mark.parametrize(
    "statement",
    [
        make_statement(x * (1 - x) < Rational(1, 4), between(0, x, 1)),  # at one point
        make_statement(x * exp(-x) <= Rational(3678, 10000), x > 0),  # near 1
        make_statement((x - sqrt(7)) ** 2 + 1 >= Rational(10001, 10000)),  # near no special value
        make_statement(log(n) <= 25, n >= 1),
        make_statement(1 + Rational(1, 10**70) <= exp(x) * (1 + x**2) / exp(x), between(0, x, 1)),
        make_statement(
            Sum(-p(i) * log(p(i)), index_range) <= Rational(99, 100) * log(n), *distribution
        ),
        make_statement(laplace_noise.harmonic <= 14, d >= 1),  # from d = 675214
        make_statement(laplace_noise.E_Z(laplace_noise.sup_norm(laplace_noise.z)) <= 14, d >= 1),
        make_statement(log(action_count.Phi(m, d)) <= 10**5, setting.valid_sizes),
    ],
)
def test_false_statement_is_refuted(statement):
    assert attack(statement).holds is False


def test_tiny_violation_increases_precision():
    report = attack(make_statement(E + Rational(1, 10**80) <= E * exp(x), Eq(x, 0)))
    assert report.holds is False
    assert report.digits > 100
    assert report.least_slack == "-3.67879e-81"


def test_local_search_minimises_relative_slack():
    report = attack(make_statement(x * exp(-x / 7) <= 3, x > 0))
    assert float(report.least_slack) == pytest.approx(1 - 7 / (3 * float(E)), abs=1e-3)
    assert attack(make_statement(Eq(exp(x) ** 2, exp(2 * x)))).least_slack == "0"


def test_report_gives_greatest_ratio_and_its_maximiser():
    report = attack(make_statement(x * exp(-x / 7) <= 3, x > 0))
    assert float(report.greatest_ratio) == pytest.approx(7 / (3 * float(E)), abs=1e-3)
    assert float(report.ratio_at["x"]) == pytest.approx(7, abs=0.5)
    assert attack(make_statement(x * (1 - x) <= Rational(1, 4))).greatest_ratio == "1"
    assert (
        attack(make_statement(x <= 1, Eq(x, 1 - Rational(1, 10**9)))).greatest_ratio == "0.999999"
    )


def test_degenerate_cases_are_excluded_from_ratio():
    report = attack(make_statement(x <= 4 * x, x >= 0))
    assert (report.least_slack, report.greatest_ratio) == ("0", "0.25")
    # With one action this is an equality.
    report = attack(make_statement(setting.k >= 1, *setting.action_set))
    assert (report.least_slack, report.greatest_ratio, report.ratio_at["k"]) == ("0", "0.5", "2")
    assert attack(make_statement(-x >= -4, between(1, x, 3))).greatest_ratio == "0.75"
    for statement in make_statement(x**2 >= 0), make_statement(Eq(exp(x) ** 2, exp(2 * x))):
        report = attack(statement)
        assert (report.holds, report.greatest_ratio, report.ratio_at) == (True, None, {})


def test_tight_comparison_does_not_mask_first_ratio_of_chain():
    report = attack(make_statement(both(x * exp(-x / 7) <= 3, 3 + y >= 3), x > 0, y >= 0))
    assert float(report.greatest_ratio) == pytest.approx(7 / (3 * float(E)), abs=1e-3)
    assert list(report.ratios.values()) == [report.greatest_ratio, "1"]


@pytest.mark.parametrize("id", ["exp3.2.sauer", "osmd.4.coordinate", "leverage.entry", "osmd"])
def test_higher_effort_adds_cases_and_never_lowers_ratio(id):
    low_effort, high_effort = (attack(CLAIMS[id].statement, effort=effort) for effort in (1, 2))
    assert high_effort.holds is True
    assert high_effort.cases > low_effort.cases
    assert float(high_effort.greatest_ratio) >= float(low_effort.greatest_ratio)


def test_quantified_hypothesis_is_rechecked_before_failure():
    nonnegative_for_all_y = every(x * y + y**2 >= 0, y)  # so x = 0, which only a small y can show
    assert attack(make_statement(x >= 0, nonnegative_for_all_y)).holds is True
    assert attack(make_statement(x > 0, nonnegative_for_all_y)).holds is False


def test_contradictory_hypotheses_yield_no_cases():
    report = attack(make_statement(x <= x + 1, x > 1, x**2 < 1))
    assert (report.holds, report.cases, report.least_slack) == (None, 0, None)


def test_failure_message_contains_comparison_and_values():
    report = attack(make_statement(x**2 <= 8, Eq(x, 3)))
    assert report.worst == {"x": "3"}
    assert report.failed == "x**2 <= 8, where the left side is 9 and the right side is 8"
    assert "is undefined" in attack(make_statement(log(x) <= x, x >= 0)).failed


def test_report_is_deterministic_across_processes():
    ids = ["osmd.4", "osmd.2", "ftpl.2.sup_norm"]
    attack(CLAIMS["osmd.1"].statement)  # so that this process has more cached than the other
    program = (
        "import pickle, sys; from combband.numerics import attack; "
        "from combband.proofs import CLAIMS; "
        f"sys.stdout.buffer.write(pickle.dumps([attack(CLAIMS[c].statement) for c in {ids}]))"
    )
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert pickle.loads(output) == [attack(CLAIMS[id].statement) for id in ids]


def test_sides_at_evaluates_counterexample_witnesses():
    entropy, square = CLAIMS["osmd.2.naive"], CLAIMS["ftpl.5.naive"]
    with mp.workdps(40):
        expected = mp.nstr(2 / mp.e, 30), mp.nstr(mp.log(2), 30)
    assert sides_at(entropy.statement, entropy.witness, 30) == expected
    assert sides_at(square.statement, square.witness, 30) == ("37/16", "2")


def test_invalid_arguments_raise_value_error():
    with pytest.raises(ValueError, match="digits must be"):
        attack(make_statement(x <= 1), digits=3)
    with pytest.raises(ValueError, match="effort must be"):
        attack(make_statement(x <= 1), effort=0)
    with pytest.raises(ValueError, match="none for x"):
        sides_at(make_statement(x <= 1), {}, 50)
