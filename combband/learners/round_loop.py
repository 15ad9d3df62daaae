"""The compiled loop that runs every learner on every family of action sets.

A player is a learner's state in compiled code: a NamedTuple of arrays, which holds a
`solvers.cores.Core` if it needs one. Numba compiles the loop once for each pair of classes.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

import combband._jit.method_dispatch  # noqa: F401
from combband._jit.decorators import compile_for_arguments, jit_cached
from combband._jit.refcount import strip_refcounts, unpack_generator
from combband._utils.typing import BitArray, FloatArray, IndexArray


class Player(Protocol):
    """A learner's state. numba compiles `select` and `update`, which modify arrays in place."""

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Choose this round's action.

        Parameters
        ----------
        rng
            The run's random number generator.
        action
            The output: a 0 or 1 for each item that the learner covers.
        """

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Learn from one round.

        Parameters
        ----------
        rng
            The run's random number generator.
        action
            The action that `select` wrote.
        losses
            A loss for each item. Only those of the played items are meaningful.

        Returns
        -------
        bool
            False if a solver failed.
        """

    def view(self) -> dict[str, FloatArray]:
        """Return the state for inspection. Only Python calls this.

        Returns
        -------
        dict of str to numpy.ndarray
            The arrays by name, with the last round's loss estimate, if any, as ``"estimate"``.
        """


@jit_cached
def _run_half_rounds(
    player: Player,
    generator: IndexArray,
    losses: FloatArray,
    played: BitArray,
    first: int,
    last: int,
) -> int:
    """Run half-rounds `first` to `last` - 1; return the index of one that failed, or `last`."""
    player, losses, played = strip_refcounts((player, losses, played))
    rng = unpack_generator(generator)
    for half_round in range(first, last):
        t = half_round >> 1
        if half_round & 1 == 0:
            player.select(rng, played[t])
        elif not player.update(rng, played[t], losses[t]):
            return half_round
    return last


def compile_round_loop(player: Player) -> Callable[..., int]:
    """Return the loop for `player`. Its arrays must be writable, in C order and of its dtypes.

    Half-round 2t selects played[t], and half-round 2t + 1 learns from losses[t].
    """
    losses, played = np.empty((1, 1)), np.empty((1, 1), np.uint8)
    return compile_for_arguments(
        _run_half_rounds, player, np.empty(1, np.int64), losses, played, 0, 0
    )
