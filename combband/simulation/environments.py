"""Loss generators. None observes the actions: the theorems assume an oblivious adversary."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from combband._utils.parameters import RESCALING_HINT, require_positive, validate_losses
from combband._utils.typing import FloatArray, IndexArray
from combband._utils.validation import validate_count
from combband.io.dataframes import to_item_vector, to_labelled_table
from combband.io.edge_order import require_valid_order, resolve_order
from combband.io.encoding import FilePath
from combband.io.label_matching import match_columns
from combband.io.points import flatten_point, match_point
from combband.io.tables import LabelledTable, load_table
from combband.io.text_format import TextFormat
from combband.learners.bernoulli_stream import BernoulliStream, sample_losses
from combband.sets.base import ActionSet
from combband.solvers.sampling.splitmix64 import draw_initial_counter

# Maps (start, stop) to (losses, means); `Environment.stream` gives the contract.
type Stream = Callable[[int, int], tuple[FloatArray, FloatArray]]
# pandas objects are array-like.
type LossMatrix = ArrayLike | LabelledTable | FilePath


class Environment(ABC):
    """The base class of loss generators. A subclass implements `stream`.

    An instance holds only parameters, so that it can serve any number of runs and processes.
    """

    @abstractmethod
    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run.

        Parameters
        ----------
        actions
            The action set, with d items.
        horizon
            The number of rounds.
        rng
            The source of all randomness in this run's losses.

        Returns
        -------
        Stream
            A function that is called with (start, stop) on consecutive ranges, and returns
            (losses, means) for rounds start + 1 to stop. Both lie in [0, 1] and have shape
            (stop - start, d); constant means may have shape (1, d). The columns of a DataFrame
            are matched to the items by label. The values must not depend on the ranges.

        Raises
        ------
        ValueError
            If the environment is incompatible with `actions` or `horizon`.
        """


@dataclass(frozen=True, eq=False)
class _LabelledEnvironment(Environment):
    """An environment whose values may come from a file or from pandas, and so have labels."""

    order: str | None = field(default=None, kw_only=True, repr=False)
    labels: tuple[str, ...] | None = field(default=None, init=False, repr=False)
    _table: LabelledTable | None = field(default=None, init=False, repr=False, compare=False)

    def _load_losses(self, values: Any, name: str, layout: str, ndim: int = 2) -> FloatArray:
        """Return a private copy of the losses, and store their labels."""
        require_valid_order(self.order)
        if is_file := ndim == 2 and isinstance(values, str | os.PathLike):
            values = load_table(values, TextFormat(syntax="read_table"))
        table = to_labelled_table(values, name, is_point=ndim == 1)
        if table is None:
            return _as_array(values, ndim, name, layout).copy()
        losses = table.values if is_file else table.values.copy()
        table.validate_cells(
            (losses >= 0) & (losses <= 1), "losses must lie in [0, 1]", RESCALING_HINT
        )
        table = replace(table, numbers=losses)
        object.__setattr__(self, "_table", table)
        labels = table.labels if ndim == 2 or len(table.columns) > 1 else table.row_labels
        object.__setattr__(self, "labels", tuple(labels) if labels else None)
        return losses if ndim == 2 else flatten_point(table)

    def _match_columns(self, rows: FloatArray, actions: ActionSet) -> IndexArray:
        """Return the index of each item's column in `rows`."""
        if self._table is None:
            order = self.order or "items"
            indices = resolve_order(rows, actions.items, "The table", order, "python")
        else:
            indices = match_columns(self._table, actions.items, self.order)
        return np.arange(actions.d) if indices is None else np.array(indices)


@dataclass(frozen=True)
class Bernoulli(_LabelledEnvironment):
    """Independent Bernoulli losses with constant means.

    Parameters
    ----------
    mean_losses
        For each item, the probability that its loss is 1. Labelled values, such as a pandas
        Series, are matched to the items by label.
    order
        For unlabelled values on a graph that was read from a file: whether they follow the order
        of that "file" or of the "items". Arrays follow the items by default.

    Raises
    ------
    ValueError
        If `mean_losses` is not a vector of numbers in [0, 1].
    """

    mean_losses: ArrayLike | LabelledTable

    def __post_init__(self) -> None:
        means = self._load_losses(
            self.mean_losses, "The mean losses", "one number for each item", 1
        )
        object.__setattr__(self, "mean_losses", tuple(means.tolist()))

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""
        means = _require_item_count(np.array([self.mean_losses]), actions)
        if self._table is None:
            means = means.take(self._match_columns(means, actions), axis=1)
        else:
            means = np.array([match_point(self._table, actions.items, self.order).values])
        return BernoulliStream(means, draw_initial_counter(rng))


@dataclass(frozen=True)
class Phased(_LabelledEnvironment):
    """Bernoulli losses whose means cycle through the rows of `mean_losses`.

    Parameters
    ----------
    mean_losses
        One row for each phase and one column for each item, in any form that `Table` accepts.
    length
        The number of rounds in each phase.
    growth
        Without `length`, round t is in phase floor(log t / log growth). The default is 1.1^5,
        as in Zimmert, Luo and Wei.
    order
        For unlabelled values on a graph that was read from a file: whether they follow the order
        of that "file" or of the "items". Arrays follow the items by default.

    Raises
    ------
    ValueError
        If a mean is outside [0, 1], `length` < 1, `growth` <= 1, or both of them are given.
    """

    mean_losses: LossMatrix
    length: int | None = None
    growth: float | None = None

    def __post_init__(self) -> None:
        means = self._load_losses(self.mean_losses, "The mean losses", "one row for each phase")
        object.__setattr__(self, "mean_losses", tuple(map(tuple, means.tolist())))
        require_positive(self.growth, "growth")
        if self.growth is not None and self.growth <= 1:
            raise ValueError(f"growth must be above 1, got {self.growth}.")
        if self.length is not None and validate_count(self.length, "length") and self.growth:
            raise ValueError(
                f"Pass length or growth, not both; got length={self.length}, growth={self.growth}."
            )

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""
        means, growth = (
            _require_item_count(np.array(self.mean_losses), actions),
            self.growth or 1.1**5,
        )
        means, rng_counter = (
            means.take(self._match_columns(means, actions), axis=1),
            draw_initial_counter(rng),
        )

        def read_block(start: int, stop: int) -> tuple[FloatArray, FloatArray]:
            """Sample the losses of rounds start + 1 to stop, and return them with their means."""
            t = np.arange(start + 1, stop + 1)
            # The factor 1 + 1e-15 keeps an exact power, such as 1000 = 10^3, from rounding down.
            log_t = np.log(t) / math.log(growth) * (1 + 1e-15)
            phase = (t - 1) // self.length if self.length else log_t.astype(np.int64)
            rows = means.take(phase % len(means), axis=0)
            return sample_losses(rows, rng_counter, start, stop), rows

        return read_block


@dataclass(frozen=True, eq=False, repr=False)
class Table(_LabelledEnvironment):
    """A fixed sequence of losses.

    Parameters
    ----------
    losses
        One row for each round and one column for each item: an array, a DataFrame, a file path
        or the result of `read_table`. Labelled columns are matched to labelled items.
    order
        For unlabelled values on a graph that was read from a file: whether they follow the order
        of that "file" or of the "items". Arrays follow the items by default.

    Raises
    ------
    ValueError
        If the file is invalid or ambiguous, or `losses` is not a matrix of numbers in [0, 1].
    """

    losses: LossMatrix

    def __post_init__(self) -> None:
        losses = self._load_losses(self.losses, "The losses", "one row for each round")
        object.__setattr__(self, "losses", losses)

    def __repr__(self) -> str:
        return "<Table: {} rounds of {} items>".format(*np.asarray(self.losses).shape)

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""
        losses = _require_item_count(np.asarray(self.losses), actions)
        if horizon > len(losses):
            raise ValueError(f"The table has {len(losses)} rounds, but the horizon is {horizon}.")
        columns = self._match_columns(losses, actions)

        def read_block(start: int, stop: int) -> tuple[FloatArray, FloatArray]:
            """Return rows start to stop - 1, as both losses and means."""
            block = losses[start:stop].take(columns, axis=1)
            return block, block

        return read_block


@dataclass(frozen=True)
class Function(Environment):
    """Losses that a Python function computes, one round at a time.

    With `simulate(watch=...)`, both functions are called for round t only after `watch` has
    returned for round t - 1.

    Parameters
    ----------
    losses
        `losses(t, rng)` returns one loss in [0, 1] for each item in round t = 1, 2, ...
        It must draw all random numbers from `rng`.
    means
        `means(t)` returns the expectation of those losses. If given, regret is measured on it.

    Raises
    ------
    TypeError
        If `losses` or `means` is not callable.
    """

    losses: Callable[[int, np.random.Generator], ArrayLike]
    means: Callable[[int], ArrayLike] | None = None

    def __post_init__(self) -> None:
        if not callable(self.losses) or not (self.means is None or callable(self.means)):
            raise TypeError("Function takes losses(t, rng) and, optionally, means(t).")

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""

        def read_block(start: int, stop: int) -> tuple[FloatArray, FloatArray]:
            """Evaluate the losses and means of rounds start + 1 to stop."""
            losses = np.empty((stop - start, actions.d))
            means = losses if self.means is None else np.empty_like(losses)
            for index, t in enumerate(range(start + 1, stop + 1)):
                losses[index] = validate_round_losses(
                    self.losses(t, rng), actions, f"The losses of round {t}"
                )
                if self.means is not None:  # before round t + 1, as the two may share state
                    means[index] = validate_round_losses(
                        self.means(t), actions, f"The means of round {t}"
                    )
            return losses, means

        return read_block


@dataclass(frozen=True)
class Hard(Environment):
    """A lower-bound instance: each run draws an optimal action, whose items have lower means.

    Parameters
    ----------
    gap
        The optimal items have mean 1/2 - gap, and the others 1/2. The default is about the
        smallest gap that is statistically detectable within the horizon.
    correlated
        If false, losses are Bernoulli. If true, all items share one Gaussian noise term and are
        clipped to [0, 1], so a total loss is little more informative than one item's. This is the
        hard case for Exp3.

    Raises
    ------
    ValueError
        If `gap` is outside (0, 1/2].
    """

    gap: float | None = None
    correlated: bool = False

    def __post_init__(self) -> None:
        require_positive(self.gap, "gap")
        if self.gap is not None and self.gap > 0.5:
            raise ValueError(f"gap must be at most 1/2, got {self.gap}.")

    def stream(self, actions: ActionSet, horizon: int, rng: np.random.Generator) -> Stream:
        """Return the loss stream of one run; see `Environment.stream`."""
        d, m = actions.d, max(actions.m, 1)
        optimal_action = actions.best_action(-rng.random(d))
        if not self.correlated:
            gap = self.gap or min(0.25, math.sqrt(d / (m * horizon)))
            return BernoulliStream(0.5 - gap * optimal_action[None], draw_initial_counter(rng))
        gap = self.gap or min(0.25, _NOISE_STD * math.sqrt(d * m / horizon))
        centres, means = (
            0.5 - gap * optimal_action,
            np.where(optimal_action[None], _compute_clipped_mean(0.5 - gap), 0.5),
        )
        return lambda start, stop: (
            np.clip(centres + _NOISE_STD * rng.standard_normal((stop - start, 1)), 0, 1),
            means,
        )


_NOISE_STD = 0.125  # of the shared noise; small enough that clipping is rare


def _compute_clipped_mean(centre: float) -> float:
    """Return E clip(X, 0, 1) = E X^+ - E (X - 1)^+, for X ~ N(centre, _NOISE_STD^2)."""

    def compute_positive_part_mean(z: float) -> float:
        """Return E (z + Z)^+ for a standard normal Z."""
        return z * math.erfc(-z / math.sqrt(2)) / 2 + math.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    return _NOISE_STD * (
        compute_positive_part_mean(centre / _NOISE_STD)
        - compute_positive_part_mean((centre - 1) / _NOISE_STD)
    )


def validate_round_losses(values: ArrayLike, actions: ActionSet, name: str) -> FloatArray:
    """Return a copy of one number in [0, 1] for each item, matching any labels."""
    return validate_losses(to_item_vector(values, actions.items, name), name)


def _as_array(values: ArrayLike, ndim: int, name: str, layout: str) -> FloatArray:
    array = validate_losses(values, name)
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"{name} must have {layout}, got shape {array.shape}.")
    return array


def _require_item_count(rows: FloatArray, actions: ActionSet) -> FloatArray:
    if rows.shape[1] != actions.d:
        raise ValueError(
            f"The environment has {rows.shape[1]} items, but the actions have {actions.d}."
        )
    return rows
