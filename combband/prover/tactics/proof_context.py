"""The tactic that proves one step of a proof from its context."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

from combband.prover import search
from combband.prover.derived_rules import TRUTH, apply_cut, convert_conclusion, instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import has_same_normal_form, normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    RELATIONS,
    Term,
    apply_function,
    get_head_definition,
    substitute_variables,
    unfold_definition,
)
from combband.prover.search import Effort
from combband.prover.tactics import integrals, termwise
from combband.prover.tactics.base_context import MAX_GUARD_DEPTH, BaseProofContext
from combband.prover.tactics.congruence import prove_by_extensionality, prove_by_rewriting
from combband.prover.tactics.instantiation import (
    Binding,
    Schema,
    collect_atoms,
    collect_occurrences,
    is_scalar,
    sort_by_key,
)

MAX_INSTANTIATION_ROUNDS = 3  # an instance may introduce terms that match another schema


class ProofContext(BaseProofContext):
    """A context that proves goals by instantiation, termwise comparison and arithmetic."""

    def prove_goal(self, goal: Term) -> Theorem | None:
        """Prove `goal` from the hypotheses; return None if no proof is found at this effort."""
        if goal not in self._proof_cache:
            theorem = self._prove_uncached(goal)
            self._proof_cache[goal] = theorem and convert_conclusion(theorem, goal)
        return self._proof_cache[goal]

    @cached_property
    def _proof_cache(self) -> dict[Term, Theorem | None]:
        return {s.TRUE: TRUTH, **{fact.conclusion: fact for fact in self.facts + self.proved_steps}}

    def _prove_uncached(self, goal: Term) -> Theorem | None:
        if not is_scalar(goal) and goal.op in ("forall", "implies"):
            for step in self.proved_steps:
                if step.conclusion.op == goal.op and has_same_normal_form(step.conclusion, goal):
                    return step
        if goal.op == "and":
            parts = []
            for part in goal.args:
                if (theorem := self.prove_goal(part)) is None:
                    return None
                parts.append(theorem)
            return rules.conjoin(parts)
        if goal.op == "forall":
            [predicate] = goal.args
            v = self.create_fresh_variable(predicate.sort[0], goal)
            theorem = self.add_variables(v).prove_goal(apply_function(predicate, v))
            return theorem and rules.generalise(v, theorem)
        if goal.op == "implies" and goal.args[1] is not s.FALSE:
            theorem = self.add_hypotheses(goal.args[0]).prove_goal(goal.args[1])
            return theorem and rules.discharge(goal.args[0], theorem)
        if goal.op.startswith("integrable"):
            return integrals.prove_integrable(self, goal)
        if not is_scalar(goal):
            known = self.find_fact(goal)
            return known or (
                self.prove_goal(unfold_definition(goal)) if get_head_definition(goal) else None
            )
        if normalise_term(goal) is s.TRUE:
            return TRUTH
        if goal.op not in RELATIONS:
            return self.prove_by_arithmetic(goal)
        # The full arithmetic search seldom proves a comparison of sums, so it runs last.
        return (
            self._quick_context.prove_by_arithmetic(goal)
            or (prove_by_extensionality(self.prove_goal, goal) if goal.op == "eq" else None)
            or termwise.compare_termwise(self, goal)
            or (self.prove_by_arithmetic(goal) if self.effort > Effort.QUICK else None)
        )

    def find_fact(self, goal: Term) -> Theorem | None:
        """Return a known fact, or a schema instance, with the same normal form as `goal`."""

        def is_match(p: Term) -> bool:
            if p.op != goal.op or get_head_definition(p) is not get_head_definition(goal):
                return False
            return p is goal or normalise_term(p) is normalise_term(goal)

        for fact in self.facts:
            if is_match(fact.conclusion):
                return fact
        for schema in (*self.justifications, *self.schemas, *self._find_automatic_schemas(goal)):
            if schema.theorem.conclusion.op == goal.op:
                for binding in schema.find_bindings(collect_occurrences(goal)):
                    if is_match(schema.instantiate(binding).conclusion) and (
                        theorem := self._instantiate_with_guards(schema, binding)
                    ):
                        return theorem
        return None

    def prove_by_arithmetic(self, goal: Term, extra: Iterable[Theorem] = ()) -> Theorem | None:
        """Run the arithmetic search on `goal`, with all relevant facts and schema instances."""
        if not collect_atoms(goal) and goal is not s.FALSE:  # usually an index range
            theorem = search.find_proof(goal, self._range_facts, Effort.QUICK)
            if theorem or self.depth < MAX_GUARD_DEPTH:
                return theorem
        facts = [*extra, *(fact for fact in self.facts if is_scalar(fact.conclusion))]
        ground_schemas = (
            r for r in self.justifications if not r.variables and is_scalar(r.theorem.conclusion)
        )
        cited = list(
            filter(None, (self._instantiate_with_guards(schema, {}) for schema in ground_schemas))
        )
        facts = cited + facts
        if cited and (theorem := search.find_proof(goal, facts, Effort.QUICK)):
            return theorem
        if theorem := next((f for f in facts if has_same_normal_form(f.conclusion, goal)), None):
            return theorem
        facts += self._collect_instances([goal, *(theorem.conclusion for theorem in cited)], facts)
        theorem = prove_by_rewriting(goal, facts) if goal.op == "eq" else None
        return theorem or search.find_proof(goal, facts, self.effort)

    @cached_property
    def _range_facts(self) -> list[Theorem]:
        return [
            f for f in self.facts if is_scalar(f.conclusion) and not collect_atoms(f.conclusion)
        ]

    def _collect_instances(self, formulas: list[Term], facts: list[Theorem]) -> list[Theorem]:
        """Return the instances that mention atoms of `formulas`, whose first is the goal."""
        instances: dict[Term, Theorem | None] = {}
        atoms: set[Term] = set()
        if self.effort > Effort.QUICK or formulas[0] is s.FALSE:  # include the last two steps
            formulas += [step.conclusion for step in self.proved_steps[-2:]]
        for _ in range(MAX_INSTANTIATION_ROUNDS if self.depth else 0):
            new_atoms = sort_by_key(frozenset().union(*map(collect_atoms, formulas)) - atoms)
            if not new_atoms:
                break
            atoms.update(new_atoms)
            targets = list(
                dict.fromkeys(
                    occurrence
                    for atom in sort_by_key(atoms)
                    for occurrence in collect_occurrences(atom)
                )
            )
            formulas = [
                f.conclusion for f in facts if not collect_atoms(f.conclusion).isdisjoint(new_atoms)
            ]
            for theorem in chain.from_iterable(map(self._generate_operator_facts, new_atoms)):
                instances[theorem.conclusion] = theorem
                formulas.append(theorem.conclusion)
            automatic_schemas = chain.from_iterable(
                map(self._find_automatic_schemas, sort_by_key(atoms))
            )
            for schema in dict.fromkeys((*self.justifications, *self.schemas, *automatic_schemas)):
                for binding in schema.find_bindings(targets):
                    p = schema.instantiate(binding).conclusion
                    if (
                        not instances.get(p)
                        and is_scalar(p)
                        and not collect_atoms(p).isdisjoint(atoms)
                    ):
                        instances[p] = self._instantiate_with_guards(schema, binding)
                        formulas += [p] if instances[p] else []
        return [theorem for theorem in instances.values() if theorem]

    def _find_automatic_schemas(self, term: Term) -> list[Schema]:
        """Return the schemas of the automatic lemmas about the definition at the head of `term`."""
        head = get_head_definition(term)
        return [
            p for b in self.automatic_lemmas if head and head in b.triggers for p in b.get_schemas()
        ]

    def _generate_operator_facts(self, atom: Term) -> Iterator[Theorem]:
        """Yield the facts that follow from the operator at the head of `atom`."""
        if get_head_definition(atom) in self.unfoldable_definitions:
            yield rules.unfold(atom)
        elif atom.op == "sum" and atom.args[2].args[1] is s.ONE:
            yield instantiate_by_name(rules.axiom("sum_count"), lo=atom.args[0], hi=atom.args[1])
        elif atom.op == "sum" and self.effort > Effort.QUICK:
            yield from filter(
                None, [termwise.compare_termwise(self._side_condition_context, s.le(s.ZERO, atom))]
            )

    @cached_property
    def _quick_context(self) -> ProofContext:
        return self if self.effort is Effort.QUICK else replace(self, effort=Effort.QUICK)

    @cached_property
    def _side_condition_context(self) -> ProofContext:
        """The low-effort context in which side conditions are proved."""
        return replace(self, justifications=(), effort=Effort.QUICK, depth=self.depth - 1)

    def _instantiate_with_guards(self, schema: Schema, binding: Binding) -> Theorem | None:
        """Return the instance of `schema` at `binding`, or None if a guard is not proved."""
        theorem = schema.instantiate(binding)
        for guard in (substitute_variables(guard, binding) for guard in schema.guards):
            if guard in self.hypotheses or guard not in theorem.hypotheses:
                continue
            proof = self._side_condition_context.prove_goal(guard)
            if proof is None and schema in self.justifications:
                others = tuple(r for r in self.justifications if r.guards != schema.guards)
                proof = replace(self, justifications=others).prove_goal(guard)
            if proof is None:
                return None
            theorem = apply_cut(proof, guard, theorem)
        return theorem
