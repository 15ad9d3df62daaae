"""When an environment's losses are requested, and how they are validated."""

import numpy as np
import pandas as pd
import pytest

import combband as cb

ACTIONS = cb.MSets(4, 2)


class CustomEnvironment(cb.Environment):
    def __init__(self, read_block):
        self.read_block = read_block

    def stream(self, actions, horizon, rng):
        return self.read_block


def make_custom_environment(get_losses):
    def read_block(start, stop):
        losses = np.array([get_losses(t, None) for t in range(start + 1, stop + 1)])
        return losses, losses

    return CustomEnvironment(read_block)


@pytest.mark.parametrize("make_environment", [cb.Function, make_custom_environment])
@pytest.mark.parametrize("learner", [cb.CombUCB(), cb.OSMD(), cb.Exp3()], ids=repr)
def test_adversary_observes_previous_action(learner, make_environment):
    actions = [np.zeros(4)]
    environment = make_environment(lambda t, rng: actions[-1])
    result = cb.simulate(
        learner, ACTIONS, environment, 30, watch=lambda event: actions.append(event.action)
    )
    losses, played = np.array(actions[:-1]), np.array(actions[1:])
    expected = (losses * played).sum() - np.sort(losses.sum(axis=0))[:2].sum()
    assert losses.sum() == 29 * 2
    assert result.regret[0, -1] == expected


@pytest.mark.parametrize("make_environment", [cb.Function, make_custom_environment])
def test_losses_are_requested_once_after_previous_callback(make_environment):
    class Log(list):  # false until it has an entry
        def __call__(self, event):
            calls.append(("watch", event.t))

    def get_losses(t, rng):
        calls.append(("losses", t))
        return np.zeros(4)

    calls = []
    cb.simulate(cb.OSMD(), ACTIONS, make_environment(get_losses), 3, runs=2, watch=Log())
    assert calls == 2 * [(name, t) for t in (1, 2, 3) for name in ("losses", "watch")]


def test_watch_may_overwrite_the_array_that_the_stream_returned():
    row, events = np.zeros((1, 4)), []

    def record_round(event):
        events.append(event)
        row[0] = event.action

    environment = CustomEnvironment(lambda start, stop: (row, row))
    result = cb.simulate(cb.OSMD(), ACTIONS, environment, 30, watch=record_round)
    best_loss = np.sort(sum(event.losses for event in events))[:2].sum()
    assert result.regret[0, -1] == sum(event.action @ event.losses for event in events) - best_loss


def test_means_are_requested_with_the_losses_of_their_round():
    state = np.zeros(4)

    def get_losses(t, rng):
        state[:] = rng.random(4)
        return state

    with_means, without_means = cb.Function(get_losses, lambda t: state), cb.Function(get_losses)
    actual, expected = (cb.simulate(cb.OSMD(), ACTIONS, e, 20) for e in (with_means, without_means))
    assert np.array_equal(actual.regret, expected.regret)


def test_audit_of_stateful_environment_matches_simulate():
    def make_environment():
        rows = iter([[0, 0, 1, 1]] * 20 + [[1, 1, 0, 0]] * 20)
        return cb.Function(lambda t, rng: next(rows))

    expected = cb.simulate(cb.OSMD(), ACTIONS, make_environment(), 20).regret[:, -1]
    assert cb.audit(cb.OSMD(), ACTIONS, make_environment(), 20).regret == pytest.approx(expected)


VALID = np.full((5, 4), 0.5)
INVALID = [
    (VALID[:, :3], r"shape \(5, 4\).* got \(5, 3\)"),
    (np.zeros((5, 6)), r"got \(5, 6\)"),
    (VALID[:2], r"got \(2, 4\)"),
    (np.zeros((6, 4)), r"got \(6, 4\)"),
    (VALID[:0], r"got \(0, 4\)"),
    (VALID[0], r"got \(4,\)"),
    (VALID.T, r"got \(4, 5\)"),
    (None, r"got \(\)"),
    (VALID * np.nan, "got nan"),
    (VALID * np.inf, "got inf"),
    (VALID + 1, "got 1.5"),
    (-VALID, "got -0.5"),
    (VALID + 0j, "real numbers"),
    (VALID.astype(str), "real numbers"),
    (np.ma.masked_equal(VALID, 0.5), "masked"),
    ([[0.5] * 4, [0.5]], "equal length"),
]


@pytest.mark.parametrize("name", ["losses", "means"])
@pytest.mark.parametrize(("values", "message"), INVALID)
def test_invalid_block_is_rejected(name, values, message):
    block = (values, VALID) if name == "losses" else (VALID, values)
    with pytest.raises(
        ValueError, match=f"The {name} from CustomEnvironment.stream .*1 to 5.*{message}"
    ):
        cb.simulate(cb.OSMD(), ACTIONS, CustomEnvironment(lambda start, stop: block), 5)


@pytest.mark.parametrize("watch", [None, lambda event: None])
@pytest.mark.parametrize(
    ("stream", "message"),
    [
        (None, "must return a function"),
        (lambda start, stop: VALID[start:stop], "must be a pair"),
        (lambda start, stop: (VALID[start:stop], VALID[:1, :1]), r"means .* got \(1, 1\)"),
        (cb.Bernoulli([0.5] * 3).stream(cb.MSets(3, 1), 5, np.random.default_rng(0)), r"\(1, 3\)"),
    ],
)
def test_invalid_stream_is_rejected(stream, message, watch):
    with pytest.raises(ValueError, match=message):
        cb.simulate(cb.OSMD(), ACTIONS, CustomEnvironment(stream), 5, watch=watch)


@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, np.ndarray.tolist, np.float32, np.int64, np.bool_],
)
def test_stream_of_any_real_dtype_matches_table(convert):
    table = np.random.default_rng(0).integers(2, size=(5, 4)).astype(float)
    environment = CustomEnvironment(lambda start, stop: (convert(table), convert(table)))
    actual, expected = (
        cb.simulate(cb.OSMD(), ACTIONS, e, 5) for e in (environment, cb.Table(table))
    )
    assert np.array_equal(actual.regret, expected.regret)


@pytest.mark.parametrize("watch", [None, lambda event: None])
@pytest.mark.parametrize("has_separate_means", [False, True])
def test_dataframe_from_stream_is_matched_by_label(watch, has_separate_means):
    actions, table = cb.MSets(4, 2, items="abcd"), np.random.default_rng(0).random((30, 4))
    frame = pd.DataFrame(table, columns=list("abcd"))

    def read_block(start, stop):
        losses = frame[list("cadb")][start:stop]
        return losses, losses[list("dcba")] if has_separate_means else losses

    actual = cb.simulate(cb.OSMD(), actions, CustomEnvironment(read_block), 30, watch=watch)
    assert np.array_equal(
        actual.regret, cb.simulate(cb.OSMD(), actions, cb.Table(table), 30).regret
    )


def test_dataframe_with_unknown_label_is_rejected():
    frame = pd.DataFrame(np.full((5, 4), 0.5), columns=list("abcz"))
    environment = CustomEnvironment(lambda start, stop: (frame, frame))
    with pytest.raises(ValueError, match="do not match the items"):
        cb.simulate(cb.OSMD(), cb.MSets(4, 2, items="abcd"), environment, 5)
