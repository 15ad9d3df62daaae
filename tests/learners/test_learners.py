"""Every learner on every family, through both agent interfaces, and on the smallest games."""

import pickle

import networkx as nx
import numpy as np
import pytest
import sympy

import combband as cb
from combband.experiments.published import grid_paths
from combband.potentials import resolve_potential

LEARNERS = [cb.Exp3(), cb.OSMD(), cb.FTPL(), cb.FTRL(), cb.CombUCB(), cb.Thompson()]
FAMILIES = {
    "msets": lambda: cb.MSets(5, 2),
    "m is 1": lambda: cb.MSets(2, 1),
    "at most": lambda: cb.AtMost(4, 2),
    "cube": lambda: cb.AtMost(3, 3),
    "unused and fixed items": lambda: cb.Explicit([[0, 1, 1, 0], [0, 1, 0, 1], [0, 1, 1, 1]]),
    "paths": lambda: grid_paths(2),
    "matchings": lambda: cb.Matchings(2, 3),
    "trees": lambda: cb.SpanningTrees(nx.complete_graph(4)),
    "product": lambda: cb.Product(cb.MSets(2, 1), cb.MSets(2, 2), cb.MSets(3, 2)),
    "oracle": lambda: cb.Oracle(4, lambda loss: np.argsort(np.argsort(loss)) < 2),
    "constrained": lambda: cb.Constrained(3, lambda a: [np.array([1, 2, 2]) @ a == 3]),
}
parametrize_learners = pytest.mark.parametrize("learner", LEARNERS, ids=lambda l: type(l).__name__)


@parametrize_learners
@pytest.mark.parametrize("family", FAMILIES)
def test_play_and_select_return_the_same_feasible_actions_and_reduce_loss(learner, family):
    actions, n = FAMILIES[family](), 1000
    rng = np.random.default_rng(0)
    best = actions.best_action(rng.normal(size=actions.d))
    losses = 1.0 * (rng.random((n, actions.d)) < 0.9 - 0.9 * best)
    played = learner.start(actions, n, seed=1).play(losses)
    agent = learner.start(actions, n, seed=1)
    for y, expected in zip(losses[:100], played, strict=False):
        action = agent.select()
        assert np.array_equal(action, expected)
        agent.update(action @ y if learner.bandit else np.where(action, y, np.nan))
    rows = actions.listed(100)
    assert set(map(tuple, played)) <= set(map(tuple, rows))
    totals = rows @ losses[-300:].mean(axis=0)
    final_mean_loss = (played * losses)[-300:].sum(axis=1).mean()
    assert final_mean_loss - totals.min() < (totals.mean() - totals.min()) / 2


@parametrize_learners
def test_single_action_set_has_zero_regret(learner):
    for actions in cb.MSets(3, 3), cb.Explicit([[0, 1, 0]]), cb.Explicit([[0, 0, 0]]):
        result = cb.simulate(learner, actions, cb.Bernoulli([0.2, 0.5, 0.9]), 5)
        assert not result.regret.any()
        assert result.bound == 0
        agent = learner.start(actions, 5)
        action = agent.select()
        agent.update(action.sum() if learner.bandit else action)
        assert np.array_equal(action, actions.fixed)


@parametrize_learners
def test_single_round_has_the_expected_regret(learner):
    result = cb.simulate(learner, cb.MSets(3, 1), cb.Table([[0, 1, 1]]), 1, runs=40)
    assert result.rounds.tolist() == [1]
    assert set(result.regret.ravel()) <= {0, 1}
    if isinstance(learner, cb.FTRL | cb.CombUCB | cb.Thompson):
        assert result.bound is None
    else:
        assert result.regret.mean() <= result.bound
    # The first action is uniform by symmetry, except that CombUCB breaks ties deterministically.
    if isinstance(learner, cb.CombUCB):
        first_action = learner.start(cb.MSets(3, 1), 1).select()
        assert (result.regret == first_action @ [0, 1, 1]).all()
    else:
        assert result.regret.mean() == pytest.approx(2 / 3, abs=3 * np.sqrt(2 / 9 / 40))


def test_small_integer_program_is_enumerated_only_for_a_long_horizon():
    program = FAMILIES["constrained"]()
    assert cb.CombUCB().start(program, 1).actions is program
    assert isinstance(cb.CombUCB().start(program, 100).actions, cb.Explicit)


def test_osmd_on_an_unenumerated_integer_program_matches_the_explicit_set():
    weights = np.array([1, 2, 3, 4])
    program = cb.Constrained(4, lambda a: [weights @ a <= 5])
    rows, records = cb.Explicit(program.listed(20)), []
    cb.simulate(cb.OSMD(), program, cb.Table(np.ones((3, 4))), 3, watch=records.append)
    for record in records:
        expected = cb.project(
            rows, log_y=record.before["log_x"] - record.tuning.eta * record.estimate
        )
        assert record.after["log_x"] == pytest.approx(expected.log_x, abs=1e-10)


@parametrize_learners
def test_learner_round_trips_through_pickle(learner):
    assert pickle.loads(pickle.dumps(learner)) == learner


def test_agent_rejects_invalid_calls_and_remains_usable():
    agent = cb.OSMD().start(cb.MSets(3, 2), 10)
    with pytest.raises(ValueError, match=r"select\(\) is due"):
        agent.update(np.zeros(3))
    action = agent.select()
    with pytest.raises(ValueError, match=r"update\(\) is due"):
        agent.select()
    for invalid_loss in 1.5, -0.1, np.nan:
        with pytest.raises(ValueError, match=r"\[0, 1\].*\(loss - low\) / \(high - low\)"):
            agent.update(action * invalid_loss)
    with pytest.raises(ValueError, match="each of the 3 items"):
        agent.update(0.5)
    agent.update(action)
    assert agent.rounds == 1


def test_exp3_rejects_non_scalar_or_out_of_range_feedback():
    agent = cb.Exp3().start(cb.MSets(3, 2), 10)
    action = agent.select()
    with pytest.raises(ValueError, match="one number"):
        agent.update(action)
    with pytest.raises(ValueError, match=r"\[0, 2\].*high - low"):
        agent.update(2.5)


@pytest.mark.parametrize(
    "construct",
    [
        lambda: cb.OSMD(eta=0),
        lambda: cb.OSMD(eta="0.1"),
        lambda: cb.OSMD("entropy"),
        lambda: cb.OSMD(tuning="sharpest"),
        lambda: cb.FTPL(beta=2.5),
        lambda: cb.FTPL(counters="own"),
        lambda: cb.Exp3(gamma=2),
        lambda: cb.FTRL(eta=np.inf),
        lambda: cb.CombUCB(None),
        lambda: cb.Thompson(0),
        lambda: cb.OSMD().start([[1, 0]], 5),
        lambda: cb.OSMD().start(cb.MSets(2, 1), 0),
        lambda: cb.OSMD().start(cb.MSets(2, 1), 5, seed=-1),
    ],
)
def test_invalid_parameters_are_rejected(construct):
    with pytest.raises((ValueError, TypeError), match="must"):
        construct()


def test_potential_may_be_given_as_text():
    x = sympy.Symbol("x")
    assert resolve_potential("x*log(x) + x^2") is resolve_potential(x * sympy.log(x) + x**2)
    assert resolve_potential("hybrid:0.5") is cb.hybrid(0.5)
    actions, events = cb.MSets(3, 1), []
    cb.simulate(
        cb.FTRL("-2*sqrt(x)", 1), actions, cb.Table(np.ones((20, 3))), 20, watch=events.append
    )
    for event in events:  # at the minimiser, f'(x) + Lhat / sqrt(t + 1) is constant
        slopes = -np.exp(-event.after["log_x"] / 2)
        assert np.ptp(slopes + event.after["cumulative"] / np.sqrt(event.t + 1)) < 1e-8
    for invalid_text in "negentropi", "x + y", "__import__('os').getcwd() + x", "-x^2":
        with pytest.raises(ValueError, match="potential"):
            cb.OSMD(invalid_text)
