"""The Kiefer-Wolfowitz design on a list of actions, and the moment matrices that Exp3 inverts.

Actions are restricted to a set of items whose columns are a basis. That is injective on their span,
so it preserves each a^T Q^-1 b, and the actions stay sparse. No step calls BLAS, whose rounding can
depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np

from combband._jit.decorators import jit_cached, jit_internal
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.exceptions import ProjectionError
from combband.solvers.primitives.linalg import solve_in_place

_LEVERAGE_TOLERANCE = 5e-7  # the maximum a^T Q^-1 a may exceed the rank by this
_ROUNDING_MARGIN = 1e-10  # a relative margin that makes g an upper bound
_BATCH_SIZE, _MAX_BATCHES = 500, 4000  # Q^-1 is recomputed between batches


class SparseActions(NamedTuple):
    """The actions on the basis items, in compressed sparse row form.

    Action a has the items members[starts[a] : starts[a + 1]], in increasing order.
    """

    starts: IndexArray
    members: IndexArray
    system: FloatArray  # workspace for Q, with the right-hand side as the last column


class Design(NamedTuple):
    """A Kiefer-Wolfowitz design pi.

    Attributes
    ----------
    rows
        The actions, one in each row.
    basis
        The indices of items whose columns are a basis of the columns of `rows`.
    weights
        The probability that pi gives each action.
    g
        An upper bound on every a^T Q(pi)^-1 a. No design has g below the rank.
    """

    rows: BitArray
    basis: IndexArray
    weights: FloatArray
    g: float


def make_sparse_actions(rows: BitArray, basis: IndexArray) -> SparseActions:
    """Return the columns `basis` of `rows` in sparse form."""
    action, members = np.nonzero(rows[:, basis])
    starts = np.searchsorted(action, np.arange(len(rows) + 1))
    return SparseActions(starts, members.copy(), np.zeros((len(basis), len(basis) + 1)))


def compute_optimal_design(rows: BitArray) -> Design:
    """Maximise log det Q(pi) by Wolfe and Atwood's steps towards and away from single actions."""
    from flint import fmpz_mat

    gram = rows.T.astype(float) @ rows  # integers, so exact in any summation order
    echelon, _, rank = fmpz_mat(gram.astype(int).tolist()).rref()
    basis = np.array([next(i for i, v in enumerate(row) if v) for row in echelon.tolist()[:rank]])
    actions = make_sparse_actions(rows, basis)
    weights, leverage = np.full(len(rows), 1 / len(rows)), np.empty(len(rows))
    for batch in range(_MAX_BATCHES):
        inverse = _compute_leverages(actions, weights, leverage)
        if leverage.max() <= rank + _LEVERAGE_TOLERANCE:
            return Design(rows, basis, weights, float(leverage.max()) * (1 + _ROUNDING_MARGIN))
        if batch == 0:  # the uniform design is optimal for symmetric sets; otherwise restart
            weights = _select_basis_actions(rows[:, basis].astype(float))
        else:
            _improve_design(actions, weights, inverse, leverage)
        weights /= weights.sum()
    raise ProjectionError(
        f"The design did not converge: a^T Q^-1 a reaches {leverage.max()} at rank {rank}."
    )


def _select_basis_actions(vectors: FloatArray) -> FloatArray:
    """Give weight 1 to a basis of actions, chosen greedily for its volume."""
    weights = np.zeros(len(vectors))
    for _ in range(vectors.shape[1]):
        squares = np.einsum("ai,ai->a", vectors, vectors)
        a = np.argmax(squares)
        vectors -= np.outer(np.einsum("ai,i->a", vectors, vectors[a]) / squares[a], vectors[a])
        weights[a] = 1
    return weights


@jit_internal
def compute_moment_matrix(actions: SparseActions, weights: FloatArray) -> None:
    """Write Q = sum_a weights[a] a a^T to `actions.system`."""
    starts, members, q = actions
    for i in range(len(q)):
        for j in range(len(q)):
            q[i, j] = 0.0
    for a in range(len(weights)):
        weight, first = weights[a], np.uint64(starts[a])
        for p in range(first, np.uint64(starts[a + 1])):
            for s in range(first, p + np.uint64(1)):
                q[np.uint64(members[p]), np.uint64(members[s])] += weight
    for i in range(len(q)):
        for j in range(i):
            q[j, i] = q[i, j]


@jit_internal
def compute_inner_products(actions: SparseActions, vector: FloatArray, out: FloatArray) -> None:
    """Write <a, vector> to `out` for each action a."""
    starts, members, _ = actions
    for a in range(len(out)):
        total = 0.0
        for p in range(np.uint64(starts[a]), np.uint64(starts[a + 1])):
            total += vector[np.uint64(members[p])]
        out[a] = total


@jit_internal
def solve_moment_system(actions: SparseActions, a: int, scale: float, out: FloatArray) -> None:
    """Write Q^-1 a * scale to `out`, overwriting the Q from `compute_moment_matrix`."""
    starts, members, system = actions
    rank = len(system)
    for i in range(rank):
        system[i, rank] = 0.0
    for p in range(starts[a], starts[a + 1]):
        system[members[p], rank] = scale
    solve_in_place(system, rank)
    for i in range(rank):
        out[i] = system[i, rank]


@jit_cached
def _compute_leverages(
    actions: SparseActions, weights: FloatArray, leverage: FloatArray
) -> FloatArray:
    """Write each a^T Q^-1 a, and return Q^-1, by Gauss-Jordan elimination."""
    starts, members, q = actions
    compute_moment_matrix(actions, weights)
    rank = len(q)
    inverse = np.empty((rank, rank))
    for j in range(rank):
        pivot, q[j, j] = q[j, j], 1.0
        for i in range(rank):
            q[j, i] /= pivot
        for l in range(rank):
            if l != j:
                factor, q[l, j] = q[l, j], 0.0
                for i in range(rank):
                    q[l, i] -= factor * q[j, i]
    for j in range(rank):
        for i in range(rank):
            inverse[j, i] = q[j, i]
    for a in range(len(weights)):
        leverage[a] = 0.0
        for p in range(starts[a], starts[a + 1]):
            for s in range(starts[a], starts[a + 1]):
                leverage[a] += inverse[members[p], members[s]]
    return inverse


@jit_cached
def _improve_design(
    actions: SparseActions, weights: FloatArray, inverse: FloatArray, leverage: FloatArray
) -> None:
    """Take a batch of steps Q -> (Q + step a a^T) / (1 + step), with exact line search."""
    starts, members, _ = actions
    rank = len(inverse)
    column, cross_terms = np.empty(rank), np.empty(len(weights))
    for _ in range(_BATCH_SIZE):
        max_index, min_index = 0, -1
        for b in range(len(weights)):
            max_index = b if leverage[b] > leverage[max_index] else max_index
            min_index = (
                b
                if weights[b] > 0 and (min_index < 0 or leverage[b] < leverage[min_index])
                else min_index
            )
        if leverage[max_index] <= rank + _LEVERAGE_TOLERANCE / 2:
            break
        a = max_index if leverage[max_index] - rank >= rank - leverage[min_index] else min_index
        step = -weights[a]
        if leverage[a] > 0:
            step = max(step, (leverage[a] - rank) / ((rank - 1) * leverage[a]))
        for i in range(rank):
            column[i] = 0.0
            for p in range(starts[a], starts[a + 1]):
                column[i] += inverse[i, members[p]]
        compute_inner_products(actions, column, cross_terms)
        coefficient = step / (1 + step * leverage[a])  # Sherman and Morrison's formula
        for i in range(rank):
            for j in range(rank):
                inverse[i, j] = (1 + step) * (inverse[i, j] - coefficient * column[i] * column[j])
        weights[a] += step
        for b in range(len(weights)):
            leverage[b] = (1 + step) * (leverage[b] - coefficient * cross_terms[b] ** 2)
            weights[b] *= 1 / (1 + step)
