"""The relative slack of a formula at given values of its variables."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mpmath import mp

from combband.numerics.evaluation.arithmetic import (
    EvaluationLimitError,
    UndefinedTermError,
    Value,
    is_exact,
    subtract_values,
    to_mpf,
)
from combband.numerics.evaluation.evaluator import Evaluator, Scope
from combband.numerics.evaluation.term_traversal import split_conjunction
from combband.prover.kernel.constructors import FALSE, TRUE
from combband.prover.kernel.terms import RELATIONS, Term, get_head_definition, unfold_definition


class FormulaSlack(NamedTuple):
    """The tightest part of a formula, whose slack is (right - left) / max(|left|, |right|)."""

    holds: bool
    slack: Value  # infinite where nothing was compared
    part: Term
    sides: tuple[Value, Value] | None = None
    undefined: str | None = None
    # left / right, for each inequality whose sides have the same sign.
    ratios: Mapping[Term, Value] = {}

    @property
    def sort_key(self) -> tuple[bool, Value]:
        """A key that sorts failures first, and then by increasing slack."""
        return self.holds, self.slack

    def attribute_to_formula(self, formula: Term) -> FormulaSlack:
        """Return a copy that attributes all its comparisons to `formula`."""
        ratios = {formula: max(self.ratios.values())} if self.ratios else {}
        return self._replace(part=formula, ratios=ratios)


def compute_slack(evaluate: Evaluator, formula: Term, scope: Scope) -> FormulaSlack:
    """Return the slack of `formula` in `scope`. An undefined formula counts as failing.

    Raises EvaluationLimitError if the formula cannot be decided.
    """
    try:
        return _compute_defined_slack(evaluate, formula, scope)
    except UndefinedTermError as error:
        return FormulaSlack(False, -mp.inf, formula, undefined=str(error))


def _compute_defined_slack(evaluate: Evaluator, p: Term, scope: Scope) -> FormulaSlack:
    def select_tightest(parts: Iterable[FormulaSlack]) -> FormulaSlack:
        """Return the tightest of `parts`, with the largest ratio of each inequality."""
        tightest_part = FormulaSlack(True, mp.inf, p)
        ratios: dict[Term, Value] = {}
        for part in parts:
            tightest_part = min(tightest_part, part, key=lambda candidate: candidate.sort_key)
            ratios |= {q: max(ratio, ratios.get(q, 0)) for q, ratio in part.ratios.items()}
            if not tightest_part.holds:  # later parts may be undefined once this one fails
                break
        return tightest_part._replace(ratios=ratios)

    if p.op == "and":
        return select_tightest(compute_slack(evaluate, part, scope) for part in p.args)
    if p.op == "implies" and p.args[1] is not FALSE:
        return select_tightest(
            [compute_slack(evaluate, p.args[1], scope)] if evaluate(p.args[0], scope) else []
        )
    if p.op == "forall":
        v, body, values = evaluate.expand_quantifier(p, scope)
        return select_tightest(
            compute_slack(evaluate, body, {**scope, v: value}) for value in values
        ).attribute_to_formula(p)
    if get_head_definition(p):
        return _compute_defined_slack(evaluate, unfold_definition(p), scope).attribute_to_formula(p)
    if p.op in RELATIONS and p is not TRUE:
        return _compute_comparison_slack(p, *(evaluate(side, scope) for side in p.args))
    holds = evaluate(p, scope)
    return FormulaSlack(holds, mp.inf if holds else -mp.inf, p)


def _compute_comparison_slack(p: Term, left: Value, right: Value) -> FormulaSlack:
    difference = to_mpf(subtract_values(right, left))
    if p.op == "lt" and not difference and not (is_exact(left) and is_exact(right)):
        raise EvaluationLimitError  # rounded numbers cannot show that two sides are equal
    slack = difference and difference / max(abs(to_mpf(left)), abs(to_mpf(right)))
    slack = -abs(slack) if p.op == "eq" else slack
    holds, ratios = slack > 0 if p.op == "lt" else slack >= 0, {}
    if p.op != "eq" and left and right and (left > 0) == (right > 0):
        ratio = to_mpf(left) / to_mpf(right) if difference else mp.one
        ratios[p] = ratio if left > 0 else 1 / ratio  # -1 <= -x is x <= 1
    return FormulaSlack(holds, slack, p, (left, right), ratios=ratios)


def list_comparisons(formula: Term) -> list[Term]:
    """Return the parts of `formula` that can have a ratio, from left to right."""
    comparisons = []
    for part in split_conjunction(formula):
        is_guarded = part.op == "implies" and part.args[1] is not FALSE
        comparisons += list_comparisons(part.args[1]) if is_guarded else [part]
    return comparisons
