"""Estimate the best constant numerically. Untrusted.

At each point of the other variables, the claim fails on one side of a threshold of the constant.
The best constant is the supremum of these thresholds, which coordinate ascent approaches.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import NamedTuple

from flint import fmpq

from combband.prover.checker.evaluator import (
    PRECISION,
    UndefinedValueError,
    is_satisfied,
)
from combband.prover.checker.point_sampler import (
    Choice,
    FeasibleRegion,
    SamplePoint,
    build_point,
    round_to_rational,
)
from combband.prover.checker.shrinking import estimate_text_length, generate_roundings
from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.terms import INT, Term

MAX_CONSTANT = 10**12
_POSITIVE_GRID = [fmpq(10) ** k for k in (-9, -4, -2, -1, 0, 1, 2, 4, 12)]
_GRID = [*(-c for c in reversed(_POSITIVE_GRID)), fmpq(0), *_POSITIVE_GRID]
_RESOLUTION = fmpq(2) ** -56
_SAMPLE_COUNT, _ASCENT_COUNT, _MAX_SWEEPS = 120, 3, 90


class Threshold(NamedTuple):
    """The claim fails at `point` when the constant is `sign * level`, and holds just above."""

    level: fmpq
    point: SamplePoint


class ThresholdSearch:
    """A seeded search for the greatest threshold. `sign` is -1 if the greatest constant is best."""

    def __init__(self, statement: Statement, constant: Term) -> None:
        self.statement, self.constant = statement, constant
        self.variables = [v for v in statement.create_printer().variables if v is not constant]
        self.sign = 1
        self.records: list[Threshold] = []  # each is higher than the one before
        self._domain = [p for p in statement.hypotheses if p.free == {constant}]
        hypotheses = [p for p in statement.hypotheses if constant not in p.free]
        self._region = FeasibleRegion(hypotheses, s.TRUE, self.variables)
        self._rng = Random(0)

    def run_search(self) -> None:
        """Set `sign`, and extend `records`, which remain valid if the deadline interrupts."""
        with use_precision(PRECISION):
            outcomes = [
                (point, [(c, self._is_failure(point, c)) for c in _GRID if self._is_in_domain(c)])
                for point in self._generate_samples()
            ]
            vote = sum(row[0][1] - row[-1][1] for _, row in outcomes if row)
            self.sign = -1 if vote < 0 else 1
            starts = [
                self._find_threshold(point, max(self.sign * c for c, fails in row if fails), 20)
                for point, row in outcomes
                if any(fails for _, fails in row)
            ]
            starts.sort(key=lambda start: -start.level)
            for start in starts[:1] + starts[3 :: max(len(starts) // _ASCENT_COUNT, 1)][:2]:
                self._run_ascent(start)

    def find_witness(self, level: fmpq) -> dict[Term, Term]:
        """Return a point with short numbers where the claim fails at `level`, below the record."""
        point = next(record.point for record in self.records if record.level >= level)
        with use_precision(PRECISION):
            powers = [
                {x: side * fmpq(10) ** k}
                for x in point.choices
                for k in range(-15, 16)
                for side in (1, -1)
            ]
            for changes in [*generate_roundings(point), *powers]:
                with suppress(UndefinedValueError):
                    trial = self._move_point(point, dict(changes))
                    is_shorter = estimate_text_length(trial) < estimate_text_length(point)
                    if is_shorter and self._is_failure(trial, self.sign * level):
                        point = trial
        return point.to_witness()

    def _move_point(self, point: SamplePoint, changes: dict[Term, Choice]) -> SamplePoint:
        choices = point.choices | changes
        samplers = self._region.get_samplers(list(choices))
        return build_point(samplers, lambda sampler, _: choices[sampler.x])

    def _generate_samples(self) -> Iterator[SamplePoint]:
        for _ in range(_SAMPLE_COUNT if self.variables else 1):
            with suppress(UndefinedValueError):
                yield build_point(
                    self._region.shuffle_samplers(self._rng),
                    lambda sampler, assignment: sampler.sample_choice(assignment, self._rng, 0.5),
                )

    def _is_in_domain(self, c: fmpq) -> bool:
        with suppress(UndefinedValueError):
            return all(is_satisfied(p, {self.constant: c}) for p in self._domain)
        return False

    def _is_failure(self, point: SamplePoint, c: fmpq) -> bool:
        assignment = point.numbers | {self.constant: c}
        with suppress(UndefinedValueError):
            return all(
                is_satisfied(p, assignment) for p in self.statement.hypotheses
            ) and not is_satisfied(self.statement.conclusion, assignment)
        return False

    def _find_threshold(self, point: SamplePoint, level: fmpq, bits: int = 56) -> Threshold:
        """Raise a `level` at which the claim fails by growing steps, and then by bisection."""
        unit = step = (abs(level) or fmpq(1)) * fmpq(2) ** -bits
        while level < MAX_CONSTANT and self._is_failure(point, self.sign * (level + step)):
            level, step = level + step, 16 * step
        while level < MAX_CONSTANT and step > max(abs(level) * fmpq(2) ** -bits, unit / 2**40):
            step /= 2
            if self._is_failure(point, self.sign * (level + step)):
                level += step
        return Threshold(round_to_rational(level), point)

    def _try_move(self, current: Threshold, changes: dict[Term, Choice]) -> Threshold | None:
        """Return the threshold after `changes`, if it is higher."""
        with suppress(UndefinedValueError):
            point = self._move_point(current.point, changes)
            level = current.level + 4 * _RESOLUTION * max(abs(current.level), fmpq(1, 1000))
            if self._is_failure(point, self.sign * level):
                return self._record_threshold(self._find_threshold(point, level))
        return None

    def _record_threshold(self, threshold: Threshold) -> Threshold:
        if not self.records or threshold.level > self.records[-1].level:
            self.records.append(threshold)
        return threshold

    def _run_ascent(self, start: Threshold) -> None:
        current = base = self._record_threshold(self._find_threshold(start.point, start.level))
        steps: dict[Term, fmpq] = {}
        idle_count = 0
        for sweep in range(_MAX_SWEEPS):
            previous = current
            for x in current.point.choices:
                current = self._step_coordinate(current, x, steps)
            if sweep % 4 == 3:  # follow a diagonal or a ray, which coordinate steps cannot
                current = self._repeat_move(current, _build_extrapolation(base.point))
                for factor in fmpq(16), fmpq(1, 16):
                    current = self._repeat_move(current, _build_scaling(factor))
                base = current
            idle_count = idle_count + 1 if current is previous else 0
            if idle_count > 12 or current.level >= MAX_CONSTANT:
                break
        for rounding in generate_roundings(current.point):
            self._try_move(current, dict(rounding))

    def _step_coordinate(self, current: Threshold, x: Term, steps: dict[Term, fmpq]) -> Threshold:
        a = round_to_rational(current.point.numbers[x])
        step = steps.get(x) or a / 4 or fmpq(1, 4)
        step = fmpq(1) if x.sort == INT and abs(step) < 1 else step
        for size in step, -step:
            if moved := self._try_move(current, {x: round_to_rational(a + size)}):
                steps[x] = 2 * size
                return moved
        steps[x] = step / 4
        return current

    def _repeat_move(self, current: Threshold, move: Callable[[Term, fmpq], fmpq]) -> Threshold:
        for _ in range(8):
            numbers = current.point.numbers.items()
            changes: dict[Term, Choice] = {x: move(x, round_to_rational(a)) for x, a in numbers}
            if not (moved := self._try_move(current, changes)) or moved.level >= MAX_CONSTANT:
                return moved or current
            current = moved
        return current


def _build_extrapolation(base: SamplePoint) -> Callable[[Term, fmpq], fmpq]:
    return lambda x, a: round_to_rational(2 * a - base.numbers[x])


def _build_scaling(factor: fmpq) -> Callable[[Term, fmpq], fmpq]:
    return lambda _, a: round_to_rational(a * factor)
