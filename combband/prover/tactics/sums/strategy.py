"""The order in which the methods are tried, and the entry point of the package."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError, use_budget
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import RELATIONS, Term, make_number
from combband.prover.tactics.sums import induction, linearisation, majorants, reformulation
from combband.prover.tactics.sums.atoms import AGGREGATES, contains_atom, list_atoms
from combband.prover.tactics.sums.context import Prover, SharedState, SumContext
from combband.prover.tactics.sums.inference import decompose_goal
from combband.prover.tactics.sums.scalar_reduction import prove_scalar

type Method = Callable[[SumContext, Term, Prover], Theorem | None]

# Each stage is (nesting depth of methods, rounds of each scalar search). At the greatest depth,
# only the direct methods are used.
STAGES = ((2, 1), (2, 2), (2, 4), (3, 4), (3, 8), (3, 11))
CONTRADICTION_ROUNDS = 3
MAX_AUTOMATIC_WORK = 1_000_000  # units of the kernel's budget, for one step of a script


def _prove_termwise(
    use_tangents: bool, context: SumContext, goal: Term, prove: Prover
) -> Theorem | None:
    def prove_term(inner: SumContext, claim: Term) -> Theorem | None:
        index = inner.indices[-1] if inner.indices else None
        is_nested = any(a.op in AGGREGATES and index in a.args[2].free for a in list_atoms(claim))
        return (prove if is_nested else prove_scalar)(inner, claim)

    return linearisation.prove_termwise(context, goal, prove_term, use_tangents)


_DIRECT_METHODS: Sequence[Method] = (
    partial(_prove_termwise, False),
    induction.prove_by_induction,
    reformulation.prove_from_summed_hypotheses,
    partial(_prove_termwise, True),
    linearisation.prove_by_cauchy_schwarz,
    induction.prove_with_boundary_term,
    majorants.prove_by_majorant,
    linearisation.prove_by_comparing_sums,
)
_INEQUALITY_METHODS: Sequence[Method] = (
    *_DIRECT_METHODS,
    reformulation.prove_at_maximiser,
    reformulation.prove_by_reindexing,
    reformulation.prove_by_logarithms,
    reformulation.prove_by_relaxation,
    reformulation.prove_by_isolation,
    reformulation.prove_by_elimination,
    induction.prove_by_strengthening,
)
_EQUATION_METHODS: Sequence[Method] = (
    induction.prove_by_induction,
    reformulation.prove_by_reindexing,
)


def _prove_comparison(
    context: SumContext, goal: Term, depth: int, method_count: int | None = None
) -> Theorem | None:
    """Prove a scalar formula directly, or by one of the first `method_count` methods."""
    if (theorem := prove_scalar(context, goal)) or depth == 0 or not list_atoms(goal):
        return theorem
    prove_again = partial(_prove_comparison, depth=depth, method_count=method_count)
    if goal.op not in RELATIONS:
        return _prove_disequation(context, goal, prove_again)

    def run_method(method: Method) -> Theorem | None:
        with suppress(KernelError):  # a guess may be too large, or not differentiable
            return method(context, goal, partial(_prove_comparison, depth=depth - 1))
        return None

    methods = _DIRECT_METHODS if depth == 1 else _INEQUALITY_METHODS
    for method in (_EQUATION_METHODS if goal.op == "eq" else methods)[:method_count]:
        key = (method, goal, depth, context.state.round_limit)
        if theorem := context.get_or_compute(key, partial(run_method, method)):
            return convert_conclusion(theorem, goal)
    return _prove_both_directions(context, goal, prove_again) if goal.op == "eq" else None


def _prove_both_directions(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    left, right = goal.args
    first = prove(context, s.le(left, right))
    second = first and prove(context, s.le(right, left))
    antisymmetry = instantiate_by_name(rules.axiom("antisymmetry"), x=left, y=right)
    return apply_modus_ponens(antisymmetry, first, second) if first and second else None


def _prove_disequation(context: SumContext, goal: Term, prove: Prover) -> Theorem | None:
    if goal.op != "implies" or goal.args[0].op != "eq":
        return None
    left, right = goal.args[0].args
    for claim in (s.lt(right, left), s.lt(left, right)):
        if strict := prove(context, claim):
            return prove_scalar(context, goal, [strict])
    return None


class SumProver:
    """A prover for goals with aggregates and quantifiers, under fixed facts.

    Parameters
    ----------
    facts
        Theorems that a proof may use, which may be quantified over indices.
    state
        The state of an earlier prover, whose searches and descriptions this one shares.
    """

    def __init__(self, facts: Sequence[Theorem], state: SharedState | None = None) -> None:
        self.state = state or SharedState()
        self.state.round_limit = 1
        self.context = induction.add_sign_invariants(SumContext(self.state).add_theorems(*facts))

    def prove_goal(self, goal: Term, stage: int, method_count: int | None = None) -> Theorem | None:
        """Prove `goal` within the limits `STAGES[stage]`. Later calls reuse earlier work."""
        depth, self.state.round_limit = STAGES[stage]
        prove = partial(_prove_comparison, depth=depth, method_count=method_count)
        with suppress(KernelError):
            return decompose_goal(self.context, goal, prove)
        return None

    def generate_attempts(self, goal: Term) -> Iterator[Theorem | None]:
        """Yield a theorem or None after each method of each stage."""
        for stage in range(len(STAGES)):
            for method_count in range(1, len(_INEQUALITY_METHODS) + 1):
                yield self.prove_goal(goal, stage, method_count)

    def find_contradiction(self) -> Theorem | None:
        """Prove FALSE from the facts, with the quantified ones at their first indices."""
        self.state.round_limit = CONTRADICTION_ROUNDS
        instances = (
            self.context.instantiate_schema(schema, dict.fromkeys(schema.variables, index))
            for schema in self.context.schemas
            for index in (s.ONE, make_number(2))
        )
        with suppress(KernelError):
            facts = [*self.context.facts, *filter(None, instances)]
            return prove_scalar(self.context, s.FALSE, facts)
        return None


class _WorkLimitError(Exception):
    """`prove_automatically` has used `MAX_AUTOMATIC_WORK`."""


def prove_automatically(goal: Term, facts: Sequence[Theorem]) -> Theorem | None:
    """Prove a goal with aggregates or sequences from `facts`, within a fixed amount of work."""

    def raise_limit_error() -> float:
        raise _WorkLimitError

    if not contains_atom(goal):
        return None
    with suppress(_WorkLimitError, KernelError), use_budget(MAX_AUTOMATIC_WORK, raise_limit_error):
        return next(filter(None, SumProver(facts).generate_attempts(goal)), None)
    return None
