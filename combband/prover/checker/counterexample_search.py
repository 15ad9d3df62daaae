"""Counterexample search by random sampling and coordinate descent."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from random import Random
from typing import NamedTuple

from flint import arb, fmpq

from combband.prover.checker.evaluator import (
    PRECISION,
    Number,
    UndefinedValueError,
    compute_margin,
    is_satisfied,
    to_rational,
)
from combband.prover.checker.point_sampler import (
    SIMPLE_RATIONALS,
    Choice,
    FeasibleRegion,
    SamplePoint,
    VariableSampler,
    build_point,
    round_to_rational,
)
from combband.prover.checker.shrinking import (
    estimate_text_length,
    generate_closed_forms,
    generate_roundings,
    list_simpler_rationals,
)
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.terms import INT, Term

MAX_SWEEPS = 70  # passes over all variables in one descent
MAX_FULL_ROUND_VARIABLES = 6  # with more, rounds shrink to leave time for the proof search
MAX_TIES = 8  # candidates with zero slack, which are expensive to confirm


class PointScore(NamedTuple):
    """The objective of the search, compared lexicographically. Lower is nearer a counterexample."""

    violation: arb  # of the hypotheses
    margin: arb


class CounterexampleSearch:
    """A seeded, resumable search for candidate counterexamples, which the kernel must confirm."""

    def __init__(
        self,
        hypotheses: Sequence[Term],
        formula: Term,
        variables: Sequence[Term],
        allow_undefined: bool = False,
    ) -> None:
        """With `allow_undefined`, a hypothesis does not exclude points where it is undefined."""
        self.region, self.allow_undefined = (
            FeasibleRegion(hypotheses, formula, variables),
            allow_undefined,
        )
        self.rng = Random(0)
        self.least_slack_sample: tuple[arb, SamplePoint] | None = None  # among the feasible points
        self._reported: set[str] = set()
        self._tie_count = 0

    def generate_candidates(self, sample_count: int, descent_count: int) -> Iterator[SamplePoint]:
        """Yield points where the formula appears to be false, each after a shrunk version of it."""
        starts: list[tuple[PointScore, SamplePoint]] = []
        # A sample's cost grows with the variables, and a descent's with their square.
        budget_fraction = MAX_FULL_ROUND_VARIABLES / max(
            MAX_FULL_ROUND_VARIABLES, len(self.region.variables)
        )
        sample_count, descent_count = (
            int(sample_count * budget_fraction),
            int(descent_count * budget_fraction**2),
        )
        for k in range(sample_count if self.region.variables else 1):
            with use_precision(PRECISION):
                point = self._sample_point(simple_probability=1 if k < sample_count / 3 else 0.4)
                score = point and self._score_point(point, relative=True)
                found = self._record_point(point, score) if point and score else []
            starts += [(score, point)] if point and score else []
            yield from found
        starts.sort(key=lambda start: (start[0].margin == 0, start[0]))
        for k in range(descent_count if starts and self.region.variables else 0):
            # The best samples tend to cluster, so every other descent starts from a uniform one.
            _, start = starts[int(len(starts) * self.rng.random() ** (6 if k % 2 else 1))]
            yield from self._run_coordinate_descent(start, relative=self.rng.random() < 0.6)

    def _sample_point(self, simple_probability: float) -> SamplePoint | None:
        try:
            samplers = self.region.shuffle_samplers(self.rng)
            return build_point(
                samplers,
                lambda sampler, assignment: sampler.sample_choice(
                    assignment, self.rng, simple_probability
                ),
            )
        except UndefinedValueError:
            return None

    def _move_point(self, point: SamplePoint, changes: Mapping[Term, Choice]) -> SamplePoint | None:
        def choose_value(sampler: VariableSampler, _: object) -> Choice:
            return changes.get(sampler.x, point.choices[sampler.x])

        try:
            return build_point(self.region.get_samplers(list(point.choices)), choose_value)
        except UndefinedValueError:
            return None

    def _score_point(self, point: SamplePoint, relative: bool) -> PointScore | None:
        violation = arb(0)
        try:
            for p in self.region.hypotheses:
                with suppress(*[UndefinedValueError] * self.allow_undefined):
                    if not is_satisfied(p, point.numbers):
                        violation += 1 + abs(compute_margin(p, point.numbers, relative))
            if violation > 0:
                return PointScore(violation.mid(), arb(0))
            return PointScore(
                violation, compute_margin(self.region.formula, point.numbers, relative)
            )
        except UndefinedValueError:
            return None

    def _is_counterexample(self, point: SamplePoint, score: PointScore | None) -> bool:
        if score is None or score.violation > 0 or score.margin > 0:
            return False
        try:
            return not is_satisfied(self.region.formula, point.numbers)
        except UndefinedValueError:
            return False

    def _record_point(self, point: SamplePoint, score: PointScore) -> list[SamplePoint]:
        """Record the slack at `point`, and return any new counterexamples, the shrunk one first."""
        if score.violation > 0:
            return []
        with suppress(UndefinedValueError):
            slack = compute_margin(self.region.formula, point.numbers, relative=False)
            if self.least_slack_sample is None or slack < self.least_slack_sample[0]:
                self.least_slack_sample = slack, point
        if not self._is_counterexample(point, score):
            return []
        is_tie = not score.margin < 0
        if is_tie and (
            self._tie_count >= MAX_TIES or any(map(_has_extreme_magnitude, point.numbers.values()))
        ):
            return []
        candidates = {str(p.choices): p for p in (self._shrink_point(point, is_tie), point)}
        found = [p for text, p in candidates.items() if text not in self._reported]
        self._reported.update(candidates)
        self._tie_count += is_tie and bool(found)
        return found

    # ---- Descent ----

    def _run_coordinate_descent(self, point: SamplePoint, relative: bool) -> Iterator[SamplePoint]:
        with use_precision(PRECISION):
            best = self._score_point(point, relative)
        steps: dict[Term, fmpq] = {}
        base_point = point
        for sweep in range(MAX_SWEEPS):
            with use_precision(PRECISION), suppress(UndefinedValueError):
                if best is None or best.margin < 0 or self._is_counterexample(point, best):
                    break
                for x in point.choices:
                    point, best = self._step_coordinate(point, best, x, steps, relative)
                if sweep % 4 == 3 and len(steps) > 1:
                    point, best = self._apply_pattern_move(base_point, point, best, relative)
                    base_point = point
        with use_precision(PRECISION):
            # A claim that fails only with zero slack does so at the exact minimiser.
            final_points = [
                point,
                *(
                    self._move_point(point, approximations)
                    for approximations in [
                        *generate_roundings(point),
                        *generate_closed_forms(point),
                    ]
                ),
            ]
            scored = [
                (final_point, self._score_point(final_point, relative))
                for final_point in final_points
                if final_point
            ]
            found = [
                p
                for final_point, score in scored
                if score
                for p in self._record_point(final_point, score)
            ]
        yield from found

    def _step_coordinate(
        self, point: SamplePoint, best: PointScore, x: Term, steps: dict[Term, fmpq], relative: bool
    ) -> tuple[SamplePoint, PointScore]:
        """Move one variable by a step that grows after a success and shrinks after a failure."""
        a = round_to_rational(point.numbers[x])
        step = steps.get(x) or (a / 4 or fmpq(1, 4))
        if x.sort == INT and abs(step) < 1:
            step = fmpq(self.rng.choice((1, -1)))
        for size in (step, -step):
            trial = self._move_point(point, {x: round_to_rational(a + size)})
            if trial and (score := self._score_point(trial, relative)) and score < best:
                steps[x] = 2 * size
                return trial, score
        steps[x] = step / 4
        return point, best

    def _apply_pattern_move(
        self, base_point: SamplePoint, point: SamplePoint, best: PointScore, relative: bool
    ) -> tuple[SamplePoint, PointScore]:
        """Extrapolate the latest moves, since coordinate steps cannot follow a diagonal."""
        for _ in range(8):
            extrapolated = {
                x: round_to_rational(2 * a - base_point.numbers[x])
                for x, a in point.numbers.items()
            }
            trial = self._move_point(point, extrapolated)
            if not (trial and (score := self._score_point(trial, relative)) and score < best):
                break
            point, best = trial, score
        return point, best

    # ---- Shrinking ----

    def _shrink_point(self, point: SamplePoint, is_tie: bool) -> SamplePoint:
        """Return a counterexample with shorter numbers, and with negative slack unless `is_tie`."""
        while True:
            for changes in self._generate_shrink_candidates(point):
                trial = self._move_point(point, changes)
                if trial and estimate_text_length(trial) < estimate_text_length(point):
                    score = self._score_point(trial, relative=False)
                    if (
                        score
                        and self._is_counterexample(trial, score)
                        and (is_tie or score.margin < 0)
                    ):
                        point = trial
                        break
            else:
                return point

    def _generate_shrink_candidates(self, point: SamplePoint) -> Iterator[Mapping[Term, Choice]]:
        yield from (dict.fromkeys(point.choices, a) for a in SIMPLE_RATIONALS[:5])
        yield from generate_roundings(point)
        for x, a in point.numbers.items():
            with suppress(UndefinedValueError):
                yield from (
                    {x: b} for b in [*SIMPLE_RATIONALS, *list_simpler_rationals(to_rational(a))]
                )


def _has_extreme_magnitude(a: Number) -> bool:
    """Return whether an equality at this value is more likely an underflow than exact."""
    return bool(a.height_bits() > 24 if isinstance(a, fmpq) else not 1e-6 < abs(a) < 1e6)
