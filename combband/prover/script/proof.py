"""The steps of a proof script. Each step is checked when it is executed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.normal_form import has_same_normal_form, is_transparent
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    apply_function,
    make_lambda,
    make_term,
    unfold_definition,
)
from combband.prover.search import Effort
from combband.prover.syntax.from_sympy import Expr, Range, to_term
from combband.prover.tactics.proof_context import ProofContext
from combband.prover.tactics.sums.strategy import prove_automatically


class Justification(Protocol):
    """A value accepted by `by=`: it extends the context of one step."""

    def extend_context(self, context: ProofContext, goal: Term) -> ProofContext:
        """Return `context` with the facts that this justification provides for `goal`."""


type Reasons = Justification | Sequence[Justification]


class StepFailed(Exception):
    """A proof step was not proved. It may be false, or lack a justification.

    Parameters
    ----------
    line
        The step that failed, with the hypotheses in force. Kept as the attribute `line`.
    why
        Text appended to the message.
    guard
        The hypothesis of a justification that was not proved, if any.
    """

    def __init__(self, line: Statement, why: str = "", guard: Term | None = None) -> None:
        why += f", since its justification requires {format_term(guard)}" if guard else ""
        super().__init__(f"Could not prove {format_term(line.conclusion)}{why}")
        self.line, self.why, self.guard = line, why, guard
        self.claim: str | None = None  # the id of the claim whose proof has the step


def prove_step(context: ProofContext, goal: Term, by: Reasons = ()) -> Theorem:
    """Prove `goal` at the lowest sufficient effort, or raise StepFailed."""
    context = context.add_variables(goal)
    for justification in by if isinstance(by, Sequence) else [by]:
        context = justification.extend_context(context, goal)
    for effort in Effort:
        if theorem := replace(context, effort=effort).prove_goal(goal):
            return theorem
    if not by and (theorem := prove_automatically(goal, context.proved_steps)):
        return theorem
    unproved_guards = (
        guard
        for schema in context.justifications
        for guard in schema.guards
        if not schema.variables and not replace(context, effort=Effort.NORMAL).prove_goal(guard)
    )
    raise StepFailed(Statement(context.hypotheses, goal), guard=next(unproved_guards, None))


class Proof:
    """A proof in progress, passed to the function that `claim` or `refuted` decorates.

    A step may use the hypotheses, the earlier steps and its justifications. After a `with` block,
    only the result of the block remains available.

    Parameters
    ----------
    context
        The hypotheses and the facts proved so far.
    goal
        The formula to prove. Kept as the attribute `goal`.
    """

    def __init__(self, context: ProofContext, goal: Term) -> None:
        self.context = context
        self.goal = goal
        self.last_step: Theorem | None = None

    def have(self, formula: Expr, by: Reasons = ()) -> None:
        """Prove one formula, and make it available to later steps.

        Parameters
        ----------
        formula
            The formula to prove.
        by
            A justification, such as a claim or `unfold(F)`, or a sequence of them.

        Raises
        ------
        StepFailed
            If `formula` is not proved.
        """
        self.record_step(self.context, prove_step(self.context, to_term(formula), by))

    def show(self, by: Reasons = ()) -> None:
        """Prove the goal of the claim.

        Parameters
        ----------
        by
            A justification, or a sequence of them.

        Raises
        ------
        StepFailed
            If the goal is not proved.
        """
        self.have(self.goal, by)

    def chain(self, start: Expr) -> Chain:
        """Begin a chain of comparisons. Later steps can use only the comparison of its ends.

        Parameters
        ----------
        start
            The first expression.

        Returns
        -------
        Chain
            An object whose methods `eq`, `le` and `lt` each prove one link.
        """
        return Chain(self, to_term(start))

    def record_step(self, context: ProofContext, theorem: Theorem) -> None:
        """Set the context to `context` with `theorem` added as the latest step.

        Parameters
        ----------
        context
            The context to continue from.
        theorem
            The proved step.
        """
        self.context, self.last_step = context.add_theorems(theorem), theorem

    def _require_last_step(self) -> Theorem:
        if self.last_step is None:
            raise ValueError("A `with` block of a proof must contain at least one step.")
        return self.last_step

    @contextmanager
    def suppose(self, condition: Expr) -> Iterator[None]:
        """Open a block that proves that `condition` implies the block's last step.

        Directly after a block for the negated condition with the same last step, that step is
        proved unconditionally.

        Parameters
        ----------
        condition
            The formula assumed inside the block.

        Raises
        ------
        ValueError
            If the block has no step.
        """
        outer, p = self.context, to_term(condition)
        self.context, self.last_step = outer.add_hypotheses(p), None
        yield
        result = self._require_last_step()
        other = outer.proved_steps[-1] if outer.proved_steps else None
        if other and has_same_normal_form(
            other.conclusion, s.implies(s.negation(p), result.conclusion)
        ):
            otherwise = apply_modus_ponens(
                convert_conclusion(other, s.implies(s.negation(p), result.conclusion)),
                rules.assume(s.negation(p)),
            )
            self.record_step(outer, rules.cases(p, result, otherwise))
        else:
            self.record_step(outer, rules.discharge(p, result))

    @contextmanager
    def fix(self, *ranges: Range) -> Iterator[None]:
        """Open a block that proves its last step for all values of some variables.

        Parameters
        ----------
        *ranges
            Variables, or tuples (index, first, last). Earlier facts about them are hidden inside.

        Raises
        ------
        ValueError
            If the block has no step.
        """
        outer, fixed_variables = self.context, []
        for entry in ranges:
            v, *limits = map(to_term, entry if isinstance(entry, tuple) else [entry])
            range_hypotheses = [s.make_range_condition(limits[0], v, limits[1])] if limits else []
            self.context = (
                self.context.drop_facts_about(v).add_variables(v).add_hypotheses(*range_hypotheses)
            )
            fixed_variables.append((v, range_hypotheses))
        self.last_step = None
        yield
        theorem = self._require_last_step()
        for v, range_hypotheses in reversed(fixed_variables):
            theorem = rules.generalise(
                v, rules.discharge(range_hypotheses[0], theorem) if range_hypotheses else theorem
            )
        self.record_step(outer, theorem)

    @contextmanager
    def induct(self, index: Expr, start: Expr, formula: Expr, base: Reasons = ()) -> Iterator[None]:
        """Open a block that proves `formula` for every `index` >= `start`, by induction.

        The block may assume `formula` at `index`, and its steps must imply it at `index` + 1.

        Parameters
        ----------
        index
            The integer induction variable.
        start
            The value of `index` in the base case.
        formula
            The formula to prove.
        base
            The justifications of the base case.

        Raises
        ------
        StepFailed
            If the base case or the inductive step is not proved.
        """
        outer, k, first = self.context, to_term(index), to_term(start)
        predicate = make_lambda(k, to_term(formula))
        hypothesis, base_case, step_goal = (
            apply_function(predicate, value) for value in (k, first, s.add(k, s.ONE))
        )
        inner = outer.drop_facts_about(k).add_variables(predicate)
        base_proof = prove_step(
            inner.add_theorems(*_generate_recurrences(base_case)), base_case, base
        )
        self.context = inner.add_hypotheses(s.le(first, k), hypothesis).add_theorems(
            *_generate_recurrences(step_goal)
        )
        yield
        step = rules.discharge(
            s.le(first, k), rules.discharge(hypothesis, prove_step(self.context, step_goal))
        )
        universal_theorem = apply_modus_ponens(
            rules.induction(predicate, first), base_proof, rules.generalise(k, step)
        )
        self.record_step(
            outer.add_theorems(rules.specialise(universal_theorem, k)), universal_theorem
        )


def _generate_recurrences(term: Term) -> Iterator[Theorem]:
    """Yield the empty-range and last-term equations of each outermost sum and product."""
    if is_transparent(term):
        yield from _generate_recurrences(unfold_definition(term))
    elif term.op in ("sum", "product"):
        lo, hi, f = term.args
        yield instantiate_by_name(rules.axiom(f"{term.op}_empty"), lo=lo, hi=hi, f=f)
        yield instantiate_by_name(rules.axiom(f"{term.op}_step"), lo=lo, hi=s.sub(hi, s.ONE), f=f)
    elif term.op not in ("lambda", "named"):
        for arg in term.args:
            yield from _generate_recurrences(arg)


class Chain:
    """A chain of comparisons start <= ... = ... <= end, created by `Proof.chain`."""

    def __init__(self, proof: Proof, start: Term) -> None:
        self._proof, self._initial_context = proof, proof.context
        self._start = self._end = start
        self._links: list[Theorem] = []

    def eq(self, expression: Expr, by: Reasons = ()) -> Chain:
        """Prove that the end of the chain equals `expression`.

        Parameters
        ----------
        expression
            The new end of the chain.
        by
            A justification, or a sequence of them.

        Returns
        -------
        Chain
            This chain.

        Raises
        ------
        StepFailed
            If the equation is not proved.
        """
        return self._add_link("eq", expression, by)

    def le(self, expression: Expr, by: Reasons = ()) -> Chain:
        """Prove that the end of the chain is at most `expression`.

        Parameters
        ----------
        expression
            The new end of the chain.
        by
            A justification, or a sequence of them.

        Returns
        -------
        Chain
            This chain.

        Raises
        ------
        StepFailed
            If the inequality is not proved.
        """
        return self._add_link("le", expression, by)

    def lt(self, expression: Expr, by: Reasons = ()) -> Chain:
        """Prove that the end of the chain is strictly less than `expression`.

        Parameters
        ----------
        expression
            The new end of the chain.
        by
            A justification, or a sequence of them.

        Returns
        -------
        Chain
            This chain.

        Raises
        ------
        StepFailed
            If the inequality is not proved.
        """
        return self._add_link("lt", expression, by)

    def _add_link(self, op: str, expression: Expr, by: Reasons) -> Chain:
        end = to_term(expression)
        self._links.append(prove_step(self._initial_context, make_term(op, self._end, end), by))
        self._end = end
        ops = {link.conclusion.op for link in self._links}
        overall = make_term(next(op for op in ("lt", "le", "eq") if op in ops), self._start, end)
        weights = [s.ONE] * len(self._links)
        self._proof.record_step(self._initial_context, rules.linear(overall, weights, self._links))
        return self
