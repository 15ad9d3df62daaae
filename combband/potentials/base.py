"""The class `Potential`, and the built-in potentials."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, SupportsIndex

import numpy as np

# A function of (x, log x), so that it stays accurate where x underflows. The same function
# is run on float arrays, compiled by numba, and evaluated on Arb balls for certificates.
type Formula = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Potential:
    """A separable potential F(x) = sum_i f(x_i), with f strictly convex and smooth on (0, 1).

    The formulas take (x, log x), and may use only arithmetic and NumPy's elementary functions: they
    are evaluated on float arrays, in compiled code and on Arb balls.

    Parameters
    ----------
    name
        The name in messages and results.
    slope
        The derivative f', as a function of (x, log x).
    log_curvature
        log f'', as a function of (x, log x).
    power
        The p for which f''(x) is of order x^-(1+p) near 0. If p >= 0 then f'(0) = -inf, so
        projections are positive.
    model
        ``model(cvxpy, x)`` returns F(x) as a cvxpy expression.
    inverse
        The inverse of f'. Only the four built-in pure powers have one.
    barrier
        The coefficient of a term (1 - x) log(1 - x) in f. With one, 1 - x can be as small as
        exp(-1e150), so the solvers use `regularise_barrier`.
    regulariser
        If there is a barrier, maps eps to the potential with 1 - x + eps in place of 1 - x.
    always_certify
        Whether to certify every projection, because the formulas' rounding error is unknown.
    reduce_arguments
        A function and the arguments that rebuild the potential, as lambdas cannot be pickled.
    """

    name: str
    slope: Formula
    log_curvature: Formula
    power: float
    model: Callable[[Any, Any], Any]
    inverse: Callable[[Any], Any] | None = None
    barrier: float = 0.0
    regulariser: Callable[[Any], Potential] | None = None
    always_certify: bool = False
    reduce_arguments: tuple[Any, ...] | None = None

    def __repr__(self) -> str:
        return f"<Potential: {self.name}>"

    @property
    def is_legendre_at_zero(self) -> bool:
        """Whether f'(0) = -inf, so that every coordinate of a projection is positive."""
        return self.power >= 0

    def regularise_barrier(self, eps: Any) -> Potential:
        """Return the potential with 1 - x + eps in place of 1 - x in its barrier term, if any.

        Parameters
        ----------
        eps
            The positive offset.

        Returns
        -------
        Potential
            The regularised potential, or this one if it has no `regulariser`.
        """
        return self if self.regulariser is None else self.regulariser(eps)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if POTENTIALS.get(self.name) is self:
            return _get_builtin_potential, (self.name,)
        return self.reduce_arguments or super().__reduce_ex__(protocol)


NEGENTROPY = Potential(
    "negentropy",  # x log x - x
    slope=lambda x, log_x: log_x,
    log_curvature=lambda x, log_x: -log_x,
    power=0.0,
    model=lambda cp, x: -cp.sum(cp.entr(x)) - cp.sum(x),
    inverse=np.exp,
)
EUCLIDEAN = Potential(
    "euclidean",  # x^2 / 2
    slope=lambda x, log_x: x,
    log_curvature=lambda x, log_x: 0 * x,
    power=-1.0,
    model=lambda cp, x: cp.sum_squares(x) / 2,
    inverse=lambda s: s,
)
TSALLIS = Potential(
    "tsallis",  # -2 sqrt(x)
    slope=lambda x, log_x: -1 / np.sqrt(x),
    log_curvature=lambda x, log_x: -log_x - np.log(2 * np.sqrt(x)),
    power=0.5,
    model=lambda cp, x: -2 * cp.sum(cp.sqrt(x)),
    inverse=lambda s: 1 / (s * s),
)
LOG_BARRIER = Potential(
    "log_barrier",  # -log x
    slope=lambda x, log_x: -1 / x,
    log_curvature=lambda x, log_x: -2 * log_x,
    power=1.0,
    model=lambda cp, x: -cp.sum(cp.log(x)),
    inverse=lambda s: -1 / s,
)


def hybrid(gamma: float = 1.0) -> Potential:
    """Return Zimmert, Luo and Wei's potential f(x) = -sqrt(x) + gamma (1 - x) log(1 - x).

    Parameters
    ----------
    gamma
        The weight of the barrier at 1.

    Returns
    -------
    Potential
        The same object for equal values of `gamma`.

    Raises
    ------
    ValueError
        If `gamma` is not positive and finite.

    Examples
    --------
    >>> hybrid(0.5)
    <Potential: hybrid(0.5)>
    """
    if not 0 < gamma < math.inf:
        raise ValueError(f"The hybrid potential needs a positive, finite gamma, got {gamma!r}.")
    return _get_cached_hybrid(float(gamma))


@cache  # one object for each gamma, so that it is compiled once
def _get_cached_hybrid(gamma: float) -> Potential:
    return _make_hybrid(gamma, 0.0)


def compute_hybrid_slope(x: Any, log_x: Any, gamma: float, eps: Any) -> Any:
    """Return f' of `hybrid(gamma)`, with 1 - x + eps in place of 1 - x."""
    return -0.5 / np.sqrt(x) - gamma * (np.log(-np.expm1(log_x) + eps) + 1)


def _make_hybrid(gamma: float, eps: Any) -> Potential:
    return Potential(
        "hybrid" if gamma == 1 else f"hybrid({gamma!r})",
        slope=lambda x, log_x: compute_hybrid_slope(x, log_x, gamma, eps),
        log_curvature=lambda x, log_x: (
            np.log(0.25 + gamma * x * np.sqrt(x) / (-np.expm1(log_x) + eps)) - 1.5 * log_x
        ),
        power=0.5,
        model=lambda cp, x: -cp.sum(cp.sqrt(x)) - gamma * cp.sum(cp.entr(1 - x)),
        barrier=gamma,
        regulariser=partial(_make_hybrid, gamma),
        reduce_arguments=(hybrid, (gamma,)),
    )


def is_hybrid(potential: Potential) -> bool:
    """Return whether `potential` is `hybrid(gamma)`, and not another one with a barrier."""
    return potential.barrier > 0 and potential is hybrid(potential.barrier)


HYBRID = hybrid()
POTENTIALS = {p.name: p for p in (NEGENTROPY, EUCLIDEAN, TSALLIS, LOG_BARRIER, HYBRID)}


def _get_builtin_potential(name: str) -> Potential:
    return POTENTIALS[name]
