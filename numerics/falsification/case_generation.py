"""Random values for a statement's variables, within the explicit bounds of its hypotheses.

A case is determined by one random choice for each scalar and for each table entry that is read.
The hypotheses only guide the sampling; the caller evaluates them to decide feasibility.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import NamedTuple

from flint import fmpq

from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    Value,
    divide_values,
    floor,
    format_number,
    multiply_values,
    subtract_values,
    sum_values,
)
from combband.numerics.evaluation.evaluator import Evaluator, Scope
from combband.numerics.evaluation.integration import compare_values, memoise_function
from combband.numerics.evaluation.term_traversal import split_conjunction
from combband.numerics.falsification.function_generation import evaluate_random_function
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import INT, RELATIONS, Sort, Term

_STRICT_BOUND_OFFSET = fmpq(1, 10**9)


class RandomChoice(NamedTuple):
    """The random numbers that determine one scalar or one table entry."""

    offset: float  # the value, or its offset from a one-sided bound
    position: float  # the relative position between two bounds, from 0 to 1
    selector: int  # selects a tie to another variable, a function, or a candidate value


type RandomChoices = dict[tuple[Term, tuple[int, ...] | None], RandomChoice]


def sample_choice(rng: Random, extreme_scales: bool) -> RandomChoice:
    """Sample a small or special value; with `extreme_scales`, possibly a huge or tiny one."""
    tiny, huge = 10.0 ** -rng.choice([1, 2, 3, 6, 12]), 10.0 ** rng.choice([1, 2, 3, 6, 9, 15])
    offsets = [0, 0.1, 0.5, 1, 1, 2, 2, 3, round(rng.uniform(0, 5), 2), round(rng.uniform(0, 2), 2)]
    positions = [0, 1, 0.5, 1 / math.e, *(round(rng.random(), 2) for _ in range(3))]
    offset = rng.choice([tiny, huge, huge] if extreme_scales and rng.random() < 0.6 else offsets)
    position = rng.choice([*positions, tiny, 1 - tiny] if extreme_scales else positions)
    return RandomChoice(offset * rng.choice([1, 1, 1, -1]), position, rng.getrandbits(30))


def mutate_choices(choices: RandomChoices, rng: Random, extreme_scales: bool) -> RandomChoices:
    """Return `choices` with one or two perturbed or resampled, or with one table rescaled."""
    choices = dict(choices)
    if (tables := [v for v, entry_key in choices if entry_key]) and rng.random() < 0.3:
        table, factor = rng.choice(tables), rng.choice([0.03, 0.2, 2])
        return choices | {
            k: table_choice._replace(offset=table_choice.offset * factor)
            for k, table_choice in choices.items()
            if k[0] is table
        }
    for key in rng.choices(list(choices), k=rng.choice([1, 1, 2])):
        offset, position, selector = choices[key]
        step = rng.gauss(0, 1) * 10 ** -rng.uniform(0, 2)
        offset = rng.choice([offset * math.exp(step), offset + 3 * step])
        position = min(max(rng.choice([position * math.exp(3 * step), position + step]), 0), 1)
        choices[key] = (
            sample_choice(rng, extreme_scales)
            if rng.random() < 0.25
            else RandomChoice(offset, position, selector)
        )
    return choices


def _round_to_rational(x: float) -> Value:
    mantissa, exponent = f"{x:.12e}".replace(".", "").split("e")
    return int(x) if x == int(x) else int(mantissa) * fmpq(10) ** (int(exponent) - 12)


# ---- Bounds from the hypotheses ----


class _HypothesisBound(NamedTuple):
    """Where the guards hold, `subject` is equal to, above or below `limit`."""

    subject: Term  # v, v(arguments), or the sum of v(i) over a range
    side: int  # 0, 1 or -1
    is_strict: bool
    limit: Term
    guards: tuple[Term, ...]
    dependencies: frozenset[Term]


type SamplingPlan = dict[Term, list[_HypothesisBound]]


def _extract_bounds(
    formula: Term, guards: tuple[Term, ...] = ()
) -> Iterator[tuple[Term, _HypothesisBound]]:
    for p in split_conjunction(formula):
        if p.op == "forall":
            yield from _extract_bounds(p.args[0].args[1], guards)
        elif p.op == "implies":
            yield from _extract_bounds(p.args[1], (*guards, p.args[0]))
        elif p.op in RELATIONS:
            yield from _extract_relation_bounds(p, guards)


def _extract_relation_bounds(
    p: Term, guards: tuple[Term, ...]
) -> Iterator[tuple[Term, _HypothesisBound]]:
    for side, (subject, limit) in ((-1, p.args), (1, p.args[::-1])):
        entry, inputs = subject, subject.args[1:]
        if subject.op == "sum" and subject.args[2].op == "lambda" and not guards:
            index, entry = subject.args[2].args
            if entry.args[1:] != (index,):
                continue
            inputs = subject.args[:2]
        v = entry.args[0] if entry.op == "apply" else entry
        indices = {a for a in subject.args[1:] if a.op == "var" and a.data[0] == "#"}
        dependencies = frozenset().union(*(a.free for a in (limit, *guards, *inputs))) - indices
        if v.op == "var" and v not in dependencies:
            direction, is_strict = side * (p.op != "eq"), p.op == "lt"
            yield v, _HypothesisBound(subject, direction, is_strict, limit, guards, dependencies)


def _split_function_sort(sort: Sort) -> tuple[list[Sort], Sort]:
    arguments = []
    while isinstance(sort, tuple):
        arguments.append(sort[0])
        sort = sort[1]
    return arguments, sort


def plan_sampling_order(statement: Statement, fixed: frozenset[Term]) -> SamplingPlan:
    """Return the free variables in sampling order, each with its bounds in earlier ones."""
    bounds = [pair for p in statement.hypotheses for pair in _extract_bounds(p)]
    free = statement.formula.free - fixed
    order: SamplingPlan = {}
    visited = set()

    def visit_variables(variables: frozenset[Term]) -> None:
        """Add `variables` to the order, each after the variables that its equations use."""
        for v in sorted(
            variables, key=lambda v: (isinstance(v.sort, tuple), v.sort != INT, v.data)
        ):
            if v not in visited:
                visited.add(v)
                variable_bounds = [bound for subject, bound in bounds if subject is v]
                # An equation determines v once its other variables are known.
                for bound in variable_bounds:
                    visit_variables(bound.dependencies & free if bound.side == 0 else frozenset())
                order[v] = [
                    bound for bound in variable_bounds if bound.dependencies <= fixed.union(order)
                ]

    visit_variables(free)
    return order


# ---- Sampling ----


class RandomCase:
    """The values that `choices` determine. A missing choice is sampled when it is first read."""

    def __init__(
        self,
        evaluate: Evaluator,
        order: SamplingPlan,
        samples: Mapping[Term, Sequence[Value]],
        choices: RandomChoices,
        sample_missing: Callable[[], RandomChoice],
    ) -> None:
        self._evaluate, self._inherited, self._sample_missing = evaluate, choices, sample_missing
        self.choices: RandomChoices = {}
        self.scope: Scope = {}
        self._read_entries: dict[Term, dict[tuple[Value, ...], Value]] = {}
        self._function_descriptions: dict[Term, set[str]] = {}
        for v, bounds in order.items():
            if v in samples:
                self.scope[v] = samples[v][self._get_choice(v, None).selector % len(samples[v])]
            elif isinstance(v.sort, str):
                self.scope[v] = self._sample_entry(v, bounds, ())
            else:
                self.scope[v] = self._build_table(v, bounds)

    def describe_values(self) -> dict[str, str]:
        """Return the text of each scalar, and of the first entries read from each table."""
        text = {}
        for v, value in self.scope.items():
            if not callable(value):
                text[v.data] = format_number(value)
            elif v in self._function_descriptions:
                text[v.data] = "; ".join(sorted(self._function_descriptions[v]))
            elif v not in self._read_entries:
                text[v.data] = value.__doc__
            else:
                read_entries = sorted(self._read_entries[v].items())
                entries = [
                    f"{','.join(map(str, entry_key))}: {format_number(x, 6)}"
                    for entry_key, x in read_entries[:8]
                ]
                text[v.data] = "{" + ", ".join(entries + ["..."] * (len(read_entries) > 8)) + "}"
        return text

    def _get_choice(self, v: Term, entry_key: tuple[int, ...] | None) -> RandomChoice:
        if (v, entry_key) not in self.choices:
            self.choices[v, entry_key] = (
                self._inherited.get((v, entry_key)) or self._sample_missing()
            )
        return self.choices[v, entry_key]

    def _build_table(self, v: Term, bounds: list[_HypothesisBound]) -> Callable[..., Value]:
        pointwise = [bound for bound in bounds if bound.subject.op != "sum"]
        entry = memoise_function(lambda *entry_key: self._sample_entry(v, pointwise, entry_key))
        scale = 1
        for bound in bounds:
            if bound.subject.op == "sum":  # rescale a table whose sum is out of bounds
                table_sum = self._evaluate(bound.subject, {**self.scope, v: entry})
                limit = self._evaluate(bound.limit, self.scope)
                if (
                    table_sum
                    and compare_values(table_sum, limit) != bound.side
                    and _split_function_sort(v.sort)[1] != INT
                ):
                    scale = divide_values(limit, table_sum)
        read_entries = self._read_entries.setdefault(v, {})

        def get_entry(*entry_key: Value) -> Value:
            """Return the rescaled entry at `entry_key`, and record it for the description."""
            value = multiply_values((scale, entry(*entry_key)))
            if v not in self._function_descriptions:
                read_entries[entry_key] = value
            return value

        return memoise_function(get_entry)

    def _find_tightest_limits(
        self, bounds: list[_HypothesisBound], entry_key: tuple[Value, ...]
    ) -> dict[int, tuple[Value, bool]]:
        """Return the tightest limit on each side, and whether it is strict."""
        limits: dict[int, tuple[Value, bool]] = {}
        for bound in bounds:
            scope = dict(self.scope)
            arguments = list(zip(bound.subject.args[1:], entry_key, strict=True))
            indices = {a: x for a, x in arguments if not a.free <= bound.dependencies}
            scope.update(indices)
            if all(a in indices or self._evaluate(a, scope) == x for a, x in arguments) and all(
                self._evaluate(guard, scope) for guard in bound.guards
            ):
                limit = self._evaluate(bound.limit, scope)
                if (
                    bound.side not in limits
                    or compare_values(limit, limits[bound.side][0]) == bound.side
                ):
                    limits[bound.side] = limit, bound.is_strict
        return limits

    def _sample_entry(
        self, v: Term, bounds: list[_HypothesisBound], entry_key: tuple[Value, ...]
    ) -> Value:
        BUDGET.consume_steps(8)
        arguments, result = _split_function_sort(v.sort)
        is_table = all(sort == INT for sort in arguments)
        limits = self._find_tightest_limits(
            [bound for bound in bounds if is_table or bound.side == 0], entry_key
        )
        if 0 in limits:
            if not is_table:
                self._function_descriptions.setdefault(v, set()).add("as the hypotheses define it")
            value = limits[0][0]
        elif is_table:
            is_constant = entry_key and self._get_choice(v, None).selector % 4 == 0
            choice = self._get_choice(v, None if is_constant else entry_key)
            value = self._map_choice_to_value(choice, limits, result, is_scalar=not entry_key)
        else:
            indices = tuple(x for x, sort in zip(entry_key, arguments, strict=True) if sort == INT)
            points = [x for x, sort in zip(entry_key, arguments, strict=True) if sort != INT]
            name, value = evaluate_random_function(self._get_choice(v, indices).selector, points)
            self._function_descriptions.setdefault(v, set()).add(
                f"{list(indices)}: {name}" if indices else name
            )
        return floor(sum_values((value, fmpq(1, 2)))) if result == INT else value

    def _map_choice_to_value(
        self,
        choice: RandomChoice,
        limits: dict[int, tuple[Value, bool]],
        sort: Sort,
        is_scalar: bool,
    ) -> Value:
        step = 1 if sort == INT else _STRICT_BOUND_OFFSET
        endpoints = {
            side: sum_values((x, side * strict * step)) for side, (x, strict) in limits.items()
        }
        others = [x for x in self.scope.values() if not callable(x) and x] if is_scalar else []
        if others and choice.selector % 6 == 0:  # boundaries such as x = y and eta m = 1
            other = others[choice.selector // 12 % len(others)]
            tied = other if choice.selector % 12 or sort == INT else divide_values(1, other)
            if all(compare_values(tied, endpoint) != -side for side, endpoint in endpoints.items()):
                return tied
        if len(endpoints) == 2:
            width = subtract_values(endpoints[-1], endpoints[1])
            offset = multiply_values((_round_to_rational(choice.position), width))
            return sum_values((endpoints[1], offset))
        for side, endpoint in endpoints.items():
            offset = side * abs(_round_to_rational(choice.offset))
            return sum_values((endpoint if sort == INT or not offset else limits[side][0], offset))
        return _round_to_rational(choice.offset)
