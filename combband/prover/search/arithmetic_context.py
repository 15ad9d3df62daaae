"""The assumptions at one node of a proof, with equations solved and inequalities indexed."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, lru_cache, wraps
from typing import Any, Concatenate

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    prove_by_contradiction,
    prove_ex_falso,
    split_conjuncts,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import normalise_term
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    RELATIONS,
    Term,
    get_head_definition,
    is_subsort,
    unfold_definition,
)
from combband.prover.search.facts import Fact, prove_constant_sign, scale_fact, weaken_fact
from combband.prover.search.polynomial_utils import (
    SignedMonomial,
    collect_term_atoms,
    collect_unknowns,
    is_unknown,
    make_atom_power,
    sort_terms,
)
from combband.prover.search.rewriting import (
    Rewrite,
    apply_congruence,
    rewrite_first_argument,
    rewrite_to_fixpoint,
)

MAX_QUERY_DEPTH = 12  # of nested sign queries


class _QueryStack(threading.local):
    """For each open query, the stack index of the outermost open query that it depends on."""

    def __init__(self) -> None:
        self.low_links: list[int] = []


_QUERY_STACK = _QueryStack()


class ArithmeticContext:
    """Comparisons, stored as facts, and clauses: implications and non-arithmetic formulas."""

    def __init__(
        self,
        facts: Iterable[Fact] = (),
        clauses: Iterable[Theorem] = (),
        parent: ArithmeticContext | None = None,
    ) -> None:
        self.parent = parent  # its assumptions follow from those of this context
        self.input_facts, self.clauses = tuple(facts), tuple(clauses)
        self.cache: dict[Hashable, Any] = {}
        self.open_queries: dict[Hashable, int] = {}  # the stack index that each depends on
        self.substitutions: dict[Term, Rewrite] = {}
        self._subterm_rewrites: dict[Term, Rewrite | None] = {}
        equations = [fact for fact in self.input_facts if fact.op == "eq"]
        # Solve for variables first, since they may occur inside the other unknowns.
        for variables_only in (True, False):
            equations = [
                fact for fact in equations if not self._solve_equation(fact, variables_only)
            ]

    def add_facts(
        self, facts: Iterable[Fact] = (), clauses: Iterable[Theorem] = ()
    ) -> ArithmeticContext:
        """Return a child context with additional facts and clauses."""
        return ArithmeticContext((*self.input_facts, *facts), (*self.clauses, *clauses), self)

    def add_theorems(self, *theorems: Theorem) -> ArithmeticContext:
        """Return a child context with `theorems` decomposed into facts and clauses."""
        parts = [part for theorem in theorems for part in _decompose_theorem(theorem)]
        facts = (part for part in parts if isinstance(part, Fact))
        return self.add_facts(facts, (part for part in parts if isinstance(part, Theorem)))

    def assume_formula(self, formula: Term) -> ArithmeticContext:
        """Return the cached child context in which `formula` is assumed."""
        if formula not in self.cache:
            self.cache[formula] = self.add_theorems(rules.assume(formula))
        context: ArithmeticContext = self.cache[formula]
        return context

    def replace_facts(
        self, facts: Iterable[Fact], parent: ArithmeticContext | None = None
    ) -> ArithmeticContext:
        """Return a context with the same substitutions and clauses, and `facts` as its facts."""
        return ArithmeticContext(
            [*(step.proof for step in self.substitutions.values()), *facts], self.clauses, parent
        )

    def find_inherited_fact(self, cache_key: Hashable) -> Fact | None:
        """Return the fact that an ancestor context has cached under `cache_key`, if any."""
        context = self
        while context.parent is not None:
            context = context.parent
            if isinstance(fact := context.cache.get(cache_key), Fact):
                return fact
        return None

    def run_query(
        self, cache_key: Hashable, compute_fact: Callable[[], Fact | None]
    ) -> Fact | None:
        """Return `compute_fact()`, or None if the query is cyclic or nested too deeply.

        A failure is cached unless it depends on the failure of a query that is still open.
        """
        stack = _QUERY_STACK.low_links
        if cache_key in self.open_queries or len(stack) > MAX_QUERY_DEPTH:
            stack[-1] = min(stack[-1], self.open_queries.get(cache_key, 0))
            return None
        is_outermost, stack_index = not self.open_queries, len(stack)
        self.open_queries[cache_key] = stack_index
        stack.append(stack_index)
        try:
            fact = compute_fact()
        finally:
            self.open_queries[cache_key] = low_link = stack.pop()
            if stack:
                stack[-1] = min(stack[-1], low_link)
            if is_outermost:
                self.open_queries.clear()
        if fact or low_link == stack_index:
            self.cache[cache_key] = fact
        return fact

    # ---- Equations ----

    def _solve_equation(self, equation: Fact, variables_only: bool) -> bool:
        """Record `equation` as a substitution for one unknown; return whether that succeeded."""
        fact = self._substitute_in_fact(equation)
        p = fact.p
        for atom in sorted(p.list_atoms(), key=lambda atom: (atom.sort == INT, -atom.depth)):
            c = p.coefficients.get(make_atom_power(atom))
            if c is None or not (atom.op == "var" if variables_only else is_unknown(atom)):
                continue
            old = Polynomial.from_atom(atom)
            new = old - p.scale_coefficients(1 / c)
            if not any(is_subterm(atom, other) for other in new.list_atoms()):
                self.substitutions[atom] = Rewrite(old, new, scale_fact(fact, 1 / c))
                self._subterm_rewrites.clear()
                return True
        return False

    def _rewrite_subterm(self, subterm: Term) -> Rewrite | None:
        if subterm not in self._subterm_rewrites:
            step = self.substitutions.get(subterm) or rewrite_first_argument(
                subterm, self.apply_substitutions
            )
            # Substitute variables under binders and in conditions too.
            for v in sort_terms(subterm.free & self.substitutions.keys()):
                if step is None and is_subsort(self.substitutions[v].new.to_term().sort, v.sort):
                    step = apply_congruence(v, subterm, v, self.substitutions[v])
            self._subterm_rewrites[subterm] = step
        return self._subterm_rewrites[subterm]

    def apply_substitutions(self, p: Polynomial) -> Rewrite | None:
        """Return the rewrite that eliminates the solved unknowns from `p`; None if it has none."""
        return rewrite_to_fixpoint(p, self._rewrite_subterm) if self.substitutions else None

    def _substitute_in_fact(self, fact: Fact) -> Fact:
        step = self.apply_substitutions(fact.p)
        return step.apply_forward(fact) if step else fact

    def collect_formula_unknowns(self, formula: Term) -> frozenset[Term]:
        """Return the unknowns of `formula`, both before and after the substitutions."""
        unknown_atoms = frozenset(filter(is_unknown, collect_term_atoms(formula)))
        steps = (self.apply_substitutions(Polynomial.from_atom(x)) for x in unknown_atoms)
        return unknown_atoms.union(*(collect_unknowns(step.new) for step in steps if step))

    # ---- Facts ----

    @cached_property
    def facts(self) -> list[Fact]:
        """The facts that remain nontrivial after the substitutions."""
        reduced = (self._substitute_in_fact(fact.tightened).tightened for fact in self.input_facts)
        return [fact for fact in reduced if not prove_constant_sign(fact.p, fact.op)]

    @cached_property
    def inequalities(self) -> list[Fact]:
        """The facts, with each equation as two inequalities."""
        return [
            inequality
            for fact in self.facts
            for inequality in (
                [weaken_fact(fact), weaken_fact(scale_fact(fact, -1))]
                if fact.op == "eq"
                else [fact]
            )
        ]

    @cached_property
    def _inequality_index(self) -> dict[SignedMonomial, list[Fact]]:
        index: dict[SignedMonomial, list[Fact]] = {}
        for fact in self.inequalities:
            for m, c in fact.p.items():
                index.setdefault((m, c > 0), []).append(fact)
        return index

    def find_inequalities(self, signed_monomial: SignedMonomial) -> list[Fact]:
        """Return the inequalities that contain the monomial with the given coefficient sign."""
        return self._inequality_index.get(signed_monomial, [])

    @cached_property
    def clauses_by_normal_form(self) -> dict[Term, Theorem]:
        """The clauses, keyed by the normal forms of their conclusions."""
        return {normalise_term(clause.conclusion): clause for clause in self.clauses}


def cache_per_context[**P, T](
    function: Callable[Concatenate[ArithmeticContext, P], T],
) -> Callable[Concatenate[ArithmeticContext, P], T]:
    """Memoise `function` in the cache of its first argument, keyed by positional arguments."""

    @wraps(function)
    def call_cached(context: ArithmeticContext, /, *args: P.args, **kwargs: P.kwargs) -> T:
        cache_key = (function, *args)
        if cache_key not in context.cache:
            context.cache[cache_key] = function(context, *args, **kwargs)
        result: T = context.cache[cache_key]
        return result

    return call_cached


@lru_cache(maxsize=1 << 14)
def is_subterm(part: Term, term: Term) -> bool:
    """Return whether `part` occurs in `term`."""
    return part is term or (part.free <= term.free and any(is_subterm(part, a) for a in term.args))


@lru_cache(maxsize=1 << 12)
def _decompose_theorem(theorem: Theorem) -> tuple[Fact | Theorem, ...]:
    return tuple(
        component for part in split_conjuncts(theorem) for component in _decompose_conjunct(part)
    )


def _decompose_conjunct(theorem: Theorem) -> Iterator[Fact | Theorem]:
    p = theorem.conclusion
    if p.op in RELATIONS:
        yield Fact.from_theorem(theorem)
    elif get_head_definition(p):
        yield from _decompose_theorem(convert_conclusion(theorem, unfold_definition(p)))
    elif (form := normalise_term(p)).op != p.op or (
        p.op == "implies" and form is normalise_term(p.args[1])
    ):
        yield from _decompose_theorem(convert_conclusion(theorem, form))
    elif p.op == "implies" and p.args[1] is s.FALSE and p.args[0].op == "implies":
        yield from _decompose_theorem(_split_negated_implication(theorem))
    else:
        yield theorem


def _split_negated_implication(theorem: Theorem) -> Theorem:
    """Derive `a and not b` from `not (a -> b)`."""
    a, b = theorem.conclusion.args[0].args
    not_a = convert_conclusion(rules.assume(s.negation(a)), s.implies(a, s.FALSE))
    from_negated_premise = rules.discharge(
        a, prove_ex_falso(b, apply_modus_ponens(not_a, rules.assume(a)))
    )
    from_conclusion = rules.discharge(a, rules.assume(b))
    premise = prove_by_contradiction(a, apply_modus_ponens(theorem, from_negated_premise))
    return rules.conjoin(
        [premise, rules.discharge(b, apply_modus_ponens(theorem, from_conclusion))]
    )
