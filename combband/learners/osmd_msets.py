"""Entropic OSMD on m-sets, where a step changes the played items and rescales all the others.

A round works on a short array of `entries`. The items are partitioned into rows of eight. A row
with a total above 1/2 has an entry for each item. Any other row is pooled into one entry, its
total, and drawing that entry plays one of its items in proportion to x. So each item is played with
probability x_i, and there are at most d / 8 + 16 m entries. A pool's items are rescaled only when
the rows are regrouped.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal, jit_no_refcount, jit_reassociate
from combband._jit.simd import VECTOR_WIDTH
from combband._utils.typing import BitArray, FloatArray, Index32Array, IndexArray
from combband.sets.msets import MSets
from combband.solvers.msets.capped_simplex import project_msets_entropic
from combband.solvers.sampling.splitmix64 import draw_initial_counter, generate_uniform
from combband.solvers.sampling.systematic import sample_systematic

_MAX_SCALE = 2.0  # the maximum rescaling that keeps a pool's total at most 1
_UNDERFLOW_THRESHOLD = 1e-280  # below this, log x is stored instead of x
_UNDERFLOW_STEP = 500.0  # a played x is over 2^-106, so only a larger step can make it underflow
_MAX_SERIES_STEP = 0.25  # up to this step, the series of exp is accurate to rounding error
_EXP_COEFFICIENTS = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_SINGLE_COUNT, _ENTRY_COUNT, _PLAYED_COUNT, _UPDATED_COUNT = range(4)


class MSetsOSMDPlayer(NamedTuple):
    """The state of `OSMD` with negentropy on m-sets."""

    m: int
    at_most: bool
    eta: float
    d: int
    x: FloatArray  # of a pooled item, to be multiplied by `pending_scale`; padded to whole rows
    log_x: FloatArray  # the same, for a tiny item
    pending_scale: FloatArray  # the rescaling since the rows were grouped
    entries: FloatArray  # the single items, and then the pools
    first_items: Index32Array  # each entry's first item
    counts: IndexArray
    drawn: Index32Array  # the indices of this round's entries
    played: Index32Array  # their items
    losses: FloatArray  # their losses
    updated_items: Index32Array  # the last round's items with a positive loss
    estimates: FloatArray  # their Yhat
    decays: FloatArray  # their exp(-eta Yhat)

    @jit_no_refcount
    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Sample an action whose mean is x."""
        for i in range(len(action)):
            action[i] = 0
        for j in range(sample_items(self, rng)):
            action[self.played[j]] = 1

    @jit_no_refcount
    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Take a mirror step on the losses of the played items, and project."""
        for j in range(self.counts[_PLAYED_COUNT]):
            self.losses[j] = losses[self.played[j]]
        apply_mirror_step(self)
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate, and log x with the pending rescaling applied."""
        x, log_x, estimate = self.x.copy(), self.log_x.copy(), np.zeros(self.d)
        _apply_pending_scale(
            x,
            log_x,
            self.pending_scale[0],
            self.entries[: self.counts[_SINGLE_COUNT]],
            self.first_items,
            np.True_,
        )
        updated_items = slice(self.counts[_UPDATED_COUNT])
        estimate[self.updated_items[updated_items]] = self.estimates[updated_items]
        return {"estimate": estimate, "log_x": log_x[: self.d]}


def make_msets_player(actions: MSets, eta: float) -> MSetsOSMDPlayer:
    """Return the state before the first round, at the minimiser of negentropy."""
    size = -(-actions.d // VECTOR_WIDTH) * VECTOR_WIDTH
    x, log_x, entries, losses, estimates, decays = np.zeros((6, size))
    first_items, drawn, played, updated_items = np.zeros((4, size), np.uint32)
    log_x[actions.d :], counts = -math.inf, np.zeros(4, np.int64)
    _project_iterate(x, log_x, actions.d, actions.m, actions.at_most)
    _group_rows(x, entries, first_items, counts)
    return MSetsOSMDPlayer(
        *(actions.m, actions.at_most, eta, actions.d, x, log_x, np.ones(1), entries, first_items),
        *(counts, drawn, played, losses, updated_items, estimates, decays),
    )


@jit_no_refcount
def sample_items(player: MSetsOSMDPlayer, rng: np.random.Generator) -> int:
    """Write this round's items to `player.played`, and return their number."""
    x, drawn, played, first_items = player.x, player.drawn, player.played, player.first_items
    rng_counter, entries = draw_initial_counter(rng), player.entries[: player.counts[_ENTRY_COUNT]]
    for attempt in range(1, 65):
        count = sample_systematic(entries, generate_uniform(rng_counter - attempt), drawn)
        if count == player.m or (player.at_most and count < player.m):  # true up to rounding
            break
    else:
        raise ArithmeticError("The iterate has left the hull of the m-sets.")
    for j in range(count):
        played[j] = first_items[drawn[j]]
    single_count = player.counts[_SINGLE_COUNT]
    for j in range(count - 1, -1, -1):  # the pools come last
        if drawn[j] < single_count:
            break
        first = item = np.uint64(played[j])
        threshold, partial_sum = generate_uniform(rng_counter + j) * _sum_row(x, first), 0.0
        for k in range(VECTOR_WIDTH - 1):
            partial_sum += x[first + np.uint64(k)]
            item += np.uint64(partial_sum <= threshold)
        played[j] = item
    player.counts[_PLAYED_COUNT] = count
    return count


@jit_no_refcount
def apply_mirror_step(player: MSetsOSMDPlayer) -> None:
    """Take a mirror step on `player.losses`, the losses of the played items, and project."""
    x, log_x, entries, counts = player.x, player.log_x, player.entries, player.counts
    drawn, played, losses, updated_items = (
        player.drawn,
        player.played,
        player.losses,
        player.updated_items,
    )
    estimates, decays, eta = player.estimates, player.decays, player.eta
    updated_count, pending_scale, single_count = (
        np.uint64(0),
        player.pending_scale[0],
        counts[_SINGLE_COUNT],
    )
    for j in range(counts[_PLAYED_COUNT]):
        updated_items[updated_count] = j  # temporarily, its index in `played`
        updated_count += np.uint64(losses[j] > 0)
    count = counts[_UPDATED_COUNT] = np.int64(updated_count)
    for k in range(count):
        j = updated_items[k]
        e, i = drawn[j], played[j]
        drawn[k], updated_items[k], estimates[k] = e, i, losses[j]
        decays[k] = entries[e] if e < single_count else x[i] * pending_scale  # temporarily x
    _compute_estimates_and_decays(estimates[:count], decays, eta)
    for k in range(count):
        e, i, step = drawn[k], updated_items[k], eta * estimates[k]
        if step > _MAX_SERIES_STEP:
            decays[k] = math.exp(-step)
            if step > _UNDERFLOW_STEP:
                log_x[i] = math.log(entries[e] / pending_scale if e < single_count else x[i]) - step
        if e < single_count:
            entries[e] *= decays[k]
        else:
            x[i] *= decays[k]
            entries[e] = pending_scale * _sum_row(x, np.uint64(player.first_items[e]))
    if player.at_most or count == 0:  # a smaller x is still at most m
        return
    pending_scale, is_normalised = _rescale_entries(
        entries[: counts[_ENTRY_COUNT]], player.m, pending_scale
    )
    if not is_normalised:  # regrouped pools allow more rescaling
        _apply_pending_scale(
            x, log_x, pending_scale, entries[:single_count], player.first_items, np.False_
        )
        _group_rows(x, entries, player.first_items, counts)
        pending_scale, is_normalised = _rescale_entries(
            entries[: counts[_ENTRY_COUNT]], player.m, 1.0
        )
    if not is_normalised:
        _apply_pending_scale(
            x, log_x, pending_scale, entries[: counts[_SINGLE_COUNT]], player.first_items, np.True_
        )
        _project_iterate(x, log_x, player.d, player.m, player.at_most)
        _group_rows(x, entries, player.first_items, counts)
    player.pending_scale[0] = pending_scale if is_normalised else 1.0


@jit_internal
def _sum_row(x: FloatArray, first: np.uint64) -> float:
    total = x[first]
    for k in range(1, VECTOR_WIDTH):
        total += x[first + np.uint64(k)]
    return float(total)


@jit_reassociate
def _compute_estimates_and_decays(estimates: FloatArray, decays: FloatArray, eta: float) -> None:
    """Turn losses and x into Yhat and exp(-eta Yhat), by a series: exp does not vectorise."""
    for k in range(len(estimates)):
        estimates[k] /= decays[k]
        step, series = eta * estimates[k], 0.0
        for coefficient in _EXP_COEFFICIENTS:
            series = coefficient - step * series
        decays[k] = series


@jit_reassociate
def _multiply_and_cap(entries: FloatArray, factor: float) -> tuple[int, float]:
    """Multiply by `factor` and cap at 1. Return the number capped, and the total of the others."""
    capped_count, total = 0, 0.0
    for e in range(len(entries)):
        value = entries[e] * factor
        entries[e] = value if value < 1 else 1.0
        capped_count += value >= 1
        total += value if value < 1 else 0.0
    return capped_count, total


@jit_internal
def _rescale_entries(entries: FloatArray, m: int, pending_scale: float) -> tuple[float, bool]:
    """Scale the total up towards m, as pools allow. Return the new scale and whether it is m."""
    factor, previous_capped_count = 1.0, -1
    for _ in range(m + 2):
        capped_count, total = _multiply_and_cap(entries, factor)
        pending_scale *= factor
        if capped_count == previous_capped_count:
            return pending_scale, True
        if not 0 < (m - capped_count) * pending_scale < _MAX_SCALE * total:
            break
        factor, previous_capped_count = max((m - capped_count) / total, 1.0), capped_count
    return pending_scale, False


@jit_cached
def _apply_pending_scale(
    x: FloatArray,
    log_x: FloatArray,
    pending_scale: float,
    singles: FloatArray,
    first_items: Index32Array,
    update_all_logs: np.bool_,
) -> None:
    """Apply `pending_scale` to x, and update log x where x is tiny or if `update_all_logs`."""
    log_scale = math.log(pending_scale)
    for i in range(len(x)):
        x[i], log_x[i] = x[i] * pending_scale, log_x[i] + log_scale
    for e in range(len(singles)):
        x[first_items[e]] = singles[e]
    for i in range(len(x)):
        if x[i] < _UNDERFLOW_THRESHOLD:
            x[i] = math.exp(log_x[i]) if log_x[i] > -700 else 0.0
        elif update_all_logs:
            log_x[i] = math.log(x[i])


@jit_cached
def _project_iterate(x: FloatArray, log_x: FloatArray, d: int, m: int, at_most: bool) -> None:
    """Project log x without a warm start."""
    project_msets_entropic(log_x[:d], m, at_most, x[:d])
    for i in range(d):
        log_x[i], x[i] = x[i], math.exp(x[i])


@jit_cached
def _group_rows(
    x: FloatArray, entries: FloatArray, first_items: Index32Array, counts: IndexArray
) -> None:
    e = 0
    for first in range(0, len(x), VECTOR_WIDTH):
        if _sum_row(x, np.uint64(first)) > 1 / _MAX_SCALE:
            for i in range(first, first + VECTOR_WIDTH):
                entries[e], first_items[e], e = x[i], i, e + 1
    counts[_SINGLE_COUNT] = e
    for first in range(0, len(x), VECTOR_WIDTH):
        total = _sum_row(x, np.uint64(first))
        if total <= 1 / _MAX_SCALE:
            entries[e], first_items[e], e = total, first, e + 1
    while e % VECTOR_WIDTH:
        entries[e], e = 0.0, e + 1
    counts[_ENTRY_COUNT] = e
