"""Exp3 without enumeration, against sums over the enumerated actions."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import chisquare

import combband as cb
from combband.experiments.published import grid_paths
from combband.learners.factored_design import (
    compute_factored_design,
    create_distribution,
    sample_action,
)

DAG = nx.MultiDiGraph([(0, 1), (0, 1), (0, 3), (1, 2), (1, 3), (2, 3), (3, 4), (4, 5), (4, 5)])
DAG.add_edge(2, "dead end")
GRAPH = nx.MultiGraph([*nx.barbell_graph(3, 1).edges, (0, 1), (5, 5)])
ACTION_SETS = pytest.mark.parametrize(
    "actions",
    [
        cb.MSets(6, 2),
        cb.MSets(5, 4),
        cb.AtMost(6, 3),
        cb.AtMost(1, 1),
        grid_paths(3),
        cb.Paths(DAG, 0, 5),
        cb.SpanningTrees(nx.complete_graph(4)),
        cb.SpanningTrees(GRAPH),
        cb.Product(
            cb.SpanningTrees(nx.cycle_graph(3)),
            cb.Product(cb.MSets(2, 2), cb.AtMost(2, 1)),
            cb.SpanningTrees(nx.cycle_graph(3)),
            cb.MSets(3, 2),
        ),
    ],
    ids=repr,
)


@ACTION_SETS
@pytest.mark.parametrize("scale", [0, 1, 30, 1000])
def test_moments_match_enumeration(actions, scale):
    rng, rows = np.random.default_rng(0), actions.listed(1000)
    theta = scale * rng.integers(-2, 3, actions.d) + rng.normal(size=actions.d) * (scale > 0)
    moments = create_distribution(compute_factored_design(actions).actions, theta).moments
    assert_allclose(moments, (rows.T * softmax(rows @ theta)) @ rows, atol=1e-12)


@ACTION_SETS
def test_samples_have_the_enumerated_distribution(actions):
    rng, rows = np.random.default_rng(1), actions.listed(1000)
    theta, factored = rng.normal(size=actions.d) / 4, compute_factored_design(actions).actions
    distribution, action = create_distribution(factored, theta), np.empty(actions.d, np.uint8)
    counts = Counter()
    for _ in range(3000):
        sample_action(factored, distribution, rng, action)
        counts[tuple(action.tolist())] += 1
    observed = [counts[tuple(row)] for row in rows.tolist()]
    assert sum(observed) == 3000
    assert chisquare(observed, 3000 * softmax(rows @ theta)).pvalue > 1e-3


@ACTION_SETS
def test_g_bounds_every_leverage(actions):
    design, rows = compute_factored_design(actions), actions.listed(1000)
    leverages = np.einsum(
        "ai,ij,aj->a", rows, np.linalg.pinv(design.exploration.moments, 1e-10), rows
    )
    rank = np.linalg.matrix_rank(rows)
    assert len(design.basis) == rank == np.linalg.matrix_rank(rows[:, design.basis])
    assert leverages.max() <= design.g <= 2.1 * rank


@ACTION_SETS
def test_estimates_match_the_definition_on_enumerated_actions(actions):
    rng, rows = np.random.default_rng(2), actions.listed(1000)
    agent = cb.Exp3(eta=0.5, gamma=0.2, limit=1).start(actions, 30)
    design_moments, scores = (
        compute_factored_design(actions).exploration.moments,
        np.zeros(len(rows)),
    )
    for _ in range(30):
        moments = 0.8 * (rows.T * softmax(-0.5 * scores)) @ rows + 0.2 * design_moments
        assert_allclose(agent.get_state()["marginals"], np.diag(moments), atol=1e-9)
        action = agent.select()
        agent.update(total := action @ rng.random(actions.d))
        expected = np.linalg.pinv(moments, 1e-10) @ action * total / actions.m
        assert_allclose(agent.get_state()["estimate"], expected, atol=1e-8)
        scores += rows @ expected


def test_tuning_on_msets_matches_the_enumerating_version():
    enumerated, factored = (cb.Exp3(limit=k).tune(cb.MSets(10, 4), 1000) for k in (210, 209))
    assert (factored.theorem, factored.k) == ("exp3.sharp", 210)
    assert factored.bound == pytest.approx(enumerated.bound, rel=1e-5)


def test_regret_on_a_large_set_is_below_the_bound():
    losses = cb.Bernoulli([0.1] * 10 + [0.9] * 10)
    result = cb.simulate(cb.Exp3(), cb.MSets(20, 10), losses, 20_000)
    assert result.regret[0, -1] < result.bound < 10 * 20_000 / 2


def test_oversized_set_is_rejected():
    with pytest.raises(ValueError, match="supports 2,000 items"):
        cb.Exp3().tune(cb.MSets(3000, 5), 10)
