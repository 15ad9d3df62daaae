"""Exp3's exploration distribution on a set that is too large to enumerate.

The distribution pi is proportional to exp <theta, a>, like Exp3's own weights, and is independent
across the factors of a product. With its mean mu and covariance S, a^T Q^-1 a is at most
1 + (a - mu)^T S^+ (a - mu), which is the leverage once a constant item is added. That quadratic
form is a sum over the factors, and each `_design_*` function bounds one factor's term.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.linalg import qr

from combband._jit.decorators import jit_cached
from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.sets.base import ActionSet
from combband.sets.dag_paths import DagPaths
from combband.sets.msets import MSets
from combband.sets.paths import Paths
from combband.sets.product import Product
from combband.sets.spanning_trees import SpanningTrees
from combband.solvers.sampling.gibbs_paths import (
    LabelledDag,
    compute_path_moments,
    compute_transitions,
    sample_path,
)
from combband.solvers.sampling.gibbs_trees import compute_transfer_currents, sample_tree

MAX_ITEMS = 2_000
MAX_TABLE_ENTRIES = 2**26  # states of the dynamic program, times items
_ROUNDING_MARGIN = 1e-6  # relative, to make g an upper bound
_DESIGN_ITERATIONS = 500


class FactoredSet(NamedTuple):
    """A set as the paths of one DAG, times the spanning trees of one graph, plus fixed items."""

    dag: LabelledDag
    endpoints: IndexArray
    node_count: int
    edge_items: IndexArray
    fixed: FloatArray


class GibbsDistribution(NamedTuple):
    """The distribution proportional to exp <theta, a> on a `FactoredSet`, and its E[a a^T]."""

    transitions: FloatArray
    currents: FloatArray
    moments: FloatArray


class FactoredDesign(NamedTuple):
    """An exploration distribution, a basis of the items, and a bound g on every a^T Q^-1 a."""

    actions: FactoredSet
    exploration: GibbsDistribution
    basis: IndexArray
    g: float


@jit_cached
def update_distribution(
    actions: FactoredSet, theta: FloatArray, distribution: GibbsDistribution
) -> None:
    """Make `distribution` proportional to exp <theta, a>."""
    dag, endpoints, node_count, edge_items, fixed = actions
    transitions, currents, moments = distribution
    compute_transitions(dag, theta, transitions)
    compute_path_moments(dag, transitions, moments)
    compute_transfer_currents(endpoints, node_count, theta[edge_items], currents)
    # Items outside the DAG are independent of the others, except for pairs of edges.
    means = fixed.copy()
    for e in range(len(edge_items)):
        means[edge_items[e]] = currents[e, e]
    path_means = np.diag(moments).copy()
    for i in range(len(means)):
        for j in range(len(means)):
            moments[i, j] += means[i] * (means[j] + path_means[j]) + path_means[i] * means[j]
    for e in range(len(edge_items)):
        for f in range(len(edge_items)):
            moments[edge_items[e], edge_items[f]] -= currents[e, f] ** 2
        moments[edge_items[e], edge_items[e]] = currents[e, e]


@jit_cached
def sample_action(
    actions: FactoredSet,
    distribution: GibbsDistribution,
    rng: np.random.Generator,
    action: BitArray,
) -> None:
    """Write a random action to `action`."""
    for i in range(len(action)):
        action[i] = actions.fixed[i] == 1
    sample_path(actions.dag, distribution.transitions, rng, action)
    for e in sample_tree(actions.endpoints, actions.node_count, distribution.currents, rng):
        action[actions.edge_items[e]] = 1


def create_distribution(actions: FactoredSet, theta: FloatArray) -> GibbsDistribution:
    """Return the distribution proportional to exp <theta, a>."""
    d, edge_count = len(theta), len(actions.edge_items)
    distribution = GibbsDistribution(
        np.empty(len(actions.dag.heads)), np.empty((edge_count, edge_count)), np.empty((d, d))
    )
    update_distribution(actions, theta, distribution)
    return distribution


def can_factor(actions: ActionSet) -> bool:
    """Return whether `actions` is made of m-sets, acyclic paths and spanning trees."""
    factors = (factor for factor, _ in _generate_factors(actions, 0))
    return all(isinstance(factor, MSets | DagPaths | SpanningTrees) for factor in factors)


def compute_factored_design(actions: ActionSet) -> FactoredDesign:
    """Return the design of a set for which `can_factor` holds, or raise ValueError if too large."""
    factors = list(_generate_factors(actions, 0))
    state_count = sum(f.d * (f.m + 1) if isinstance(f, MSets) else f.d for f, _ in factors)
    if actions.d > MAX_ITEMS or state_count * actions.d > MAX_TABLE_ENTRIES:
        raise ValueError(
            f"Without enumeration, Exp3 supports {MAX_ITEMS:,} items and tables of "
            f"{MAX_TABLE_ENTRIES:,} entries; {actions} needs {actions.d:,} and "
            f"{state_count * actions.d:,}."
        )
    theta, g = np.zeros(actions.d), 1.0
    arcs, sink = [np.empty((0, 3), np.int64)], 0
    edges, node_count = [np.empty((0, 3), np.int64)], 1
    for factor, offset in factors:
        if isinstance(factor, SpanningTrees):
            rows, leverage = _design_trees(factor)
            # Graphs that share one node have the product of their trees.
            ends = np.where(rows[:, :2] > 0, rows[:, :2] + node_count - 1, 0)
            edges.append(np.column_stack([ends, rows[:, 2] + offset]))
            node_count += int(rows[:, :2].max())
        else:
            assert isinstance(factor, MSets | DagPaths)
            rows, free_theta, leverage = (
                _design_msets(factor) if isinstance(factor, MSets) else _design_paths(factor)
            )
            theta[offset + factor.free] = free_theta
            labels = np.where(rows[:, 2] >= 0, rows[:, 2] + offset, -1)
            arcs.append(np.column_stack([rows[:, :2] + sink, labels]))
            sink += int(rows[:, 1].max())
        g += leverage
    all_edges = np.concatenate(edges)
    factored = FactoredSet(
        _build_dag(np.concatenate(arcs)),
        all_edges[:, :2].flatten(),
        node_count,
        all_edges[:, 2].copy(),
        actions.fixed.copy(),
    )
    exploration = create_distribution(factored, theta)
    triangle, pivots = qr(exploration.moments, mode="r", pivoting=True)
    basis = np.sort(pivots[np.abs(np.diag(triangle)) > 1e-12 * abs(triangle[0, 0])])
    return FactoredDesign(factored, exploration, basis.astype(np.int64), g * (1 + _ROUNDING_MARGIN))


def _generate_factors(actions: ActionSet, offset: int) -> Iterator[tuple[ActionSet, int]]:
    """Yield each factor that has several actions, with the index of its first item."""
    if isinstance(actions, Product):
        for factor in actions.factors:
            yield from _generate_factors(factor, offset)
            offset += factor.d
    elif len(actions.free):
        yield actions.representation if isinstance(actions, Paths) else actions, offset


def _build_dag(arcs: IndexArray) -> LabelledDag:
    tails, heads, labels = arcs[np.argsort(arcs[:, 0], kind="stable")].T.copy()
    return LabelledDag(np.searchsorted(tails, np.arange(heads.max(initial=0) + 1)), heads, labels)


def _design_msets(actions: MSets) -> tuple[IndexArray, float, float]:
    """Return the arcs (tail, head, label) of the recursion for symmetric polynomials.

    Also return theta and the bound. By symmetry S has two eigenvalues: one for the number k of
    items, and one on the d - 1 orthogonal directions, along which |a - mu|^2 = k (d - k) / d.
    """
    d, m = actions.d, actions.m
    # State (i, k): k of the first i items are chosen. All final states are one node.
    states = [
        (i, k) for i in range(d) for k in range(min(i, m) + 1) if actions.at_most or m - k <= d - i
    ]
    nodes = {state: v for v, state in enumerate(states)}
    nodes |= {(d, k): len(states) for k in range(0 if actions.at_most else m, m + 1)}
    arcs = [
        (nodes[i, k], nodes[i + 1, k + bit], i if bit else -1)
        for i, k in states
        for bit in (0, 1)
        if (i + 1, k + bit) in nodes
    ]
    if not actions.at_most:
        return np.array(arcs), 0.0, d - 1.0
    sizes, thetas = np.arange(m + 1), np.linspace(-math.log(2 * d), 1, 400)[:, None]
    log_masses = np.array([math.log(math.comb(d, k)) for k in range(m + 1)]) + thetas * sizes
    masses = np.exp(log_masses - log_masses.max(axis=1, keepdims=True))
    masses /= masses.sum(axis=1, keepdims=True)
    deviations = (sizes - masses @ sizes[:, None]) ** 2
    leverages = deviations / (masses * deviations).sum(axis=1, keepdims=True)
    if d > 1:
        spreads = sizes * (d - sizes)
        leverages += (d - 1) * spreads / (masses @ spreads[:, None])
    best = np.argmin(leverages.max(axis=1))
    return np.array(arcs), float(thetas[best, 0]), float(leverages[best].max())


def _design_paths(actions: DagPaths) -> tuple[IndexArray, FloatArray, float]:
    """Return the arcs, theta and the bound, for a nearly optimal Markov chain."""
    arcs = np.column_stack([actions.tails, actions.heads, actions.free])
    dag, transitions = _build_dag(arcs), np.empty(len(arcs))
    compute_transitions(dag, np.zeros(actions.d), transitions)
    leverage = _improve_transitions(dag, transitions)
    theta = np.zeros(actions.d)
    theta[dag.labels] = np.log(transitions)
    return arcs, theta[actions.free], leverage


@jit_cached
def _improve_transitions(dag: LabelledDag, transitions: FloatArray) -> float:
    """Raise log det S by expectation maximisation, and return the greatest quadratic form.

    The choices at different nodes are orthogonal martingale differences that span the linear
    functions of a path. So its form is the sum of 1 / P(arc) - 1 / P(tail) over its arcs.
    """
    starts, heads, _ = dag
    node_count = len(starts)
    maxima = np.zeros(node_count)  # of the form, over the paths from each node
    for iteration in range(_DESIGN_ITERATIONS + 1):
        visits, means = np.zeros(node_count), np.zeros(node_count)
        visits[0] = 1.0
        for v in range(node_count - 1):
            for arc in range(starts[v], starts[v + 1]):
                visits[heads[arc]] += visits[v] * transitions[arc]
        for v in range(node_count - 2, -1, -1):
            maxima[v], means[v], total = 0.0, (starts[v + 1] - starts[v] - 1) / visits[v], 0.0
            for arc in range(starts[v], starts[v + 1]):
                term = (1 / transitions[arc] - 1) / visits[v]
                maxima[v] = max(maxima[v], term + maxima[heads[arc]])
                means[v] += transitions[arc] * means[heads[arc]]
                if iteration < _DESIGN_ITERATIONS:
                    transitions[arc] = 1 + visits[v] * transitions[arc] * means[heads[arc]]
                total += transitions[arc]
            for arc in range(starts[v], starts[v + 1]):
                transitions[arc] /= total
    return float(maxima[0])


def _design_trees(actions: SpanningTrees) -> tuple[IndexArray, float]:
    """Return the free edges (u, v, item), with bridges contracted, and the uniform design's bound.

    With C the diagonal of S, S^+ <= C^-1 / lambda on the range of S, where lambda is the least
    positive eigenvalue of the correlation matrix. The form of C^-1 is linear in a 0/1 vector, so a
    spanning tree maximises it. S has one null direction for each biconnected component.
    """
    edges, edge_count = actions.endpoints.reshape(-1, 2), len(actions.free)
    currents = np.empty((edge_count, edge_count))
    compute_transfer_currents(
        actions.endpoints, int(edges.max()) + 1, np.zeros(edge_count), currents
    )
    means = np.diag(currents)
    deviations = np.sqrt(means * (1 - means))
    correlations = (np.diag(means) - currents**2) / np.outer(deviations, deviations)
    null_count = sum(1 for _ in nx.biconnected_components(nx.Graph(edges.tolist())))
    odds = means / (1 - means)
    tree = actions.find_best_free_action(odds - 1 / odds)
    maximum = np.where(tree, 1 / odds, odds).sum()
    eigenvalue = np.linalg.eigvalsh(correlations)[null_count]
    return np.column_stack([edges, actions.free]), float(maximum / eigenvalue)
