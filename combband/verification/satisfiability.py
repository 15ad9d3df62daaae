"""The search for values that satisfy a statement's hypotheses, which detects vacuous claims."""

from combband.numerics import Report, attack
from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.printing import match_index_range
from combband.prover.kernel.terms import (
    INT,
    PROP,
    Term,
    apply_function,
    get_head_definition,
    open_lambda,
    unfold_definition,
)


def check_satisfiability(statement: Statement, numerics: Report, effort: int) -> bool | None:
    """Return True if values are found that satisfy every hypothesis, and otherwise None.

    `numerics` is the falsification report of `statement`. Its cases do not always decide this: it
    skips values at which the conclusion cannot be evaluated, and tests an unbounded quantifier at
    fixed points.
    """
    hypotheses = statement.hypotheses
    if not hypotheses or (numerics.cases and not any(map(_has_unbounded_quantifier, hypotheses))):
        return True
    # Before it reports a counterexample, the search tests real and vector quantifiers at many
    # more points. For integer quantifiers, add instances next to each integer variable.
    integers = [v for v in statement.create_printer().variables if v.sort == INT]
    points = [s.add(v, step) for v in integers for step in (s.MINUS_ONE, s.ONE)]
    instances = [instance for p in hypotheses for instance in _instantiate_quantifiers(p, points)]
    contradiction = Statement((*hypotheses, *instances), s.FALSE)
    return True if attack(contradiction, numerics.digits, effort).holds is False else None


def _is_unbounded(p: Term) -> bool:
    return p.op == "forall" and match_index_range(*open_lambda(p.args[0])) is None


def _has_unbounded_quantifier(p: Term) -> bool:
    if get_head_definition(p):
        return _has_unbounded_quantifier(unfold_definition(p))
    parts = [open_lambda(p.args[0])[1]] if p.op == "forall" else p.args
    return _is_unbounded(p) or any(_has_unbounded_quantifier(a) for a in parts if a.sort == PROP)


def _instantiate_quantifiers(p: Term, points: list[Term]) -> list[Term]:
    """Instantiate the outermost unbounded integer quantifiers of `p` at each of `points`."""
    if get_head_definition(p):
        return _instantiate_quantifiers(unfold_definition(p), points)
    if p.op == "and":
        return [instance for part in p.args for instance in _instantiate_quantifiers(part, points)]
    if _is_unbounded(p) and p.args[0].sort[0] == INT:
        return [apply_function(p.args[0], point) for point in points]
    return []
