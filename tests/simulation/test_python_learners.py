"""Plain-Python learners and adaptive adversaries in `simulate`."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import combband as cb

ACTIONS, MEANS = cb.MSets(4, 2, items="abcd"), [0.2, 0.4, 0.6, 0.9]


class Scripted:
    """Plays the given actions in turn, and records its feedback."""

    def __init__(self, *results, feedback="semi-bandit"):
        self.results, self.feedback, self.observations = results, feedback, []

    def start(self, actions, horizon, seed=0):
        return self

    def select(self):
        return self.results[len(self.observations) % len(self.results)]

    def update(self, feedback):
        self.observations.append(feedback)


class Wrapper:
    def __init__(self, learner):
        self.learner = learner

    def start(self, actions, horizon, seed=0):
        np.random.RandomState(seed)  # accepts only 32 bits
        return self.learner.start(actions, horizon, seed)


def repeat_last_action(t, past_actions, rng):
    return past_actions[-1] if t > 1 else rng.random(4)


@pytest.mark.parametrize(
    "environment",
    [cb.Bernoulli(MEANS), cb.Hard(), cb.Adaptive(repeat_last_action)],
    ids=lambda environment: type(environment).__name__,
)
def test_deterministic_learner_has_the_same_regret_in_python_as_compiled(environment):
    arguments = ACTIONS, environment, 300, 3, 7
    result = cb.simulate(Wrapper(cb.CombUCB()), *arguments)
    assert np.array_equal(result.regret, cb.simulate(cb.CombUCB(), *arguments).regret)
    assert (result.bound, result.theorem) == (None, None)


def test_documented_learner_converges_to_the_best_action():
    page = (Path(__file__).parents[2] / "docs" / "learners.md").read_text("utf-8")
    namespace = {}
    exec(re.search(r"## Your own learner.*?```python\n(.*?)```", page, re.DOTALL)[1], namespace)
    assert 0 < namespace["r"].regret[0, -1] < 200  # uniform actions have a regret of 1,000


def test_result_is_independent_of_worker_count():
    class RandomLearner:
        def start(self, actions, horizon, seed=0):
            rng = np.random.default_rng(seed)  # workers cannot import this module's classes
            return SimpleNamespace(select=lambda: rng.permuted([1, 1, 0, 0]), update=lambda _: None)

    arguments = RandomLearner(), ACTIONS, cb.Table(np.tile(MEANS, (50, 1))), 50, 3
    regret = cb.simulate(*arguments).regret
    assert np.array_equal(cb.simulate(*arguments, jobs=2).regret, regret)
    assert len(np.unique(regret, axis=0)) == 3


@pytest.mark.parametrize("feedback", ["semi-bandit", "bandit", "full"])
def test_learner_receives_only_its_feedback(feedback):
    losses, action = np.random.default_rng(0).random((5, 4)), np.array([1, 0, 0, 1])
    learner = Scripted(action, feedback=feedback)
    cb.simulate(learner, ACTIONS, cb.Table(losses), 5)
    expected = {"semi-bandit": losses * action, "bandit": losses @ action, "full": losses}[feedback]
    assert np.array(learner.observations) == pytest.approx(expected)
    assert all(getattr(value, "base", None) is None for value in learner.observations)


def test_modifying_the_feedback_or_the_action_does_not_change_the_regret():
    class Overwriter(Scripted):
        def select(self):
            self.action = np.array([0.0, 0.0, 1.0, 1.0])
            return self.action

        def update(self, feedback):
            feedback[:] = self.action[:] = 0

    result = cb.simulate(Overwriter(feedback="full"), ACTIONS, cb.Table([MEANS] * 10), 10)
    assert result.regret[0, -1] == pytest.approx(9)


@pytest.mark.parametrize(
    "action",
    [
        [0, 1, 0, 1],
        (False, True, False, True),
        list(np.array([0, 1, 0, 1], bool)),
        np.array([0, 1, 0, 1], bool),
        np.array([1, 0, 1, 0], np.float32)[::-1],
        pd.Series({"d": 1, "b": 1, "a": 0, "c": 0}),
    ],
)
def test_action_may_be_any_array_like(action):
    assert cb.simulate(Scripted(action), ACTIONS, cb.Bernoulli(MEANS), 10).regret[
        0, -1
    ] == pytest.approx(7)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([1, 1, 1, 0], r"3 ones are at the indices \[0 1 2\]"),
        (np.full(4, 0.5), "index 0 is 0.5"),
        ([0, 3], r"shape \(2,\)"),
        (np.ones(1), r"shape \(1,\)"),
        (None, "got None"),
        (["1", "1", "0", "0"], "real numbers"),
        (np.array([1, 1, 1j, 0]), "real numbers"),
    ],
)
def test_invalid_action_names_its_round_and_gets_no_feedback(action, message):
    learner = Scripted(*9000 * [[1, 1, 0, 0]], action)
    with pytest.raises(ValueError, match=f"round 9001.*{message}"):
        cb.simulate(learner, ACTIONS, cb.Bernoulli(MEANS), 10_000)
    assert len(learner.observations) == 9000


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (Scripted, r"such as Scripted\(\)"),
        ("OSMD", "the method start"),
        (Scripted(feedback="semibandit"), "Scripted.feedback must be one of"),
        (type("NoAgent", (), {"start": lambda *_: None})(), "NoAgent.start must return"),
    ],
)
def test_invalid_learner_is_rejected(learner, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cb.simulate(learner, ACTIONS, cb.Bernoulli(MEANS), 5)


@pytest.mark.parametrize("learner", [cb.OSMD(), Wrapper(cb.OSMD())], ids=["compiled", "python"])
def test_adaptive_losses_depend_on_exactly_the_earlier_actions(learner):
    histories, events = [], []

    def get_losses(t, past_actions, rng):
        histories.append(past_actions)
        return repeat_last_action(t, past_actions, rng)

    result = cb.simulate(learner, ACTIONS, cb.Adaptive(get_losses), 37, watch=events.append)
    played, losses = np.array([[event.action, event.losses] for event in events]).swapaxes(0, 1)
    assert [history.tolist() for history in histories] == [played[:t].tolist() for t in range(37)]
    assert not any(history.flags.writeable for history in histories)
    best_loss = (ACTIONS.listed(6) @ losses.sum(axis=0)).min()
    assert result.regret[0, -1] == pytest.approx((played * losses).sum() - best_loss)
    assert (result.bound, result.theorem, events[0].tuning.bound) == (None, None, None)
    assert "log_x" in events[0].after
    unwatched = cb.simulate(learner, ACTIONS, cb.Adaptive(repeat_last_action), 37)
    assert np.array_equal(unwatched.regret, result.regret)


def test_adaptive_losses_are_validated_and_cannot_be_audited():
    adversary = cb.Adaptive(lambda t, past_actions, rng: [0, 0, 0, t / 2])
    with pytest.raises(ValueError, match=r"round 3 must lie in \[0, 1\]"):
        cb.simulate(cb.OSMD(), ACTIONS, adversary, 5)
    with pytest.raises(ValueError, match="cannot be audited"):
        cb.audit(cb.OSMD(), ACTIONS, adversary, 5)
