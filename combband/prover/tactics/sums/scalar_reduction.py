"""Reduction to scalar arithmetic: rewrite aggregates, collect facts on atoms, and name them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations

from combband.prover.derived_rules import convert_conclusion, instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import has_same_normal_form, to_polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, Term, apply_function, open_lambda
from combband.prover.tactics.instantiation import collect_occurrences
from combband.prover.tactics.sums import lemmas
from combband.prover.tactics.sums.atom_facts import (
    generate_order_facts,
    generate_sign_facts,
)
from combband.prover.tactics.sums.atoms import (
    AGGREGATES,
    abstract_atom,
    compute_offset,
    generate_outer_subterms,
    get_summand,
    list_atoms,
    reverse_equation,
    shift_index,
)
from combband.prover.tactics.sums.context import SumContext

MAX_SPLIT_TERMS = 3  # aggregates whose upper limits differ by more are unrelated atoms
MAX_REWRITES = 40
INSTANTIATION_ROUNDS = 3


class ScalarProblem:
    """A goal and the facts about its atoms, all rewritten to share as many atoms as possible."""

    def __init__(self, context: SumContext, goal: Term, facts: Sequence[Theorem] = ()) -> None:
        self.context, self.goal, self.facts = context, goal, list(facts)
        self._original_goal = goal
        self._goal_rewrites: list[tuple[Theorem, Term]] = []
        self._added = set(facts)
        self._rewrite_atoms()

    def list_atoms(self) -> list[Term]:
        """Return the atoms of the goal and of the facts."""
        return list_atoms(self.goal, *(fact.conclusion for fact in self.facts))

    def add_facts(self, facts: Sequence[Theorem]) -> bool:
        """Add and rewrite `facts`; return whether any was new."""
        new_facts = [fact for fact in dict.fromkeys(facts) if fact not in self._added]
        self._added.update(new_facts)
        self.facts += new_facts
        self._rewrite_atoms()
        return bool(new_facts)

    def add_relevant_facts(self) -> None:
        """Add the context's facts and schema instances that concern the atoms."""
        variables = {v for v in generate_outer_subterms(self.goal) if v.op == "var"}
        for _ in range(INSTANTIATION_ROUNDS):
            atoms = self.list_atoms()
            related = [
                fact
                for fact in self.context.facts
                if not (fact_atoms := list_atoms(fact.conclusion))
                or not set(fact_atoms).isdisjoint(atoms)
                or not variables.isdisjoint(generate_outer_subterms(fact.conclusion))
            ]
            if not self.add_facts([*related, *_generate_instances(self.context, atoms)]):
                break

    def _rewrite_atoms(self) -> None:
        for _ in range(MAX_REWRITES):
            atoms = self.list_atoms()
            equations = (
                convert_conclusion(equation, s.eq(atom, equation.conclusion.args[1]))
                for atom in atoms
                if atom.op in AGGREGATES
                for lemma in _generate_rewrite_lemmas(atom, atoms)
                if (equation := self.context.discharge_index_conditions(lemma))
            )
            if (equation := next(equations, None)) is None:
                return
            atom, value = equation.conclusion.args
            if atom in list_atoms(self.goal):
                predicate = abstract_atom(self.goal, equation)
                self._goal_rewrites.append((equation, predicate))
                self.goal = apply_function(predicate, value)
            self.facts = [
                rules.rewrite(equation, abstract_atom(fact.conclusion, equation), fact)
                if atom in list_atoms(fact.conclusion)
                else fact
                for fact in self.facts
            ]

    def restore_goal(self, theorem: Theorem | None) -> Theorem | None:
        """Derive the original goal from a proof of the rewritten one."""
        if theorem is None:
            return None
        for equation, predicate in reversed(self._goal_rewrites):
            theorem = rules.rewrite(reverse_equation(equation), predicate, theorem)
        return convert_conclusion(theorem, self._original_goal)

    def run_search(self, round_limit: int) -> Theorem | None:
        """Prove the original goal from the facts added so far."""
        state = self.context.state
        return self.restore_goal(state.run_scalar_search(self.goal, self.facts, round_limit))


def _generate_rewrite_lemmas(atom: Term, atoms: Sequence[Term]) -> Iterator[Theorem]:
    """Yield conditional equations that evaluate `atom`, or express it by another of `atoms`."""
    lo, hi, f = atom.args
    if atom.op == "sum" and f.args[1] is s.ONE:
        yield instantiate_by_name(rules.axiom("sum_count"), lo=lo, hi=hi)
    if atom.op != "maximum":
        yield instantiate_by_name(rules.axiom(f"{atom.op}_empty"), lo=lo, hi=hi, f=f)
    elif lo is hi:
        yield instantiate_by_name(lemmas.prove_singleton_maximum(), lo=lo, f=f)
    elif 0 < (compute_offset(lo, hi) or 0) <= MAX_SPLIT_TERMS:
        yield lemmas.instantiate_recurrence(atom)
    for other in atoms:
        if other is atom or other.op != atom.op or other.args[0] is not lo:
            continue
        if other.args[2] is f and 0 < (compute_offset(other.args[1], hi) or 0) <= MAX_SPLIT_TERMS:
            yield lemmas.instantiate_recurrence(atom)
        elif atom.op == "sum" and other.args[1] is hi:
            index, body = open_lambda(f, [other])
            if has_same_normal_form(body, get_summand(other, shift_index(index, 1))):
                yield instantiate_by_name(lemmas.prove_telescoping(), lo=lo, hi=hi, f=other.args[2])


def _generate_instances(
    context: SumContext, atoms: Sequence[Term], look_ahead: bool = False
) -> Iterator[Theorem]:
    """Yield the instances that mention `atoms`, and look ahead exactly if `look_ahead`."""
    targets = list(dict.fromkeys(item for atom in atoms for item in collect_occurrences(atom)))
    for schema in context.schemas:
        for binding in schema.find_bindings(targets):
            if len(binding) < len(schema.variables):
                continue
            instance_atoms = list_atoms(schema.instantiate(binding).conclusion)
            if (
                set(instance_atoms).isdisjoint(atoms)
                or _looks_ahead(instance_atoms, atoms) != look_ahead
            ):
                continue
            if instance := context.instantiate_schema(schema, binding):
                yield instance


def _looks_ahead(instance_atoms: Sequence[Term], atoms: Sequence[Term]) -> bool:
    """Return whether an instance of a recurrence would introduce a later entry of its sequence."""
    entries = [atom for atom in instance_atoms if atom.op == "apply"]
    return any(
        known in atoms
        and new not in atoms
        and known.args[0] is new.args[0]
        and known.args[1].sort == INT
        and (compute_offset(known.args[1], new.args[1]) or 0) > 0
        for known, new in permutations(entries, 2)
    )


def prove_side_condition(context: SumContext, goal: Term) -> Theorem | None:
    """Prove `goal` by one round of the scalar search, knowing only the signs of its aggregates."""

    def prove_uncached() -> Theorem | None:
        return _build_problem(context, goal, ()).run_search(1)

    return context.get_or_prove(("side condition", goal), prove_uncached)


def _build_problem(context: SumContext, goal: Term, facts: Sequence[Theorem]) -> ScalarProblem:
    problem = ScalarProblem(context, goal, facts)
    problem.add_relevant_facts()
    written = [term for term in generate_outer_subterms(goal) if term.op == "sum"]
    aggregates = [atom for atom in problem.list_atoms() if atom.op in AGGREGATES]
    # The normal form expands a sum of squares into sums whose signs do not show its own.
    aggregates += [term for term in written if len(to_polynomial(term)) > 1]
    problem.add_facts(
        [
            fact
            for term in aggregates
            for fact in generate_sign_facts(context, term, prove_side_condition)
        ]
    )
    return problem


def prove_scalar(context: SumContext, goal: Term, facts: Sequence[Theorem] = ()) -> Theorem | None:
    """Prove `goal` from `facts` and the context, treating each atom as a real number."""
    key = (goal, *(fact.conclusion for fact in facts), *(fact.hypotheses for fact in facts))
    build_problem = partial(_build_problem, context, goal, facts)
    problem = context.get_or_compute(("signs", *key), build_problem)
    if theorem := problem.run_search(context.state.round_limit):
        return theorem

    def build_extended_problem() -> ScalarProblem | None:
        atoms = problem.list_atoms()
        order_facts = [
            *generate_order_facts(context, atoms, prove_side_condition),
            *_generate_instances(context, list_atoms(problem.goal), look_ahead=True),
        ]
        return _build_problem(context, goal, [*facts, *order_facts]) if order_facts else None

    extended = context.get_or_compute(("order", *key), build_extended_problem)
    # More facts seldom help a goal that appears to follow without them.
    is_plausible = context.state.get_scalar_search(problem.goal, problem.facts).is_plausible
    round_limit = context.state.round_limit // (4 if is_plausible else 1)
    return extended.run_search(round_limit) if extended else None
