"""The exact expected regret of small games, and a local search for losses that maximise it.

Each learner is tuned by its theorem's hypotheses, and compared with that theorem's bound.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from numbers import Real
from operator import index
from typing import Any

from flint import fmpq
from mpmath import mp, mpf

from combband.numerics.evaluation.arithmetic import (
    GUARD_DIGITS,
    EvaluationLimitError,
    Value,
    multiply_values,
    subtract_values,
    sum_values,
    to_mpf,
    use_digits,
)
from combband.numerics.evaluation.slack import list_comparisons
from combband.numerics.falsification.fixture_registry import extract_tuning
from combband.numerics.falsification.fixtures import ActionSetFixture
from combband.numerics.falsification.game_fixtures import (
    ETA,
    AlgorithmFixture,
    Exp3Fixture,
    FTPLFixture,
    GameFixture,
    OSMDFixture,
    replace_loss,
)
from combband.numerics.falsification.search import validate_settings
from combband.numerics.reference.game_tree import (
    ActionRows,
    LossTable,
    compute_dot_product,
    compute_mean_action,
    is_mset_family,
)
from combband.proofs import CLAIMS

MAX_ITEMS, MAX_ROUNDS = 4, 6
MAX_STATES = 200_000  # learner states, summed over the rounds of one loss table
_STATES_PER_EFFORT = 20_000  # summed over all the loss tables of a search
_LOSS_STEP_SIZES = 1, fmpq(1, 2), fmpq(1, 4), fmpq(1, 8)

type RealNumber = float | Fraction | fmpq
type RealMatrix = Sequence[Sequence[RealNumber]]

# Each theorem, with the action sets that it covers.
THEOREMS: dict[str, Callable[[ActionRows], bool]] = {
    "exp3": bool,
    "exp3.sharp": bool,
    "osmd": bool,
    "osmd.sharp": lambda rows: len(set(map(sum, rows))) == 1,
    "ftpl": bool,
    "ftpl.sharp": bool,
    "ftpl.sharp.independent": bool,
    "ftpl.sharp.msets": is_mset_family,
}


@dataclass(frozen=True)
class WorstCase:
    """The worst loss table found. Its regret is exact, but a worse table may exist.

    Attributes
    ----------
    theorem
        The id of the theorem.
    regret
        The expected regret against `losses`.
    bound
        The right side of the theorem.
    losses
        The loss table, with one row for each round.
    table_count
        The number of loss tables evaluated.
    is_local_maximum
        False if the search exhausted its budget first.
    """

    theorem: str
    regret: mpf
    bound: mpf
    losses: tuple[tuple[Fraction, ...], ...]
    table_count: int
    is_local_maximum: bool


class _StateEnumeration:
    """A learner's state distribution after each prefix of losses, with equal states merged."""

    def __init__(self, game: GameFixture) -> None:
        self.rows, self.parameters = game.rows, game.compute_parameters()
        self.learner = game.algorithm.build_learner(game.rows, self.parameters, is_reduced=True)
        self.remaining_states = MAX_STATES
        self._states: dict[LossTable, dict[Any, Value]] = {(): {self.learner.initial_state: 1}}
        self._means: dict[LossTable, list[Value]] = {}

    def compute_regret(self, losses: LossTable) -> Value:
        """Return the expected regret against `losses`."""
        learner_loss = sum_values(
            compute_dot_product(self._compute_mean_action(losses[:t]), loss)
            for t, loss in enumerate(losses)
        )
        item_totals = [sum_values(column) for column in zip(*losses, strict=True)]
        best_loss = min(compute_dot_product(a, item_totals) for a in self.rows)
        return to_mpf(subtract_values(learner_loss, best_loss))

    def _compute_mean_action(self, prefix: LossTable) -> list[Value]:
        """Return the expected action in the round after `prefix`."""
        if prefix not in self._means:
            states = self._compute_state_distribution(prefix)
            distributions = zip(*map(self.learner.compute_distribution, states), strict=True)
            probabilities = list(states.values())
            mixture = [compute_dot_product(probabilities, column) for column in distributions]
            self._means[prefix] = compute_mean_action(self.rows, mixture)
        return self._means[prefix]

    def _compute_state_distribution(self, prefix: LossTable) -> dict[Any, Value]:
        if prefix not in self._states:
            path_probabilities = defaultdict(list)
            for state, probability in self._compute_state_distribution(prefix[:-1]).items():
                for transition in self.learner.generate_transitions(self.rows, state, prefix[-1]):
                    path_probabilities[transition.state].append(
                        multiply_values((probability, transition.probability))
                    )
                if len(path_probabilities) > self.remaining_states:
                    raise EvaluationLimitError
            self.remaining_states -= len(path_probabilities)
            self._states[prefix] = {
                state: sum_values(probabilities)
                for state, probabilities in path_probabilities.items()
            }
        return self._states[prefix]


def exact_regret(
    theorem: str,
    actions: RealMatrix,
    losses: RealMatrix,
    *,
    eta: RealNumber | None = None,
    shared: bool = False,
    order: Sequence[int] | None = None,
    digits: int = 50,
) -> mpf:
    """Return the expected regret of a theorem's algorithm against a table of losses.

    Parameters
    ----------
    theorem
        The id of the theorem, such as ``"osmd"``. It selects the algorithm and its tuning.
    actions
        At least two distinct 0/1 rows on at most 4 items. Each item must be in some action.
    losses
        One row of losses in [0, 1] for each of 1 to 6 rounds.
    eta
        A positive learning rate that replaces the theorem's.
    shared
        Whether FTPL's counters share one stream of resampled actions.
    order
        The order of the items in OSMD's systematic sampling on m-sets. On other action sets
        OSMD samples from the weights of its projection.
    digits
        The working precision in decimal digits, from 15 to 1000.

    Returns
    -------
    mpmath.mpf
        The regret, summed over all histories. It is computed, not proved.

    Raises
    ------
    ValueError
        If an argument is invalid, the theorem does not cover `actions`, or the learner has more
        than 200,000 states.

    Examples
    --------
    >>> mp.nstr(exact_regret("osmd", [[1, 0], [0, 1]], [[1, 0], [1, 0]], eta=0.5), 12)
    '0.884470710685'
    """
    validate_settings(digits)
    rows = _validate_actions(actions)
    table = _validate_losses(losses, len(rows[0]))
    game = _build_game(theorem, rows, table, eta, shared, order)
    with _use_evaluation_precision(digits):
        return _StateEnumeration(game).compute_regret(table)


def worst_regret(
    theorem: str,
    actions: RealMatrix,
    n: int,
    *,
    shared: bool = False,
    digits: int = 50,
    effort: int = 1,
) -> WorstCase:
    """Search the loss tables of `n` rounds for the greatest exact regret.

    The search is deterministic. It starts from each table that gives one action zero loss, and
    flips one loss at a time. From the best results it changes losses by decreasing steps.

    Parameters
    ----------
    theorem, actions, shared, digits
        As in `exact_regret`.
    n
        The number of rounds, from 1 to 6.
    effort
        The budget, from 1 to 1000, in units of 20,000 learner states.

    Returns
    -------
    WorstCase
        The worst table found, its regret and the theorem's bound. A worse table may exist.

    Raises
    ------
    ValueError
        If an argument is invalid, the theorem does not cover `actions`, or the first table
        needs more than 200,000 states.
    """
    validate_settings(digits, effort)
    _validate_horizon(n)
    rows = _validate_actions(actions)
    starts = [(tuple(1 - bit for bit in a),) * n for a in rows]
    regret_by_table: dict[LossTable, Value] = {}
    with _use_evaluation_precision(digits):
        enumeration = _StateEnumeration(_build_game(theorem, rows, starts[0], None, shared, None))

        def compute_regret(table: LossTable) -> Value:
            """Return the regret against `table`, and cache it."""
            if table not in regret_by_table:
                regret_by_table[table] = enumeration.compute_regret(table)
            return regret_by_table[table]

        compute_regret(starts[0])
        enumeration.remaining_states, is_finished = _STATES_PER_EFFORT * effort, False
        with suppress(EvaluationLimitError):
            starts.sort(key=compute_regret, reverse=True)
            local_maxima = {
                _run_hill_climbing(compute_regret, start, _LOSS_STEP_SIZES[:1]): None
                for start in starts
            }
            for local_maximum in sorted(local_maxima, key=compute_regret, reverse=True)[:effort]:
                _run_hill_climbing(compute_regret, local_maximum, _LOSS_STEP_SIZES)
            is_finished = True
        worst = max(regret_by_table, key=compute_regret)
        bound = list_comparisons(CLAIMS[theorem].statement.conclusion)[0].args[1]
        return WorstCase(
            theorem,
            compute_regret(worst),
            to_mpf(ActionSetFixture(rows).build_instance().evaluate(bound, enumeration.parameters)),
            tuple(tuple(Fraction(str(y)) for y in loss) for loss in worst),
            len(regret_by_table),
            is_finished,
        )


def compare_bounds(
    actions: RealMatrix, n: int, *, digits: int = 50, effort: int = 1
) -> list[WorstCase]:
    """Run `worst_regret` for each theorem that covers `actions`.

    Parameters
    ----------
    actions, n, digits, effort
        As in `worst_regret`.

    Returns
    -------
    list of WorstCase
        One result for each theorem, original or sharper, that covers `actions`.

    Raises
    ------
    ValueError
        If an argument is invalid, or a learner exceeds the limit on states.
    """
    rows = _validate_actions(actions)
    covering = (theorem for theorem, is_covered in THEOREMS.items() if is_covered(rows))
    return [worst_regret(theorem, rows, n, digits=digits, effort=effort) for theorem in covering]


def _run_hill_climbing(
    compute_regret: Callable[[LossTable], Value], table: LossTable, steps: Sequence[Value]
) -> LossTable:
    """Repeatedly apply the best change of the largest improving step, until none improves."""
    # Late rounds come first: they reuse the longest cached prefix.
    coordinate_moves = list(product(reversed(range(len(table))), range(len(table[0])), (1, -1)))
    for step in steps:
        moved = (
            (t, i, min(max(table[t][i] + sign * step, 0), 1)) for t, i, sign in coordinate_moves
        )
        best = max((replace_loss(table, *move) for move in moved), key=compute_regret)
        if subtract_values(compute_regret(best), compute_regret(table)) > 0:
            return _run_hill_climbing(compute_regret, best, steps)
    return table


@contextmanager
def _use_evaluation_precision(digits: int) -> Iterator[None]:
    try:
        with use_digits(digits + GUARD_DIGITS):
            yield
    except EvaluationLimitError:
        raise ValueError(
            f"Cannot evaluate this game: its learner has more than {MAX_STATES} states, or a "
            f"value cannot be computed to digits={digits}. Use fewer rounds or actions."
        ) from None


# ---- Input validation ----


def _build_game(
    theorem: str,
    rows: ActionRows,
    losses: LossTable,
    eta: Any,
    shared: bool,
    order: Sequence[int] | None,
) -> GameFixture:
    if theorem not in THEOREMS:
        raise ValueError(f"The theorem must be one of {', '.join(THEOREMS)}, got {theorem!r}.")
    if not THEOREMS[theorem](rows):
        covering_theorems = ", ".join(
            other for other, is_covered in THEOREMS.items() if is_covered(rows)
        )
        raise ValueError(f"{theorem} does not cover these actions; {covering_theorems} do.")
    algorithm_name, items = theorem.partition(".")[0], list(range(len(rows[0])))
    if shared and (algorithm_name != "ftpl" or theorem.endswith("independent")):
        raise ValueError(f"{theorem} has no shared counters.")
    if order is not None and not (
        algorithm_name == "osmd" and is_mset_family(rows) and sorted(order) == items
    ):
        raise ValueError(f"order is for OSMD on m-sets, and must permute {items}; got {order}.")
    algorithms: dict[str, AlgorithmFixture] = {
        "exp3": Exp3Fixture(),
        "osmd": OSMDFixture(tuple(items if order is None else order)),
        "ftpl": FTPLFixture(shared),
    }
    tuning = extract_tuning(CLAIMS[theorem].statement)
    if eta is None:
        return GameFixture(algorithms[algorithm_name], rows, losses, tuning=tuning)
    if (rate := _convert_number(eta, "eta")) <= 0:
        raise ValueError(f"eta must be positive, got {eta}.")
    return GameFixture(
        algorithms[algorithm_name], rows, losses, rate, tuple(p for p in tuning if p[0] is not ETA)
    )


def _convert_number(x: Any, name: str) -> Value:
    """Convert `x` to an fmpq. A float is converted to its exact binary value."""
    if isinstance(x, fmpq):
        return x
    if not isinstance(x, Real) or not mp.isfinite(float(x)):
        raise ValueError(f"{name} must be a finite number, got {x!r}.")
    return fmpq(*(x if isinstance(x, Fraction) else float(x)).as_integer_ratio())


def _convert_matrix(rows: RealMatrix, name: str) -> LossTable:
    try:
        return tuple(
            tuple(_convert_number(x, f"Each entry of {name}") for x in row) for row in rows
        )
    except TypeError:
        raise ValueError(f"{name} must be a list of rows of numbers.") from None


def _validate_actions(actions: RealMatrix) -> ActionRows:
    matrix = _convert_matrix(actions, "actions")
    if any(x not in (0, 1) for a in matrix for x in a) or len(set(map(len, matrix))) > 1:
        raise ValueError("actions must be rows of 0s and 1s, all of one length.")
    rows = tuple(sorted({tuple(map(int, a)) for a in matrix}, reverse=True))
    if len(rows) < 2 or len(rows[0]) > MAX_ITEMS:
        raise ValueError(f"The game needs at least 2 actions, on at most {MAX_ITEMS} items.")
    if not all(map(any, zip(*rows, strict=True))):
        raise ValueError("Each item must be in some action; drop the columns that are all 0.")
    return rows


def _validate_horizon(n: int) -> None:
    if not hasattr(n, "__index__") or not 1 <= index(n) <= MAX_ROUNDS:
        raise ValueError(f"The game must have from 1 to {MAX_ROUNDS} rounds, got {n!r}.")


def _validate_losses(losses: RealMatrix, d: int) -> LossTable:
    table = _convert_matrix(losses, "losses")
    _validate_horizon(len(table))
    if not all(len(loss) == d and all(0 <= y <= 1 for y in loss) for loss in table):
        raise ValueError(f"Each row of losses must have {d} entries, from 0 to 1.")
    return table
