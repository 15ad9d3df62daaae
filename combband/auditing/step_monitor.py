"""Evaluation of a proof's claims along one path of a game, round by round.

The path is a probability space with one outcome, so an expectation is the value on this path. The
comparator action is row 1. Memory use does not grow with the number of rounds.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from mpmath import mp

from combband.numerics.evaluation.arithmetic import Value, sum_values, to_mpf
from combband.numerics.evaluation.evaluator import Evaluator, FastPath, Scope
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.term_traversal import collect_subterms, split_conjunction
from combband.proofs import CLAIMS, setting
from combband.proofs.exp3 import leverage
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.terms import (
    REAL,
    Term,
    apply_function,
    make_number,
    make_term,
    substitute_variables,
    unfold_definition,
)
from combband.prover.library import probability
from combband.prover.syntax.eta_expansion import expand_to_lambda
from combband.prover.syntax.from_sympy import Expr, to_term

TOLERANCE = 1e-9  # relative to 1 + |left| + |right|; the learners work in float64
_CACHE_RESET_INTERVAL = 50
T, N, I, C, D, K = map(to_term, (setting.t, setting.n, setting.i, leverage.c, setting.d, setting.k))
_MEAN, _REGRET = to_term(probability.expectation), to_term(setting.R_n)


class AuditError(ArithmeticError):
    """A run violated a pathwise step, so the learner is not the algorithm of the theorem.

    Parameters
    ----------
    step
        The id or name of the violated step. Also an attribute.
    round
        The round of the violation, counted from 1. Also an attribute.
    detail
        A description of the violation, with the values involved.
    """

    def __init__(self, step: str, round: int, detail: str) -> None:
        super().__init__(step, round, detail)
        self.step, self.round = step, round

    def __str__(self) -> str:
        return "{} fails in round {}: {}".format(*self.args)


@dataclass(frozen=True, eq=False)
class AuditStep:
    """A chain of comparisons. Its end-to-end slack includes that of its substeps."""

    id: str
    comparisons: Sequence[Term]
    meaning: str = ""
    coefficient: Expr = 1  # converts slack to units of regret
    substeps: Sequence[AuditStep] = ()
    is_estimated: bool = False  # its terms are sampled, so a violation is inconclusive

    def with_description(
        self, meaning: str, *substeps: AuditStep, coefficient: Expr = 1
    ) -> AuditStep:
        """Return a copy with the given description, substeps and coefficient."""
        return replace(self, meaning=meaning, substeps=substeps, coefficient=coefficient)

    def select_comparison(self, index: int) -> AuditStep:
        """Return a copy that has only the comparison at `index`."""
        return replace(self, comparisons=[self.comparisons[index]])

    def flatten_steps(self) -> list[AuditStep]:
        """Return all substeps, recursively and in post-order, followed by this step."""
        return [*(step for substep in self.substeps for step in substep.flatten_steps()), self]

    @cached_property
    def free(self) -> frozenset[Term]:
        """The free variables of the comparisons."""
        return frozenset().union(*(comparison.free for comparison in self.comparisons))

    @cached_property
    def is_pathwise(self) -> bool:
        """Whether the step contains no expectation, and so holds on every path."""
        return _MEAN not in collect_subterms(*self.comparisons)

    @property
    def is_enforced(self) -> bool:
        """Whether a violation of the step raises AuditError."""
        return self.is_pathwise and not self.is_estimated


def build_claim_step(id: str, values: Mapping[Expr, Expr] | None = None) -> AuditStep:
    """Return a claim's conclusion with `values` substituted. A free i or c is universal."""
    terms = {to_term(v): expand_to_lambda(to_term(value)) for v, value in (values or {}).items()}
    return AuditStep(
        id, _list_round_comparisons(substitute_variables(CLAIMS[id].statement.conclusion, terms))
    )


def build_definition_step(observed: Expr) -> AuditStep:
    """Return a step that equates the `observed` value of a defined term with its definition."""
    term = to_term(observed)
    return AuditStep(
        f"The definition of {term.args[0].data[0]}",
        [make_term("eq", term, unfold_definition(term))],
    )


def _build_tuning_step(id: str, horizon: int) -> AuditStep:
    """Return a theorem's real parameter equations. Rounding could change an integer's ceiling."""
    equations = [
        substitute_variables(p, {N: make_number(horizon)})
        for p in CLAIMS[id].statement.hypotheses
        if p.op == "eq" and p.args[0].op == "var" and p.args[0].sort == REAL
    ]
    return AuditStep(f"The tuning of {id}", equations)


def _list_round_comparisons(formula: Term) -> list[Term]:
    """Return the comparisons of `formula`, with each `forall` over rounds instantiated at t."""
    comparisons = []
    for part in split_conjunction(formula):
        comparisons += (
            _list_round_comparisons(apply_function(part.args[0], T).args[1])
            if part.op == "forall"
            else [part]
        )
    return comparisons


class StepMonitor:
    """A monitor that checks the pathwise steps in each round, and accumulates every step's slack.

    `assignment` maps the statements' variables to values. `observed` maps the defined terms that
    are read from the run to functions, which need be valid only for the current round.
    """

    def __init__(
        self,
        theorem: AuditStep,
        checks: Sequence[AuditStep],
        assignment: Mapping[Expr, Value],
        observed: Mapping[Expr, Callable[..., Value]],
        horizon: int,
    ) -> None:
        self.theorem, self.round = theorem, 0
        self.slacks = dict.fromkeys(theorem.flatten_steps(), mp.zero)
        self.steps = [_build_tuning_step(theorem.id, horizon), *checks, *self.slacks]
        terms = collect_subterms(
            *(comparison for step in self.steps for comparison in step.comparisons)
        )
        self.partial_sums = {
            s: (0, mp.zero) for s in terms if s.op == "sum" and N in s.args[1].free
        }
        path_values = {
            probability.N: 1,
            probability.w: 1,
            probability.prob: lambda w: 1,
            setting.b: 1,
        }
        # The other variables are None: they occur only inside the observed definitions.
        self.fixed: Scope = dict.fromkeys(
            frozenset().union(*(step.free for step in self.steps)) - {T, N, I, C}
        ) | {to_term(v): value for v, value in (path_values | dict(assignment)).items()}
        self.fast_paths: dict[Term, FastPath] = {
            **FAST_PATHS,
            **{to_term(head): ([], partial(_return_argument, f)) for head, f in observed.items()},
            **{s: ([], partial(self._get_partial_sum, s)) for s in self.partial_sums},
            _REGRET: ([to_term(setting.regret_against(1))], _return_argument),
        }
        self.evaluate = Evaluator(self.fixed, self.fast_paths)

    def _get_partial_sum(self, term: Term) -> Value:
        return self.partial_sums[term][1]

    def evaluate_term(self, term: Term, scope: Scope | None = None) -> Value:
        """Return the value of `term` in a game whose horizon is the current round."""
        return self.evaluate(term, {T: self.round, N: self.round, **(scope or {})})

    def check_round(self, rounding_error: float = 0.0) -> None:
        """Check the next round, adding `rounding_error` to the tolerance."""
        self.round += 1
        if self.round % _CACHE_RESET_INTERVAL == 0:
            self.evaluate = Evaluator(self.fixed, self.fast_paths)
        for term, (last_summed_index, partial_sum) in self.partial_sums.items():
            # The enclosing binders range over outcomes or comparators; both have the index 1.
            outer_scope = {v: 1 for v in term.free if v.data.startswith("#")}
            last = self.evaluate_term(term.args[1])
            body = self.evaluate_term(term.args[2], outer_scope)
            new_terms = map(body, range(last_summed_index + 1, last + 1))
            self.partial_sums[term] = last, sum_values([partial_sum, *new_terms])
        for step in self.steps:
            if step.is_enforced and (self.round == 1 or step.free & {T, N}):
                self.enforce_step(step, rounding_error)
            if step in self.slacks and T in step.free:
                self.slacks[step] += self._compute_slack(step)

    def enforce_step(self, step: AuditStep, rounding_error: float = 0.0) -> None:
        """Raise AuditError unless `step` holds in the current round."""
        for comparison in step.comparisons:
            for scope in self._generate_index_scopes(comparison):
                left, right = (to_mpf(self.evaluate_term(side, scope)) for side in comparison.args)
                violation = abs(left - right) if comparison.op == "eq" else left - right
                if not violation <= TOLERANCE * (1 + abs(left) + abs(right)) + rounding_error:
                    location = "".join(f" at {v.data} = {index}" for v, index in scope.items())
                    sides = f"{mp.nstr(left, 12)} and {mp.nstr(right, 12)}"
                    detail = f"the sides of {format_term(comparison)} are {sides}{location}."
                    raise AuditError(step.id, self.round, detail)

    def _generate_index_scopes(self, comparison: Term) -> Iterator[Scope]:
        for v, size in ((I, D), (C, K)):
            if v in comparison.free:
                return ({v: index} for index in range(1, self.fixed[size] + 1))
        return iter([{}])

    def _compute_slack(self, step: AuditStep) -> Value:
        left, right = step.comparisons[0].args[0], step.comparisons[-1].args[1]
        return to_mpf(self.evaluate_term(right)) - to_mpf(self.evaluate_term(left))

    def compute_regret_and_bound(self, reported_bound: float) -> tuple[float, float]:
        """Return the regret and the bound. Raises AuditError if `reported_bound` is smaller."""
        regret, bound = (
            float(to_mpf(self.evaluate_term(side))) for side in self.theorem.comparisons[0].args
        )
        if not bound <= reported_bound * (1 + TOLERANCE):
            detail = f"its bound is {bound}, but the learner reports {reported_bound}."
            raise AuditError(self.theorem.id, self.round, detail)
        return regret, bound

    def compute_shares(self) -> dict[AuditStep, float]:
        """Return each step's slack in regret, less its substeps'. These sum to the theorem's."""
        total_slacks = {
            step: to_mpf(self.evaluate_term(to_term(step.coefficient)))
            * (slack if T in step.free else self._compute_slack(step))
            for step, slack in self.slacks.items()
        }
        return {
            step: float(total_slacks[step] - sum(total_slacks[p] for p in step.substeps))
            for step in total_slacks
        }


def _return_argument(value: Value) -> Value:
    return value
