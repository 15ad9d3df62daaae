"""Translation of a comparison with quotients and roots into a polynomial `Problem`."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from combband.prover.kernel import constructors as s
from combband.prover.kernel.normal_form import compute_slack_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search.algebraic.problem import Constraint, Problem, Ring
from combband.prover.search.algebraic.root_lemmas import derive_root_facts, get_root_exponent
from combband.prover.search.algebraic.solver import AlgebraicSolver
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    divide_by_positive,
    make_comparison,
    merge_cases,
    multiply_facts,
)
from combband.prover.search.goals import SearchBudgetError
from combband.prover.search.piecewise import get_branch_condition, resolve_branch
from combband.prover.search.polynomial_utils import (
    build_term,
    collect_nested_atoms,
    collect_unknowns,
    is_inverse,
    is_piecewise,
    is_unknown,
    negate_polynomial,
    sort_terms,
    to_key,
)
from combband.prover.search.rewriting import Rewrite, rewrite_to_fixpoint
from combband.prover.search.sign_inference import (
    clear_denominator,
    infer_sign,
    propagate_to_fixpoint,
    prove_directly,
)

MAX_VARIABLES = 12


def is_algebraic(p: Polynomial) -> bool:
    """Return whether `p` is built from unknowns by arithmetic, rational powers and branches."""
    return all(
        is_unknown(atom) or is_inverse(atom) or is_piecewise(atom) or get_root_exponent(atom)
        for atom in collect_nested_atoms(p)
    )


def has_many_quotients_or_roots(p: Polynomial) -> bool:
    """Return whether `p` has at least three reciprocals or roots of sums of several unknowns."""
    powers = (atom for atom in p.list_atoms() if atom.op == "pow")
    return sum(atom.args[0].op == "add" and len(atom.free) > 1 for atom in powers) >= 3


class AlgebraicSearch:
    """The search for algebraic proofs of comparisons, with caches that its calls share."""

    def __init__(self, budget: float = 0) -> None:
        self.solver = AlgebraicSolver()
        self.budget = budget  # for each comparison, in about milliseconds
        self._proved: dict[Hashable, Fact] = {}

    def prove_comparison(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p in `context` within `budget`, or return None."""
        key = (context, to_key(p), op)
        if key in self._proved or not self.budget:
            return self._proved.get(key)
        if not is_algebraic(p) or not 0 < len(collect_unknowns(p)) <= MAX_VARIABLES:
            return None
        self.solver.state.remaining_budget = self.budget
        with suppress(SearchBudgetError):
            if fact := self._prove_sign(propagate_to_fixpoint(context), p, op):
                self._proved[key] = fact
        return self._proved.get(key)

    def _prove_side_condition(
        self, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        cache, key = self.solver.state.cache, (context, to_key(p), op)
        if key not in cache:
            cache[key] = None  # the proof may need a hypothesis that needs this condition
            try:
                fact = prove_directly(context, p, op) or self._prove_sign(context, p, op)
            finally:
                del cache[key]
            cache[key] = fact
        result: Fact | None = cache[key]
        return result

    def _prove_sign(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        self.solver.state.consume_budget(1 + len(p) / 10)
        if op == "eq":
            nonnegative = self._prove_sign(context, p, "le")
            nonpositive = nonnegative and self._prove_sign(context, negate_polynomial(p), "le")
            return (
                apply_antisymmetry(nonnegative, nonpositive)
                if nonnegative and nonpositive
                else None
            )
        for atom in filter(is_piecewise, p.list_atoms()):
            if step := rewrite_to_fixpoint(p, lambda a: resolve_branch(context, a, prove_directly)):
                return step.apply_backward(self._prove_sign(context, step.new, op))
            return self._prove_by_cases(context, get_branch_condition(atom), p, op)
        if not any(map(_is_quotient, p.list_atoms())):
            return self._prove_polynomial(context, p, op)
        factors, multiple = [], p
        while any(map(_is_quotient, multiple.list_atoms())):
            self.solver.state.consume_budget(1 + len(multiple) / 10)
            if (cleared := self._clear_denominator(context, multiple)) is None:
                return self._split_on_denominator(context, p, op)
            factors.append((multiple, *cleared))
            multiple = cleared[1].new
        if (fact := self._prove_sign(context, multiple, op)) is None:
            return None
        for quotient, factor, step in reversed(factors):
            product = step.apply_backward(fact)
            assert product is not None
            fact = divide_by_positive(quotient, factor, product)
        return annotate_fact(fact, "denominators", lambda: [build_term(multiple)])

    def _clear_denominator(
        self, context: ArithmeticContext, p: Polynomial
    ) -> tuple[Fact, Rewrite] | None:
        return clear_denominator(context, p, self._prove_side_condition, _is_quotient)

    def _split_on_denominator(
        self, context: ArithmeticContext, p: Polynomial, op: str
    ) -> Fact | None:
        """Split on the sign of a quantity that a hypothesis only states to be nonzero."""
        for form in context.clauses_by_normal_form:
            if form.op == "implies" and form.args[0].op == "eq" and form.args[1] is s.FALSE:
                u = compute_slack_polynomial(form.args[0])
                if collect_unknowns(u) <= collect_unknowns(p) and not infer_sign(context, u):
                    return self._prove_by_cases(context, make_comparison(u, "le"), p, op)
        return None

    def _prove_by_cases(
        self, context: ArithmeticContext, condition: Term, p: Polynomial, op: str
    ) -> Fact | None:
        def prove_case(case: Term) -> Fact | None:
            return self._prove_sign(propagate_to_fixpoint(context.assume_formula(case)), p, op)

        if_true = prove_case(condition)
        if_false = if_true and prove_case(s.negation(condition))
        return merge_cases(condition, if_true, if_false) if if_true and if_false else None

    def _prove_polynomial(self, context: ArithmeticContext, p: Polynomial, op: str) -> Fact | None:
        """Prove 0 op p, where the atoms of `p` are unknowns and roots."""
        roots: dict[Term, list[Fact]] = {}
        if not self._define_roots(context, p, roots):
            return None
        hypotheses = list(self._generate_hypotheses(context, collect_unknowns(p), roots))
        facts = [*hypotheses, *(fact for pair in roots.values() for fact in pair)]
        atoms = {atom for q in (p, *(fact.p for fact in facts)) for atom in q.list_atoms()}
        for atom in sort_terms(filter(is_unknown, atoms)):
            # Signs that follow from several hypotheses are not among the hypotheses themselves.
            x = Polynomial.from_atom(atom)
            if sign := prove_directly(context, x, "lt") or prove_directly(context, x, "le"):
                facts.append(sign)
        if not 0 < len(atoms) <= MAX_VARIABLES:
            return None
        ring = Ring(
            sorted(atoms, key=lambda atom: (atom in roots, atom.depth, str(atom.data), atom.key))
        )
        radical_indices = frozenset(k for k, atom in enumerate(ring.atoms) if atom in roots)
        problem = Problem(
            self.solver, ring, ring.from_kernel(p), op, (), radical_indices
        ).replace_constraints(Constraint(ring.from_kernel(fact.p), fact) for fact in facts)
        reduced_problem = _drop_unused_constraints(problem)
        return self.solver.solve_problem(reduced_problem) or self.solver.solve_problem(problem)

    def _generate_hypotheses(
        self, context: ArithmeticContext, unknowns: frozenset[Term], roots: dict[Term, list[Fact]]
    ) -> Iterator[Fact]:
        """Yield the algebraic facts that are connected to `unknowns`, without denominators."""
        facts = [fact.tightened for fact in context.input_facts if is_algebraic(fact.p)]
        for _ in facts:
            unknowns = unknowns.union(*(f.unknowns for f in facts if f.unknowns & unknowns))
        for fact in facts:
            cleared = self._clear_fact(context, fact) if fact.unknowns & unknowns else None
            if cleared and self._define_roots(context, cleared.p, roots):
                yield cleared

    def _clear_fact(self, context: ArithmeticContext, fact: Fact) -> Fact | None:
        while any(map(_is_quotient, fact.p.list_atoms())):
            if (cleared := self._clear_denominator(context, fact.p)) is None:
                return None
            fact = cleared[1].apply_forward(multiply_facts([fact, cleared[0]]))
        return fact

    def _define_roots(
        self, context: ArithmeticContext, p: Polynomial, roots: dict[Term, list[Fact]]
    ) -> bool:
        """Add the sign and the equation of each root of `p` to `roots`; return whether possible."""
        for atom in p.list_atoms():
            if is_unknown(atom) or atom in roots:
                continue
            facts = derive_root_facts(atom, partial(self._prove_side_condition, context))
            equation = facts and self._clear_fact(context, facts[1])
            if not facts or not equation:
                return False
            roots[atom] = [facts[0], equation]
            if not self._define_roots(context, equation.p, roots):
                del roots[atom]
                return False
        return True


def _is_quotient(atom: Term) -> bool:
    """Return whether `atom` is a reciprocal, other than that of a root, which is itself a root."""
    return is_inverse(atom) and not get_root_exponent(atom.args[0])


def _drop_unused_constraints(problem: Problem) -> Problem:
    """Drop each nonlinear inequality without which no sample violates the target."""
    for constraint in problem.inequalities:
        if constraint.p.total_degree() > 1:
            relaxed = replace(
                problem, constraints=tuple(c for c in problem.constraints if c is not constraint)
            )
            if len(relaxed.samples.logarithms) and relaxed.samples.is_plausible(problem.target):
                problem = relaxed
    return problem
