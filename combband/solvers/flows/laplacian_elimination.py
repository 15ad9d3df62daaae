"""Solve a graph Laplacian system whose conductances differ by any number of orders of magnitude.

Each link has a conductance g and a voltage source v, and carries g (v + q[head] - q[tail]). Nodes
are eliminated one at a time by the star-mesh transformation. The unknowns are the potential
differences along the links, never the potentials q, and no sum is formed at a node. So links in a
high-conductance cluster and the weak links around it are each accurate at their own scale.

A conductance is stored as a mantissa and a separate binary exponent, as it may be below 1e-308.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from combband._jit.decorators import jit_internal, jit_reassociate
from combband._utils.typing import FloatArray, IndexArray
from combband.solvers.primitives.vectorised_exp import reduce_logarithm

ZERO_EXPONENT = -(2**60)  # the exponent of an absent link
_MIN_EXPONENT = -1000
_POWERS_OF_TWO = np.append(0.0, np.ldexp(1.0, np.arange(_MIN_EXPONENT + 1, 1017)))
_LOG_2 = math.log(2)


class EliminationPattern(NamedTuple):
    """The links of the filled graph. Nodes are indexed by position in the elimination `order`.

    Node v has links starts[v] to starts[v + 1] - 1, to its later `neighbours` in increasing order.
    Arc e lies along link[e], with sign[e] = 1 if it runs from the earlier node to the later.
    """

    order: IndexArray
    starts: IndexArray
    neighbours: IndexArray
    link: IndexArray
    sign: FloatArray


def _compute_elimination_order(tails: IndexArray, heads: IndexArray, n: int) -> IndexArray:
    """Return SuperLU's minimum-degree ordering, with node n - 1 kept last."""
    from scipy.sparse import coo_array, eye_array
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import splu

    links = coo_array((np.ones(len(tails)), (tails, heads)), shape=(n, n))
    matrix = (laplacian(links + links.T) + 1e-6 * eye_array(n)).tocsc()[:-1, :-1]
    options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return np.append(np.argsort(splu(matrix, "MMD_AT_PLUS_A", **options).perm_c), n - 1)


def build_elimination_pattern(tails: IndexArray, heads: IndexArray, n: int) -> EliminationPattern:
    """Return the symbolic factorisation of the Laplacian on n nodes, in a fill-reducing order."""
    order = _compute_elimination_order(tails, heads, n) if n > 1 else np.arange(n)
    position = np.argsort(order)
    endpoints = np.sort([position[tails], position[heads]], axis=0)
    keys = np.unique(endpoints[0] * n + endpoints[1])
    rows = np.split(keys % n, np.searchsorted(keys, n * np.arange(1, n)))
    for row in rows:  # fill-in: the first neighbour eliminated becomes adjacent to the others
        if len(row) > 1:
            rows[row[0]] = np.union1d(rows[row[0]], row[1:])
    sizes, neighbours = [len(row) for row in rows], np.concatenate(rows)
    link = np.searchsorted(
        n * np.repeat(np.arange(n), sizes) + neighbours, endpoints[0] * n + endpoints[1]
    )
    sign = np.where(position[tails] < position[heads], 1.0, -1.0)
    return EliminationPattern(order, np.append(0, np.cumsum(sizes)), neighbours, link, sign)


@jit_internal
def get_power_of_two(exponent: int) -> float:
    """Return 2^exponent, clamped to the range of float64."""
    return float(_POWERS_OF_TWO[np.uint64(min(max(exponent, _MIN_EXPONENT), 1016) - _MIN_EXPONENT)])


@jit_internal
def split_exponential(logarithm: float) -> tuple[float, int]:
    """Return (mantissa, exponent) such that exp(logarithm) = mantissa * 2^exponent."""
    exponent = np.int64(min(max(logarithm, -1e15), 1e15) / _LOG_2)
    return math.exp(min(reduce_logarithm(logarithm, int(exponent)), 1.0)), int(exponent)


@jit_internal
def _add_parallel_link(
    links: FloatArray, exponents: IndexArray, l: Any, conductance: float, exponent: int, v: float
) -> None:
    """Add a conductance g with source v in parallel to link l, whose rows hold g and g v."""
    max_exponent = max(exponent, exponents[l])
    existing_scale = get_power_of_two(exponents[l] - max_exponent)
    added_conductance = conductance * get_power_of_two(exponent - max_exponent)
    links[0, l], links[1, l] = (
        links[0, l] * existing_scale + added_conductance,
        links[1, l] * existing_scale + added_conductance * v,
    )
    exponents[l] = max_exponent


@jit_reassociate
def _eliminate_nodes(pattern: EliminationPattern, links: FloatArray, exponents: IndexArray) -> None:
    """Eliminate each node, storing in its links their fraction of its conductance, and a source."""
    for node in range(len(pattern.starts) - 2):
        first, last = np.uint64(pattern.starts[node]), np.uint64(pattern.starts[node + 1])
        max_exponent, total = ZERO_EXPONENT, 0.0
        for k in range(first, last):
            links[1, k] /= links[0, k]
            links[0, k], shift = math.frexp(links[0, k])
            exponents[k] += shift
            max_exponent = max(max_exponent, exponents[k])
        for k in range(first, last):
            total += links[0, k] * get_power_of_two(exponents[k] - max_exponent)
        for k in range(first, last):
            fraction, exponent, v = links[0, k] / total, exponents[k] - max_exponent, links[1, k]
            l = np.uint64(pattern.starts[pattern.neighbours[k]])
            for j in range(k + np.uint64(1), last):
                while pattern.neighbours[l] != pattern.neighbours[j]:
                    l += np.uint64(1)
                conductance = fraction * links[0, j]
                _add_parallel_link(
                    links, exponents, l, conductance, exponent + exponents[j], links[1, j] - v
                )
            links[0, k] = fraction * get_power_of_two(exponent)


@jit_reassociate
def _back_substitute(pattern: EliminationPattern, links: FloatArray) -> None:
    """Replace each link's source by its potential difference, in reverse elimination order."""
    for node in range(len(pattern.starts) - 3, -1, -1):
        first, last = np.uint64(pattern.starts[node]), np.uint64(pattern.starts[node + 1])
        mean = 0.0
        for k in range(first, last):
            mean += links[0, k] * links[1, k]
        for k in range(first, last):
            links[1, k] = -mean
        for k in range(first, last):
            l, fraction, total = np.uint64(pattern.starts[pattern.neighbours[k]]), links[0, k], 0.0
            for j in range(k + np.uint64(1), last):
                while pattern.neighbours[l] != pattern.neighbours[j]:
                    l += np.uint64(1)
                total += links[0, j] * links[1, l]
                links[1, j] += fraction * links[1, l]
            links[1, k] -= total


@jit_internal
def solve_potential_differences(
    pattern: EliminationPattern, conductance: FloatArray, exponent: IndexArray, source: FloatArray
) -> None:
    """Replace each arc's `source` by the q[head] - q[tail] that conserves flow at every node."""
    links = np.zeros((2, len(pattern.neighbours)))
    exponents = np.empty(len(pattern.neighbours), np.int64)
    for l in range(len(exponents)):
        exponents[l] = ZERO_EXPONENT
    for e in range(len(conductance)):
        v = pattern.sign[e] * source[e]
        _add_parallel_link(
            links, exponents, np.uint64(pattern.link[e]), conductance[e], exponent[e], v
        )
    _eliminate_nodes(pattern, links, exponents)
    _back_substitute(pattern, links)
    for e in range(len(conductance)):
        source[e] = pattern.sign[e] * links[1, pattern.link[e]]
