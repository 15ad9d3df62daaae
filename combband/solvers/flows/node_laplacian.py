"""Solve a graph Laplacian system for the node potentials, in plain floats.

This is several times faster than `laplacian_elimination`, but the sums at a node cancel, so it
loses the links whose flow is below the rounding error of the others.
"""

import numpy as np

from combband._jit.decorators import jit_reassociate
from combband._utils.typing import FloatArray
from combband.solvers.flows.laplacian_elimination import EliminationPattern


@jit_reassociate
def factorise_laplacian(
    pattern: EliminationPattern, conductance: FloatArray, links: FloatArray, pivots: FloatArray
) -> None:
    """Eliminate each node but the last. `links` gets each link's conductance at that time."""
    starts, neighbours = pattern.starts, pattern.neighbours
    for link in range(len(links)):
        links[link] = 0.0
    for e in range(len(conductance)):
        links[np.uint64(pattern.link[e])] += conductance[e]
    for node in range(len(starts) - 2):
        first, last, total = np.uint64(starts[node]), np.uint64(starts[node + 1]), 0.0
        for k in range(first, last):
            total += links[k]
        pivots[node] = 1 / total  # a sum with no subtraction, which is accurate at any scale
        for k in range(first, last):
            fraction, neighbour = links[k] * pivots[node], np.uint64(neighbours[k])
            l, start = np.uint64(starts[neighbour]), k + np.uint64(1)
            if np.uint64(starts[neighbour + np.uint64(1)]) - l == last - start:  # the same pattern
                for j in range(last - start):
                    links[l + j] += fraction * links[start + j]
                continue
            for j in range(start, last):
                while neighbours[l] != neighbours[j]:
                    l += np.uint64(1)
                links[l] += fraction * links[j]
                l += np.uint64(1)


@jit_reassociate
def cancel_excess(
    pattern: EliminationPattern, links: FloatArray, pivots: FloatArray, values: FloatArray
) -> None:
    """Replace each node's excess in `values` by the step in potential that cancels it."""
    starts, neighbours, n = pattern.starts, pattern.neighbours, len(values)
    work = np.empty(n)
    for node in range(n):
        work[node] = -values[pattern.order[node]]
    for node in range(n - 1):
        share = work[node] * pivots[node]
        for k in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            work[np.uint64(neighbours[k])] += links[k] * share
    work[n - 1] = values[n - 1] = 0.0
    for node in range(n - 2, -1, -1):
        total = work[node]
        for k in range(np.uint64(starts[node]), np.uint64(starts[node + 1])):
            total += links[k] * work[np.uint64(neighbours[k])]
        work[node] = values[pattern.order[node]] = total * pivots[node]
