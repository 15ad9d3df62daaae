"""The membership test, against the enumeration of each family."""

from itertools import product

import networkx as nx
import numpy as np
import pytest

import combband as cb
from combband.experiments.published import grid_paths
from combband.sets.membership import MembershipTest

# Two triangles, one with a doubled edge and one with a loop, and a bridge between them.
BRIDGED_EDGES = [(0, 1), (0, 1), (1, 2), (0, 2), (2, 3), (3, 4), (4, 5), (3, 5), (5, 5)]


class FirstOrLast(cb.MSets):
    """A subclass with fewer actions than its base class."""

    def exact_best(self, cost):
        return np.array([cost[0] <= cost[2], 0, cost[0] > cost[2]], np.uint8)


FAMILIES = {
    "msets": lambda: cb.MSets(5, 2),
    "one action": lambda: cb.MSets(3, 3),
    "at most": lambda: cb.AtMost(4, 2),
    "square matchings": lambda: cb.Matchings(3, 3),
    "rectangular matchings": lambda: cb.Matchings(2, 4),
    "grid paths": lambda: grid_paths(2),
    "forced and unused arcs": lambda: cb.Paths(nx.MultiDiGraph(BRIDGED_EDGES), 0, 4),
    "cyclic paths": lambda: cb.Paths(nx.complete_graph(4), 0, 3),
    "trees": lambda: cb.SpanningTrees(nx.complete_graph(5)),
    "trees with a bridge": lambda: cb.SpanningTrees(nx.MultiGraph(BRIDGED_EDGES)),
    "explicit": lambda: cb.Explicit([[0, 1, 1, 0], [0, 1, 0, 1], [0, 1, 1, 1]]),
    "oracle": lambda: cb.Oracle(4, lambda loss: np.argsort(np.argsort(loss)) < 2),
    "knapsack": lambda: cb.Constrained(5, lambda a: [np.array([1, 2, 3, 4, 9]) @ a <= 5]),
    "two forests": lambda: cb.Product(*2 * [cb.SpanningTrees(nx.complete_graph(4))]),
    "nested product": lambda: cb.Product(
        cb.MSets(2, 2),
        cb.Product(cb.Matchings(2, 2), cb.Explicit([[0, 0], [1, 1]])),
        cb.AtMost(3, 1),
    ),
}


def list_accepted_vectors(actions):
    membership, bits = MembershipTest(actions), np.empty(actions.d, np.uint8)
    vectors = map(np.array, product([0.0, 1.0], repeat=actions.d))
    return {tuple(bits) for vector in vectors if membership.contains(vector, bits)}


@pytest.mark.parametrize("family", FAMILIES)
def test_exactly_the_enumerated_actions_are_accepted(family):
    actions = FAMILIES[family]()
    assert list_accepted_vectors(actions) == set(map(tuple, actions.listed(1000)))


def test_subclass_of_a_bundled_set_is_tested_by_its_own_oracle():
    actions = cb.MSets(3, 1)
    actions.__class__ = FirstOrLast
    assert list_accepted_vectors(actions) == {(1, 0, 0), (0, 0, 1)}


@pytest.mark.parametrize("value", [0.5, 2, -1, 256, 1e-300, np.nan, np.inf])
def test_entry_other_than_0_or_1_is_rejected(value):
    assert not MembershipTest(cb.AtMost(2, 2)).contains(np.array([1.0, value]), np.empty(2, "u1"))
