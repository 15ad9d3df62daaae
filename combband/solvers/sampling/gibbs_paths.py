"""The distribution on a DAG's paths with P(path) proportional to exp(sum of its items' theta).

It is a Markov chain. Only the transition probabilities are computed from theta, in the log domain;
all else is sums and products of probabilities, so theta may span any range.
"""

import math
from typing import NamedTuple

import numpy as np

from combband._jit.decorators import cast_to_int64, jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.solvers.primitives.linalg import add_scaled_row


class LabelledDag(NamedTuple):
    """Paths from node 0 to the last node. Arcs starts[v] to starts[v + 1] - 1 leave node v.

    Nodes are in topological order. An arc's label is an item, or -1 for none. Along any path the
    labels are distinct, and the paths have distinct sets of labels.
    """

    starts: IndexArray
    heads: IndexArray
    labels: IndexArray


@jit_cached
def compute_transitions(dag: LabelledDag, theta: FloatArray, transitions: FloatArray) -> None:
    """Write the probability of each arc, given its tail, to `transitions`."""
    starts, heads, labels = dag
    log_totals = np.zeros(len(starts))  # of the paths from each node to the last
    for v in range(len(starts) - 2, -1, -1):
        largest, total = -math.inf, 0.0
        for arc in range(starts[v], starts[v + 1]):
            transitions[arc] = log_totals[heads[arc]]
            transitions[arc] += theta[labels[arc]] if labels[arc] >= 0 else 0.0
            largest = max(largest, transitions[arc])
        for arc in range(starts[v], starts[v + 1]):
            transitions[arc] = math.exp(transitions[arc] - largest)
            total += transitions[arc]
        for arc in range(starts[v], starts[v + 1]):
            transitions[arc] /= total
        log_totals[v] = largest + math.log(total)


@jit_cached
def sample_path(
    dag: LabelledDag, transitions: FloatArray, rng: np.random.Generator, action: BitArray
) -> None:
    """Set the items of a random path to 1 in `action`."""
    starts, heads, labels = dag
    v = 0
    while v < len(starts) - 1:
        remainder, arc = rng.random(), starts[v]
        while remainder >= transitions[arc] and arc < starts[v + 1] - 1:
            remainder, arc = remainder - transitions[arc], arc + 1
        if labels[arc] >= 0:
            action[labels[arc]] = 1
        v = heads[arc]


@jit_cached
def compute_path_moments(dag: LabelledDag, transitions: FloatArray, moments: FloatArray) -> None:
    """Write E[a a^T] to `moments`, which is 0 for the items that label no arc."""
    starts, heads, labels = dag
    d, zero = len(moments), cast_to_int64(0)
    # joint[v, i] = P(the path has item i before it visits v); the last column is P(it visits v).
    joint = np.zeros((len(starts), d + 1))
    joint[0, d] = 1.0
    moments.fill(0.0)
    for v in range(len(starts) - 1):
        for arc in range(starts[v], starts[v + 1]):
            add_scaled_row(joint, heads[arc], transitions[arc], joint, v, zero, d + 1)
            item = labels[arc]
            if item >= 0:
                add_scaled_row(moments, item, transitions[arc], joint, v, zero, d)
                joint[heads[arc], item] += transitions[arc] * joint[v, d]
    for i in range(d):
        moments[i, i] = joint[-1, i]
        for j in range(i):
            moments[i, j] = moments[j, i] = moments[i, j] + moments[j, i]
