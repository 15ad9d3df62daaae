"""The audit accepts the real learners, detects injected bugs, and decomposes the whole bound."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from flint import fmpq
from mpmath import mp

import combband as cb
from combband.auditing.smoothed_maximum import (
    SAMPLE_COUNT,
    SampledMaximum,
    integrate_maximum_on_msets,
)
from combband.numerics.evaluation.evaluator import Vector
from combband.numerics.falsification.fixtures import ActionSetFixture
from combband.proofs import CLAIMS
from combband.proofs.ftpl import smoothed_maximum
from combband.prover.syntax.from_sympy import to_term

PAIRS = cb.MSets(4, 2)
# Actions of several sizes, with an item that all have and one that none has.
IRREGULAR_SET = cb.Explicit([[1, 1, 0, 0, 0], [1, 0, 1, 1, 0], [1, 1, 1, 0, 0], [1, 0, 0, 1, 0]])
ROUNDS = 60


def make_loss_table(actions, rounds=ROUNDS):
    """Return seeded losses in [0, 1] whose means decrease with the item index."""
    uniform = np.random.default_rng(0).random((rounds, actions.d))
    return np.clip(1.5 * uniform - np.linspace(0, 0.6, actions.d), 0, 1)


@pytest.mark.parametrize(
    ("learner", "actions", "theorem"),
    [
        (cb.OSMD(), PAIRS, "osmd.sharp"),
        (cb.OSMD(tuning="original"), IRREGULAR_SET, "osmd"),
        (cb.OSMD(eta=20), PAIRS, "osmd.inexact"),
        (cb.Exp3(), IRREGULAR_SET, "exp3.sharp"),
        (cb.Exp3(tuning="original"), IRREGULAR_SET, "exp3"),
        (cb.FTPL(), PAIRS, "ftpl.sharp.msets"),
        (cb.FTPL(), IRREGULAR_SET, "ftpl.sharp.independent"),
        (cb.FTPL(counters="shared"), IRREGULAR_SET, "ftpl.sharp"),
        (cb.FTPL(tuning="original"), PAIRS, "ftpl"),
    ],
)
def test_regret_and_shares_sum_to_reported_bound(learner, actions, theorem):
    game = learner, actions, cb.Table(make_loss_table(actions)), ROUNDS, 2, 7
    report, result = cb.audit(*game), cb.simulate(*game)
    assert report.theorem == theorem
    assert report.bound == pytest.approx(result.bound)
    assert report.regret == pytest.approx(result.regret[:, -1])
    # The theorem's share is the residual after its steps, so it tests their coefficients.
    *steps, theorem_share = report.shares
    c, g = 1.5936, result.tuning.g
    rounded = {
        "exp3": 1 - (1 + (np.e - 1) / 3) / 2,
        "exp3.sharp": 0.5 - np.expm1(c) / c**2 / 3.0884,
    }
    assert theorem_share.values / report.bound == pytest.approx(
        rounded[theorem] if g else 0, abs=1e-9
    )
    assert report.regret + sum(s.values for s in report.shares) == pytest.approx(report.bound)
    for share in steps:
        assert share.step in CLAIMS
        assert share.step in str(report)
        assert share.step not in report.enforced or share.values.min() >= -1e-9


def test_osmd_shares_match_direct_sum():
    table, observed_rounds = make_loss_table(PAIRS), []
    tuning = cb.simulate(
        cb.OSMD(), PAIRS, cb.Table(table), ROUNDS, watch=observed_rounds.append
    ).tuning
    shares = {
        s.step: s.values[0] for s in cb.audit(cb.OSMD(), PAIRS, cb.Table(table), ROUNDS).shares
    }
    x, played = (
        np.exp([r.before["log_x"] for r in observed_rounds]),
        np.array([r.action for r in observed_rounds]),
    )
    best = PAIRS.best_action(table.sum(axis=0))
    martingale_term = ((x - best) * played * table / x - (played - best) * table).sum()
    assert shares["sampling.regret"] == pytest.approx(martingale_term)
    assert shares["osmd.4.mean"] == pytest.approx(tuning.eta / 2 * (1 - played / x).sum())


def test_exp3_shares_match_direct_sum():
    table, observed_rounds = make_loss_table(PAIRS), []
    tuning = cb.simulate(
        cb.Exp3(), PAIRS, cb.Table(table), ROUNDS, watch=observed_rounds.append
    ).tuning
    shares = {
        s.step: s.values[0] for s in cb.audit(cb.Exp3(), PAIRS, cb.Table(table), ROUNDS).shares
    }
    eta, gamma, reach = tuning.eta, tuning.gamma, tuning.eta * tuning.g / tuning.gamma
    weights = np.exp([r.before["log_weights"] for r in observed_rounds])
    squares = np.array([r.after["scores"] for r in observed_rounds]) ** 2
    moment_under_weights = (weights * squares).sum(axis=1) @ (1 / weights.sum(axis=1))
    moment_under_distribution = (
        np.array([r.before["law"] for r in observed_rounds]) * squares
    ).sum()
    kappa = (np.expm1(reach) - reach) / reach**2
    dropped = gamma * np.log(tuning.k) / eta + eta * kappa * (
        moment_under_distribution - (1 - gamma) * moment_under_weights
    )
    assert shares["exp3.sharp.untuned"] == pytest.approx(tuning.m * dropped)


def make_faulty_learner(learner_class, *, player=None, claims=None, before=None, feedback=None):
    """Return a learner that misreports its tuning, or corrupts its state or feedback."""

    class FaultyLearner(learner_class):
        def _tune(self, game):
            tuning = super()._tune(game)
            return replace(tuning, **claims(tuning)) if claims else tuning

        def _player(self, actions, tuning):
            return super()._player(actions, replace(tuning, **player(tuning)) if player else tuning)

        def start(self, *game):
            agent = super().start(*game)
            play = agent.play

            def play_with_faults(losses):
                if before:
                    before(agent)
                return play(feedback(agent.rounds + 1, losses) if feedback else losses)

            agent.play = play_with_faults
            return agent

    return FaultyLearner()


def decay_cumulative_losses(agent):
    """Corrupt FTPL's state by scaling its estimated losses."""
    agent._player.cumulative[:] *= 0.99


@pytest.mark.parametrize(
    ("learner", "step"),
    [
        (make_faulty_learner(cb.OSMD, player=lambda t: {"eta": 1.0001 * t.eta}), "mirror.gaps"),
        (
            make_faulty_learner(cb.OSMD, claims=lambda t: {"eta": 2 * t.eta}),
            "The tuning of osmd.sharp",
        ),
        (make_faulty_learner(cb.OSMD, claims=lambda t: {"bound": 0.99 * t.bound}), "osmd.sharp"),
        (
            make_faulty_learner(cb.Exp3, player=lambda t: {"gamma": t.gamma / 2}),
            "The definition of P",
        ),
        (make_faulty_learner(cb.Exp3, player=lambda t: {"m": 1}), "The definition of Yhat"),
        (
            make_faulty_learner(cb.FTPL, player=lambda t: {"beta": 10 * t.beta}),
            "The definition of Yhat",
        ),
        (make_faulty_learner(cb.FTPL, claims=lambda t: {"beta": t.beta - 1}), "counters.cut"),
        (make_faulty_learner(cb.FTPL, before=decay_cumulative_losses), "ftpl.3.divergence"),
    ],
)
def test_injected_bug_raises_audit_error(learner, step):
    with pytest.raises(cb.AuditError) as failure:
        cb.audit(learner, PAIRS, cb.Table(make_loss_table(PAIRS)), ROUNDS, runs=5)
    assert failure.value.step == step


def test_audit_stops_at_first_violating_round():
    played = []

    def invert_losses_in_round_17(t, losses):
        played.append(t)
        return 1 - losses if t == 17 else losses

    learner = make_faulty_learner(cb.OSMD, feedback=invert_losses_in_round_17)
    with pytest.raises(cb.AuditError, match="The definition of Yhat fails in round 17"):
        cb.audit(learner, PAIRS, cb.Table(make_loss_table(PAIRS)), ROUNDS)
    assert played[-1] == 17


class UnprojectedOSMD(cb.OSMD):
    """OSMD without the projection step, an omission that no duality gap detects."""

    def start(self, *game):
        agent = super().start(*game)
        agent.get_state = lambda: {"log_x": log_x.copy(), "estimate": estimate.copy()}
        log_x, estimate, action = np.log(np.full(4, 0.5)), np.zeros(4), np.array(self.action)

        def play_without_projection(losses):
            estimate[:] = action * losses[0] / np.exp(log_x)
            log_x[:] -= agent.tuning.eta * estimate
            agent.rounds += 1
            return [action]

        agent.play = play_without_projection
        return agent


@pytest.mark.parametrize(
    ("action", "step"), [((1, 1, 0, 0), "The hull"), ((1, 0, 0, 0), "The action set")]
)
def test_infeasible_action_or_iterate_raises_audit_error(action, step, monkeypatch):
    monkeypatch.setattr(UnprojectedOSMD, "action", action, raising=False)
    with pytest.raises(cb.AuditError, match=f"{step} fails in round 1"):
        cb.audit(UnprojectedOSMD(), PAIRS, cb.Table(make_loss_table(PAIRS)), ROUNDS)


def test_horizon_may_exceed_max_terms(monkeypatch):
    monkeypatch.setattr("combband.numerics.evaluation.evaluator.MAX_TERMS", ROUNDS // 2)
    game = cb.OSMD(), PAIRS, cb.Table(make_loss_table(PAIRS)), ROUNDS
    assert cb.audit(*game).regret == pytest.approx(cb.simulate(*game).regret[:, -1])


@pytest.mark.parametrize(
    ("learner", "actions", "message"),
    [
        (cb.Thompson(), PAIRS, "No proved theorem"),
        (cb.FTPL(eta=0.123), PAIRS, "No proved theorem"),
        (cb.OSMD(), cb.MSets(2, 2), "no steps"),
        (cb.Exp3(), cb.MSets(12, 2), "longer horizon"),
        (cb.FTPL(), cb.SpanningTrees(nx.complete_graph(7)), "2,000"),
    ],
)
def test_unsupported_game_raises_value_error(learner, actions, message):
    with pytest.raises(ValueError, match=message):
        cb.audit(learner, actions, cb.Hard(), 5)


def test_smoothed_maximum_matches_definition():
    rows, x = ((1, 1, 0), (1, 0, 1), (0, 1, 1)), [fmpq(-7, 2), fmpq(1, 4), -1]
    with mp.workdps(40):
        evaluate = ActionSetFixture(rows).build_instance().evaluate
        value = float(evaluate(to_term(smoothed_maximum.F_star))(Vector(x)))
        marginals = [
            float(evaluate(to_term(smoothed_maximum.marginal))(Vector(x), i)) for i in (1, 2, 3)
        ]
    point = np.array([float(c) for c in x])
    integrated = integrate_maximum_on_msets(2, point)
    assert [integrated.value, *integrated.marginals] == pytest.approx(
        [value, *marginals], abs=1e-12
    )
    # Four standard errors: an indicator has deviation at most 1/2, and the maximum about 2.
    sampled = SampledMaximum(np.array(rows, float), np.random.default_rng(0))(point)
    assert sampled.marginals == pytest.approx(marginals, abs=2 / np.sqrt(SAMPLE_COUNT))
    assert sampled.value == pytest.approx(value, abs=8 / np.sqrt(SAMPLE_COUNT))
