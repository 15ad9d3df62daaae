"""The rounds at which regret is recorded."""

from collections.abc import Iterable, Mapping

import numpy as np

from combband._utils.typing import IndexArray
from combband._utils.validation import validate_count

DEFAULT_CHECKPOINT_COUNT = 100

# A number of evenly spaced rounds, {"log": a number of log-spaced rounds}, or the rounds.
type Checkpoints = int | Mapping[str, int] | Iterable[int]


def compute_checkpoint_rounds(
    horizon: int, checkpoints: Checkpoints = DEFAULT_CHECKPOINT_COUNT
) -> IndexArray:
    """Return distinct, increasing rounds that end with the horizon."""
    horizon = validate_count(horizon, "The horizon")
    if isinstance(checkpoints, Mapping | str):
        if isinstance(checkpoints, str) or list(checkpoints) != ["log"]:
            raise ValueError(
                'checkpoints must be a count, a list of rounds, or {"log": count} (in TOML, '
                f"{{log = count}}), got {checkpoints!r}."
            )
        count = min(validate_count(checkpoints["log"], "checkpoints.log"), horizon)
        # The first rounds would coincide after rounding, so the k-th is at least k.
        rounds = np.maximum(np.geomspace(1, horizon, count).round(), np.arange(1, count + 1))[:-1]
    elif isinstance(checkpoints, Iterable):
        rounds = np.array([validate_count(t, "Each round in checkpoints") for t in checkpoints])
        if rounds.max(initial=0) > horizon:
            raise ValueError(f"checkpoints has round {rounds.max()}, but the horizon is {horizon}.")
    else:
        count = min(validate_count(checkpoints, "checkpoints"), horizon)
        return np.arange(1, count + 1) * horizon // count
    return np.union1d(rounds.astype(np.int64), [horizon])
