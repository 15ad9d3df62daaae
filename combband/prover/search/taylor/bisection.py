"""Bisection of a box until ball arithmetic or a Taylor model proves each part."""

from collections.abc import Hashable
from contextlib import suppress
from functools import partial
from itertools import product
from math import factorial, prod

from flint import arb, fmpq

from combband.prover.derived_rules import apply_modus_ponens, instantiate_theorem
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.ball_arithmetic import decide_formula, enclose_term
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import REAL, Term, make_number, open_lambda
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    assume_negation,
    divide_by_positive,
    make_comparison,
    merge_cases,
    sum_facts,
)
from combband.prover.search.goals import Goal, GoalSolver, SearchBudgetError, SearchState
from combband.prover.search.piecewise import get_branch_condition, resolve_branch
from combband.prover.search.polynomial_utils import (
    build_term,
    collect_unknowns,
    is_constant,
    is_inverse,
    is_piecewise,
    sort_terms,
    to_key,
)
from combband.prover.search.rewriting import rewrite_to_fixpoint
from combband.prover.search.sign_inference import clear_denominator, prove_directly
from combband.prover.search.steps.branch_and_bound import (
    BoundedBox,
    RangeEndpoint,
    discharge_ranges,
    find_range,
    list_ranges,
)
from combband.prover.search.taylor.model import MultiIndex, TaylorModel

PRECISION_BITS = 192
ORDER_BY_DIMENSION = {1: 7, 2: 4, 3: 3, 4: 3, 5: 2, 6: 2}
MAX_BISECTIONS = 30  # for each variable
ENDPOINT_BITS = 40  # of a rational bound on an irrational end of a range


class TaylorSearch:
    """The search for proofs of comparisons with slack, in variables that have constant bounds."""

    def __init__(self, solver: GoalSolver, budget: float = 0) -> None:
        self.solver, self.state = solver, SearchState()
        self.budget = budget  # for each comparison, in about milliseconds

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 < p in `context` within `budget`, or return None."""
        key: Hashable = (context, to_key(p))
        if op != "eq" and self.budget and key not in self.state.cache:
            self.state.remaining_budget = self.budget
            with suppress(SearchBudgetError):
                self.state.cache[key] = self._prove_positive(context, p)
        fact: Fact | None = self.state.cache.get(key) if op != "eq" else None
        return fact

    def _prove_positive(self, context: ArithmeticContext, p: Polynomial) -> Fact | None:
        if step := context.apply_substitutions(p):
            return step.apply_backward(self._prove_positive(context, step.new))
        variables = sort_terms(collect_unknowns(p))
        if len(variables) not in ORDER_BY_DIMENSION or any(
            x.op != "var" or x.sort != REAL for x in variables
        ):
            return None
        goal, box = Goal(self.solver, context, p, "lt", 0), {}
        for x in variables:
            lo, hi = find_range(goal, x)
            lo, hi = lo or _find_irrational_end(goal, x, 1), hi or _find_irrational_end(goal, x, -1)
            if not (lo and hi and lo.value <= hi.value):
                return None
            box[x] = lo, hi
        return self._prove_on_box(context, p, box)

    def _prove_on_box(
        self, context: ArithmeticContext, p: Polynomial, box: BoundedBox
    ) -> Fact | None:
        if not _is_positive_on_grid(build_term(p), box):
            return None
        for atom in filter(is_piecewise, p.list_atoms()):
            # Each branch is bounded on the whole box, which loses nothing in |u| < c.
            condition, cases = get_branch_condition(atom), []
            for case in map(context.assume_formula, (condition, s.negation(condition))):
                step = rewrite_to_fixpoint(p, partial(resolve_branch, case, prover=prove_directly))
                if fact := step and step.apply_backward(self._prove_on_box(case, step.new, box)):
                    cases.append(fact)
                else:
                    break
            else:
                return merge_cases(condition, *cases)
            break
        # The derivatives of a quotient are large near a pole, so a single denominator is cleared.
        has_one_denominator = (
            sum(is_inverse(atom) and bool(atom.free) for atom in p.list_atoms()) == 1
        )

        def prove_divisor_sign(case: ArithmeticContext, u: Polynomial, op: str) -> Fact | None:
            return prove_directly(case, u, "lt") or self._prove_on_box(case, u, box)

        if has_one_denominator and (cleared := clear_denominator(context, p, prove_divisor_sign)):
            factor, step = cleared
            multiple = step.apply_backward(self._prove_on_box(context, step.new, box))
            return multiple and divide_by_positive(p, factor, multiple)
        with use_precision(PRECISION_BITS):
            return _Bisection(self.state, p, box).prove_positive()


def _find_irrational_end(goal: Goal, x: Term, sign: int) -> RangeEndpoint | None:
    """Return a rational bound on sign * x from below, just beyond a constant bound such as pi."""
    for bound_sign, bound, fact in goal.find_bounds(x):
        if bound_sign == sign and is_constant(bound):
            with use_precision(PRECISION_BITS), suppress(KernelError):
                scaled = (
                    _get_lower_end(enclose_term(build_term(bound), {}) * sign) * 2**ENDPOINT_BITS
                )
                value = fmpq(sign * (scaled.floor() - 1), 2**ENDPOINT_BITS)
                gap = (bound - Polynomial.from_number(value)).scale_coefficients(sign)
                theorem = rules.ball(make_comparison(gap, "le"), [], PRECISION_BITS)
                return RangeEndpoint(value, sum_facts([fact, Fact.from_theorem(theorem)]))
    return None


def _get_lower_end(ball: arb) -> fmpq:
    """Return a rational strictly below `ball`, by more than the error of converting it back."""
    mantissa, exponent = (ball - abs(ball) * arb(2) ** (16 - PRECISION_BITS)).lower().man_exp()
    return mantissa * fmpq(2) ** int(exponent)


def _is_true(formula: Term, balls: dict[Term, arb]) -> bool:
    with suppress(KernelError):
        return decide_formula(formula, balls) is True
    return False


def _is_positive_on_grid(function: Term, box: BoundedBox) -> bool:
    """Return whether `function` is positive at the corners and, in few variables, midpoints."""
    axes = [
        [lo.value, hi.value, *[(lo.value + hi.value) / 2] * (len(box) <= 3)]
        for lo, hi in box.values()
    ]
    with use_precision(PRECISION_BITS):
        return all(
            _is_true(s.lt(s.ZERO, function), dict(zip(box, map(arb, point), strict=True)))
            for point in product(*axes)
        )


class _Bisection:
    """The proof of 0 < p on a box. Its methods must be called at `PRECISION_BITS`."""

    def __init__(self, state: SearchState, p: Polynomial, box: BoundedBox) -> None:
        self.state, self.p, self.box, self.claim = state, p, box, make_comparison(p, "lt")
        self.model: TaylorModel | None = None
        with suppress(KernelError):  # without derivatives, ball arithmetic alone remains
            self.model = TaylorModel(self.claim.args[1], list(box), ORDER_BY_DIMENSION[len(box)])
        terms = self.model.derivatives.values() if self.model else [self.claim.args[1]]
        self.cost_per_box = 0.2 + sum(len(term.args) for term in terms) / 100
        self.leaf_count = 0

    def prove_positive(self) -> Fact | None:
        """Return 0 < p, or None."""
        fact = self._prove_recursively(self.box, dict.fromkeys(self.box, 0))
        return fact and annotate_fact(
            fact, "taylor", lambda: [make_number(self.leaf_count), self.claim.args[1]]
        )

    def _prove_recursively(self, box: BoundedBox, bisection_counts: dict[Term, int]) -> Fact | None:
        self.state.consume_budget(self.cost_per_box)
        balls = {x: arb(lo.value).union(arb(hi.value)) for x, (lo, hi) in box.items()}
        corner = {x: arb(lo.value) for x, (lo, _) in box.items()}
        if _is_true(self.claim, balls):
            self.leaf_count += 1
            return Fact(
                self.p, "lt", lambda: discharge_ranges(_prove_by_ball(self.claim, box), box)
            )
        if not _is_true(self.claim, corner):
            return None
        x = min(box, key=bisection_counts.__getitem__)
        if (model := self.model) and (enclosures := _enclose_derivatives(model, balls, corner)):
            values = {
                model.bounds[index]: _get_lower_end(ball) for index, ball in enclosures.items()
            }
            for (lo, hi), lower, upper in zip(
                box.values(), model.lower_ends, model.upper_ends, strict=True
            ):
                values |= {lower: lo.value, upper: hi.value}
            if _is_true(
                s.lt(s.ZERO, model.polynomial), balls | {v: arb(c) for v, c in values.items()}
            ):
                self.leaf_count += 1
                return Fact(self.p, "lt", partial(_build_taylor_theorem, model, values, box))
            x = _choose_variable(box, enclosures)
        if bisection_counts[x] == MAX_BISECTIONS:
            return None
        (lo, hi), counts = box[x], bisection_counts | {x: bisection_counts[x] + 1}
        midpoint = (lo.value + hi.value) / 2
        offset = Polynomial.from_atom(x) - Polynomial.from_number(midpoint)
        upper_fact = self._prove_recursively(
            box | {x: (RangeEndpoint(midpoint, assume_fact(offset, "le")), hi)}, counts
        )
        lower_fact = upper_fact and self._prove_recursively(
            box | {x: (lo, RangeEndpoint(midpoint, assume_negation(offset, "le")))}, counts
        )
        return (
            merge_cases(make_comparison(offset, "le"), upper_fact, lower_fact)
            if upper_fact and lower_fact
            else None
        )


def _enclose_derivatives(
    model: TaylorModel, balls: dict[Term, arb], corner: dict[Term, arb]
) -> dict[MultiIndex, arb] | None:
    """Enclose the highest derivatives on `balls` and the others at `corner`; None if singular."""
    with suppress(KernelError):
        if decide_formula(model.regularity, balls):
            return {
                index: enclose_term(f, balls if sum(index) == model.order else corner)
                for index, f in model.derivatives.items()
            }
    return None


def _choose_variable(box: BoundedBox, enclosures: dict[MultiIndex, arb]) -> Term:
    """Return the variable that contributes most to the nonlinear terms of the Taylor polynomial."""
    widths = [float(hi.value - lo.value) for lo, hi in box.values()]
    sizes = {
        index: float(ball.abs_upper())
        * prod(w**k / factorial(k) for w, k in zip(widths, index, strict=True))
        for index, ball in enclosures.items()
        if sum(index) > 1
    }
    contributions = [sum(index[k] * size for index, size in sizes.items()) for k in range(len(box))]
    return list(box)[contributions.index(max(contributions))]


def _prove_by_ball(claim: Term, box: BoundedBox) -> Theorem:
    return rules.ball(claim, list_ranges(box), PRECISION_BITS)


def _build_taylor_theorem(model: TaylorModel, values: dict[Term, fmpq], box: BoundedBox) -> Theorem:
    theorem = instantiate_theorem(model.theorem, {v: make_number(c) for v, c in values.items()})
    theorem = apply_modus_ponens(
        theorem, rules.ball(theorem.conclusion.args[0], [], PRECISION_BITS)
    )
    on_box = theorem.conclusion.args[0]
    quantifiers: list[tuple[Term, Term]] = []
    for _ in box:
        v, implication = open_lambda(on_box.args[0], [v for v, _ in quantifiers])
        condition, on_box = implication.args
        quantifiers.append((v, condition))
    premise = rules.ball(on_box, [condition for _, condition in quantifiers], PRECISION_BITS)
    for v, condition in reversed(quantifiers):
        premise = rules.generalise(v, rules.discharge(condition, premise))
    theorem = apply_modus_ponens(theorem, premise)
    return discharge_ranges(
        apply_modus_ponens(theorem, _prove_by_ball(theorem.conclusion.args[0], box)), box
    )
