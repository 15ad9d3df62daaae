"""A Series or DataFrame is matched to the items as the same table in a file is."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import combband as cb

ACTIONS = cb.MSets(3, 1, items=list("abc"))
SERIES = pd.Series({"c": 0.9, "a": 0.1, "b": 0.2}, name="y")
EXPECTED = [0.1, 0.2, 0.9]
ROW = SERIES.to_frame().T
TRIANGLE = nx.Graph(["ab", "ac", "bc"])


def get_means(environment, actions=ACTIONS):
    return environment.stream(actions, 1, np.random.default_rng(0))(0, 1)[1][0].tolist()


@pytest.mark.parametrize(
    ("actions", "point"),
    [
        (ACTIONS, SERIES),
        (ACTIONS, SERIES.astype("Float64")),
        (ACTIONS, ROW),
        (ACTIONS, SERIES.to_frame()),
        (ACTIONS, SERIES.rename_axis("item").reset_index()),
        (ACTIONS, SERIES.to_frame().assign(remark=["new", None, None])),
        (ACTIONS, pd.Series(EXPECTED)),
        (cb.MSets(3, 1), SERIES.set_axis([2, 0, 1])),
        (cb.MSets(3, 1), pd.DataFrame({"item": [2.0, 0.0, 1.0], "y": SERIES.to_numpy()})),
        (cb.MSets(3, 1, items=[10, 20, 30]), SERIES.set_axis([30, 10, 20])),
        (cb.Matchings(1, 3), pd.Series({(0, 2): 0.9, (0, 0): 0.1, (0, 1): 0.2})),
        (cb.SpanningTrees(TRIANGLE), SERIES.set_axis(["c-b", "a-b", "a-c"])),
        (
            cb.SpanningTrees(TRIANGLE),
            pd.DataFrame({"source": [*"caa"], "target": [*"bbc"], "y": SERIES.to_numpy()}),
        ),
    ],
)
def test_point_is_matched_by_label(actions, point):
    expected = cb.project(actions, EXPECTED).x
    assert cb.project(actions, point).x.tolist() == expected.tolist()
    assert (
        cb.project(actions, log_y=point).x.tolist()
        == cb.project(actions, log_y=EXPECTED).x.tolist()
    )
    assert get_means(cb.Bernoulli(point), actions) == EXPECTED


@pytest.mark.parametrize("kind", [cb.Table, cb.Phased])
@pytest.mark.parametrize(
    "frame",
    [
        ROW,
        ROW.assign(date=pd.Timestamp("2026-01-01"), remark="dry"),
        ROW.assign(round=7)[["round", *"cab"]],
    ],
)
def test_frame_matches_its_file(tmp_path, kind, frame):
    frame.to_csv(tmp_path / "losses.csv", index=False)
    assert get_means(kind(frame)) == get_means(kind(tmp_path / "losses.csv")) == EXPECTED


def test_rows_and_function_results_are_matched():
    assert get_means(cb.Phased([SERIES, SERIES.sort_index()])) == EXPECTED
    assert get_means(cb.Function(lambda t, rng: SERIES)) == EXPECTED
    assert get_means(cb.Function(lambda t, rng: [0, 0, 0], lambda t: SERIES)) == EXPECTED


def test_best_action_is_matched():
    identity = pd.DataFrame(np.eye(3), columns=list("abc"))
    oracle = cb.Oracle(3, lambda loss: identity.iloc[np.argmin(loss)][::-1], list("abc"))
    for actions in ACTIONS, cb.Explicit(identity), oracle, cb.Product(ACTIONS):
        assert actions.best_action(SERIES).tolist() == [1, 0, 0]
    paths = cb.Paths(TRIANGLE, "a", "c")
    assert paths.route(paths.best_action(pd.Series({"a-c": 9, "b-c": 1, "a-b": 1}))) == [*"abc"]


def test_explicit_columns_are_matched_to_given_items():
    actions = cb.Explicit(pd.DataFrame({"c": [1], "a": [0], "b": [0]}), items=list("abc"))
    assert actions.fixed.tolist() == [0, 0, 1]


def test_agent_feedback_is_matched():
    agents = [cb.CombUCB().start(ACTIONS, 20) for _ in range(3)]
    expected = agents[0].play([EXPECTED] * 20).tolist()
    assert agents[1].play(pd.concat([ROW] * 20)).tolist() == expected
    for action in expected:
        assert agents[2].select().tolist() == action
        agents[2].update(SERIES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cb.project(ACTIONS, SERIES.set_axis([*"cax"])), "'x' is not one of them"),
        (lambda: cb.project(ACTIONS, SERIES.set_axis([*"caa"])), "'a' is repeated"),
        (lambda: cb.project(cb.MSets(3, 1, items=[5, 6, 7]), SERIES.set_axis([7, 5, 9])), "'9'"),
        (lambda: cb.project(ACTIONS, SERIES.where(SERIES < 0.5)), "must be finite"),
        (
            lambda: cb.project(cb.SpanningTrees(TRIANGLE), SERIES.set_axis(["B-C", "A-B", "A-C"])),
            "'B-C'",
        ),
        (lambda: cb.Table(ROW.assign(d="12ms")), "column 'd'"),
        (lambda: get_means(cb.Table(pd.DataFrame(np.eye(3), index=[*"cab"]))), "transpose"),
    ],
)
def test_mismatch_is_rejected(call, message):
    with pytest.raises(ValueError, match=message):
        call()
