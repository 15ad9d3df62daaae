"""Theorems, and the inference rules that alone can construct them.

Certificates store each rule's name and parameter order, so neither may change.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

from flint import arb

from combband.prover.kernel import constructors as s
from combband.prover.kernel.axioms import AXIOMS
from combband.prover.kernel.ball_arithmetic import MAX_PRECISION, decide_formula
from combband.prover.kernel.budget import KernelError, consume_budget
from combband.prover.kernel.differentiation import differentiate_term, list_regularity_conditions
from combband.prover.kernel.normal_form import (
    compute_slack_polynomial,
    has_same_normal_form,
    to_polynomial,
)
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import (
    INT,
    MAX_LABEL,
    PROP,
    REAL,
    RELATIONS,
    Term,
    apply_function,
    get_literal_value,
    is_locally_closed,
    make_lambda,
    make_term,
    open_lambda,
    substitute_variables,
    unfold_definition,
)


class Theorem:
    """A sequent: the hypotheses imply the conclusion, provided that the cited facts are true."""

    __slots__ = ("assumes", "conclusion", "hypotheses", "inputs", "rule")
    hypotheses: frozenset[Term]
    conclusion: Term
    assumes: frozenset[tuple[str, Term]]  # (source, formula), each true for all its variables
    rule: str
    inputs: tuple[Any, ...]

    def __init__(self) -> None:
        raise TypeError("only the kernel's rules make theorems")

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("theorems are immutable")

    def __repr__(self) -> str:
        return f"|- {format_term(self.conclusion)}"


type Sequent = tuple[Iterable[Term], Term]
RULES: dict[str, Callable[..., Theorem]] = {}


def _register_rule[**P](infer: Callable[P, Sequent]) -> Callable[P, Theorem]:
    """Register an inference rule whose theorems record its inputs and inherit cited facts."""

    @wraps(infer)
    def apply_rule(*arguments: Any) -> Theorem:
        inputs = tuple(tuple(a) if isinstance(a, list) else a for a in arguments)
        flat_inputs = [b for a in inputs for b in (a if isinstance(a, tuple) else [a])]
        if not all(isinstance(a, Term | Theorem | int | str) for a in flat_inputs):
            raise KernelError(f"{infer.__name__} takes terms and theorems, alone or in lists.")
        if not all(is_locally_closed(a) for a in flat_inputs if isinstance(a, Term)):
            raise KernelError("A term contains a loose bound variable.")
        consume_budget(
            sum(len(a.hypotheses) + len(a.assumes) for a in flat_inputs if isinstance(a, Theorem))
            // 8
        )
        hypotheses, conclusion = infer(*inputs)  # type: ignore[arg-type, call-arg]
        if conclusion.sort != PROP:
            raise KernelError(f"{format_term(conclusion)} is not a formula.")
        assumes = frozenset().union(*(a.assumes for a in flat_inputs if isinstance(a, Theorem)))
        theorem = object.__new__(Theorem)
        for name, value in (
            ("hypotheses", frozenset(hypotheses)),
            ("conclusion", conclusion),
            ("assumes", frozenset([inputs]) if infer.__name__ == "cite" else assumes),
            ("rule", infer.__name__),
            ("inputs", inputs),
        ):
            object.__setattr__(theorem, name, value)
        return theorem

    RULES[infer.__name__] = apply_rule
    return apply_rule  # type: ignore[return-value]


def _match_operands(formula: Term, *ops: str) -> tuple[Term, ...]:
    if formula.op not in ops:
        raise KernelError(
            f"Expected a formula with an operator in {ops}, got {format_term(formula)}."
        )
    return formula.args


def _require_conclusion(theorem: Theorem, formula: Term) -> None:
    if not has_same_normal_form(theorem.conclusion, formula):
        raise KernelError(
            f"Expected a proof of {format_term(formula)}, got {format_term(theorem.conclusion)}."
        )


def _zip_equal_lengths[T](first: Sequence[Term], second: Sequence[T]) -> Iterable[tuple[Term, T]]:
    if len(first) != len(second):
        raise KernelError(f"Expected lists of equal length, got {len(first)} and {len(second)}.")
    return zip(first, second, strict=True)


def _merge_hypotheses(theorems: Sequence[Theorem]) -> frozenset[Term]:
    return frozenset().union(*(theorem.hypotheses for theorem in theorems))


# ---- Assumptions and axioms ----


@_register_rule
def assume(p: Term) -> Sequent:
    """Derive p under the hypothesis p."""
    return [p], p


@_register_rule
def axiom(name: str) -> Sequent:
    """Derive the axiom called `name`, with no hypotheses."""
    if name not in AXIOMS:
        raise KernelError(f"There is no axiom {name!r}.")
    return [], AXIOMS[name]


@_register_rule
def cite(source: str, p: Term) -> Sequent:
    """Accept p without proof, for all values of its variables. Derived theorems list it."""
    if len(source) > MAX_LABEL:
        raise KernelError(f"A source may have at most {MAX_LABEL} characters.")
    return [], p


# ---- Logic ----


@_register_rule
def convert(theorem: Theorem, p: Term) -> Sequent:
    """Derive p from a theorem whose conclusion has the same normal form."""
    _require_conclusion(theorem, p)
    return theorem.hypotheses, p


@_register_rule
def discharge(p: Term, theorem: Theorem) -> Sequent:
    """Derive p -> conclusion, and remove the hypothesis p."""
    return theorem.hypotheses - {p}, s.implies(p, theorem.conclusion)


@_register_rule
def modus_ponens(implication: Theorem, premise: Theorem) -> Sequent:
    """Derive q from p -> q and p."""
    p, q = _match_operands(implication.conclusion, "implies")
    _require_conclusion(premise, p)
    return implication.hypotheses | premise.hypotheses, q


@_register_rule
def cases(p: Term, if_true: Theorem, if_false: Theorem) -> Sequent:
    """Derive a formula that follows both from p and from its negation."""
    _require_conclusion(if_false, if_true.conclusion)
    return (if_true.hypotheses - {p}) | (if_false.hypotheses - {s.negation(p)}), if_true.conclusion


@_register_rule
def conjoin(theorems: Sequence[Theorem]) -> Sequent:
    """Derive the conjunction of the conclusions of `theorems`."""
    return _merge_hypotheses(theorems), s.conjunction(*(theorem.conclusion for theorem in theorems))


@_register_rule
def conjunct(theorem: Theorem, position: int) -> Sequent:
    """Derive the conjunct at the zero-based `position` of a conjunction."""
    parts = _match_operands(theorem.conclusion, "and")
    if not 0 <= position < len(parts):
        raise KernelError(f"position={position} is out of range for {len(parts)} conjuncts.")
    return theorem.hypotheses, parts[position]


@_register_rule
def generalise(v: Term, theorem: Theorem) -> Sequent:
    """Quantify universally over the variable v, which must be free in no hypothesis."""
    for hypothesis in theorem.hypotheses:
        if v in hypothesis.free:
            raise KernelError(
                f"{format_term(v)} is free in the hypothesis {format_term(hypothesis)}."
            )
    return theorem.hypotheses, s.forall(v, theorem.conclusion)


@_register_rule
def specialise(theorem: Theorem, value: Term) -> Sequent:
    """Derive the instance at `value` of a universally quantified conclusion."""
    [predicate] = _match_operands(theorem.conclusion, "forall")
    return theorem.hypotheses, apply_function(predicate, value)


@_register_rule
def instantiate(theorem: Theorem, variables: Sequence[Term], values: Sequence[Term]) -> Sequent:
    """Substitute `values` for `variables` in both the hypotheses and the conclusion."""
    substitution = dict(_zip_equal_lengths(variables, values))
    return [
        substitute_variables(p, substitution) for p in theorem.hypotheses
    ], substitute_variables(theorem.conclusion, substitution)


@_register_rule
def rewrite(equation: Theorem, predicate: Term, theorem: Theorem) -> Sequent:
    """Derive predicate(b) from a = b and predicate(a). Equality of functions is pointwise."""
    formula = equation.conclusion
    parameters: list[Term] = []
    while formula.op == "forall":
        v, formula = open_lambda(formula.args[0], (equation.conclusion, *parameters))
        parameters.append(v)
    a, b = (s.make_curried_lambda(parameters, side) for side in _match_operands(formula, "eq"))
    _require_conclusion(theorem, apply_function(predicate, a))
    return equation.hypotheses | theorem.hypotheses, apply_function(predicate, b)


@_register_rule
def induction(predicate: Term, start: Term) -> Sequent:
    """Derive P(start) -> (P(k) -> P(k + 1) for k >= start) -> P(k) for all integers k >= start."""
    if predicate.sort != (INT, PROP) or start.sort != INT:
        raise KernelError("Induction requires a predicate on the integers and an integer start.")
    k, predicate_at_k = open_lambda(predicate, [start])
    step = s.forall(
        k, s.implies(s.le(start, k), predicate_at_k, apply_function(predicate, s.add(k, s.ONE)))
    )
    return [], s.implies(
        apply_function(predicate, start),
        step,
        s.forall(k, s.implies(s.le(start, k), predicate_at_k)),
    )


# ---- Definitions ----


@_register_rule
def unfold(term: Term) -> Sequent:
    """Derive that a defined numeric term equals its unfolding."""
    return [], s.eq(term, unfold_definition(term))


@_register_rule
def branches(term: Term) -> Sequent:
    """Derive the value of an `if` term when its condition is true, and when it is false."""
    p, then_branch, else_branch = _match_operands(term, "if")
    return [], s.conjunction(
        s.implies(p, s.eq(term, then_branch)), s.implies(s.negation(p), s.eq(term, else_branch))
    )


# ---- Arithmetic ----


@_register_rule
def linear(goal: Term, weights: Sequence[Term], premises: Sequence[Theorem]) -> Sequent:
    """Derive a comparison whose slack is a weighted sum of the premises' slacks plus some c >= 0.

    An equation may have any term as its weight; an inequality needs a positive literal.
    """
    _match_operands(goal, *RELATIONS)
    parts, strict = [], False
    for weight, premise in _zip_equal_lengths(weights, premises):
        p = premise.conclusion
        _match_operands(p, *(["eq"] if goal.op == "eq" else RELATIONS))
        if weight.sort not in (INT, REAL):
            raise KernelError("A weight must be a number.")
        if p.op != "eq" and not (get_literal_value(weight) or 0) > 0:
            raise KernelError(
                f"Expected a positive literal as the weight, got {format_term(weight)}."
            )
        parts.append(to_polynomial(weight) * compute_slack_polynomial(p))
        strict = strict or p.op == "lt"
    residual = compute_slack_polynomial(goal) - Polynomial.from_summands(parts)
    c = residual.get_constant_value()
    if c is None or c < 0 or (c > 0 if goal.op == "eq" else goal.op == "lt" and not (c or strict)):
        raise KernelError(
            f"{format_term(goal)} does not follow: residual {format_term(residual.to_term())}."
        )
    return _merge_hypotheses(premises), goal


@_register_rule
def multiply(first: Theorem, second: Theorem) -> Sequent:
    """Derive that the product of two slacks is nonnegative, and positive if both are."""
    relations = first.conclusion, second.conclusion
    sides = [_match_operands(p, "le", "lt") for p in relations]
    product = s.mul(*(b if a is s.ZERO else s.sub(b, a) for a, b in sides))
    op = "lt" if all(p.op == "lt" for p in relations) else "le"
    return first.hypotheses | second.hypotheses, make_term(op, s.ZERO, product)


@_register_rule
def ball(goal: Term, box: Sequence[Term], precision: int) -> Sequent:
    """Derive `goal` by ball arithmetic, under the hypotheses literal <= variable <= literal."""
    if not 2 <= precision <= MAX_PRECISION:
        raise KernelError(f"The precision must be from 2 to {MAX_PRECISION} bits.")
    with use_precision(precision):
        balls = {}
        for bounds in box:
            (lo, v), *_, (_, hi) = (
                _match_operands(p, "le") for p in _match_operands(bounds, "and")
            )
            if (
                v.op != "var"
                or bounds is not s.make_range_condition(lo, v, hi)
                or {lo.op, hi.op} != {"number"}
            ):
                raise KernelError(
                    f"{format_term(bounds)} does not bound a variable between literals."
                )
            balls[v] = arb(get_literal_value(lo)).union(arb(get_literal_value(hi)))
        if decide_formula(goal, balls) is not True:
            raise KernelError(f"Ball arithmetic does not prove {format_term(goal)}.")
    return box, goal


# ---- Calculus ----


def _build_continuity_condition(f: Term, a: Term, b: Term) -> tuple[Term, Term, Term]:
    """Return a real variable x, the value f(x), and a condition for continuity of f on [a, b]."""
    if f.sort not in ((REAL, REAL), (REAL, INT)):
        raise KernelError("f must be a function of a real variable.")
    x, value = open_lambda(f, (a, b))
    return (
        x,
        value,
        s.forall(
            x,
            s.implies(
                s.make_range_condition(a, x, b),
                s.conjunction(*list_regularity_conditions(value, x, False)),
            ),
        ),
    )


def _quantify_on_open_interval(a: Term, x: Term, b: Term, *conditions: Term) -> Term:
    return s.forall(x, s.implies(s.make_range_condition(a, x, b, "lt"), s.conjunction(*conditions)))


@_register_rule
def mean_value(f: Term, a: Term, b: Term, op: str) -> Sequent:
    """Derive a op b -> f continuous on [a, b] -> (f smooth, 0 op f' on (a, b)) -> f(a) op f(b)."""
    if op not in ("le", "lt"):
        raise KernelError("The op of the mean value theorem must be 'le' or 'lt'.")
    x, value, continuous = _build_continuity_condition(f, a, b)
    derivative_condition = _quantify_on_open_interval(
        a,
        x,
        b,
        *list_regularity_conditions(value, x, True),
        make_term(op, s.ZERO, differentiate_term(value, x)),
    )
    return [], s.implies(
        make_term(op, a, b),
        continuous,
        derivative_condition,
        make_term(op, apply_function(f, a), apply_function(f, b)),
    )


@_register_rule
def continuous_integrable(f: Term, a: Term, b: Term) -> Sequent:
    """Derive f continuous on [a, b] -> f integrable on [a, b]."""
    return [], s.implies(
        _build_continuity_condition(f, a, b)[2], make_term("integrable_interval", a, b, f)
    )


@_register_rule
def antiderivative(f: Term, a: Term, b: Term) -> Sequent:
    """Derive the fundamental theorem of calculus for f on [a, b].

    a <= b -> f continuous -> f smooth on (a, b) -> f' integrable -> its integral is f(b) - f(a).
    """
    x, value, continuous = _build_continuity_condition(f, a, b)
    derivative_function = make_lambda(x, differentiate_term(value, x))
    return [], s.implies(
        s.le(a, b),
        continuous,
        _quantify_on_open_interval(a, x, b, *list_regularity_conditions(value, x, True)),
        make_term("integrable_interval", a, b, derivative_function),
        s.eq(
            make_term("integral_interval", a, b, derivative_function),
            s.sub(apply_function(f, b), apply_function(f, a)),
        ),
    )
