"""Checks on an oracle that a user wrote: each result is compared with earlier results.

They detect a wrong oracle only once two of its results contradict each other.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from combband._utils.typing import FloatArray

_MAX_HISTORY_ENTRIES = 2**15  # rows times d, which bounds the memory and the time of a check
_MIN_HISTORY_ROWS, _MAX_HISTORY_ROWS = 4, 256
_MAX_PROBE_COUNT = 128


def validate_action(result: ArrayLike, length: int, method_name: str) -> FloatArray:
    """Return a copy of `result` as floats, or raise ValueError unless it is a 0/1 vector."""
    try:
        values = np.asarray(result)
        is_one = values == 1
        is_valid = values.shape == (length,) and not np.count_nonzero(values != is_one)
    except ValueError:  # rows of unequal length
        is_valid = False
    if not is_valid or np.ma.is_masked(result):
        raise ValueError(f"{method_name} must return {length} entries of 0 or 1, got {result!r}.")
    return np.array(is_one, float)


def find_constant_items(
    best_action: Callable[[FloatArray], FloatArray], action: FloatArray, max_query_count: int
) -> NDArray[np.bool_] | None:
    """Return the mask of the items on which every action equals `action`.

    Return None if that takes more than `max_query_count` queries; d + 1 always suffice.
    """
    is_constant = np.ones(len(action), bool)
    for _ in range(max_query_count):
        differs = best_action(is_constant * (2.0 * action - 1)) != action
        if not (differs & is_constant).any():
            return is_constant
        is_constant &= ~differs
    return None


def generate_probe_losses(d: int) -> Iterator[FloatArray]:
    """Yield fixed pseudorandom losses, in turn of mixed sign, negative, positive and near -1."""
    rng = np.random.default_rng(0)
    ranges = [(-1024, 1024), (-1024, 0), (1, 1024), (-1024, -512)]
    for index in range(min(_MAX_PROBE_COUNT, _get_history_capacity(d))):
        yield rng.integers(*ranges[index % len(ranges)], d).astype(float)


class OracleHistory:
    """A bounded sample of an oracle's losses and actions: the earliest, and the most recent.

    It has no lock, which Ctrl-C could leave held. The matrices only select candidates, as another
    thread may be overwriting a row; a contradiction is confirmed on the records, which are replaced
    atomically.
    """

    def __init__(self, d: int) -> None:
        capacity = _get_history_capacity(d)
        self._actions, self._losses = np.zeros((2, capacity, d))
        # No action may total less than _thresholds[i] under _losses[i].
        self._thresholds = np.full(capacity, -np.inf)
        self._action_records: dict[int, FloatArray] = {}
        self._loss_records: dict[int, tuple[FloatArray, float]] = {}
        self._action_count = self._loss_count = 0

    def check_result(
        self, loss: FloatArray, action: FloatArray, method_name: str, exact_loss: Sequence[int] = ()
    ) -> None:
        """Record that `action` is best for `loss`, or raise ValueError on a contradiction.

        If `exact_loss` is given, `loss` is a rounded multiple of it, and the comparison is exact.
        """
        d, magnitudes = len(loss), np.abs(loss)
        largest = magnitudes.item(magnitudes.argmax())
        is_small_integer = largest.is_integer() and largest <= 2**50 // d
        has_exact_sums = is_small_integer and not exact_loss and not (loss % 1).any()
        exponent = math.frexp(largest)[1]
        loss = np.ldexp(loss, -exponent)  # in [-1, 1], so that no sum overflows
        # Allow for the rounding of the oracle's sums and of these, and for its underflow.
        rounding = d * 2.0**-50 * float(np.abs(loss).sum()) + math.ldexp(d, -1070 - exponent)
        total = float(loss.dot(action))
        threshold = total if has_exact_sums else total - rounding
        is_known, totals = False, self._actions[: self._action_count].dot(loss)
        rows = (totals <= total + rounding).nonzero()[0]
        exact_total = _compute_exact_loss(exact_loss, action) if exact_loss else 0
        for row in rows.tolist():
            other = self._action_records[row]
            if other.tobytes() == action.tobytes():
                is_known = True
            elif (
                _compute_exact_loss(exact_loss, other) < exact_total
                if exact_loss
                else other @ loss < threshold
            ):
                _raise_suboptimal_action_error(method_name, action, other)
        if not is_known:
            self._add_action(action.copy(), method_name)
        row = self._get_row(count := self._loss_count)
        self._loss_records[row] = loss, threshold
        self._losses[row], self._thresholds[row], self._loss_count = loss, threshold, count + 1

    def _add_action(self, action: FloatArray, method_name: str) -> None:
        rows = (self._losses.dot(action) < self._thresholds).nonzero()[0].tolist()
        records = [self._loss_records[row] for row in rows]
        if records and any(loss @ action < threshold for loss, threshold in records):
            raise ValueError(
                f"{method_name} must return an action of least total loss, for losses of either "
                f"sign. It returned the items {_format_items(action)}, which have less total loss "
                "than the result of an earlier query. Greedy and approximate oracles are not valid."
            )
        row = self._get_row(count := self._action_count)
        self._action_records[row] = self._actions[row] = action
        self._action_count = count + 1

    def _get_row(self, count: int) -> int:
        """The first half of the rows is permanent, and the second is a ring buffer."""
        half = len(self._thresholds) // 2
        return count if count < half else half + count % half


def _get_history_capacity(d: int) -> int:
    return min(max(_MAX_HISTORY_ENTRIES // d, _MIN_HISTORY_ROWS), _MAX_HISTORY_ROWS) // 2 * 2


def _compute_exact_loss(loss: Sequence[int], action: FloatArray) -> int:
    return sum(loss[i] for i in np.flatnonzero(action).tolist())


def _format_items(action: FloatArray) -> str:
    return np.array2string(np.flatnonzero(action), separator=", ", threshold=20)


def _raise_suboptimal_action_error(
    method_name: str, action: FloatArray, better_action: FloatArray
) -> NoReturn:
    raise ValueError(
        f"{method_name} must return an action of least total loss, for losses of either sign. It "
        f"returned the items {_format_items(action)}, but the earlier result "
        f"{_format_items(better_action)} has less. It must minimise, not maximise, and greedy and "
        "approximate oracles are not valid."
    )
