"""`decompose` rejects a wrong mixture, and each set recognises exactly its own actions."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import combband as cb
from combband.sets.base import Mixture

ROWS = np.array([[1, 1, 0, 0, 1], [0, 1, 1, 0, 1], [1, 0, 1, 1, 1], [0, 0, 0, 1, 1]])
DAG = nx.DiGraph([(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 6), (5, 6)])
ACTION_SETS = [
    cb.MSets(5, 2),
    cb.AtMost(5, 2),
    cb.Explicit(ROWS),
    cb.Oracle(5, lambda loss: ROWS[np.argmin(ROWS @ loss)]),
    cb.Matchings(3, 3),
    cb.Matchings(2, 4),
    cb.Paths(DAG, 0, 6),
    cb.Paths(nx.complete_graph(4), 0, 3),
    cb.SpanningTrees(nx.MultiGraph([*nx.complete_graph(4).edges, (0, 1)])),
    cb.SpanningTrees(nx.barbell_graph(3, 1)),
    cb.Product(cb.MSets(3, 1), cb.Explicit(ROWS)),
]


@pytest.mark.parametrize("actions", ACTION_SETS, ids=repr)
def test_membership_matches_enumeration(actions):
    expected = {tuple(row) for row in actions.listed(1000)[:, actions.free].astype(int).tolist()}
    vectors = itertools.product((0, 1), repeat=len(actions.free))
    accepted = {row for row in vectors if actions.contains_vertices(csr_array([row], dtype="u1"))}
    assert accepted == expected


@pytest.mark.parametrize(
    ("vertices", "weights", "message"),
    [
        (np.eye(3), [0.5, 0.5, 1e-200 * (1 + 1e-10)], "error bound"),
        (np.eye(3), [0.5 + 1e-10, 0.5 - 1e-10, 1e-200], "error bound"),
        (np.eye(3), [0.5, 0.5, np.nan], "error bound"),
        (np.diag([2, 2, 1]), [0.25, 0.25, 1e-200], "error bound"),
        ([[1, 1, 0], [0, 0, 0], [0, 0, 1]], [0.5, 0.5, 1e-200], "not in MSets"),
    ],
)
def test_wrong_mixture_is_rejected(vertices, weights, message, monkeypatch):
    mixture = Mixture(np.array(vertices, np.uint8), np.log(weights))
    monkeypatch.setattr(cb.MSets, "decompose", lambda *_: mixture)
    with pytest.raises(cb.ProjectionError, match=message):
        cb.project(cb.MSets(3, 1), [0.5, 0.5, 1e-200]).decompose()
