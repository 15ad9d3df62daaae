"""The interface of the reference learners, and the tree of a game's histories.

Nothing here is trusted: a claim's hypotheses are evaluated on the resulting tree.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from math import comb
from typing import Any, NamedTuple

from flint import fmpz_mat

from combband.numerics.evaluation.arithmetic import (
    EvaluationLimitError,
    Value,
    multiply_values,
    sum_values,
)

type ActionRows = tuple[tuple[int, ...], ...]
type Point = tuple[Value, ...]
type LossTable = tuple[Point, ...]  # one row for each round
# A probability, the round's entry in the statement's tables, and the learner's next state.
type Update = tuple[Value, Any, Any]


class Transition(NamedTuple):
    """One possible outcome of a round."""

    probability: Value
    row: int
    record: Any
    state: Any


class ReferenceLearner(NamedTuple):
    """A learner as an initial state, an action distribution and a random state update."""

    initial_state: Any
    compute_distribution: Callable[[Any], Sequence[Value]]  # the probability of each row in a state
    # The arguments are the state, the row played and the observed losses.
    list_updates: Callable[[Any, int, Point], Iterable[Update]]

    def generate_transitions(
        self, rows: ActionRows, state: Any, loss: Point
    ) -> Iterator[Transition]:
        """Yield each transition of nonzero probability from `state` under `loss`."""
        for b, action_probability in enumerate(self.compute_distribution(state)):
            observed_losses = tuple(a and y for a, y in zip(rows[b], loss, strict=True))
            for probability, record, next_state in (
                self.list_updates(state, b, observed_losses) if action_probability else ()
            ):
                if probability:
                    yield Transition(
                        multiply_values((action_probability, probability)), b, record, next_state
                    )


class GameHistory(NamedTuple):
    """One sequence of transitions, with its probability."""

    probability: Value
    transitions: tuple[Transition, ...]
    labels: tuple[int, ...]  # identifies the prefix before each round


def enumerate_histories(
    learner: ReferenceLearner, rows: ActionRows, losses: Sequence[Point], limit: int
) -> list[GameHistory]:
    """Return all histories of nonzero probability; raise EvaluationLimitError past `limit`."""
    histories, labels = [GameHistory(1, (), ())], count(1)
    for loss in losses:
        extended_histories = []
        for prefix, label in zip(histories, labels, strict=False):
            state = prefix.transitions[-1].state if prefix.transitions else learner.initial_state
            extended_histories += [
                GameHistory(
                    multiply_values((prefix.probability, transition.probability)),
                    (*prefix.transitions, transition),
                    (*prefix.labels, label),
                )
                for transition in learner.generate_transitions(rows, state, loss)
            ]
            if len(extended_histories) > limit:
                raise EvaluationLimitError
        histories = extended_histories
    return histories


def compute_dot_product(a: Sequence[Value], x: Sequence[Value]) -> Value:
    """Return the inner product of `a` and `x`."""
    return sum_values(map(multiply_values, zip(a, x, strict=True)))


def compute_mean_action(rows: ActionRows, distribution: Sequence[Value]) -> list[Value]:
    """Return the expected action when `rows` are sampled from `distribution`."""
    columns = zip(*rows, strict=True)
    return [
        sum_values(p for a, p in zip(column, distribution, strict=True) if a) for column in columns
    ]


def find_independent_rows(rows: Sequence[Sequence[int]]) -> list[int]:
    """Return the indices of the first maximal linearly independent subset of `rows`."""
    basis: list[int] = []
    for b in range(len(rows)):
        if fmpz_mat([list(rows[c]) for c in (*basis, b)]).rank() > len(basis):
            basis.append(b)
    return basis


def is_mset_family(rows: ActionRows) -> bool:
    """Return whether `rows` are all the subsets of one size, without duplicates."""
    m = sum(rows[0])
    return all(sum(a) == m for a in rows) and len(rows) == len(set(rows)) == comb(len(rows[0]), m)
