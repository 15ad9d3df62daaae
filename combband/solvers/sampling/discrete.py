"""Discrete sampling with small relative error: one uniform variate cannot resolve 2^-53."""

import math

import numpy as np

from combband._jit.decorators import jit_cached
from combband._utils.typing import FloatArray

_STAGE_PROBABILITY = 2.0**-8


@jit_cached
def sample_bernoulli(p: float, rng: np.random.Generator) -> bool:
    """Return True with probability p, to a relative 2^-45, as a product of Bernoulli trials."""
    while 0 < p < _STAGE_PROBABILITY:
        if rng.random() >= _STAGE_PROBABILITY:
            return False
        p /= _STAGE_PROBABILITY
    return rng.random() < p


@jit_cached
def sample_categorical(log_weights: FloatArray, rng: np.random.Generator) -> int:
    """Return an index with probability proportional to exp(log_weights[index])."""
    max_log_weight = -math.inf
    for log_weight in log_weights:
        max_log_weight = max(max_log_weight, log_weight)
    chosen, total = 0, 0.0
    for v in range(len(log_weights)):
        weight = math.exp(log_weights[v] - max_log_weight)
        if weight > 0 and sample_bernoulli_odds(weight, total, rng):
            chosen = v
        total += weight
    return chosen


@jit_cached
def sample_bernoulli_odds(
    true_weight: float, false_weight: float, rng: np.random.Generator
) -> bool:
    """Return True with odds true_weight : false_weight, by sampling the rarer outcome."""
    return sample_bernoulli(min(true_weight, false_weight) / (true_weight + false_weight), rng) == (
        true_weight < false_weight
    )
