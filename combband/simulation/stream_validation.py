"""Validate an environment's output, which compiled code reads without bounds checks."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from combband._utils.parameters import validate_losses
from combband._utils.typing import FloatArray
from combband._utils.validation import to_numeric_array
from combband.io.dataframes import align_rows
from combband.learners.bernoulli_stream import BernoulliStream
from combband.sets.base import ActionSet
from combband.simulation.adaptive import Adaptive
from combband.simulation.environments import Environment, Stream


def open_stream(
    environment: Environment, actions: ActionSet, horizon: int, rng: np.random.Generator
) -> Stream:
    """Return the environment's stream, which then raises ValueError on any invalid block."""
    stream = environment.stream(actions, horizon, rng)
    if type(environment).stream is Adaptive.stream:  # it validates each round
        return stream
    source = f"{type(environment).__name__}.stream"
    if type(stream) is BernoulliStream:  # its means are fixed, and its losses are 0 or 1
        name = f"The means from {source}"
        return BernoulliStream(
            _validate_block(stream.means, actions.items, [(1, actions.d)], name), stream.counter
        )
    if not callable(stream):
        raise ValueError(
            f"{source} must return a function of (start, stop), got {type(stream).__name__}."
        )

    def read_block(start: int, stop: int) -> tuple[FloatArray, FloatArray]:
        """Return the validated losses and means of rounds start + 1 to stop."""
        block: Any = stream(start, stop)
        origin = f"from {source} for rounds {start + 1} to {stop}"
        if not isinstance(block, tuple | list) or len(block) != 2:
            raise ValueError(
                f"The result {origin} must be a pair (losses, means), got {type(block).__name__}."
            )
        shape = stop - start, actions.d
        losses = _validate_block(block[0], actions.items, [shape], f"The losses {origin}")
        if block[1] is block[0]:
            return losses, losses
        return losses, _validate_block(
            block[1], actions.items, [shape, (1, actions.d)], f"The means {origin}"
        )

    return read_block


def _validate_block(
    values: Any, items: Sequence[Hashable], shapes: list[tuple[int, int]], name: str
) -> FloatArray:
    """Return `values` as a C-contiguous array in [0, 1], in item order, with one of `shapes`."""
    try:
        array = to_numeric_array(align_rows(values, items, name), name)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if array.shape not in shapes:
        expected = " or ".join(map(str, dict.fromkeys(shapes)))
        raise ValueError(f"{name} must have shape {expected}, got {array.shape}.")
    return np.require(validate_losses(array, name), float, ["C", "W", "A"])
