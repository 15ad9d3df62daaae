"""Induction on a length, with guessed strengthenings of the claim."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import permutations

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term, to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Term,
    apply_function,
    get_literal_integer,
    make_lambda,
    make_term,
    substitute_variables,
)
from combband.prover.tactics.instantiation import sort_by_key
from combband.prover.tactics.sums.atoms import (
    AGGREGATES,
    compute_offset,
    contains_atom,
    get_slack,
    get_summand,
    list_atoms,
    list_sums,
    match_linear_atom,
    replace_atoms,
    replace_subterms,
    shift_index,
)
from combband.prover.tactics.sums.context import Prover, SumContext
from combband.prover.tactics.sums.inference import (
    apply_induction,
    decompose_goal,
    prove_at_value,
    split_cases,
)
from combband.prover.tactics.sums.linearisation import generate_multipliers, prove_termwise
from combband.prover.tactics.sums.scalar_reduction import (
    ScalarProblem,
    prove_scalar,
    prove_side_condition,
)

MAX_ENUMERATED_LENGTHS = 16
DELAYS = (1, 2, 4)  # how many lengths are checked one by one before a later base case


def list_lengths(goal: Term) -> list[Term]:
    """Return the integer variables in the upper limits of `goal`, then those in its indices."""
    atoms = list_atoms(goal)
    limits = [atom.args[1] for atom in atoms if atom.op in AGGREGATES]
    indices = [a for atom in atoms if atom.op == "apply" for a in atom.args[1:] if a.sort == INT]
    variables = (v for term in limits + indices for v in sort_by_key(term.free))
    return list(dict.fromkeys(v for v in variables if v.sort == INT))


def _list_inductive_lengths(context: SumContext, goal: Term) -> list[Term]:
    """Return the lengths of `goal`, less those of a constraint such as sum p = 1 on its entries."""
    sequences = {v for v in goal.free if isinstance(v.sort, tuple)}
    equations = (fact.conclusion for fact in context.facts if fact.conclusion.op == "eq")
    constraints = [atom for atom in list_sums(*equations) if not sequences.isdisjoint(atom.free)]
    return [n for n in list_lengths(goal) if all(n not in a.args[1].free for a in constraints)]


def list_starts(context: SumContext, goal: Term, n: Term) -> list[Term]:
    """Return base cases for `n`: its lower bounds, then the values that leave 0 or 1 terms."""
    bounds = []
    for p in (fact.conclusion for fact in context.facts):
        if p.op in RELATIONS and not contains_atom(p):
            line = match_linear_atom(get_slack(p), n)
            if line and line[0] is s.ONE and line[1].sort == INT:
                bounds.append(shift_index(s.neg(line[1]), p.op == "lt"))
    bounds.sort(key=lambda bound: (bound.op == "number", -(get_literal_integer(bound) or 0)))
    for atom in (atom for atom in list_atoms(goal) if atom.op in AGGREGATES):
        line = match_linear_atom(s.sub(atom.args[1], atom.args[0]), n)
        if line and line[0] is s.ONE:
            bounds += [shift_index(s.neg(line[1]), offset) for offset in (-1, 0)]
    return list(dict.fromkeys(bounds))


def prove_from_start(
    context: SumContext, goal: Term, n: Term, start: Term, prove_large: Prover
) -> Theorem | None:
    """Prove `goal` by `prove_large` if `n` >= `start`, and for each smaller value directly."""

    def prove_below(bound: Term, inner: SumContext, _: Term) -> Theorem | None:
        value = shift_index(bound, -1)
        prove_value = partial(prove_at_value, v=n, value=value, prove=prove_scalar)
        if inner.prove_index_condition(s.le(value, n)):
            return prove_value(inner, goal)
        if not inner.prove_index_condition(s.le(shift_index(start, -MAX_ENUMERATED_LENGTHS), n)):
            return prove_scalar(inner, goal)  # n has no lower bound, and the ranges may be empty
        return split_cases(inner, goal, s.le(value, n), prove_value, partial(prove_below, value))

    return split_cases(context, goal, s.le(start, n), prove_large, partial(prove_below, start))


def _prove_step(
    context: SumContext, hypothesis: Theorem, goal: Term, prove: Prover
) -> Theorem | None:
    """Prove an inductive step, if possible by showing that the slack does not decrease."""
    if goal.op not in RELATIONS:
        return decompose_goal(context, goal, partial(prove_scalar, facts=[hypothesis]))
    before, after = get_slack(hypothesis.conclusion), get_slack(goal)
    growth = make_term("eq" if goal.op == "eq" else "le", before, after)
    problem = ScalarProblem(context, growth)
    difference = normalise_term(get_slack(problem.goal))
    simplified = make_term(growth.op, s.ZERO, difference)

    def conclude_step(theorem: Theorem | None) -> Theorem | None:
        context.describe_step(theorem, "The inductive step follows from {}.", simplified)
        increase = problem.restore_goal(theorem)
        return increase and rules.linear(goal, [s.ONE, s.ONE], [hypothesis, increase])

    if not set(list_atoms(difference)).issuperset(list_atoms(before)) and (
        theorem := conclude_step(prove_scalar(context, simplified))
    ):
        return theorem
    if theorem := prove_scalar(context, goal, [hypothesis]):
        return theorem
    if goal.op == "eq":
        return conclude_step(prove(context, simplified)) if list_sums(difference) else None
    return conclude_step(prove_termwise(context, simplified, prove_scalar, use_tangents=False))


def prove_predicate(
    context: SumContext, predicate: Term, start: Term, end: Term, prove: Prover
) -> Theorem | None:
    """Prove `predicate` at `end` by induction from `start`; `prove` shows an unrolled base."""

    def prove_base(inner: SumContext, goal: Term) -> Theorem | None:
        has_aggregate = any(atom.op in AGGREGATES for atom in list_atoms(goal))
        return decompose_goal(inner, goal, prove if has_aggregate else prove_scalar)

    theorem = apply_induction(
        context, predicate, start, end, prove_base, partial(_prove_step, prove=prove)
    )
    k = context.create_variable(INT, predicate, start, end, letters="kmnr")
    template = "By induction on {} from {} to {}, {}."
    return context.describe_step(theorem, template, k, start, end, apply_function(predicate, k))


def _generate_predicates(context: SumContext, goal: Term, n: Term) -> Iterator[Term]:
    """Yield `goal` as a predicate of `n`, then with `n` fixed inside summands or logarithms."""
    k = context.create_variable(INT, goal)

    def generalise_term(term: Term, fixed_ops: tuple[str, ...]) -> Term | None:
        return k if term is n else term if term.op in fixed_ops else None

    variants = (
        replace_subterms(goal, partial(generalise_term, fixed_ops=fixed_ops))
        for fixed_ops in ((), ("lambda",), ("lambda", "log"))
    )
    yield from dict.fromkeys(make_lambda(k, variant) for variant in variants)


def prove_by_induction(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` by induction on one of its lengths, with `goal` itself as the claim."""
    for n in _list_inductive_lengths(context, goal):
        for predicate in _generate_predicates(context, goal, n):
            for start in list_starts(context, goal, n)[:3]:
                prove_large = partial(_prove_by_invariant, predicate, start, n, prove)
                if theorem := prove_from_start(context, goal, n, start, prove_large):
                    return theorem
    return None


def _prove_by_invariant(
    predicate: Term, start: Term, n: Term, prove: Prover, context: SumContext, goal: Term
) -> Theorem | None:
    """Prove `goal` from `predicate` at `n`, which is first assumed to see whether it suffices."""
    invariant = apply_function(predicate, n)
    if invariant is goal:
        return prove_predicate(context, predicate, start, n, prove)
    return prove_by_cut(
        context,
        goal,
        invariant,
        lambda inner, _: prove_predicate(inner, predicate, start, n, prove),
    )


def prove_by_cut(
    context: SumContext, goal: Term, claim: Term, prove: Prover, facts: Sequence[Theorem] = ()
) -> Theorem | None:
    """Prove `goal` from `claim` and `facts` by arithmetic, and only then `claim` by `prove`."""
    consequence = prove_scalar(context, goal, [rules.assume(claim), *facts])
    theorem = consequence and prove(context, claim)
    if not (consequence and theorem):
        return None
    return rules.modus_ponens(rules.discharge(claim, consequence), theorem)


def _generate_boundary_terms(slack: Term) -> Iterator[Term]:
    """Yield the part of the last summand that has the latest entry of a telescoping sequence."""
    multipliers = next(generate_multipliers(slack, list_sums(slack)))
    last = s.add(*(s.mul(c, get_summand(atom, atom.args[1])) for atom, c in multipliers.items()))
    entries = [atom for atom in list_atoms(last) if atom.op == "apply"]
    for earlier, later in permutations(entries, 2):
        if earlier.args[0] is later.args[0] and any(
            a.sort == INT and compute_offset(a, b) == 1
            for a, b in zip(earlier.args, later.args, strict=True)
        ):
            monomials = to_polynomial(last).items()
            yield Polynomial(
                item for item in monomials if later in list_atoms(Polynomial([item]).to_term())
            ).to_term()


def _generate_decaying_margins(goal: Term, n: Term, start: Term) -> Iterator[Term]:
    """Yield margins that equal the slack at `start`, and then decay like a simple term in `n`."""
    aggregates = [atom for atom in list_atoms(goal) if atom.op in AGGREGATES]
    if len(aggregates) != 1 or contains_atom(get_summand(aggregates[0], n)):
        return
    if n in replace_atoms(goal, {aggregates[0]: s.ONE}).free:  # only a constant bound needs one
        return
    initial_slack = substitute_variables(get_slack(goal), {n: start})
    shapes = [s.inverse(n), s.inverse(s.add(n, s.ONE)), s.inverse(s.power(n, s.HALF))]
    if aggregates[0].op == "sum":
        last_term = get_summand(aggregates[0], aggregates[0].args[1])
        shapes += [last_term, s.mul(n, last_term)]
    for shape in shapes:
        yield s.mul(initial_slack, shape, s.inverse(substitute_variables(shape, {n: start})))


def _prove_with_margin(
    context: SumContext, goal: Term, n: Term, start: Term, margin: Term, prove: Prover
) -> Theorem | None:
    """Prove `goal` by induction from `start`, with `margin` added to its smaller side."""
    claim = goal if margin is s.ZERO else s.le(s.add(goal.args[0], margin), goal.args[1])
    prove_large = partial(_prove_by_invariant, make_lambda(n, claim), start, n, prove)
    return prove_from_start(context, goal, n, start, prove_large)


def prove_with_boundary_term(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` by induction, keeping the last term of a summation by parts."""
    attempts = (
        _prove_with_margin(context, goal, n, start, margin, prove)
        for n in _list_inductive_lengths(context, goal)[:1]
        for start in list_starts(context, goal, n)[:1]
        for margin in _generate_boundary_terms(get_slack(goal))
    )
    return next(filter(None, attempts), None)


def prove_by_strengthening(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    """Prove `goal` by induction from a later base case, or with a decaying margin."""
    delays = DELAYS[:1] if any(isinstance(v.sort, tuple) for v in goal.free) else DELAYS
    for n in _list_inductive_lengths(context, goal)[:1]:
        for first in list_starts(context, goal, n)[:1]:
            starts = [shift_index(first, delay) for delay in (0, *delays)]
            candidates = [(start, s.ZERO) for start in starts[1:]]
            candidates += [(k, m) for k in starts for m in _generate_decaying_margins(goal, n, k)]
            for start, margin in candidates:
                if theorem := _prove_with_margin(context, goal, n, start, margin, prove):
                    return theorem
    return None


_SIGN_INVARIANTS: tuple[Callable[[Term], Term], ...] = (
    lambda x: s.lt(s.ZERO, x),
    lambda x: s.le(s.ZERO, x),
    lambda x: s.conjunction(s.lt(s.ZERO, x), s.lt(x, s.ONE)),
    lambda x: s.make_range_condition(s.ZERO, x, s.ONE),
)


def add_sign_invariants(context: SumContext) -> SumContext:
    """Return `context` with the signs that induction shows for its recurrent sequences."""
    index = context.create_variable(INT)
    for schema in (schema for schema in context.schemas if len(schema.variables) == 1):
        if schema.variables[0].sort != INT:
            continue
        binding = {schema.variables[0]: index}
        guards = [substitute_variables(guard, binding) for guard in schema.guards]
        entries = [a for a in list_atoms(schema.instantiate(binding).conclusion) if a.op == "apply"]
        for earlier, later in permutations(entries, 2):
            is_recurrence = earlier.args[0] is later.args[0] and len(earlier.args) == 2
            if not (is_recurrence and compute_offset(earlier.args[1], later.args[1]) == 1):
                continue
            for invariant in (build_invariant(earlier) for build_invariant in _SIGN_INVARIANTS):
                inner = reduce(SumContext.assume_formula, guards, context.fix_variable(index))
                if decompose_goal(inner, invariant, prove_side_condition):
                    break
                if theorem := _prove_entry_invariant(invariant, index, inner):
                    for guard in reversed(guards):
                        theorem = rules.discharge(guard, theorem)
                    context = context.add_theorems(rules.generalise(index, theorem))
                    break
    return context


def _prove_entry_invariant(invariant: Term, index: Term, context: SumContext) -> Theorem | None:
    starts = list_starts(context, invariant, index)
    predicate = make_lambda(index, invariant)
    return prove_predicate(context, predicate, starts[0], index, prove_scalar) if starts else None
