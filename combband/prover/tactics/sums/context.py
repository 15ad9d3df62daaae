"""The assumptions of a subgoal, and the resumable scalar searches that all subgoals share."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np

from combband.prover.derived_rules import (
    TRUTH,
    apply_cut,
    apply_modus_ponens,
    convert_conclusion,
    instantiate_theorem,
    split_conjuncts,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import compute_slack_polynomial, normalise_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Sort,
    Term,
    make_variable,
    substitute_variables,
)
from combband.prover.search import Effort, find_proof, generate_proof_attempts
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.subgoal_filter import sample_context
from combband.prover.tactics.instantiation import Schema, is_scalar
from combband.prover.tactics.sums.atoms import contains_atom, list_atoms, replace_atoms


class Description(NamedTuple):
    """One sentence of an explanation: a template, and the terms for its `{}` fields."""

    template: str
    terms: tuple[Term, ...]


class ScalarSearch:
    """A resumable search for a proof of a goal in which each atom is a variable."""

    def __init__(self, goal: Term, premises: Sequence[Term]) -> None:
        assumptions = list(map(rules.assume, premises))
        self.is_plausible = is_plausible(goal, assumptions)
        self._attempts = generate_proof_attempts(goal, assumptions)
        self._round_count = 0
        self._theorem: Theorem | None = None

    def run_rounds(self, round_limit: int) -> Theorem | None:
        """Continue until `round_limit` rounds have run in total, and return any proof."""
        while self.is_plausible and self._theorem is None and self._round_count < round_limit:
            self._theorem = next(self._attempts, None)
            self._round_count += 1
        return self._theorem


def is_plausible(goal: Term, facts: Sequence[Theorem]) -> bool:
    """Return False if `goal` is a comparison that fails at a sample point of `facts`."""
    if goal.op not in RELATIONS:
        return True
    context, slack = ArithmeticContext().add_theorems(*facts), compute_slack_polynomial(goal)
    step = context.apply_substitutions(slack)
    with np.errstate(all="ignore"):
        return sample_context(context).is_plausible(step.new if step else slack, goal.op)


@dataclass
class SharedState:
    """The state of one call of the prover."""

    round_limit: int = 1  # of each scalar search; raising it resumes the searches that failed
    descriptions: dict[Theorem, Description] = field(default_factory=dict)
    open_summands: set[Term] = field(default_factory=set)  # whose sign is being proved
    _searches: dict[Hashable, ScalarSearch] = field(default_factory=dict)

    def _abstract_problem(
        self, goal: Term, facts: Sequence[Theorem]
    ) -> tuple[ScalarSearch, dict[Term, Term], dict[Term, Theorem]]:
        atoms = list_atoms(goal, *(fact.conclusion for fact in facts))
        names = {atom: make_variable(f"$atom{k}", atom.sort) for k, atom in enumerate(atoms)}
        abstract_goal = replace_atoms(goal, names)
        premises = {replace_atoms(fact.conclusion, names): fact for fact in facts}
        if (key := (abstract_goal, frozenset(premises))) not in self._searches:
            self._searches[key] = ScalarSearch(abstract_goal, list(premises))
        return self._searches[key], names, premises

    def get_scalar_search(self, goal: Term, facts: Sequence[Theorem]) -> ScalarSearch:
        """Return the search that `run_scalar_search` uses."""
        return self._abstract_problem(goal, facts)[0]

    def run_scalar_search(
        self, goal: Term, facts: Sequence[Theorem], round_limit: int
    ) -> Theorem | None:
        """Prove `goal` from `facts`, with a variable in place of each atom."""
        search, names, premises = self._abstract_problem(goal, facts)
        if (theorem := search.run_rounds(round_limit)) is None:
            return None
        used = [p for p in premises if p in theorem.hypotheses]
        for p in reversed(used):
            theorem = rules.discharge(p, theorem)
        theorem = instantiate_theorem(theorem, {v: atom for atom, v in names.items()})
        return convert_conclusion(
            apply_modus_ponens(theorem, *map(premises.__getitem__, used)), goal
        )


@dataclass(frozen=True, eq=False)
class SumContext:
    """Scalar facts, quantified facts, and the indices that enclosing steps have fixed."""

    state: SharedState = field(default_factory=SharedState)
    facts: tuple[Theorem, ...] = ()
    schemas: tuple[Schema, ...] = ()
    variables: frozenset[Term] = frozenset()
    indices: tuple[Term, ...] = ()
    parent: SumContext | None = None

    @cached_property
    def _cache(self) -> dict[Hashable, Any]:
        return {}

    def get_or_compute[T](self, key: Hashable, compute_value: Callable[[], T]) -> T:
        """Return the value cached under `key`, calling `compute_value` on a miss."""
        if key not in self._cache:
            self._cache[key] = compute_value()
        value: T = self._cache[key]
        return value

    def get_or_prove(self, key: Hashable, prove: Callable[[], Theorem | None]) -> Theorem | None:
        """Like `get_or_compute`, but reuse a theorem that an ancestor has cached under `key`."""
        ancestor = self.parent
        while ancestor and not ancestor._cache.get(key):
            ancestor = ancestor.parent
        return (ancestor or self).get_or_compute(key, prove)

    def add_theorems(self, *theorems: Theorem) -> SumContext:
        """Return the child context in which `theorems` are known."""
        parts = [schema for theorem in theorems for schema in _split_theorem(theorem)]
        formulas = (p for theorem in theorems for p in (theorem.conclusion, *theorem.hypotheses))
        return replace(
            self,
            facts=self.facts + tuple(part.theorem for part in parts if not part.variables),
            schemas=self.schemas + tuple(part for part in parts if part.variables),
            variables=self.variables.union(*(p.free for p in formulas)),
            parent=self,
        )

    def assume_formula(self, formula: Term) -> SumContext:
        """Return the cached child context in which `formula` is assumed."""
        return self.get_or_compute(
            ("assume", formula), lambda: self.add_theorems(rules.assume(formula))
        )

    def fix_variable(self, v: Term) -> SumContext:
        """Return the cached child context with the fresh variable `v` in scope."""
        indices = (*self.indices, v) if v.sort == INT else self.indices
        return self.get_or_compute(
            ("fix", v),
            lambda: replace(self, variables=self.variables | {v}, indices=indices, parent=self),
        )

    def create_variable(self, sort: Sort, *terms: Term, letters: str = "ijlrs") -> Term:
        """Return a variable that is free neither in this context nor in `terms`."""
        used_names = {v.data for v in self.variables.union(*(term.free for term in terms))}
        names = chain(letters, (f"{letters[0]}{k}" for k in count(1)))
        return make_variable(next(name for name in names if name not in used_names), sort)

    def prove_index_condition(self, condition: Term) -> Theorem | None:
        """Prove a condition on indices by linear arithmetic, from the facts without atoms."""
        if normalise_term(condition) is s.TRUE:
            return convert_conclusion(TRUTH, condition)
        facts = [fact for fact in self.facts if not contains_atom(fact.conclusion)]
        return self.get_or_prove(
            ("index", condition), lambda: find_proof(condition, facts, Effort.QUICK)
        )

    def discharge_index_conditions(self, theorem: Theorem) -> Theorem | None:
        """Return the conclusion of a chain of implications whose premises are index conditions."""
        while theorem.conclusion.op == "implies":
            if (premise := self.prove_index_condition(theorem.conclusion.args[0])) is None:
                return None
            theorem = rules.modus_ponens(theorem, premise)
        return theorem

    def instantiate_schema(self, schema: Schema, binding: dict[Term, Term]) -> Theorem | None:
        """Return the instance of `schema` at `binding`, or None if a guard is not proved."""

        def prove_instance() -> Theorem | None:
            theorem = schema.instantiate(binding)
            for guard in (substitute_variables(guard, binding) for guard in schema.guards):
                if (proof := self.prove_index_condition(guard)) is None:
                    return None
                theorem = apply_cut(proof, guard, theorem)
            return theorem

        return self.get_or_prove((schema, *binding.items()), prove_instance)

    def describe_step(self, theorem: Theorem | None, template: str, *terms: Term) -> Theorem | None:
        """Record a sentence for the explanation of any proof that uses `theorem`, and return it."""
        if theorem:
            self.state.descriptions.setdefault(theorem, Description(template, terms))
        return theorem


type Prover = Callable[[SumContext, Term], Theorem | None]


def _split_theorem(
    theorem: Theorem, variables: tuple[Term, ...] = (), guards: tuple[Term, ...] = ()
) -> Iterator[Schema]:
    """Yield the scalar conjuncts of `theorem`. Conditions on its indices become guards."""
    for part in split_conjuncts(theorem):
        p = part.conclusion
        if p.op == "forall":
            v = make_variable(f"?{len(variables)}", p.args[0].sort[0])
            yield from _split_theorem(rules.specialise(part, v), (*variables, v), guards)
        elif (
            variables
            and p.op == "implies"
            and p.args[1] is not s.FALSE
            and not contains_atom(p.args[0])
        ):
            inner = rules.modus_ponens(part, rules.assume(p.args[0]))
            yield from _split_theorem(inner, variables, (*guards, p.args[0]))
        elif is_scalar(p):
            yield Schema(part, variables, guards)
