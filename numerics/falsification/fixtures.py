"""Fixtures that random sampling would not find: action sets, designs, projections and counters.

A fixture assigns some of a statement's variables. Its instances are cached for the life of the
process, and shared by all claims.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from random import Random
from typing import Any, Protocol

from flint import fmpq
from mpmath import mp

from combband.numerics.evaluation import arithmetic
from combband.numerics.evaluation.arithmetic import Value, format_number
from combband.numerics.evaluation.evaluator import Evaluator, Vector
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.integration import find_argmax
from combband.numerics.reference import exp3, osmd
from combband.numerics.reference.ftpl import compute_truncated_geometric
from combband.numerics.reference.game_tree import ActionRows, Point, compute_mean_action
from combband.proofs import entropy, setting
from combband.proofs.exp3 import leverage
from combband.proofs.ftpl import smoothed_maximum, truncated_geometric
from combband.proofs.osmd import mirror_descent
from combband.prover.kernel.terms import Term
from combband.prover.library import probability
from combband.prover.syntax.from_sympy import to_term


@dataclass(frozen=True)
class FixtureInstance:
    """A partial assignment of variables, with an evaluator and a description for reports."""

    evaluate: Evaluator
    description: dict[str, str] = field(default_factory=dict)
    # Candidate values for some of the free variables.
    samples: dict[Term, Sequence[Value]] = field(default_factory=dict)


class FixtureSpec(Protocol):
    """A hashable specification from which a fixture can be built at any precision."""

    def build_instance(self) -> FixtureInstance:
        """Build the fixture at mpmath's current precision."""

    def generate_neighbours(self) -> Iterator[FixtureSpec]:
        """Yield slightly different specifications, for local search."""

    def sample_variant(self, rng: Random) -> FixtureSpec:
        """Return a random specification of the same type and of similar size."""


def build_fixture(
    values: Mapping[Any, Value], parent: FixtureInstance | None = None, **descriptions: str
) -> FixtureInstance:
    """Return `parent` extended by `values`. `descriptions` gives the text of table variables."""
    fixed = {to_term(v): value for v, value in values.items()}
    scalars = {v.data: format_number(value) for v, value in fixed.items() if not callable(value)}
    inherited = parent.description if parent else {}
    evaluate = Evaluator(fixed, FAST_PATHS, parent.evaluate if parent else None)
    return FixtureInstance(evaluate, inherited | scalars | descriptions)


def get_clamped_entry[T](entries: Sequence[T], index: int) -> T:
    """Return the entry nearest to the 1-based `index`, since the kernel's tables are total."""
    return entries[index - 1] if 0 < index <= len(entries) else entries[-(index > 0)]


@dataclass(frozen=True)
class ActionSetFixture:
    """An action set, with an oracle that breaks ties toward the first row."""

    rows: ActionRows

    def build_instance(self) -> FixtureInstance:
        """Build the fixture at mpmath's current precision."""
        return _build_action_set_instance(self.rows, mp.prec)

    def generate_neighbours(self) -> Iterator[FixtureSpec]:
        """Yield nothing: action sets have no local search."""
        return iter(())

    def sample_variant(self, rng: Random) -> ActionSetFixture:
        """Return a random action set with at most one more item and one more action."""
        d = min(len(self.rows[0]) + rng.randint(0, 1), 4)
        binary_vectors = list(product((1, 0), repeat=d))
        k = min(len(self.rows) + rng.randint(0, 1), len(binary_vectors))
        return ActionSetFixture(tuple(rng.sample(binary_vectors, k)))


@lru_cache(maxsize=128)
def _build_action_set_instance(rows: ActionRows, precision: int) -> FixtureInstance:
    d, vectors = len(rows[0]), [Vector(a) for a in rows]

    def find_best_action(x: Callable[[int], Value]) -> int:
        """Return the 1-based index of the first action that maximises <a, x>."""
        point = [x(i + 1) for i in range(d)]
        return 1 + find_argmax(
            [arithmetic.sum_values(c for c, bit in zip(point, a, strict=True) if bit) for a in rows]
        )

    values = {
        setting.d: d,
        setting.m: max(1, *map(sum, rows)),
        setting.k: len(rows),
        setting.action: lambda b, i: get_clamped_entry(vectors, b)(i),
        smoothed_maximum.best: find_best_action,
    }
    return build_fixture(values, action=" ".join("".join(map(str, a)) for a in rows))


def build_design_tables(
    rows: ActionRows, design: list[Value]
) -> tuple[dict[Any, Value], dict[str, str]]:
    """Return the tables of `design` and its inverse matrix, and a description of `design`."""
    tables = {
        leverage.design: Vector(design),
        leverage.design_inverse: _build_inverse_table(rows, design),
    }
    return tables, {"design": " ".join(format_number(p, 6) for p in design)}


def _build_inverse_table(
    rows: ActionRows, distribution: list[Value]
) -> Callable[[int, int], Value]:
    matrix = exp3.compute_pseudo_inverse(rows, distribution)
    return lambda i, j: get_clamped_entry(get_clamped_entry(matrix, i), j)


@dataclass(frozen=True)
class ExplorationFixture:
    """A mixture of a design, with weight gamma, and a point mass on the first action."""

    rows: ActionRows
    gamma: Value
    steps: int | None = None  # updates toward the optimal design; None for the optimum

    def build_instance(self) -> FixtureInstance:
        """Build the fixture at mpmath's current precision."""
        return _build_exploration_instance(self, mp.prec)

    def generate_neighbours(self) -> Iterator[FixtureSpec]:
        """Yield variants with a smaller gamma and with one more design update."""
        yield from (
            replace(self, gamma=self.gamma / 10),
            replace(self, steps=(self.steps or 0) + 1),
        )

    def sample_variant(self, rng: Random) -> ExplorationFixture:
        """Return a variant with random actions, gamma and number of design updates."""
        rows = ActionSetFixture(self.rows).sample_variant(rng).rows
        return ExplorationFixture(rows, fmpq(rng.randint(1, 100), 100), rng.randint(0, 5))


@lru_cache(maxsize=128)
def _build_exploration_instance(spec: ExplorationFixture, precision: int) -> FixtureInstance:
    rows, gamma = spec.rows, spec.gamma
    design = exp3.compute_design(rows, spec.steps)
    distribution = [arithmetic.multiply_values((gamma, p)) for p in design]
    distribution[0] = arithmetic.sum_values((distribution[0], 1 - gamma))
    tables, descriptions = build_design_tables(rows, design)
    tables |= {
        leverage.gamma: gamma,
        leverage.g: max(exp3.compute_leverages(rows, design)),
        leverage.law: Vector(distribution),
        leverage.inverse: _build_inverse_table(rows, distribution),
    }
    return build_fixture(
        tables,
        ActionSetFixture(rows).build_instance(),
        law=" ".join(format_number(p, 6) for p in distribution),
        **descriptions,
    )


@dataclass(frozen=True)
class ProjectionFixture:
    """The point v of the hull that minimises <theta, v> + F(v), and its weights u."""

    rows: ActionRows
    theta: Point

    def build_instance(self) -> FixtureInstance:
        """Build the fixture at mpmath's current precision."""
        return _build_projection_instance(self, mp.prec)

    def generate_neighbours(self) -> Iterator[FixtureSpec]:
        """Yield variants with theta negated and tripled."""
        yield from (replace(self, theta=tuple(s * c for c in self.theta)) for s in (-1, 3))

    def sample_variant(self, rng: Random) -> ProjectionFixture:
        """Return a variant with random actions and a random theta."""
        rows = ActionSetFixture(self.rows).sample_variant(rng).rows
        return ProjectionFixture(rows, tuple(fmpq(rng.randint(-30, 30), 7) for _ in rows[0]))


@lru_cache(maxsize=128)
def _build_projection_instance(spec: ProjectionFixture, precision: int) -> FixtureInstance:
    rows, theta = spec.rows, spec.theta
    weights = osmd.compute_projection_weights(rows, [-c for c in theta])
    tables = {
        mirror_descent.theta: Vector(theta),
        entropy.u: Vector(weights),
        entropy.v: Vector(compute_mean_action(rows, weights)),
    }
    return build_fixture(
        tables, ActionSetFixture(rows).build_instance(), theta=" ".join(map(format_number, theta))
    )


@dataclass(frozen=True)
class GeometricCounterFixture:
    """A geometric counter that has the same distribution under each of two labels."""

    p: Value
    beta: int

    def build_instance(self) -> FixtureInstance:
        """Build the fixture at mpmath's current precision."""
        probabilities = enumerate(compute_truncated_geometric(self.p, self.beta + 1), 1)
        outcomes = [
            (K, c * label_probability, label_probability)
            for K, c in probabilities
            if c
            for label_probability in _LABEL_PROBABILITIES
        ]
        values = {
            truncated_geometric.P: self.p,
            truncated_geometric.beta: self.beta,
            probability.N: len(outcomes),
            truncated_geometric.K: lambda w: get_clamped_entry(outcomes, w)[0],
            probability.prob: lambda w: get_clamped_entry(outcomes, w)[1],
            probability.label: lambda w: get_clamped_entry(outcomes, w)[2],
        }
        return build_fixture(values, K="geometric(P)")

    def generate_neighbours(self) -> Iterator[FixtureSpec]:
        """Yield variants with p halved and with beta incremented."""
        yield from (replace(self, p=self.p / 2), replace(self, beta=self.beta + 1))

    def sample_variant(self, rng: Random) -> GeometricCounterFixture:
        """Return a counter with random p and beta."""
        return GeometricCounterFixture(fmpq(rng.randint(0, 1000), 1000), rng.randint(1, 30))


_LABEL_PROBABILITIES = (fmpq(1, 3), fmpq(2, 3))
