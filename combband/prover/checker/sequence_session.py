"""The schedule of proof and counterexample searches for a claim with aggregates or sequences."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice, product
from math import inf
from typing import NamedTuple

from combband.prover.checker.evaluator import UndefinedValueError
from combband.prover.checker.point_sampler import SamplePoint, list_subterms
from combband.prover.checker.sequences.closed_formulas import ClosedFormulaProver
from combband.prover.checker.sequences.instances import (
    PATTERNS,
    ScalarInstance,
    find_recurrences,
    generate_lengths,
    list_length_variables,
)
from combband.prover.checker.sequences.witnesses import SequenceValue, extend_sequences
from combband.prover.checker.session import CheckSession, conjoin_definedness_conditions
from combband.prover.checker.verdict import Verdict
from combband.prover.kernel import rules
from combband.prover.kernel.budget import LimitExceededError, use_budget
from combband.prover.kernel.judgement import Judgement, Statement, build_proof_obligation
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_literal_integer, substitute_variables
from combband.prover.search import Effort
from combband.prover.tactics.sums.atoms import AGGREGATES
from combband.prover.tactics.sums.context import SharedState
from combband.prover.tactics.sums.strategy import SumProver


class Round(NamedTuple):
    """Searches for a counterexample, one for each size and pattern of entries."""

    sizes: Sequence[int]
    patterns: Sequence[str]
    sample_count: int
    descent_count: int
    is_tight: bool = False  # whether recurrences hold with equality, and so fix the later entries


class _InstanceLimitError(Exception):
    """The search in one instance has used the work that its round allows."""


_STRUCTURED = ("constant", "first", "last", "geometric")
_ROUNDS = (
    Round((1, 2, 3, 0, -1), ["free"], 45, 0),
    Round((2, 3, 4, 6, 12), ["constant"], 45, 0, is_tight=True),
    Round((4, 5, 6, 8, 12, 16, 32, 64), ["constant"], 21, 0),
    Round((1, 2, 3), ["free"], 60, 2),
    Round((4, 16), _STRUCTURED[1:], 30, 0),
    Round((7, 10, 24, 48, 128, 512, 2048), ["constant"], 15, 0),
    Round((2, 3, 4, 5), ["free"], 150, 3),
    Round((2, 3, 5, 8, 24), ["free", "first"], 60, 2, is_tight=True),
    Round((4, 8, 24), _STRUCTURED, 30, 1),
    Round((2, 3, 6, 8), ["free"], 300, 6),
    Round((16, 100), _STRUCTURED, 60, 2),
    Round((2, 3, 4, 5, 6, 10), ["free"], 1000, 20),
    Round((12, 48, 256), _STRUCTURED, 100, 4),
)
WORK_PER_SAMPLE = 2_000  # the limits on the work in one instance
WORK_PER_DESCENT = 40_000
PROOF_WORK_RATIO = 1.5  # of the proof search to the counterexample search
INITIAL_REFUTATION_WORK = 30_000  # a point of a short instance rules out a contradiction
FEASIBILITY_ROUND_COUNT = 3
MAX_SIZE_WITH_SEQUENCES = 256
MAX_SIZE_WITH_NESTING = 32
MAX_CANDIDATES = 3  # of one instance in one round; each may need a search to be confirmed
_STAGE_BY_EFFORT = {Effort.QUICK: 0, Effort.NORMAL: 1, Effort.FULL: 2}


class SequenceSession(CheckSession):
    """The search for a verdict on a claim with aggregates or sequences."""

    def __init__(self, statement: Statement) -> None:
        super().__init__(statement)
        self._state = SharedState()
        self._is_defined = False
        self._work, self._work_limit = 0.0, inf
        self._provers: dict[tuple[Term, ...], SumProver] = {}
        self._instances: dict[tuple[object, ...], ScalarInstance | None] = {}
        self._sequence_values: dict[Term, SequenceValue] = {}
        self._lengths = list_length_variables(statement.formula)
        subterms = list_subterms(statement.formula)
        self._has_sequences = any(isinstance(v.sort, tuple) for v in self.variables)
        aggregates = [term for term in subterms if term.op in AGGREGATES]
        if any(a.op in AGGREGATES for term in aggregates for a in list_subterms(term.args[2])):
            self._max_size: int | None = MAX_SIZE_WITH_NESTING
        elif self._has_sequences or any(term.op != "sum" for term in aggregates):
            self._max_size = MAX_SIZE_WITH_SEQUENCES
        else:
            self._max_size = None

    @cached_property
    def _recurrences(self) -> dict[Term, Term]:
        return find_recurrences(self.statement.hypotheses)

    @property
    def has_feasible_point(self) -> bool:
        """Whether some entries satisfied the hypotheses, up to the greatest length."""
        return any(i and i.search.least_slack_sample for i in self._instances.values())

    def build_verdict(self, judgement: Judgement | None, notes: tuple[str, ...]) -> Verdict:
        """Return the verdict for `judgement`, which is None if the status is unknown."""
        return Verdict(
            self.statement,
            judgement,
            self.main_theorem,
            notes=notes,
            sequence_values=self._sequence_values,
            descriptions=self._state.descriptions,
        )

    def _get_prover(self) -> SumProver:
        """Return the prover for the hypotheses that are known to be defined."""
        if (key := tuple(self.ordered_hypotheses)) not in self._provers:
            self._provers[key] = SumProver(list(map(rules.assume, key)), self._state)
        return self._provers[key]

    def prove_condition(self, condition: Term, effort: Effort) -> Theorem | None:
        """Prove a definedness condition from the hypotheses that are known to be defined."""
        return self._get_prover().prove_goal(condition, _STAGE_BY_EFFORT[effort])

    def decide_statement(self, refill: Callable[[], float]) -> Judgement | None:
        """Alternate the searches in proportion to their work, until one gives a judgement."""

        def count_work() -> float:
            work = refill()
            self._work += work
            if self._work > self._work_limit:
                self._work_limit = inf
                raise _InstanceLimitError
            return work

        with use_budget(0, count_work):
            self._is_defined = self.prove_statement_defined(Effort.QUICK)
            refutations, proofs = self._generate_refutations(_ROUNDS), self._generate_proofs()
            weighted_work = {refutations: 0.0, proofs: float(INITIAL_REFUTATION_WORK)}
            while weighted_work:
                search, start = min(weighted_work, key=weighted_work.__getitem__), self._work
                try:
                    if judgement := next(search):
                        return judgement
                    share = PROOF_WORK_RATIO if search is proofs else 1
                    weighted_work[search] += (self._work - start) / share
                except StopIteration:
                    del weighted_work[search]
        return None

    def _generate_proofs(self) -> Iterator[Judgement | None]:
        for effort in (Effort.NORMAL, Effort.FULL):
            self.warnings = ["Not every term was proved to be defined."] * (not self._is_defined)
            self._is_defined = self._is_defined or self.prove_statement_defined(effort)
            yield None
        if not self._is_defined:
            return
        self.warnings, prover = [], self._get_prover()
        if not self.has_feasible_point and (contradiction := prover.find_contradiction()):
            yield self.build_universal_judgement(contradiction, vacuous=True)
        for theorem in prover.generate_attempts(self.statement.conclusion):
            if theorem:
                searches = self._generate_refutations(_ROUNDS[:FEASIBILITY_ROUND_COUNT])
                while not self.has_feasible_point and next(searches, False) is None:
                    pass
            yield self.build_universal_judgement(theorem) if theorem else None

    def _list_sizes(self, sizes: Sequence[int]) -> list[int]:
        """Return `sizes` within the limit. A first round also gets the hypotheses' thresholds."""
        thresholds = [
            literal + offset
            for p in self.statement.hypotheses
            if 1 in sizes and p.free <= set(self._lengths)
            for literal in map(get_literal_integer, p.args)
            if literal and 3 <= literal <= MAX_SIZE_WITH_SEQUENCES
            for offset in (0, 1)
        ]
        return [n for n in (*sizes, *thresholds) if n <= (self._max_size or n)]

    def _get_instance(
        self, lengths: dict[Term, Term], pattern: str, is_tight: bool, ill_posed: bool
    ) -> ScalarInstance | None:
        hypotheses, formula = self.statement.hypotheses, self.statement.conclusion
        if (key := (ill_posed, pattern, is_tight, *lengths.values())) not in self._instances:
            self._instances[key] = None
            if ill_posed:
                formula = conjoin_definedness_conditions(*hypotheses, formula)
            recurrences = self._recurrences if is_tight else {}
            with suppress(UndefinedValueError, LimitExceededError, RecursionError):
                self._instances[key] = ScalarInstance(
                    hypotheses, formula, lengths, PATTERNS[pattern], recurrences, ill_posed
                )
        return self._instances[key]

    def _generate_refutations(self, rounds: Sequence[Round]) -> Iterator[Judgement | None]:
        """Yield a judgement or None for each instance of each round."""
        for search_round in (item for item in rounds if self._recurrences or not item.is_tight):
            for size in self._list_sizes(search_round.sizes):
                for lengths, pattern, ill_posed in product(
                    generate_lengths(self._lengths, self.statement.hypotheses, size),
                    search_round.patterns if self._has_sequences else ["free"],
                    [False] if self._is_defined else [True, False],
                ):
                    instance = self._get_instance(
                        lengths, pattern, search_round.is_tight, ill_posed
                    )
                    if instance:
                        yield self._search_instance(instance, search_round, ill_posed)

    def _search_instance(
        self, instance: ScalarInstance, search_round: Round, ill_posed: bool
    ) -> Judgement | None:
        sample_count, descent_count = search_round.sample_count, search_round.descent_count
        points = instance.search.generate_candidates(sample_count, descent_count)
        allowance = WORK_PER_SAMPLE * sample_count + WORK_PER_DESCENT * descent_count
        for _ in range(MAX_CANDIDATES):
            self._work_limit = self._work + allowance
            try:
                point = next(points)
            except StopIteration, _InstanceLimitError, LimitExceededError:
                return None
            finally:
                self._work_limit = inf
            with suppress(UndefinedValueError, LimitExceededError):
                if judgement := self._confirm_point(instance, point, ill_posed):
                    return judgement
        return None

    def _confirm_point(
        self, instance: ScalarInstance, point: SamplePoint, ill_posed: bool
    ) -> Judgement | None:
        scalars, tables = instance.evaluate_point(point, self.variables)
        hypotheses = self.ordered_hypotheses if ill_posed else self.statement.hypotheses
        quantified = [substitute_variables(p, scalars) for p in hypotheses if p.op == "forall"]
        prover = ClosedFormulaProver(instance.horizon)
        for values in islice(extend_sequences(tables, quantified, instance.horizon), 2):
            witness = scalars | {v: value.to_term() for v, value in values.items()}
            obligation = build_proof_obligation(self.statement, witness, ill_posed)
            if theorem := prover.prove_formula(obligation):
                self._sequence_values = values
                return Judgement(self.statement, theorem, witness, ill_posed)
        return None
