"""Complete games as fixtures: each algorithm's histories, as the tables that statements use."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from random import Random
from typing import Any

from flint import fmpq
from mpmath import mp
from sympy import log

from combband import bounds
from combband.numerics.evaluation import arithmetic
from combband.numerics.evaluation.arithmetic import (
    EvaluationLimitError,
    Value,
    format_number,
    to_mpf,
)
from combband.numerics.evaluation.evaluator import Evaluator, Scope, Vector
from combband.numerics.evaluation.integration import memoise_function
from combband.numerics.falsification.fixtures import (
    ActionSetFixture,
    FixtureInstance,
    build_design_tables,
    build_fixture,
    get_clamped_entry,
)
from combband.numerics.reference import exp3, ftpl, osmd
from combband.numerics.reference.game_tree import (
    ActionRows,
    LossTable,
    Point,
    ReferenceLearner,
    Transition,
    enumerate_histories,
    is_mset_family,
)
from combband.proofs import setting
from combband.proofs.exp3 import estimator, exponential_weights, leverage
from combband.proofs.ftpl import estimator as ftpl_estimator
from combband.proofs.ftpl import smoothed_maximum, truncated_geometric
from combband.proofs.osmd import estimator as osmd_estimator
from combband.proofs.osmd import inexact_bound, mirror_descent
from combband.prover.kernel.terms import Term
from combband.prover.library import probability
from combband.prover.script import at, maximum, when
from combband.prover.syntax.from_sympy import to_term

MAX_HISTORIES = 150
ETA, GAMMA, BETA = map(to_term, (setting.eta, leverage.gamma, truncated_geometric.beta))
_G, _REACH = map(to_term, (leverage.g, exponential_weights.reach))
_MPMATH = bounds.Arithmetic(mp.e, mp.sqrt, mp.log, lambda x: -arithmetic.floor(-x), min)

type TransitionLookup = Callable[[int, int], Transition]  # the transition of round t in history w
type Tables = dict[Any, Value]


class AlgorithmFixture:
    """An algorithm in a game fixture. Subclasses implement `build_learner` and `build_tables`."""

    def compute_constants(self, rows: ActionRows) -> Scope:
        """Return the quantities other than the sizes on which a tuning may depend."""
        return {}

    def fill_default_parameters(self, rows: ActionRows, parameters: Scope) -> Scope:
        """Return `parameters`, with defaults for those that no tuning has set."""
        return parameters

    def build_learner(
        self, rows: ActionRows, parameters: Scope, is_reduced: bool = False
    ) -> ReferenceLearner:
        """Build the learner. `is_reduced` keeps its action distribution but merges states."""
        raise NotImplementedError

    def build_tables(
        self, rows: ActionRows, initial_state: Any, get_transition: TransitionLookup
    ) -> tuple[Tables, dict[str, str]]:
        """Return the tables specific to this algorithm, and descriptions of some of them."""
        raise NotImplementedError

    def list_candidate_values(self, rows: ActionRows, evaluate: Evaluator) -> Tables:
        """Return candidate values for other variables. The hypotheses may reject some."""
        return {}


@dataclass(frozen=True)
class Exp3Fixture(AlgorithmFixture):
    """Exp3 with an optimal or an approximate exploration design."""

    steps: int | None = None  # updates toward the optimal design; None for the optimum
    reach: Value = 1  # the bound on |eta * estimate| that the default gamma ensures

    def compute_constants(self, rows: ActionRows) -> Scope:
        """Return g, the largest leverage a^T Q^-1 a under the design."""
        return {_G: max(exp3.compute_leverages(rows, exp3.compute_design(rows, self.steps)))}

    def fill_default_parameters(self, rows: ActionRows, parameters: Scope) -> Scope:
        """Return `parameters` with gamma and the resulting bound eta g / gamma on the exponent."""
        eta, g = to_mpf(parameters[ETA]), parameters[_G]
        gamma = parameters.get(GAMMA, bounds.exp3_exploration(g / to_mpf(self.reach), eta, _MPMATH))
        return parameters | {GAMMA: gamma, _REACH: eta * g / to_mpf(gamma) if gamma else 1}

    def build_learner(
        self, rows: ActionRows, parameters: Scope, is_reduced: bool = False
    ) -> ReferenceLearner:
        """Build the reference Exp3 learner. `is_reduced` has no effect."""
        design = exp3.compute_design(rows, self.steps)
        return exp3.build_learner(rows, parameters[ETA], parameters[GAMMA], design)

    def build_tables(
        self, rows: ActionRows, initial_state: Any, get_transition: TransitionLookup
    ) -> tuple[Tables, dict[str, str]]:
        """Return the design, its inverse matrix, and Q^-1 in each round."""
        tables, descriptions = build_design_tables(rows, exp3.compute_design(rows, self.steps))
        tables[estimator.Q_inverse] = lambda t, i, j, w: get_clamped_entry(
            get_clamped_entry(get_transition(t, w).record, i), j
        )
        return tables, descriptions


def _build_gap_term() -> Term:
    """Return the duality gap of the projection that produced x_t, as a function of t and w."""
    t, i, w, x = setting.t, setting.i, probability.w, osmd_estimator.x
    log_target = when(
        t > 1, log(x(t - 1, i, w)) - setting.eta * inexact_bound.Yhat_rounded(t - 1, i, w)
    )
    return to_term(
        at(
            t,
            at(
                w,
                maximum(
                    mirror_descent.build_optimality_gap(x(t, i, w), log_target), setting.actions
                ),
            ),
        )
    )


_GAP_TERM = _build_gap_term()


@dataclass(frozen=True)
class OSMDFixture(AlgorithmFixture):
    """OSMD, optionally with errors injected into its projections and estimates."""

    order: tuple[int, ...] | None = None  # the item order of systematic sampling on m-sets
    projection_error: Value = 0  # the fraction of each projection moved to the first action
    rounding: Point = (1,)  # the multiplicative error in each item's estimate

    def build_learner(
        self, rows: ActionRows, parameters: Scope, is_reduced: bool = False
    ) -> ReferenceLearner:
        """Build the reference OSMD learner. `is_reduced` clamps tiny coordinates."""
        d = len(rows[0])
        if not all(map(any, zip(*rows, strict=True))):
            raise EvaluationLimitError
        rates = tuple(
            arithmetic.multiply_values((parameters[ETA], get_clamped_entry(self.rounding, i + 1)))
            for i in range(d)
        )
        order = self.order if is_mset_family(rows) and len(self.order or ()) == d else None
        return osmd.build_learner(rows, rates, self.projection_error, order, is_clamped=is_reduced)

    def build_tables(
        self, rows: ActionRows, initial_state: Any, get_transition: TransitionLookup
    ) -> tuple[Tables, dict[str, str]]:
        """Return the iterate's weights in each round, and the estimates' error factors."""
        return {
            osmd_estimator.weight: lambda t, b, w: get_clamped_entry(
                get_transition(t - 1, w).state if t > 1 else initial_state, b
            ),
            inexact_bound.rounding: lambda t, i, w: get_clamped_entry(self.rounding, i),
        }, {
            "rounding": " ".join(map(format_number, self.rounding)),
            "weight": f"projected, with {format_number(self.projection_error)} moved to row 1"
            if self.projection_error
            else "projected",
        }

    def list_candidate_values(self, rows: ActionRows, evaluate: Evaluator) -> Tables:
        """Return each error parameter's tightest valid value twice, then an optimistic one."""
        gaps = _name_table("the gaps", memoise_function(evaluate(_GAP_TERM)))
        delta, sizes = max(abs(factor - 1) for factor in self.rounding), list(map(sum, rows))
        return {
            inexact_bound.epsilon: [gaps, gaps, _name_table("0", lambda t, w: 0)],
            inexact_bound.delta: [delta, delta, 0],
            inexact_bound.fewest: [min(sizes), min(sizes), max(sizes)],
        }


@dataclass(frozen=True)
class FTPLFixture(AlgorithmFixture):
    """FTPL with geometric resampling, whose counters are truncated at beta."""

    shared: bool = False  # whether all counters use the same stream of resampled actions
    beta: int | None = None

    def fill_default_parameters(self, rows: ActionRows, parameters: Scope) -> Scope:
        """Return `parameters`, with a default for the truncation level beta."""
        m, eta = max(1, *map(sum, rows)), to_mpf(parameters[ETA])
        return {BETA: self.beta or bounds.ftpl_truncation(m, eta, _MPMATH)} | parameters

    def build_learner(
        self, rows: ActionRows, parameters: Scope, is_reduced: bool = False
    ) -> ReferenceLearner:
        """Build the reference FTPL learner. `is_reduced` omits counters of zero losses."""
        beta = parameters[BETA]
        # On a shared stream, items with equal columns have equal counters.
        columns = list(zip(*rows, strict=True))
        counter_outcome_count = beta ** len(set(columns) if self.shared else columns)
        if beta < 1 or (counter_outcome_count > MAX_HISTORIES and not is_reduced):
            raise EvaluationLimitError
        compute_distribution = partial(
            ftpl.compute_mset_distribution
            if is_mset_family(rows)
            else _integrate_action_distribution,
            rows,
        )
        return ftpl.build_learner(
            rows, parameters[ETA], beta, self.shared, compute_distribution, is_lazy=is_reduced
        )

    def build_tables(
        self, rows: ActionRows, initial_state: Any, get_transition: TransitionLookup
    ) -> tuple[Tables, dict[str, str]]:
        """Return the counters K in each round."""
        coupling = "shared" if self.shared else "independent"
        tables = {
            ftpl_estimator.K: lambda t, i, w: get_clamped_entry(get_transition(t, w).record, i)
        }
        return tables, {"K": coupling}


def _name_table(name: str, table: Callable[..., Value]) -> Callable[..., Value]:
    """Set the docstring of `table` to `name`, which reports print as its value."""
    table.__doc__ = name
    return table


def _integrate_action_distribution(rows: ActionRows, x: Point) -> list[Value]:
    action_probability = (
        ActionSetFixture(rows).build_instance().evaluate(to_term(smoothed_maximum.chance))
    )
    return [action_probability(Vector(x), b + 1) for b in range(len(rows))]


@dataclass(frozen=True)
class GameFixture:
    """An algorithm against a table of losses. An equation in `tuning` overrides a parameter."""

    algorithm: AlgorithmFixture
    rows: ActionRows
    losses: LossTable
    eta: Value = 1
    tuning: tuple[tuple[Term, Term], ...] = ()

    def compute_parameters(self) -> Scope:
        """Return the horizon and the algorithm's parameters, after tuning."""
        evaluate = ActionSetFixture(self.rows).build_instance().evaluate
        scope = {to_term(setting.n): len(self.losses), ETA: self.eta}
        scope |= self.algorithm.compute_constants(self.rows)
        for v, formula in self.tuning:
            if formula.free <= {*scope, *evaluate.fixed}:
                scope[v] = evaluate(formula, scope)
        # Defaults are filled in so that claims with and without a tuning share a cache entry.
        return self.algorithm.fill_default_parameters(self.rows, scope)

    def build_instance(self) -> FixtureInstance:
        """Build the tree of histories at mpmath's current precision."""
        parameters = frozenset(self.compute_parameters().items())
        return _build_game_instance(self.algorithm, self.rows, self.losses, parameters, mp.prec)

    def generate_neighbours(self) -> Iterator[GameFixture]:
        """Yield variants with an untuned eta halved or doubled, or with one loss flipped."""
        if ETA not in dict(self.tuning):
            yield from (replace(self, eta=self.eta * factor) for factor in (fmpq(1, 2), 2))
        for t, i in product(range(len(self.losses)), range(len(self.rows[0]))):
            yield replace(self, losses=replace_loss(self.losses, t, i, int(self.losses[t][i] < 1)))

    def sample_variant(self, rng: Random) -> GameFixture:
        """Return a variant with random actions, losses and eta, and the same horizon."""
        rows = ActionSetFixture(self.rows).sample_variant(rng).rows
        # OSMD divides by each item's marginal, so items in no action are dropped.
        rows = tuple(zip(*filter(any, zip(*rows, strict=True)), strict=True)) or self.rows
        loss_values = 0, 1, 1, fmpq(rng.randint(1, 9), 10)
        losses = tuple(tuple(rng.choice(loss_values) for _ in rows[0]) for _ in self.losses)
        return replace(self, rows=rows, losses=losses, eta=self.eta * fmpq(rng.randint(2, 8), 4))


def replace_loss(losses: LossTable, t: int, i: int, loss: Value) -> LossTable:
    """Return `losses` with the loss of item `i` in round `t` replaced, both counted from 0."""
    return (*losses[:t], (*losses[t][:i], loss, *losses[t][i + 1 :]), *losses[t + 1 :])


def format_loss_table(losses: LossTable) -> str:
    """Format `losses`, with semicolons between rounds."""
    return "; ".join(" ".join(map(format_number, loss)) for loss in losses)


@lru_cache(maxsize=512)
def _build_game_instance(
    algorithm: AlgorithmFixture,
    rows: ActionRows,
    losses: LossTable,
    parameter_items: frozenset[tuple[Term, Value]],
    precision: int,
) -> FixtureInstance:
    parameters = dict(sorted(parameter_items, key=lambda pair: pair[0].data))
    learner = algorithm.build_learner(rows, parameters)
    game_histories = enumerate_histories(learner, rows, losses, MAX_HISTORIES)
    vectors = [Vector(loss) for loss in losses]

    def get_transition(t: int, w: int) -> Transition:
        """Return the transition of round `t` in history `w`."""
        return get_clamped_entry(get_clamped_entry(game_histories, w).transitions, t)

    def get_prefix_label(t: int, w: int) -> Value:
        """Return the label of the prefix of history `w` before round `t`."""
        return get_clamped_entry(get_clamped_entry(game_histories, w).labels, t)

    def build_predictable_table(t: int) -> Callable[..., Value]:
        """Return a table in w, or in b and w, that the rounds before `t` determine."""
        return _name_table(
            f"known before round {t}",
            lambda *indices: 1 + (get_prefix_label(t, indices[-1]) + sum(indices[:-1])) % 3,
        )

    algorithm_tables, descriptions = algorithm.build_tables(
        rows, learner.initial_state, get_transition
    )
    tables = {
        probability.N: len(game_histories),
        probability.prob: lambda w: get_clamped_entry(game_histories, w).probability,
        setting.y: lambda t, i: get_clamped_entry(vectors, t)(i),
        setting.choice: lambda t, w: get_transition(t, w).row + 1,
        setting.past: get_prefix_label,
    }
    instance = build_fixture(
        parameters | tables | algorithm_tables,
        ActionSetFixture(rows).build_instance(),
        y=format_loss_table(losses),
        **descriptions,
    )
    predictable_tables = [build_predictable_table(t + 1) for t in range(len(losses))]
    samples = {
        probability.G: predictable_tables,
        estimator.f: predictable_tables,
        **algorithm.list_candidate_values(rows, instance.evaluate),
    }
    return replace(instance, samples={to_term(v): values for v, values in samples.items()})
