"""`check`, which alternates between the proof search and the counterexample search."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import repeat
from numbers import Real
from time import monotonic

from combband._utils.garbage_collection import pause_garbage_collection
from combband.prover.checker import judgements
from combband.prover.checker.claim_input import Relation, Syntax, VariableName, parse_statement
from combband.prover.checker.counterexample_search import CounterexampleSearch
from combband.prover.checker.evaluator import UndefinedValueError
from combband.prover.checker.point_sampler import SamplePoint
from combband.prover.checker.session import CheckSession, conjoin_definedness_conditions
from combband.prover.checker.verdict import Verdict
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.budget import KernelError, LimitExceededError, use_budget
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term
from combband.prover.search import Effort, find_proof, generate_proof_attempts
from combband.prover.tactics.sums.atoms import contains_atom

# (sample count, descent count) for each round. Only the deadline depends on the machine.
ROUNDS = [(90, 1), *[(100, 2)] * 2, *[(300, 6)] * 2, *[(200, 4)] * 3, *[(1000, 20)] * 2]
LAST_ROUND = (4000, 80)
WORK_PER_DEADLINE_CHECK = 2_000
GC_SECONDS_PER_OBJECT = 3e-7  # the cost of the garbage collection that was deferred
type WitnessChecker = Callable[[Statement, Mapping[Term, Term]], Judgement | None]


class DeadlineExceededError(Exception):
    """The deadline has passed. No step of a search catches this."""


def check(
    claim: Relation,
    given: Relation | Iterable[Relation] = (),
    integers: VariableName | Iterable[VariableName] = (),
    timeout: float = 10,
    syntax: Syntax = "auto",
) -> Verdict:
    """Prove or refute an inequality or identity in numbers, sequences and sums of any length.

    Parameters
    ----------
    claim
        The conclusion, as text such as ``"log(x) <= x - 1"`` or as a sympy relation. Text is
        parsed and never executed. The claim and its hypotheses may have at most 40 variables.
    given
        One hypothesis, or at most 100 in any order. Assumptions on sympy symbols are added.
    integers
        The integer variables, as names or symbols. All other variables are real.
    timeout
        Wall-clock limit on the search, in seconds. On expiry the status is ``"unknown"``.
    syntax
        ``"plain"``, ``"latex"``, or ``"auto"``, which is LaTeX if the claim or a hypothesis
        contains a backslash or a brace.

    Returns
    -------
    Verdict
        Truthy only if proved. Every status except ``"unknown"`` is checked by the kernel, and
        has a certificate for `replay`.

    Raises
    ------
    ValueError
        If a formula cannot be parsed or exceeds a size limit, if `integers` names no variable of
        the claim, or if `timeout` is not positive.
    TypeError
        If `claim` or a hypothesis is neither text nor a scalar sympy relation, or if `timeout` is
        not a number.

    Examples
    --------
    >>> check("log(x) <= x - 1", given=["x > 0"]).status
    'proved'
    >>> check("x <= x^2", given="x > 0").counterexample
    {'x': Fraction(1, 2)}
    """
    validate_timeout(timeout)
    parsed = parse_statement(claim, given, integers, syntax)
    verdict = check_statement(parsed.statement, timeout)
    return replace(verdict, notes=(*verdict.notes, *parsed.notes))


def validate_timeout(timeout: float) -> None:
    """Raise TypeError or ValueError unless `timeout` is a positive number."""
    if isinstance(timeout, bool) or not isinstance(timeout, Real):
        raise TypeError(f"timeout must be a number of seconds, got {timeout!r}.")
    if not timeout > 0:
        raise ValueError(f"timeout must be positive, got {timeout}.")


@contextmanager
def use_timeout(timeout: float) -> Iterator[Callable[[], float]]:
    """Raise DeadlineExceededError from any arithmetic on terms after `timeout` seconds."""
    deadline, initial_object_count = monotonic() + timeout, gc.get_count()[0]

    def check_deadline() -> float:
        gc_seconds = GC_SECONDS_PER_OBJECT * max(gc.get_count()[0] - initial_object_count, 0)
        if monotonic() + gc_seconds >= deadline:
            raise DeadlineExceededError
        return WORK_PER_DEADLINE_CHECK

    # All arithmetic on terms consumes budget, so the deadline needs no signal or main thread.
    with use_budget(0, check_deadline), pause_garbage_collection():
        yield check_deadline


def check_statement(statement: Statement, timeout: float) -> Verdict:
    """Return the verdict on a validated statement, as `check` does."""
    session = _create_session(statement)
    try:
        with use_timeout(timeout) as refill:
            judgement = session.decide_statement(refill)
        reason = "No proof and no counterexample was found."
    except DeadlineExceededError:
        judgement, reason = None, f"The timeout of {timeout:g} s expired."
    except KernelError as error:  # the input passed validation, so this is not the caller's error
        judgement, reason = None, f"The kernel rejected a step. {error}"
    if judgement is None:
        return session.build_verdict(None, (reason, *session.warnings))
    lacks_feasible_point = judgement.status == "proved" and not session.has_feasible_point
    notes = ["No point was found that satisfies the hypotheses."] * lacks_feasible_point
    return session.build_verdict(judgement, tuple(notes))


def _create_session(statement: Statement) -> CheckSession:
    if not contains_atom(statement.formula):
        return _ScalarSession(statement)
    # A scalar claim should not pay for importing the tactics for sums.
    from combband.prover.checker.sequence_session import SequenceSession

    return SequenceSession(statement)


class _ScalarSession(CheckSession):
    """The search for a verdict on a claim in real and integer variables."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self.search = CounterexampleSearch(
            statement.hypotheses, statement.conclusion, self.variables
        )

    @property
    def has_feasible_point(self) -> bool:
        """Whether a point has been found that satisfies the hypotheses."""
        return self.search.least_slack_sample is not None

    def prove_condition(self, condition: Term, effort: Effort) -> Theorem | None:
        """Prove a definedness condition from `ordered_hypotheses`."""
        return find_proof(condition, list(map(rules.assume, self.ordered_hypotheses)), effort)

    def build_verdict(self, judgement: Judgement | None, notes: tuple[str, ...]) -> Verdict:
        """Return the verdict for `judgement`, which is None if the status is unknown."""
        if judgement:
            return Verdict(judgement.claim, judgement, self.main_theorem, notes=notes)
        point = self.search.least_slack_sample and self.search.least_slack_sample[1]
        return Verdict(self.statement, least_slack_point=point, notes=notes)

    def decide_statement(self, refill: Callable[[], float]) -> Judgement | None:
        """Return the kernel's judgement on the statement, or None if both searches fail."""
        hypotheses, conclusion = self.statement.hypotheses, self.statement.conclusion
        undefinedness_search = CounterexampleSearch(
            hypotheses,
            conjoin_definedness_conditions(*hypotheses, conclusion),
            self.variables,
            allow_undefined=True,
        )
        is_defined = self.prove_statement_defined(Effort.QUICK)
        if not is_defined:
            if judgement := self._confirm_first_candidate(
                undefinedness_search.generate_candidates(*ROUNDS[0]),
                judgements.confirm_undefined_point,
            ):
                return judgement
            is_defined = self.prove_statement_defined(Effort.NORMAL)
        if not is_defined:
            if judgement := self._confirm_first_candidate(
                undefinedness_search.generate_candidates(*ROUNDS[3]),
                judgements.confirm_undefined_point,
            ):
                return judgement
            is_defined = self.prove_statement_defined(Effort.FULL)
        facts = list(map(rules.assume, self.ordered_hypotheses))
        proofs = generate_proof_attempts(conclusion, facts) if is_defined else repeat(None)
        are_hypotheses_defined = len(self.ordered_hypotheses) == len(hypotheses)
        contradictions = (
            generate_proof_attempts(s.FALSE, facts) if are_hypotheses_defined else repeat(None)
        )
        self.warnings += ["Not every term was proved to be defined."] * (not is_defined)
        for round_size in [*ROUNDS, LAST_ROUND]:
            if judgement := self._confirm_first_candidate(
                self.search.generate_candidates(*round_size), judgements.confirm_counterexample
            ):
                return judgement
            if not is_defined and (
                judgement := self._confirm_first_candidate(
                    undefinedness_search.generate_candidates(*round_size),
                    judgements.confirm_undefined_point,
                )
            ):
                return judgement
            if self.search.least_slack_sample is None and (
                contradiction := next(contradictions, None)
            ):
                return self.build_universal_judgement(contradiction, vacuous=True)
            if theorem := next(proofs, None):
                return self._judge_proved_or_vacuous(theorem, contradictions)
        return None

    def _judge_proved_or_vacuous(
        self, theorem: Theorem, contradictions: Iterator[Theorem | None]
    ) -> Judgement:
        for round_size in ROUNDS[:4]:
            if self.search.least_slack_sample:
                break
            if contradiction := next(contradictions, None):
                return self.build_universal_judgement(contradiction, vacuous=True)
            list(self.search.generate_candidates(*round_size))
        return self.build_universal_judgement(theorem)

    def _confirm_first_candidate(
        self, points: Iterable[SamplePoint], confirm: WitnessChecker
    ) -> Judgement | None:
        for point in points:
            with suppress(LimitExceededError, UndefinedValueError):
                if judgement := confirm(self.statement, point.to_witness()):
                    return judgement
        return None
