"""Lemmas about an aggregate of any function f over lo..hi. Each is proved on first use."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

from combband.prover.derived_rules import apply_modus_ponens, instantiate_by_name, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    VECTOR,
    Term,
    apply_function,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)
from combband.prover.search import find_proof
from combband.prover.search.lemmas import prove_square_reflects_order
from combband.prover.tactics.sums.atoms import get_summand, list_atoms, shift_index
from combband.prover.tactics.sums.context import SumContext
from combband.prover.tactics.sums.inference import apply_induction, apply_lemma

i, j, n, lo, hi = (make_variable(name, INT) for name in ("i", "j", "n", "lo", "hi"))
c = make_variable("c")
f, g, h = (partial(apply_function, make_variable(name, VECTOR)) for name in "fgh")
_BEFORE_LO = s.sub(lo, s.ONE)
_SCALAR_ROUNDS = 8


def _build_aggregate(op: str, body: Term, upper_limit: Term = n) -> Term:
    return make_term(op, lo, upper_limit, make_lambda(i, body))


def _require_theorem(theorem: Theorem | None) -> Theorem:
    if theorem is None:
        raise KernelError("The search did not prove a lemma about aggregates.")
    return theorem


def instantiate_recurrence(aggregate: Term) -> Theorem:
    """Return the implication that splits the last index off a sum, product or maximum."""
    first, last, body = aggregate.args
    lemma = (
        prove_maximum_step() if aggregate.op == "maximum" else rules.axiom(f"{aggregate.op}_step")
    )
    return instantiate_by_name(lemma, lo=first, hi=shift_index(last, -1), f=body)


def _prove_by_induction(
    claim: Term,
    start: Term,
    pointwise: Term = s.TRUE,
    premises: Sequence[Term] = (),
    base_facts: Sequence[Theorem] = (),
    list_step_facts: Callable[[Term], Sequence[Theorem]] = lambda _: (),
) -> Theorem:
    """Prove `premises` -> start <= hi -> `pointwise` for i in lo..hi -> `claim` at n = hi."""
    universal = s.forall(i, s.implies(s.make_range_condition(lo, i, hi), pointwise))
    hypotheses = [*premises, s.le(start, hi), *([universal] * (pointwise is not s.TRUE))]

    def prove_case(
        context: SumContext, goal: Term, index: Term, facts: Sequence[Theorem]
    ) -> Theorem | None:
        instances = (
            context.instantiate_schema(schema, {schema.variables[0]: index})
            for schema in context.schemas
        )
        known = [*context.facts, *facts, *filter(None, instances)]
        return context.state.run_scalar_search(goal, known, _SCALAR_ROUNDS)

    def generate_recurrences(context: SumContext, before: Term, after: Term) -> Iterator[Theorem]:
        atoms = list_atoms(before, after)
        for atom in (atom for atom in atoms if atom.op != "apply"):
            recurrence = context.discharge_index_conditions(instantiate_recurrence(atom))
            if recurrence and list_atoms(recurrence.conclusion.args[1])[0] in atoms:
                yield recurrence

    def prove_step(context: SumContext, hypothesis: Theorem, goal: Term) -> Theorem | None:
        k = context.indices[-1]
        recurrences = generate_recurrences(context, hypothesis.conclusion, goal)
        facts = [hypothesis, *recurrences, *list_step_facts(k)]
        return prove_case(context, goal, shift_index(k, 1), facts)

    theorem = _require_theorem(
        apply_induction(
            SumContext().add_theorems(*map(rules.assume, hypotheses)),
            make_lambda(n, claim),
            start,
            hi,
            lambda context, goal: prove_case(context, goal, start, base_facts),
            prove_step,
        )
    )
    for p in reversed(hypotheses):
        theorem = rules.discharge(p, theorem)
    return theorem


@cache
def prove_telescoping() -> Theorem:
    """Prove that the sum of f(i + 1) is the sum of f(i), plus f(hi + 1) - f(lo)."""
    shifted, total = (_build_aggregate("sum", f(index)) for index in (s.add(i, s.ONE), i))
    boundary = s.sub(f(s.add(n, s.ONE)), f(lo))
    return _prove_by_induction(s.eq(shifted, s.add(total, boundary)), _BEFORE_LO)


@cache
def prove_reversal() -> Theorem:
    """Prove that the sum of f(lo + hi - i) is the sum of f(i)."""
    reflected = _build_aggregate("sum", f(s.sub(s.add(lo, hi), i)))
    head = _build_aggregate("sum", f(i), s.sub(s.add(_BEFORE_LO, hi), n))
    total = _build_aggregate("sum", f(i), hi)
    return _prove_by_induction(s.eq(s.add(reflected, head), total), _BEFORE_LO)


@cache
def prove_sum_positive() -> Theorem:
    """Prove that a nonempty sum of positive terms is positive."""
    return _prove_by_induction(s.lt(s.ZERO, _build_aggregate("sum", f(i))), lo, s.lt(s.ZERO, f(i)))


@cache
def prove_positive_on_support() -> Theorem:
    """Prove that a sum of f >= 0 is positive if that of g is, and f > 0 wherever g > 0."""

    def build_claim(value: Term, weight: Term) -> Term:
        inherits_sign = s.implies(s.lt(s.ZERO, weight), s.lt(s.ZERO, value))
        return s.conjunction(s.le(s.ZERO, value), inherits_sign)

    totals = _build_aggregate("sum", f(i)), _build_aggregate("sum", g(i))
    return _prove_by_induction(build_claim(*totals), _BEFORE_LO, build_claim(f(i), g(i)))


@cache
def prove_prefix_bound() -> Theorem:
    """Prove that a sum of nonnegative terms is at least its part over lo..j."""
    claim = s.le(_build_aggregate("sum", f(i), j), _build_aggregate("sum", f(i)))
    return _prove_by_induction(claim, j, s.le(s.ZERO, f(i)), [s.le(_BEFORE_LO, j)])


@cache
def prove_term_bound() -> Theorem:
    """Prove that a sum of nonnegative terms is at least its term f(j)."""
    head = _build_aggregate("sum", f(i), s.sub(j, s.ONE))
    universal = s.forall(i, s.implies(s.make_range_condition(lo, i, hi), s.le(s.ZERO, f(i))))
    hypotheses = [s.make_range_condition(lo, j, hi), universal]
    context = SumContext().add_theorems(*map(rules.assume, hypotheses))

    def prove_premise(inner: SumContext, goal: Term) -> Theorem | None:
        [schema] = inner.schemas
        if not list_atoms(goal):
            return inner.prove_index_condition(goal)
        return inner.instantiate_schema(schema, {schema.variables[0]: inner.indices[-1]})

    facts = [
        apply_lemma(context, prove_prefix_bound(), prove_premise),
        apply_lemma(context, rules.axiom("sum_positive"), prove_premise, hi=head.args[1]),
        context.discharge_index_conditions(
            instantiate_recurrence(_build_aggregate("sum", f(i), j))
        ),
    ]
    goal = s.le(f(j), _build_aggregate("sum", f(i), hi))
    theorem = _require_theorem(find_proof(goal, list(map(_require_theorem, facts))))
    return rules.discharge(hypotheses[0], rules.discharge(universal, theorem))


def _build_cone_condition(u: Term, v: Term, w: Term) -> Term:
    return s.conjunction(s.le(s.ZERO, u), s.le(s.ZERO, v), s.le(s.mul(w, w), s.mul(u, v)))


def _bound_cross_term(index: Term) -> list[Theorem]:
    """Prove 2 w W <= u V + v U, from the cone conditions on the next terms and on the sums."""
    terms = [function(shift_index(index, 1)) for function in (f, g, h)]
    totals = [_build_aggregate("sum", function(i), index) for function in (f, g, h)]
    cones = [_build_cone_condition(*terms), _build_cone_condition(*totals)]
    u_sign, v_sign, term_bound, *total_facts = (
        part for cone in cones for part in split_conjuncts(rules.assume(cone))
    )
    first, second = s.mul(terms[0], totals[1]), s.mul(terms[1], totals[0])
    cross, mean = s.mul(make_number(2), terms[2], totals[2]), s.add(first, second)
    square, four = partial(instantiate_by_name, rules.axiom("square")), make_number(4)
    squares_bound = rules.linear(
        s.le(s.mul(cross, cross), s.mul(mean, mean)),
        [s.ONE, four, four],
        [
            square(x=s.sub(first, second)),
            rules.multiply(total_facts[2], rules.multiply(u_sign, v_sign)),
            rules.multiply(term_bound, square(x=totals[2])),
        ],
    )
    mean_sign = rules.linear(
        s.le(s.ZERO, mean),
        [s.ONE, s.ONE],
        [rules.multiply(u_sign, total_facts[1]), rules.multiply(v_sign, total_facts[0])],
    )
    roots = instantiate_by_name(prove_square_reflects_order("le"), x=cross, y=mean)
    theorem = apply_modus_ponens(roots, mean_sign, squares_bound)
    return [rules.discharge(cones[0], rules.discharge(cones[1], theorem))]


@cache
def prove_cauchy_schwarz() -> Theorem:
    """Prove that h^2 <= f g with f, g >= 0 holds for the sums if it holds for the terms."""
    terms = f(i), g(i), h(i)
    claim = _build_cone_condition(*(_build_aggregate("sum", term) for term in terms))
    return _prove_by_induction(
        claim, _BEFORE_LO, _build_cone_condition(*terms), list_step_facts=_bound_cross_term
    )


# Each set is closed under multiplication and contains 1.
PRODUCT_INVARIANTS: dict[str, Callable[[Term], Term]] = {
    "positive": lambda x: s.lt(s.ZERO, x),
    "nonnegative": lambda x: s.le(s.ZERO, x),
    "at least 1": lambda x: s.le(s.ONE, x),
    "in [0, 1]": lambda x: s.make_range_condition(s.ZERO, x, s.ONE),
}


@cache
def prove_product_invariant(name: str) -> Theorem:
    """Prove that a product has the property `PRODUCT_INVARIANTS[name]` if each factor has it."""
    build_claim = PRODUCT_INVARIANTS[name]
    return _prove_by_induction(
        build_claim(_build_aggregate("product", f(i))), _BEFORE_LO, build_claim(f(i))
    )


@cache
def prove_product_logarithm() -> Theorem:
    """Prove that a product of positive factors is the exponential of the sum of their logs."""
    claim = s.eq(_build_aggregate("product", f(i)), s.exp(_build_aggregate("sum", s.log(f(i)))))
    return _prove_by_induction(claim, _BEFORE_LO, s.lt(s.ZERO, f(i)))


def bound_maximum_below(context: SumContext, maximum: Term, index: Term) -> Theorem | None:
    """Prove that `maximum` is at least its entry at `index`, if that is in its range."""
    first, last, body = maximum.args
    axiom = instantiate_by_name(rules.axiom("maximum_above"), lo=first, hi=last, f=body, i=index)
    return context.discharge_index_conditions(axiom)


def _bound_maximum_above(context: SumContext, maximum: Term, bound: Term, other: Term) -> Theorem:
    """Prove `maximum` <= `bound`, by comparing its entries with the maximum `other`."""
    last = other.args[1]

    def prove_premise(inner: SumContext, goal: Term) -> Theorem | None:
        if not list_atoms(goal):
            return inner.prove_index_condition(goal)
        index = inner.indices[-1]
        cases = []
        for condition in (s.le(index, last), s.lt(last, index)):
            case = inner.assume_formula(condition)
            above = bound_maximum_below(case, other, index)
            equal = None if above else find_proof(s.eq(index, s.add(last, s.ONE)), case.facts)
            facts = [*case.facts, *filter(None, [above, equal])]
            cases.append(_require_theorem(find_proof(goal, facts)))
        return rules.cases(s.le(index, last), *cases)

    axiom = rules.axiom("maximum_least")
    return _require_theorem(apply_lemma(context, axiom, prove_premise, hi=maximum.args[1], c=bound))


@cache
def prove_maximum_step() -> Theorem:
    """Prove that the maximum over lo..hi + 1 is Max(the maximum over lo..hi, f(hi + 1))."""
    context, successor = SumContext().assume_formula(s.le(lo, hi)), s.add(hi, s.ONE)
    shorter, longer = (_build_aggregate("maximum", f(i), last) for last in (hi, successor))
    value = apply_function(s.STANDARD_FUNCTIONS["Max"], shorter, f(successor))
    facts = [
        _bound_maximum_above(context, longer, value, shorter),
        _bound_maximum_above(context, shorter, longer, longer),
        _require_theorem(bound_maximum_below(context, longer, successor)),
    ]
    return rules.discharge(s.le(lo, hi), _require_theorem(find_proof(s.eq(longer, value), facts)))


@cache
def prove_singleton_maximum() -> Theorem:
    """Prove that the maximum over lo..lo is f(lo)."""
    maximum = _build_aggregate("maximum", f(i), lo)

    def prove_premise(inner: SumContext, goal: Term) -> Theorem | None:
        equal = _require_theorem(find_proof(s.eq(inner.indices[-1], lo), inner.facts))
        return find_proof(goal, [equal])

    context = SumContext().fix_variable(lo)
    least = apply_lemma(context, rules.axiom("maximum_least"), prove_premise, hi=lo, c=f(lo))
    return apply_modus_ponens(
        instantiate_by_name(rules.axiom("antisymmetry"), x=maximum, y=get_summand(maximum, lo)),
        _require_theorem(least),
        _require_theorem(bound_maximum_below(context, maximum, lo)),
    )


@cache
def prove_strict_maximum_bound() -> Theorem:
    """Prove that a maximum is less than c if each entry is."""
    claim = s.lt(_build_aggregate("maximum", f(i)), c)
    return _prove_by_induction(claim, lo, s.lt(f(i), c), base_facts=[prove_singleton_maximum()])
