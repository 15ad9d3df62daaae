"""The built-in potentials' formulas on single balls, compiled or interpreted. Trusted."""

import math
from typing import Any

import numpy as np

from combband._jit.ball_types import Ball, register_compiled_version
from combband._jit.compiled_potential import compute_hybrid_slope
from combband._jit.decorators import jit_generic
from combband.potentials import (
    EUCLIDEAN,
    LOG_BARRIER,
    NEGENTROPY,
    TSALLIS,
    Potential,
    hybrid,
    is_hybrid,
)

# Interpreted code takes any `Potential`; compiled code, (kind, gamma) from `encode_potential`.
type PotentialCode = Any

NEGENTROPY_KIND, EUCLIDEAN_KIND, TSALLIS_KIND, LOG_BARRIER_KIND, HYBRID_KIND = range(5)
_CODES = {
    NEGENTROPY: (NEGENTROPY_KIND, 0.0),
    EUCLIDEAN: (EUCLIDEAN_KIND, 0.0),
    TSALLIS: (TSALLIS_KIND, 0.0),
    LOG_BARRIER: (LOG_BARRIER_KIND, 0.0),
}
_compute_tsallis_slope = jit_generic(TSALLIS.slope)
_compute_log_barrier_slope = jit_generic(LOG_BARRIER.slope)


def encode_potential(potential: Potential) -> tuple[int, float] | None:
    """Return a built-in potential's code, or None for any other, which only Arb can evaluate."""
    return (HYBRID_KIND, potential.barrier) if is_hybrid(potential) else _CODES.get(potential)


def decode_potential(code: tuple[int, float]) -> Potential:
    """Invert `encode_potential`."""
    return hybrid(code[1]) if code[0] == HYBRID_KIND else list(_CODES)[code[0]]


def enclose_slope(potential: PotentialCode, value: Ball, is_log: bool) -> Ball:
    """Enclose f'(x), where `value` is x, or log x if `is_log`. x must be in the domain of f'."""
    x, log_x = (np.exp(value), value) if is_log else (value, np.log(value))
    return potential.slope(np.array([x]), np.array([log_x]))[0]


def is_error_relative(potential: PotentialCode) -> bool:
    """Return whether f'(0) = -inf, in which case errors in x are measured relative to x."""
    return bool(potential.is_legendre_at_zero)


@jit_generic
def _enclose_power_slope(potential: PotentialCode, value: Ball, is_log: bool) -> Ball:
    kind, gamma = potential
    x = value.exp() if is_log else value
    if kind == EUCLIDEAN_KIND:
        return x
    if kind == TSALLIS_KIND:
        return _compute_tsallis_slope(x, math.nan)  # these two formulas do not use log x
    if kind == LOG_BARRIER_KIND:
        return _compute_log_barrier_slope(x, math.nan)
    return compute_hybrid_slope(x, value if is_log else x.log(), gamma, 0.0)


@register_compiled_version(enclose_slope)
def _enclose_compiled_slope(potential: PotentialCode, value: Ball, is_log: bool) -> Ball:
    if potential[0] == NEGENTROPY_KIND:
        return value if is_log else value.log()
    return _enclose_power_slope(potential, value, is_log)


@register_compiled_version(is_error_relative)
def _is_compiled_error_relative(potential: PotentialCode) -> bool:
    return bool(potential[0] != EUCLIDEAN_KIND)
