"""Falsification of a statement: sample cases, minimise the slack locally, confirm any failure."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from math import inf
from random import Random
from typing import NamedTuple

from mpmath import mp

from combband._utils.garbage_collection import pause_garbage_collection
from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    GUARD_DIGITS,
    EvaluationLimitError,
    UndefinedTermError,
    Value,
    format_number,
    subtract_values,
    to_mpf,
    use_digits,
)
from combband.numerics.evaluation.evaluator import Evaluator
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.slack import FormulaSlack, compute_slack, list_comparisons
from combband.numerics.falsification.case_generation import (
    RandomCase,
    RandomChoices,
    SamplingPlan,
    mutate_choices,
    plan_sampling_order,
    sample_choice,
)
from combband.numerics.falsification.fixture_registry import (
    list_degenerate_conditions,
    select_fixture_family,
)
from combband.numerics.falsification.fixtures import FixtureInstance, FixtureSpec
from combband.numerics.falsification.quantifier_recheck import is_satisfied_nearby
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import Printer
from combband.prover.kernel.terms import INT, Term, substitute_variables

MAX_DIGITS, MAX_EFFORT = 1000, 1000
# Limits of the phase that samples every variable at random.
_MAX_SAMPLES, _MIN_FEASIBLE_CASES = 200, 30
_DESCENT_COUNT, _MAX_DESCENT_STEPS = 5, 50
_BUDGET_PER_PHASE, _BUDGET_PER_CASE = 50_000, 15_000  # in steps of EvaluationBudget


@dataclass(frozen=True)
class Report:
    """The result of `attack`. Finding no counterexample proves nothing.

    Attributes
    ----------
    holds
        False at a confirmed counterexample, None if no feasible case was evaluated, else True.
    cases
        The number of distinct cases that satisfied the hypotheses and were evaluated.
    digits
        The highest precision used, in decimal digits.
    least_slack
        The minimum of (right - left) / max(|left|, |right|), or None if nothing is compared.
    worst
        The values of the variables in the case of least slack.
    failed
        The comparison that failed, with both sides, or None.
    greatest_ratio
        The maximum of left / right over cases whose sides have the same sign and whose actions
        are not all equal. For a chain of inequalities it is that of the first.
    ratio_at
        The values of the variables in the case of greatest ratio.
    ratios
        The greatest ratio of each inequality in the chain.
    """

    holds: bool | None
    cases: int
    digits: int
    least_slack: str | None
    worst: dict[str, str] = field(default_factory=dict, hash=False)
    failed: str | None = None
    greatest_ratio: str | None = None
    ratio_at: dict[str, str] = field(default_factory=dict, hash=False)
    ratios: dict[str, str] = field(default_factory=dict, hash=False)


class _CaseTrial(NamedTuple):
    result: FormulaSlack
    spec: FixtureSpec | None
    choices: RandomChoices
    description: dict[str, str]


type _Objective = Callable[[_CaseTrial], Value]  # the quantity that local search minimises


def _get_slack(trial: _CaseTrial) -> Value:
    return trial.result.slack


class _CounterexampleFoundError(Exception):
    """Raised to end the search at a confirmed counterexample."""


class _FalsificationSearch:
    def __init__(self, statement: Statement, digits: int) -> None:
        self.statement, self.digits, self.max_digits_used = statement, digits, digits
        self.rng, self.steps_used = Random(0), 0
        self.trials: dict[object, _CaseTrial] = {}
        self.empty_instances: dict[int, FixtureInstance] = {}
        self.plans: dict[frozenset[Term], SamplingPlan] = {}
        self.family = select_fixture_family(statement)
        self.degenerate_conditions = list_degenerate_conditions(statement)
        self.visited: set[FixtureSpec | None] = set()

    def run_passes(self, effort: int) -> None:
        """Run `effort` passes. Each has new fixtures, and descends from the best case so far."""
        self.run_pass(self.family.specs)
        for pass_index in range(1, effort):
            random_specs = [spec.sample_variant(self.rng) for spec in self.family.specs]
            self.run_pass(
                [*self.family.large_specs, *random_specs] if pass_index == 1 else random_specs
            )

    def run_pass(self, specs: list[FixtureSpec]) -> None:
        """Sample cases in each of `specs`, search locally, and recheck ties."""
        family = self.family
        for spec in filter(self.is_evaluable, specs):
            self.run_trial(spec, {})
            free_variable_count = max(map(len, self.plans.values()), default=0)
            for _ in range(family.samples_per_variable * free_variable_count):
                self.run_trial(spec, {})
        for objective in self.generate_objectives() if specs else ():
            for start in self.select_start_trials(1, objective):
                self.minimise_objective(start, objective, 20, inf)
            for start in self.select_start_trials(1, objective):
                self.search_neighbours(start, objective, family.max_moves)
        if family.has_random_phase:
            self.sample_random_cases(is_only_phase=not family.specs)
        # A tie may hide a small violation. The earliest ties are the cheapest to re-evaluate.
        ties = [trial for trial in self.trials.values() if trial.result.slack == 0]
        for trial in ties[:1] if family.specs else ties[:2] + ties[-2:]:
            if refined_trial := self.evaluate_case(trial.spec, trial.choices, 2 * self.digits):
                self.record_trial(self.confirm_failure(refined_trial, 2 * self.digits))

    def find_max_ratio_trials(self) -> dict[Term, _CaseTrial]:
        """Return the trial of greatest ratio for each inequality of the conclusion."""
        tightest_trials = {}
        for comparison in list_comparisons(self.statement.conclusion):
            if trials := [
                trial for trial in self.trials.values() if comparison in trial.result.ratios
            ]:
                tightest_trials[comparison] = max(
                    trials, key=lambda trial: trial.result.ratios[comparison]
                )
        return tightest_trials

    def generate_objectives(self) -> Iterator[_Objective]:
        """Yield the slack, and then the first inequality's ratio if a tighter part masks it."""
        yield _get_slack
        comparison, best = next(iter(self.find_max_ratio_trials().items()), (None, None))
        if (
            comparison
            and best
            and best.result.ratios[comparison] < 1
            and [best] != self.select_start_trials(1, _get_slack)
        ):
            yield lambda trial: 1 - trial.result.ratios.get(comparison, -inf)

    def is_evaluable(self, spec: FixtureSpec) -> bool:
        """Return whether `spec` can be built within the evaluation limits."""
        with use_digits(self.digits + GUARD_DIGITS):
            try:
                spec.build_instance()
            except EvaluationLimitError, UndefinedTermError:
                return False
        return True

    def sample_random_cases(self, is_only_phase: bool) -> None:
        """Sample every variable at random. With fixtures, use a fifth of the budget."""
        self.steps_used = feasible_count = 0
        base_factor = 1 if is_only_phase else 0.2
        for k in count():
            # Hypotheses that are rarely satisfied get a larger budget.
            needs_more = is_only_phase and feasible_count < _MIN_FEASIBLE_CASES
            factor = 5 if needs_more else base_factor
            if k >= _MAX_SAMPLES * factor or self.steps_used > _BUDGET_PER_PHASE * factor:
                break
            feasible_count += self.run_trial(None, {}, extreme_scales=k % 3 == 2) is not None
        for objective in self.generate_objectives():
            for start in self.select_start_trials(_DESCENT_COUNT, objective):
                if start.spec is None:
                    budget = _BUDGET_PER_PHASE * base_factor / _DESCENT_COUNT
                    self.minimise_objective(start, objective, _MAX_DESCENT_STEPS, budget)

    def select_start_trials(self, max_count: int, objective: _Objective) -> list[_CaseTrial]:
        """Return up to `max_count` of the tightest trials, with distinct integer variables.

        Ties are excluded, since local search cannot improve on them.
        """
        candidates = [trial for trial in self.trials.values() if 0 < objective(trial) < inf]
        integer_names = [v.data for v in self.statement.formula.free if v.sort == INT]
        tightest: dict[object, _CaseTrial] = {}
        for k, trial in enumerate(sorted(candidates, key=objective)):
            tightest.setdefault(
                tuple(trial.description[name] for name in integer_names) or k, trial
            )
        return list(tightest.values())[:max_count]

    def minimise_objective(
        self, best: _CaseTrial, objective: _Objective, max_steps: int, budget: float
    ) -> None:
        """Mutate the random choices of `best`, accepting any that do not raise `objective`."""
        self.steps_used, extreme_scales = 0, best.spec is None
        for _ in range(max_steps):
            if not best.choices or self.steps_used > budget:
                return
            trial = self.run_trial(
                best.spec, mutate_choices(best.choices, self.rng, extreme_scales), extreme_scales
            )
            if trial and 0 < objective(trial) <= objective(best):
                best = trial

    def search_neighbours(self, best: _CaseTrial, objective: _Objective, max_moves: int) -> None:
        """Try up to `max_moves` neighbouring fixtures, moving to any that is tighter."""
        seen = self.visited
        seen.add(best.spec)
        for _ in range(max_moves):
            neighbours: Iterator[FixtureSpec] = (
                best.spec.generate_neighbours() if best.spec else iter(())
            )
            if (spec := next((r for r in neighbours if r not in seen), None)) is None:
                return
            seen.add(spec)
            trial = self.run_trial(spec, best.choices)
            if trial and 0 < objective(trial) < objective(best):
                best = trial

    def run_trial(
        self, spec: FixtureSpec | None, choices: RandomChoices, extreme_scales: bool = False
    ) -> _CaseTrial | None:
        """Evaluate a case, confirm it if it fails, and record it."""
        trial = self.evaluate_case(spec, choices, self.digits, extreme_scales)
        return self.record_trial(trial and self.confirm_failure(trial, self.digits))

    def record_trial(self, trial: _CaseTrial | None) -> _CaseTrial | None:
        """Store and return `trial`. Raises _CounterexampleFoundError if it fails."""
        if trial:
            self.trials[tuple(trial.description.items())] = trial
            if not trial.result.holds:
                raise _CounterexampleFoundError
        return trial

    def evaluate_case(
        self,
        spec: FixtureSpec | None,
        choices: RandomChoices,
        digits: int,
        extreme_scales: bool = False,
    ) -> _CaseTrial | None:
        """Evaluate one case. Return None if it violates a hypothesis or exceeds a limit."""
        # Fixtures cache values across calls, so a budget would make results depend on call order.
        budget = inf if spec else _BUDGET_PER_CASE * (digits / 50) ** 2
        with use_digits(digits + GUARD_DIGITS), BUDGET.limit_steps(budget):
            try:
                instance = spec.build_instance() if spec else self.get_empty_instance(digits)
                evaluate, fixed = instance.evaluate, frozenset(instance.evaluate.fixed)
                if fixed not in self.plans:
                    self.plans[fixed] = plan_sampling_order(self.statement, fixed)
                case = RandomCase(
                    evaluate,
                    self.plans[fixed],
                    instance.samples,
                    choices,
                    lambda: sample_choice(self.rng, extreme_scales),
                )
                hypotheses = self.statement.hypotheses
                if not all(evaluate(p, case.scope) for p in hypotheses):
                    return None
                result = compute_slack(evaluate, self.statement.conclusion, case.scope)
                if not (
                    result.holds
                    or all(is_satisfied_nearby(evaluate, p, case.scope) for p in hypotheses)
                ):
                    return None
                if result.ratios and any(
                    evaluate(p, case.scope) for p in self.degenerate_conditions
                ):
                    result = result._replace(ratios={})
            except EvaluationLimitError, UndefinedTermError:
                return None
            finally:
                self.steps_used += BUDGET.steps_used
            self.max_digits_used = max(self.max_digits_used, digits)
            return _CaseTrial(
                result, spec, case.choices, instance.description | case.describe_values()
            )

    def get_empty_instance(self, digits: int) -> FixtureInstance:
        """Return the fixture that assigns no variable, cached for each precision."""
        return self.empty_instances.setdefault(digits, FixtureInstance(Evaluator({}, FAST_PATHS)))

    def confirm_failure(self, trial: _CaseTrial, digits: int) -> _CaseTrial | None:
        """Double the digits until a failure recurs or vanishes. Return None if undecided."""
        while not trial.result.holds:
            digits *= 2
            if digits > 8 * self.digits:
                return None
            if (refined_trial := self.evaluate_case(trial.spec, trial.choices, digits)) is None:
                return None
            if _is_same_failure(trial.result, refined_trial.result, digits):
                return refined_trial
            trial = refined_trial
        return trial


def _is_same_failure(coarse: FormulaSlack, fine: FormulaSlack, digits: int) -> bool:
    if fine.holds or coarse.sides is None or fine.sides is None:
        return coarse.sides is fine.sides
    with use_digits(digits + GUARD_DIGITS):
        coarse_difference = to_mpf(subtract_values(*coarse.sides))
        fine_difference = to_mpf(subtract_values(*fine.sides))
        # A difference negligible relative to 1 may be the remainder of a term lost to rounding.
        is_significant = not fine_difference or abs(fine_difference) > mp.mpf(10) ** -digits
        return bool(
            is_significant
            and abs(coarse_difference - fine_difference) <= abs(fine_difference) / 10**6
        )


def validate_settings(digits: int, effort: int = 1) -> None:
    """Raise ValueError unless `digits` and `effort` are integers within their limits."""
    if not isinstance(digits, int) or not 15 <= digits <= MAX_DIGITS:
        raise ValueError(f"digits must be an integer from 15 to {MAX_DIGITS}, got {digits!r}.")
    if not isinstance(effort, int) or not 1 <= effort <= MAX_EFFORT:
        raise ValueError(f"effort must be an integer from 1 to {MAX_EFFORT}, got {effort!r}.")


def attack(statement: Statement, digits: int = 50, effort: int = 1) -> Report:
    """Search for values that satisfy a statement's hypotheses and violate its conclusion.

    The search is deterministic. It can refute a statement, but never proves one.

    Parameters
    ----------
    statement
        The statement to falsify, such as ``CLAIMS["osmd.5"].statement``.
    digits
        The working precision in decimal digits, from 15 to 1000. A failure is confirmed at
        twice as many or more.
    effort
        The number of passes, from 1 to 1000. A larger value tries a superset of the cases.

    Returns
    -------
    Report
        The outcome, the least slack and the greatest ratios, with the cases that attain them.

    Raises
    ------
    ValueError
        If `digits` or `effort` is not an integer in its range.
    """
    validate_settings(digits, effort)
    search = _FalsificationSearch(statement, digits)
    with suppress(_CounterexampleFoundError), pause_garbage_collection():
        search.run_passes(effort)
    if not search.trials:
        return Report(None, 0, digits, None)
    worst = min(search.trials.values(), key=lambda trial: trial.result.sort_key)
    result, names = worst.result, {v.data for v in statement.formula.free}
    printer = Printer([statement.conclusion, *statement.hypotheses])

    def describe_variables(trial: _CaseTrial) -> dict[str, str]:
        """Return the text of each of the statement's free variables in `trial`."""
        return {name: text for name, text in trial.description.items() if name in names}

    with use_digits(search.max_digits_used + GUARD_DIGITS):
        tightest = search.find_max_ratio_trials()
        ratios = {
            printer.format_term(p): _format_ratio(trial.result.ratios[p], digits)
            for p, trial in tightest.items()
        }
        return Report(
            holds=result.holds,
            cases=len(search.trials),
            digits=search.max_digits_used,
            least_slack=format_number(result.slack, 6) if mp.isfinite(result.slack) else None,
            worst=describe_variables(worst),
            failed=None
            if result.holds
            else _format_failure(printer.format_term(result.part), result),
            greatest_ratio=next(iter(ratios.values()), None),
            ratio_at=next(map(describe_variables, tightest.values()), {}),
            ratios=ratios,
        )


def _format_ratio(ratio: Value, digits: int) -> str:
    """Format `ratio` rounded toward 0, so that "1" means that 1 was attained."""
    unit = mp.mpf(10) ** (mp.floor(mp.log10(ratio)) - 5)
    truncated = mp.floor(ratio / unit + mp.mpf(10) ** -digits) * unit
    return format_number(truncated, 6).removesuffix(".0")


def _format_failure(text: str, result: FormulaSlack) -> str:
    if result.undefined:
        return f"{text} is undefined: it contains {result.undefined}"
    if result.sides is None:
        return text
    digits = 12 + (max(0, -int(mp.log10(abs(result.slack)))) if result.slack else 0)
    left, right = (format_number(side, digits) for side in result.sides)
    return f"{text}, where the left side is {left} and the right side is {right}"


def sides_at(
    statement: Statement, witness: Mapping[Term, Term], digits: int = 50
) -> tuple[str, str]:
    """Evaluate both sides of the conclusion's failing or tightest comparison at a witness.

    Parameters
    ----------
    statement
        The statement. Its hypotheses are not checked.
    witness
        An exact value for each free variable of the conclusion, such as a claim's `witness`.
    digits
        The number of significant digits, from 15 to 1000.

    Returns
    -------
    tuple of str
        The left and right sides: exact if they are short rationals, and otherwise in decimal.

    Raises
    ------
    ValueError
        If `digits` is out of range, `witness` omits a variable, or no comparison can be evaluated.
    """
    validate_settings(digits)
    conclusion = substitute_variables(statement.conclusion, witness)
    if conclusion.free:
        missing = ", ".join(sorted(v.data for v in conclusion.free))
        raise ValueError(f"witness must assign every variable, but has none for {missing}.")
    with use_digits(digits + GUARD_DIGITS):
        try:
            sides = compute_slack(Evaluator({}, FAST_PATHS), conclusion, {}).sides
        except EvaluationLimitError:
            sides = None
        if sides is None:
            raise ValueError(
                "The conclusion has no two sides that can be evaluated at this witness."
            )
        return format_number(sides[0], digits), format_number(sides[1], digits)
