"""User-defined oracles and `ActionSet` subclasses raise if, and only if, they are incorrect."""

import itertools
import pickle
import signal
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import combband as cb

WEIGHTS, CAPACITY = np.array([5, 4, 3, 3, 2, 6]), 9
PAIRS = np.array([row for row in itertools.product((0, 1), repeat=4) if sum(row) == 2])
POINT = [0.9, 0.1, 0.5, 0.7]


def solve_knapsack_greedily(loss):
    action = np.zeros(6)
    for i in np.argsort(loss / WEIGHTS):
        action[i] = loss[i] < 0 and WEIGHTS @ action + WEIGHTS[i] <= CAPACITY
    return action


def find_best_pair(loss):
    return PAIRS[np.argmin(PAIRS @ loss)]


class Pairs(cb.ActionSet):
    """Two of four items. `oracle` replaces best_action, and keywords replace attributes."""

    def __init__(self, oracle=find_best_pair, **attributes):
        self.oracle, self.d, self.m, self.items = oracle, 4, 2, range(4)
        self.free, self.fixed = np.arange(4), np.zeros(4)
        vars(self).update(attributes)

    def count(self):
        return 6

    def best_action(self, loss):
        return self.oracle(np.asarray(loss))

    def exact_best(self, cost):
        return PAIRS[np.argmin(PAIRS.astype(object) @ np.array(cost, object))]


WRONG_ORACLES = {
    "maximises": lambda loss: PAIRS[np.argmax(PAIRS @ loss)],
    "ignores the sign": lambda loss: find_best_pair(np.abs(loss)),
    "rounds the loss": lambda loss: find_best_pair(np.rint(3 * loss / (np.abs(loss).max() or 1))),
    "second best": lambda loss: PAIRS[np.argsort(PAIRS @ loss)[1]],
    "random": lambda loss, rng=np.random.default_rng(0): rng.choice(PAIRS),  # noqa: B008
    "entry 2": lambda loss: 2 * find_best_pair(loss),
    "fractional": lambda loss: np.full(4, 0.5),
    "NaN": lambda loss: np.full(4, np.nan),
    "too short": lambda loss: find_best_pair(loss)[:3],
    "matrix": lambda loss: find_best_pair(loss).reshape(2, 2),
    "None": lambda loss: None,
}
CONSTRUCTORS = {"Oracle": lambda oracle: cb.Oracle(4, oracle), "subclass": Pairs}


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
@pytest.mark.parametrize("oracle", WRONG_ORACLES)
def test_wrong_oracle_is_rejected_on_construction(oracle, constructor):
    with pytest.raises(ValueError, match="best_action"):
        CONSTRUCTORS[constructor](WRONG_ORACLES[oracle])


@pytest.mark.parametrize(
    ("d", "oracle"), [(3, lambda loss: np.eye(3)[np.argmax(loss)]), (6, solve_knapsack_greedily)]
)
def test_maximising_and_greedy_oracles_are_rejected(d, oracle):
    with pytest.raises(ValueError, match=r"best_action.*loss"):
        cb.Oracle(d, oracle)


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
@pytest.mark.parametrize("learner", [None, cb.OSMD(), cb.FTPL(), cb.Exp3()], ids=str)
def test_oracle_that_becomes_wrong_is_rejected_in_use(constructor, learner):
    signs = [1]
    actions = CONSTRUCTORS[constructor](lambda loss: find_best_pair(signs[0] * loss))
    signs[0] = -1
    with pytest.raises(ValueError, match=r"best_action.*loss"):  # noqa: PT012
        if learner is None:
            cb.project(actions, POINT)
        else:
            cb.simulate(learner, actions, cb.Table(np.tile(POINT, (5, 1))), 5)


def test_certify_rejects_exact_best_that_rounds_costs():
    class RoundedPairs(Pairs):
        def exact_best(self, cost):
            return find_best_pair(np.array([float(c) for c in cost]))

    actions = RoundedPairs()
    with pytest.raises(ValueError, match="exact_best"):
        actions.exact_best([10**40 + c for c in (0, 1, 2, 3)])
    with pytest.raises(ValueError, match="exact_best"):
        cb.project(actions, [0.6, 0.3, 0.5, 0.7]).certify()


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"d": 5}, r"Pairs\.items"),
        ({"m": 1}, r"\bm\b.*1"),
        ({"m": 3}, r"Pairs\.m"),
        ({"m": 2.5}, r"2\.5"),
        ({"free": np.array([0, 1, 2, 4])}, r"Pairs\.free"),
        ({"free": np.array([0, 1, 1, 2])}, r"Pairs\.free"),
        ({"free": np.ones(4, bool)}, r"Pairs\.free"),
        ({"free": np.arange(3)}, "index 3.*free"),
        ({"fixed": np.ones(4)}, r"Pairs\.fixed"),
        ({"fixed": np.zeros(3)}, r"Pairs\.fixed"),
    ],
)
def test_inconsistent_attributes_are_rejected(attributes, message):
    with pytest.raises(ValueError, match=message):
        Pairs(**attributes)


def test_constant_item_in_free_is_rejected():
    class MisdeclaredFreePairs(Pairs):
        def exact_best(self, cost):
            return np.eye(4)[np.argmin(cost[:3])]

        best_action = exact_best

    with pytest.raises(ValueError, match=r"free.*index 3"):
        MisdeclaredFreePairs(m=1)


def test_subclass_may_transform_result_of_parent_oracle():
    class ComplementMSets(cb.MSets):
        def best_action(self, loss):
            return 1 - super().best_action(-np.asarray(loss))

    assert ComplementMSets(4, 2).best_action(POINT).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("constructor", CONSTRUCTORS)
def test_correct_oracle_is_accepted_at_every_scale(constructor):
    actions = pickle.loads(pickle.dumps(CONSTRUCTORS[constructor](find_best_pair)))
    rng = np.random.default_rng(0)
    for scale in np.repeat([5e-324, 1e-300, 0.1, 1, 2.0**51, 1e300], 200):
        loss = scale * rng.integers(-3, 4, 4)
        expected_total = sum(map(Fraction, sorted(loss)[:2]))
        assert float(expected_total) == pytest.approx(actions.best_action(loss) @ loss, 1e-15, 0)
    lower = np.array(cb.project(actions, POINT).certify().lower, float)
    assert_allclose(lower, cb.project(cb.MSets(4, 2), POINT).x, 1e-11)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("potential", ["log_barrier", "tsallis"])
def test_warm_start_matches_explicit_set_on_extreme_points(potential):
    rows = np.array([np.ravel(chosen) for chosen in itertools.permutations(np.eye(4), 3)])
    actions = cb.Oracle(12, lambda loss: rows[np.argmin(rows @ loss)])
    log_y = -np.array([115, 115, 345, 345, 115, 115, 575, 345, 115, 700, 575, 345.0])
    start, rng = cb.project(actions, np.ones(12)), np.random.default_rng(0)
    for y in np.exp([log_y, rng.permutation(log_y), rng.permutation(log_y)]):
        expected = cb.project(cb.Explicit(rows), y, potential=potential).certify(15).lower
        x = cb.project(actions, y, potential=potential, start=start).x
        assert_allclose(x, np.array(expected, float), 1e-11, 1e-311)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("learner", [None, cb.FTPL()], ids=str)
def test_interrupt_raises_keyboard_interrupt(learner):
    actions = cb.Oracle(12, lambda loss: np.argsort(np.argsort(loss)) < 4)
    rng = np.random.default_rng(0)

    def run_operation():
        if learner is None:
            cb.project(actions, log_y=5 * rng.normal(size=12))
        else:
            learner.start(actions, 50).play(rng.random((50, 12)))

    def run_until_interrupted():
        signal.setitimer(signal.ITIMER_VIRTUAL, 1e-3, 0.5)  # repeats: finalisers ignore exceptions
        try:
            while True:
                run_operation()
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    run_operation()
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(100):
            with pytest.raises(KeyboardInterrupt):
                run_until_interrupted()
    finally:
        signal.signal(signal.SIGVTALRM, previous_handler)


@pytest.mark.parametrize(
    "construct",
    [
        lambda: cb.Matchings(10**5, 10**5),
        lambda: cb.Matchings(1, 10**8),
        lambda: cb.MSets(10**12, 1),
        lambda: cb.AtMost(10**30, 1),
        lambda: cb.Oracle(10**12, lambda loss: loss < 0),
        lambda: cb.Constrained(10**9, lambda a: []),
        lambda: cb.Product(*[cb.MSets(10**6, 1)] * 1000),
    ],
)
def test_oversized_family_is_rejected_with_the_limit(construct):
    with pytest.raises(ValueError, match=r"d=[\d,]+.*limit.* [\d,]+"):
        construct()
