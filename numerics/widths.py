"""The exact Laplace width G of the largest action set, which Lemma C bounds in closed form."""

from math import comb

from flint import fmpq


def greatest_width(d: int, m: int) -> fmpq:
    """Return E max_a <a, Z> over all actions of at most m items, for standard Laplace Z.

    Parameters
    ----------
    d
        The number of items.
    m
        The maximum number of items in an action.

    Returns
    -------
    flint.fmpq
        The exact value, which is the least G that is valid for every action set of these sizes.

    Raises
    ------
    ValueError
        Unless 1 <= m <= d.

    Notes
    -----
    The N positive coordinates are exponential, and the j-th largest has mean 1/j + ... + 1/N. So
    the N-th adds min(m, N)/N to the mean sum of the m largest.
    """
    if not 1 <= m <= d:
        raise ValueError(f"The sizes must have 1 <= m <= d, got d={d}, m={m}.")
    width = mean_top_sum = fmpq(0)
    for N in range(1, d + 1):
        mean_top_sum += fmpq(min(m, N), N)
        width += comb(d, N) * mean_top_sum
    return width / 2**d
