"""The state of a proof at one step, and the interface through which tactics prove subgoals."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, count
from typing import Protocol, Self

from combband.prover.kernel import rules
from combband.prover.kernel.printing import list_index_letters
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Sort, Term, make_variable
from combband.prover.search import Effort
from combband.prover.tactics.instantiation import Schema, split_into_schemas

MAX_GUARD_DEPTH = 3  # nesting limit: the proof of a guard may use facts that have guards


class AutomaticLemma(Protocol):
    """A lemma that is applied automatically wherever one of the definitions `triggers` occurs."""

    @property
    def triggers(self) -> tuple[Term, ...]:
        """The definitions that trigger the lemma."""

    def get_schemas(self) -> tuple[Schema, ...]:
        """Return the schemas of the lemma, proving it if necessary."""


@lru_cache(maxsize=1 << 12)
def _assume_cached(p: Term) -> Theorem:
    return rules.assume(p)


@lru_cache(maxsize=1 << 12)
def _split_cached(theorem: Theorem) -> tuple[Schema, ...]:
    return tuple(split_into_schemas(theorem))


@dataclass(frozen=True)
class BaseProofContext(ABC):
    """The hypotheses, the facts derived from them, and the current step's justifications."""

    hypotheses: tuple[Term, ...] = ()
    variables: frozenset[Term] = frozenset()
    proved_steps: tuple[Theorem, ...] = ()  # hypotheses and proved steps, as stated
    facts: tuple[Theorem, ...] = ()  # their conjuncts without quantifiers or guards
    schemas: tuple[Schema, ...] = ()  # their quantified or guarded conjuncts
    justifications: tuple[Schema, ...] = ()
    automatic_lemmas: tuple[AutomaticLemma, ...] = ()
    unfoldable_definitions: frozenset[Term] = frozenset()  # opaque ones, for this step
    dominators: tuple[Term, ...] = ()  # integrable functions to compare integrands with
    effort: Effort = Effort.QUICK
    depth: int = MAX_GUARD_DEPTH

    def add_hypotheses(self, *formulas: Term) -> Self:
        """Return a context with `formulas` as additional hypotheses."""
        context = replace(self, hypotheses=self.hypotheses + formulas)
        return context.add_theorems(*map(_assume_cached, formulas)).add_variables(*formulas)

    def add_variables(self, *terms: Term) -> Self:
        """Return a context in which the free variables of `terms` are in scope."""
        return replace(self, variables=self.variables.union(*(term.free for term in terms)))

    def add_theorems(self, *theorems: Theorem) -> Self:
        """Return a context with `theorems` as additional proved steps."""
        parts = [schema for theorem in theorems for schema in _split_cached(theorem)]
        return replace(
            self,
            proved_steps=self.proved_steps + theorems,
            facts=self.facts + tuple(p.theorem for p in parts if not (p.variables or p.guards)),
            schemas=self.schemas + tuple(p for p in parts if p.variables or p.guards),
        )

    def drop_facts_about(self, v: Term) -> Self:
        """Return a context without the facts in which `v` is free, so `v` can be generalised."""

        def is_independent(theorem: Theorem) -> bool:
            return all(v not in p.free for p in (theorem.conclusion, *theorem.hypotheses))

        return replace(
            self,
            hypotheses=tuple(p for p in self.hypotheses if v not in p.free),
            proved_steps=tuple(filter(is_independent, self.proved_steps)),
            facts=tuple(filter(is_independent, self.facts)),
            schemas=tuple(p for p in self.schemas if is_independent(p.theorem)),
        )

    def create_fresh_variable(self, sort: Sort, goal: Term, limit: Term | None = None) -> Term:
        """Return a variable not free in the context or `goal`, with the printer's default name."""
        used_names = {v.data for v in self.variables | goal.free}
        letters = list_index_letters(sort, limit.data if limit and limit.op == "var" else "")
        names = chain(letters, (f"{letters[0]}{k}" for k in count(1)))
        return make_variable(next(name for name in names if name not in used_names), sort)

    def discharge_premises(self, theorem: Theorem) -> Theorem | None:
        """Prove each premise of a chain of implications, and return its conclusion, or None."""
        while theorem.conclusion.op == "implies":
            if (premise := self.prove_goal(theorem.conclusion.args[0])) is None:
                return None
            theorem = rules.modus_ponens(theorem, premise)
        return theorem

    @abstractmethod
    def prove_goal(self, goal: Term) -> Theorem | None:
        """Prove `goal` from the hypotheses; return None if no proof is found at this effort."""

    @abstractmethod
    def find_fact(self, goal: Term) -> Theorem | None:
        """Return a known fact, or a schema instance, with the same normal form as `goal`."""

    @abstractmethod
    def prove_by_arithmetic(self, goal: Term, extra: Iterable[Theorem] = ()) -> Theorem | None:
        """Run the arithmetic search on `goal`, with all relevant facts and schema instances."""
