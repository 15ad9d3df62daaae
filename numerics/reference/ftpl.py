"""The reference FTPL learner in arbitrary precision, with independent or shared counters."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise, product
from math import prod

from flint import arb, arb_poly
from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    Value,
    compute_power,
    multiply_values,
    subtract_values,
    sum_values,
    to_mpf,
)
from combband.numerics.reference.game_tree import (
    ActionRows,
    Point,
    ReferenceLearner,
    Update,
    compute_mean_action,
)
from combband.prover.kernel.precision import use_precision


def compute_mset_distribution(rows: ActionRows, x: Point) -> list[Value]:
    """Return the probability that each m-set maximises <a, x + Z>.

    Each is one integral over the highest score s outside the set. Between adjacent x_i,
    u P(x_i + Z_i < s) is a quadratic in u = exp(s).
    """
    d = len(x)
    if len(rows) == 1:  # no item is outside the set
        return [1]
    with use_precision(mp.prec + 20):
        distribution, u = [arb(0)] * len(rows), arb_poly([0, 1])
        points = [arb(to_mpf(c)) for c in x]
        left_branches = [arb_poly([0, 0, (-c).exp() / 2]) for c in points]
        right_branches = [u - c.exp() / 2 for c in points]
        for lo, hi in pairwise([None, *sorted(set(map(to_mpf, x))), None]):
            is_below_interval = [lo is not None and to_mpf(c) <= lo for c in x]
            scaled_cdfs = [
                right_branches[i] if is_below_interval[i] else left_branches[i] for i in range(d)
            ]
            integrals = [_integrate_exponential(rate, lo, hi) for rate in range(-d, d + 1)]
            for b, a in enumerate(rows):
                complement_cdf = prod(
                    (f for f, bit in zip(scaled_cdfs, a, strict=True) if not bit), start=u**0
                )
                density = u * complement_cdf.derivative() - (d - sum(a)) * complement_cdf
                integrand = prod(
                    (u - f for f, bit in zip(scaled_cdfs, a, strict=True) if bit), start=density
                )
                distribution[b] += sum(
                    c * integral for c, integral in zip(integrand.coeffs(), integrals, strict=False)
                )
        return [mp.mpf(p.mid()) for p in distribution]


def _integrate_exponential(rate: int, lo: Value, hi: Value) -> Value:
    """Integrate exp(rate s). An infinite limit, None, contributes 0 to a convergent integral."""
    limits = [(sign, arb(limit)) for sign, limit in ((-1, lo), (1, hi)) if limit is not None]
    return sum(sign * ((rate * limit).exp() / rate if rate else limit) for sign, limit in limits)


def compute_truncated_geometric(p: Value, beta: int) -> list[Value]:
    """Return the probabilities that min(K, beta) is 1, ..., beta, for K geometric(p)."""
    return [
        multiply_values((compute_power(subtract_values(1, p), r), p if r < beta - 1 else 1))
        for r in range(beta)
    ]


def compute_counter_distribution(
    rows: ActionRows, distribution: Sequence[Value], beta: int, shared: bool
) -> dict[Point, Value]:
    """Return the joint distribution of the counters, truncated at `beta`.

    Actions are resampled from `distribution`, in one stream for all items if `shared` is true.
    """
    if not shared:
        marginals = [
            compute_truncated_geometric(p, beta) for p in compute_mean_action(rows, distribution)
        ]
        return {
            K: multiply_values(
                probabilities[r - 1] for probabilities, r in zip(marginals, K, strict=True)
            )
            for K in product(range(1, beta + 1), repeat=len(marginals))
        }
    joint: dict[Point, Value] = {(1,) * len(rows[0]): 1}
    running = list(joint)
    for r in range(1, beta):  # a counter equal to r has not stopped
        previous_states, next_states = [(K, joint.pop(K)) for K in running], defaultdict(list)
        for (K, probability), (a, p) in product(
            previous_states, zip(rows, distribution, strict=True)
        ):
            next_counters = tuple(
                c + (c == r and not is_selected) for c, is_selected in zip(K, a, strict=True)
            )
            next_states[next_counters].append(multiply_values((probability, p)))
        joint |= {K: sum_values(probabilities) for K, probabilities in next_states.items()}
        running = [K for K in next_states if r + 1 in K]
    return joint


def build_learner(
    rows: ActionRows,
    eta: Value,
    beta: int,
    shared: bool,
    compute_leader_distribution: Callable[[Point], list[Value]],
    is_lazy: bool,
) -> ReferenceLearner:
    """Build FTPL. Its state is each item's estimated total loss, and its record is the counters.

    With `is_lazy` it samples only the counters of nonzero losses, which leaves the distribution of
    its actions unchanged.
    """

    @cache
    def compute_distribution(totals: Point) -> list[Value]:
        """Return the probability of each action, given the estimated `totals`."""
        return compute_leader_distribution(tuple(multiply_values((-1, eta, x)) for x in totals))

    @cache
    def enumerate_counters(totals: Point, items: tuple[int, ...]) -> dict[Point, Value]:
        """Return the joint distribution of the counters of `items`."""
        return compute_counter_distribution(
            tuple(tuple(a[i] for i in items) for a in rows),
            compute_distribution(totals),
            beta,
            shared,
        )

    def list_updates(totals: Point, b: int, observed_losses: Point) -> Iterator[Update]:
        """Yield one update for each value of the counters."""
        items = tuple(i for i, y in enumerate(observed_losses) if y or not is_lazy)
        for K, probability in enumerate_counters(totals, items).items():
            next_totals = list(totals)
            for i, count in zip(items, K, strict=True):
                next_totals[i] = sum_values(
                    (next_totals[i], multiply_values((count, observed_losses[i])))
                )
            yield probability, K, tuple(next_totals)

    return ReferenceLearner((0,) * len(rows[0]), compute_distribution, list_updates)
