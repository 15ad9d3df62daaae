"""Exp3 with one weight for each item, on the sets that `factored_design` supports."""

import math
from typing import NamedTuple

import numpy as np

from combband._utils.typing import BitArray, FloatArray, IndexArray
from combband.learners.factored_design import (
    FactoredDesign,
    FactoredSet,
    GibbsDistribution,
    create_distribution,
    sample_action,
    update_distribution,
)
from combband.learners.tuning import Tuning
from combband.solvers.primitives.linalg import solve_in_place


class FactoredExp3Player(NamedTuple):
    """The state of `Exp3` without enumeration. An action's log weight is <theta, a>."""

    actions: FactoredSet
    exploration: GibbsDistribution
    basis: IndexArray
    basis_to_span: FloatArray
    eta: float
    gamma: float
    m: int
    theta: FloatArray  # 0 outside the basis
    weights: GibbsDistribution
    system: FloatArray  # Q on the basis, and in the last column the estimate

    def select(self, rng: np.random.Generator, action: BitArray) -> None:
        """Sample from the design with probability gamma, and otherwise from the weights."""
        is_exploring = rng.random() < self.gamma
        sample_action(self.actions, self.exploration if is_exploring else self.weights, rng, action)

    def update(self, rng: np.random.Generator, action: BitArray, losses: FloatArray) -> bool:
        """Estimate the losses from their total, and reweight. Return False on overflow."""
        basis, system, rank = self.basis, self.system, len(self.basis)
        moments, design_moments = self.weights.moments, self.exploration.moments
        total, theta_norm = 0.0, 0.0
        for i in range(len(action)):
            total += losses[i] if action[i] else 0.0
        for i in range(rank):
            for j in range(rank):
                system[i, j] = (1 - self.gamma) * moments[basis[i], basis[j]]
                system[i, j] += self.gamma * design_moments[basis[i], basis[j]]
            system[i, rank] = action[basis[i]] * total / self.m
        solve_in_place(system, rank)
        for i in range(rank):
            self.theta[basis[i]] -= self.eta * system[i, rank]
            theta_norm += abs(self.theta[basis[i]])
        if not theta_norm < math.inf:
            return False
        update_distribution(self.actions, self.theta, self.weights)
        return True

    def view(self) -> dict[str, FloatArray]:
        """Return the estimate, each item's log weight, and each item's probability."""
        weighted, exploring = np.diag(self.weights.moments), np.diag(self.exploration.moments)
        return {
            "estimate": self.basis_to_span @ self.system[:, -1],
            "item_log_weights": self.theta,
            "marginals": (1 - self.gamma) * weighted + self.gamma * exploring,
        }


def create_factored_player(design: FactoredDesign, tuning: Tuning) -> FactoredExp3Player:
    """Return the state before the first round."""
    actions, exploration, basis, _ = design
    theta, span = np.zeros(tuning.d), exploration.moments[:, basis]
    # The vector of the span with the same inner products as one that is 0 outside the basis.
    orthonormal = np.linalg.qr(span)[0]
    return FactoredExp3Player(
        actions,
        exploration,
        basis,
        orthonormal @ orthonormal[basis].T,
        tuning.eta or 0.0,
        tuning.gamma or 1.0,
        tuning.m,
        theta,
        create_distribution(actions, theta),
        np.zeros((len(basis), len(basis) + 1)),
    )
