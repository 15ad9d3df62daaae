"""Bernoulli losses, and a fused OSMD loop that samples only the losses of the played items.

Each loss is a function of its round and item, so it does not depend on which others are sampled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from combband._jit.decorators import compile_for_arguments, jit_cached, jit_internal
from combband._jit.refcount import strip_refcounts, unpack_generator
from combband._utils.typing import FloatArray, IndexArray
from combband.learners.osmd_msets import MSetsOSMDPlayer, apply_mirror_step, sample_items
from combband.solvers.sampling.splitmix64 import generate_uniform


@dataclass(frozen=True, eq=False)
class BernoulliStream:
    """A stream of Bernoulli losses with one row of `means`, and the first SplitMix64 `counter`."""

    means: FloatArray
    counter: int

    def __call__(self, start: int, stop: int) -> tuple[FloatArray, FloatArray]:
        return sample_losses(self.means, self.counter, start, stop), self.means


@jit_internal
def _sample_loss(mean: float, counter: int, d: int, t: int, i: int) -> float:
    return 1.0 if generate_uniform(counter + t * d + i) < mean else 0.0


@jit_cached
def sample_losses(means: FloatArray, counter: int, start: int, stop: int) -> FloatArray:
    """Return the losses of rounds start + 1 to stop. `means` has a row for each, or one for all."""
    d = means.shape[1]
    losses = np.empty((stop - start, d))
    for t in range(stop - start):
        row = min(t, len(means) - 1)
        for i in range(d):
            losses[t, i] = _sample_loss(means[row, i], counter, d, start + t, i)
    return losses


@jit_cached
def _run_fused_loop(
    player: MSetsOSMDPlayer,
    generator: IndexArray,
    means: FloatArray,
    counter: int,
    pulls: FloatArray,
    start: int,
    stop: int,
) -> None:
    player, means, pulls = strip_refcounts((player, means, pulls))
    rng, played, losses = unpack_generator(generator), player.played, player.losses
    for t in range(start, stop):
        played_count = sample_items(player, rng)
        for j in range(played_count):
            pulls[played[j]] += 1
            losses[j] = means[0, played[j]]
        for j in range(played_count):  # a separate loop, so that it vectorises
            losses[j] = _sample_loss(losses[j], counter, player.d, t, played[j])
        apply_mirror_step(player)


def compile_fused_loop(
    player: MSetsOSMDPlayer, generator: IndexArray, stream: BernoulliStream, pulls: FloatArray
) -> Callable[[int, int], None]:
    """Return a function that plays rounds start + 1 to stop, and counts each item's `pulls`."""
    state = player, generator, stream.means, stream.counter, pulls
    loop = compile_for_arguments(_run_fused_loop, *state, 0, 0)
    return lambda start, stop: loop(*state, start, stop)
