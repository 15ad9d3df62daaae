"""Facts about atoms that follow from their terms: signs, bounds and monotonicity."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations

from combband.prover.derived_rules import instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    VECTOR,
    Term,
    apply_function,
    make_lambda,
    open_lambda,
)
from combband.prover.search import Effort, find_proof
from combband.prover.tactics.sums import lemmas
from combband.prover.tactics.sums.atoms import (
    compute_offset,
    get_slack,
    get_summand,
    list_atoms,
    list_sums,
    replace_atoms,
    shift_index,
    solve_for_atom,
)
from combband.prover.tactics.sums.context import Prover, SumContext
from combband.prover.tactics.sums.inference import apply_lemma

MAX_NESTED_AGGREGATES = 6


def prove_sum_sign(
    context: SumContext, lo: Term, hi: Term, f: Term, prove: Prover, op: str = "le"
) -> Theorem | None:
    """Prove 0 `op` the sum of `f` over lo..hi, where `prove` shows the same of each term."""
    lemma = lemmas.prove_sum_positive() if op == "lt" else rules.axiom("sum_positive")
    return apply_lemma(context, lemma, prove, lo=lo, hi=hi, f=f)


def _apply_range_lemma(
    context: SumContext, lemma: Theorem, aggregate: Term, prove: Prover, **values: Term
) -> Theorem | None:
    lo, hi, f = aggregate.args
    open_summands = context.state.open_summands
    # A hypothesis may bound each term by an aggregate of the earlier ones, and each level of that
    # recursion may have a new index.
    if f in open_summands or len(open_summands) >= MAX_NESTED_AGGREGATES:
        return None
    open_summands.add(f)
    try:
        return context.get_or_prove(
            (lemma, aggregate, *values.values()),
            lambda: apply_lemma(context, lemma, prove, lo=lo, hi=hi, f=f, **values),
        )
    finally:
        open_summands.remove(f)


def generate_sign_facts(context: SumContext, aggregate: Term, prove: Prover) -> Iterator[Theorem]:
    """Yield the sign of a sum or product, or the entries that a maximum is known to exceed."""
    apply_to_aggregate = partial(_apply_range_lemma, context, aggregate=aggregate, prove=prove)
    candidates: list[Theorem | None]
    if aggregate.op == "maximum":
        indices = context.indices or aggregate.args[:2]
        candidates = [_bound_maximum(context, aggregate, index) for index in indices]
    elif aggregate.op == "product":
        candidates = [
            apply_to_aggregate(lemmas.prove_product_invariant("positive"))
            or apply_to_aggregate(lemmas.prove_product_invariant("nonnegative"))
        ]
    elif nonnegative := apply_to_aggregate(rules.axiom("sum_positive")):
        positive = apply_to_aggregate(lemmas.prove_sum_positive())
        candidates = [
            positive or _prove_positive_by_weight(context, aggregate, prove) or nonnegative
        ]
    else:
        candidates = []
    yield from filter(None, candidates)


def _prove_positive_by_weight(context: SumContext, total: Term, prove: Prover) -> Theorem | None:
    """Prove the sum `total` positive, as is sum p exp(x) if p >= 0 and a fact says sum p = 1."""
    for fact in (fact for fact in context.facts if fact.conclusion.op in RELATIONS):
        for weights in list_sums(fact.conclusion):
            if weights.args[:2] != total.args[:2] or not weights.free <= total.free:
                continue
            lemma = lemmas.prove_positive_on_support()
            if both := _apply_range_lemma(context, lemma, total, prove, g=weights.args[2]):
                implication = rules.conjunct(both, 1)
                if premise := find_proof(implication.conclusion.args[0], [fact], Effort.QUICK):
                    return rules.modus_ponens(implication, premise)
    return None


def _bound_maximum(context: SumContext, maximum: Term, index: Term) -> Theorem | None:
    return context.get_or_prove(
        (maximum, index), partial(lemmas.bound_maximum_below, context, maximum, index)
    )


def generate_order_facts(
    context: SumContext, atoms: Sequence[Term], prove: Prover
) -> Iterator[Theorem]:
    """Yield comparisons of `atoms` with constants, with their own terms and with each other."""
    constrained_sums = list_sums(*(fact.conclusion for fact in context.facts))
    sums = list(dict.fromkeys([*(atom for atom in atoms if atom.op == "sum"), *constrained_sums]))
    candidates: list[Theorem | None] = []
    for atom in sums:
        bound_sum = partial(_apply_range_lemma, context, aggregate=atom, prove=prove)
        entries = [entry for entry in atoms if entry.op == "apply"]
        for index in dict.fromkeys(a for entry in entries for a in entry.args if a.sort == INT):
            if not set(list_atoms(get_summand(atom, index))).isdisjoint(entries):
                candidates.append(bound_sum(lemmas.prove_term_bound(), j=index))
        for other in sums:
            if other is not atom and other.args[::2] == atom.args[::2]:
                candidates.append(bound_sum(lemmas.prove_prefix_bound(), j=other.args[1]))
        if atom in atoms:
            candidates += _generate_constant_bounds(context, atom, prove)
    for atom in atoms:
        if atom.op == "product":
            candidates += [
                _apply_range_lemma(context, lemmas.prove_product_invariant(name), atom, prove)
                for name in ("at least 1", "in [0, 1]")
            ]
        elif atom.op == "maximum":
            candidates += [_bound_maximum(context, atom, index) for index in atom.args[:2]]
            constant = make_lambda(context.create_variable(INT, atom), atom)
            for total in (total for total in constrained_sums if total.args == atom.args):
                candidates += compare_summands(context, total, constant, prove)
    candidates += _generate_monotonicity_facts(context, atoms, prove)
    yield from filter(None, candidates)


def generate_pointwise_slacks(context: SumContext, index: Term) -> Iterator[Term]:
    """Yield the terms that the hypotheses with one index make nonnegative at `index`."""
    for schema in context.schemas:
        if [v.sort for v in schema.variables] == [INT]:
            p = schema.instantiate({schema.variables[0]: index}).conclusion
            if p.op in RELATIONS:
                yield get_slack(p)
            if p.op == "eq":
                yield s.neg(get_slack(p))


def list_entry_bounds(context: SumContext, entry: Term, index: Term) -> list[Term]:
    """Return the bounds that hypotheses give `entry`, and that have no entries at `index`."""
    bounds = (solve_for_atom(slack, entry) for slack in generate_pointwise_slacks(context, index))
    return [
        bound
        for bound in dict.fromkeys(filter(None, bounds))
        if all(index not in atom.free for atom in list_atoms(bound))
    ]


def compare_summands(
    context: SumContext, atom: Term, other: Term, prove: Prover
) -> Iterator[Theorem]:
    """Yield the comparisons of the sum `atom` with that of `other` that hold termwise."""
    lo, hi, f = atom.args
    index = context.create_variable(INT, atom, other)
    summands = apply_function(f, index), apply_function(other, index)
    for smaller, larger in (summands, summands[::-1]):
        difference = make_lambda(index, s.sub(larger, smaller))
        prove_sign = partial(prove_sum_sign, context, lo, hi, difference, prove)
        if fact := context.get_or_prove(("bound", lo, hi, difference), prove_sign):
            template = "Sum {} over {} = {}..{}."
            context.describe_step(fact, template, s.le(smaller, larger), index, lo, hi)
            yield fact


def _generate_constant_bounds(context: SumContext, atom: Term, prove: Prover) -> Iterator[Theorem]:
    """Bound each term of `atom` by its value where an entry meets a constant bound."""
    index = context.create_variable(INT, atom)
    summand = get_summand(atom, index)
    bounds = (
        normalise_term(replace_atoms(summand, {entry: value}))
        for entry in list_atoms(summand)
        for value in list_entry_bounds(context, entry, index)
    )
    for bound in dict.fromkeys(bounds):
        if index not in bound.free and bound is not s.ZERO:
            yield from compare_summands(context, atom, make_lambda(index, bound), prove)


def _generate_monotonicity_facts(
    context: SumContext, atoms: Sequence[Term], prove: Prover
) -> Iterator[Theorem | None]:
    """Compare distant entries of each sequence whose consecutive entries a hypothesis relates."""
    index = context.create_variable(INT, *atoms)
    recurrent_sequences = {
        first.args[0]: None
        for slack in generate_pointwise_slacks(context, index)
        for first, second in permutations(list_atoms(slack), 2)
        if first.op == second.op == "apply" and first.args[0] is second.args[0]
    }
    for sequence in (v for v in recurrent_sequences if v.sort == VECTOR):
        indices = [
            atom.args[1] for atom in atoms if atom.op == "apply" and atom.args[0] is sequence
        ]
        for first, last in permutations(dict.fromkeys([*indices, s.ONE] if indices else ()), 2):
            if compute_offset(first, last) is None and context.prove_index_condition(
                s.le(first, last)
            ):
                for sign in (s.ONE, s.MINUS_ONE):
                    f = make_lambda(index, s.mul(sign, apply_function(sequence, index)))
                    yield context.get_or_prove(
                        ("monotone", f, first, last),
                        partial(prove_monotone, context, f, first, last, prove),
                    )


def prove_monotone(
    context: SumContext, f: Term, first: Term, last: Term, prove: Prover
) -> Theorem | None:
    """Prove f(`first`) <= f(`last`), where `prove` shows f(i) <= f(i + 1) between them."""
    hi = shift_index(last, -1)
    index, value = open_lambda(f, [first, last])
    increment = make_lambda(index, s.sub(apply_function(f, s.add(index, s.ONE)), value))
    telescoping = context.discharge_index_conditions(
        instantiate_by_name(lemmas.prove_telescoping(), lo=first, hi=hi, f=f)
    )
    total = telescoping and prove_sum_sign(context, first, hi, increment, prove)
    if not (telescoping and total):
        return None
    goal = s.le(apply_function(f, first), apply_function(f, last))
    return rules.linear(goal, [s.ONE, s.ONE], [total, telescoping])
