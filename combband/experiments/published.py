"""Replications of published experiments, and hard instances for the proved bounds."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from combband.learners.base import Learner
from combband.learners.combucb import CombUCB
from combband.learners.exp3 import Exp3
from combband.learners.ftpl import FTPL
from combband.learners.ftrl import FTRL
from combband.learners.osmd import OSMD
from combband.learners.thompson import Thompson
from combband.sets.base import ActionSet
from combband.sets.matchings import Matchings
from combband.sets.msets import AtMost, MSets
from combband.sets.paths import Paths
from combband.sets.product import Product
from combband.sets.spanning_trees import SpanningTrees
from combband.simulation.environments import Bernoulli, Environment, Hard, Phased
from combband.simulation.simulator import SimulationResult, simulate


class Trial(NamedTuple):
    """One learner in one setting, with the regret that its source reports.

    Attributes
    ----------
    setting, name
        The labels of the setting and of the learner.
    learner, actions, environment, horizon
        The arguments of `simulate`.
    published, error
        The published mean regret at the horizon and its standard error, where known.
    """

    setting: str
    name: str
    learner: Learner
    actions: ActionSet
    environment: Environment
    horizon: int
    published: float | None = None
    error: float | None = None

    def run(self, runs: int, seed: int = 0, jobs: int = 1) -> SimulationResult:
        """Simulate the trial.

        Parameters
        ----------
        runs, seed, jobs
            As in `simulate`.

        Returns
        -------
        SimulationResult
            The regret of each run.
        """
        arguments = self.learner, self.actions, self.environment, self.horizon
        return simulate(*arguments, runs=runs, seed=seed, jobs=jobs)


def final_regret(result: SimulationResult) -> tuple[float, float]:
    """Return the mean regret at the horizon, and its standard error.

    Parameters
    ----------
    result
        A simulation of at least two runs.

    Returns
    -------
    tuple[float, float]
        The mean and the standard error.
    """
    final_regrets = result.regret[:, -1]
    return float(final_regrets.mean()), float(
        final_regrets.std(ddof=1) / math.sqrt(len(final_regrets))
    )


def grid_paths(k: int) -> Paths:
    """Return the monotone paths between opposite corners of a square grid.

    Parameters
    ----------
    k
        The number of edges on each side. Nodes are pairs (row, column).

    Returns
    -------
    Paths
        The paths from (0, 0) to (k, k) that step down or right.
    """
    grid = nx.grid_2d_graph(k + 1, k + 1)
    return Paths(nx.DiGraph(sorted(edge) for edge in grid.edges), (0, 0), (k, k))


def kveton() -> list[Trial]:
    """Return the trials of Kveton, Wen, Ashkan and Szepesvári, AISTATS 2015, figure 1c.

    Edges on the left and bottom sides of the grid have a mean loss lower than the others' by s.

    Returns
    -------
    list[Trial]
        One for each grid size k and gap s. The published values are estimated from the figure.
    """
    published_regrets = {3: (380, 700, 1350), 7: (2000, 3800, 7150)}
    trials = []
    for k, regrets in published_regrets.items():
        paths = grid_paths(k)
        edges = np.array(paths.items)
        is_optimal_edge = (edges[:, 1, 1] == 0) | (edges[:, 0, 0] == k)
        for s, regret in zip((0.8, 0.4, 0.2), regrets, strict=True):
            losses = Bernoulli(0.5 + s / 2 - s * is_optimal_edge)
            setting = f"k = {k}, s = {s}"
            trials.append(Trial(setting, "CombUCB", CombUCB(), paths, losses, 100_000, regret))
    return trials


def zimmert() -> list[Trial]:
    """Return the trials of Zimmert, Luo and Wei, ICML 2019.

    Returns
    -------
    list[Trial]
        One for each learner and setting, with the mean and standard error of 20 runs of their code.
    """
    gaps = np.repeat([0, 0.125], 5)
    settings = {"stochastic": Bernoulli(0.4375 + gaps), "phased": Phased([0.875 + gaps, gaps])}
    table = [
        ("Hybrid", FTRL(), (323, 19), (281, 19)),
        ("Negentropy", FTRL("negentropy"), (421, 22), (413, 15)),
        ("CombUCB", CombUCB(), (333, 9), (1131, 112)),
        ("Thompson", Thompson(), (108, 8), (298, 57)),
    ]
    return [
        Trial(setting, name, learner, MSets(10, 5), settings[setting], 10_000, *result)
        for name, learner, *results in table
        for setting, result in zip(settings, results, strict=True)
    ]


def hard(horizon: int = 10_000) -> list[Trial]:
    """Return trials of each theorem's learner on the `Hard` environment for its feedback type.

    Parameters
    ----------
    horizon
        The number of rounds.

    Returns
    -------
    list[Trial]
        One for each action set and learner, with no published value.
    """
    families = {
        "1 of 10": MSets(10, 1),
        "3 of 12": MSets(12, 3),
        "at most 3 of 10": AtMost(10, 3),
        "3 tasks of 4 arms": Product(*[MSets(4, 1)] * 3),
        "paths, 4 x 4 nodes": grid_paths(3),
        "matchings, 4 x 4": Matchings(4, 4),
        "trees of K5": SpanningTrees(nx.complete_graph(5)),
    }
    learners = {
        "Exp3": Exp3(),
        "Exp3, original": Exp3(tuning="original"),
        "OSMD": OSMD(),
        "OSMD, original": OSMD(tuning="original"),
        "FTPL": FTPL(),
        "FTPL, shared": FTPL(counters="shared"),
        "FTPL, original": FTPL(tuning="original"),
    }
    return [
        Trial(setting, name, learner, actions, Hard(correlated=learner.bandit), horizon)
        for setting, actions in families.items()
        for name, learner in learners.items()
    ]
