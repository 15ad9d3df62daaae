"""The state that the searches for a verdict share, whatever the kind of claim."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from combband.prover.checker import judgements
from combband.prover.checker.claim_input import flatten_conjunctions
from combband.prover.checker.verdict import Verdict
from combband.prover.derived_rules import TRUTH
from combband.prover.kernel import constructors as s
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_head_definition, unfold_definition
from combband.prover.search import Effort


class CheckSession(ABC):
    """The state of the search for one statement, which remains readable after a timeout."""

    def __init__(self, statement: Statement) -> None:
        self.statement, self.variables = statement, statement.create_printer().variables
        self.main_theorem: Theorem | None = None
        self.warnings: list[str] = []
        self.ordered_hypotheses: list[Term] = []  # each is defined under the preceding ones
        self._definedness_proofs: list[Theorem] = []

    @property
    @abstractmethod
    def has_feasible_point(self) -> bool:
        """Whether a point has been found that satisfies the hypotheses."""

    @abstractmethod
    def decide_statement(self, refill: Callable[[], float]) -> Judgement | None:
        """Return the kernel's judgement on the statement, or None if both searches fail.

        `refill` is the function that replenishes the current budget, and checks the deadline.
        """

    @abstractmethod
    def prove_condition(self, condition: Term, effort: Effort) -> Theorem | None:
        """Prove a definedness condition from `ordered_hypotheses`."""

    @abstractmethod
    def build_verdict(self, judgement: Judgement | None, notes: tuple[str, ...]) -> Verdict:
        """Return the verdict for `judgement`, which is None if the status is unknown."""

    def build_universal_judgement(self, theorem: Theorem, vacuous: bool = False) -> Judgement:
        """Return the judgement "proved", or "vacuous" if `theorem` is a contradiction."""
        self.main_theorem = theorem
        values = (
            [*self._definedness_proofs[: len(self.ordered_hypotheses)], TRUTH]
            if vacuous
            else self._definedness_proofs
        )
        return judgements.build_universal_judgement(self.statement, values, theorem, vacuous)

    def prove_statement_defined(self, effort: Effort) -> bool:
        """Order the hypotheses so that each is defined, and prove the conclusion defined."""
        conclusion = self.statement.conclusion
        while pending := [p for p in self.statement.hypotheses if p not in self.ordered_hypotheses]:
            outcomes = ((p, self._prove_defined(p, effort)) for p in pending)
            p, theorem = next((pair for pair in outcomes if pair[1]), (conclusion, None))
            if theorem is None:
                return False
            self.ordered_hypotheses.append(p)
            self._definedness_proofs.append(theorem)
            rest = (q for q in pending if q is not p)
            self.statement = Statement((*self.ordered_hypotheses, *rest), conclusion)
        if theorem := self._prove_defined(conclusion, effort):
            self._definedness_proofs.append(theorem)
        return theorem is not None

    def _prove_defined(self, p: Term, effort: Effort) -> Theorem | None:
        condition = build_definedness_condition(p)
        return TRUTH if condition is s.TRUE else self.prove_condition(condition, effort)


def conjoin_definedness_conditions(*formulas: Term) -> Term:
    """Return the definedness conditions of `formulas` as a flat conjunction, innermost first."""
    conditions = flatten_conjunctions(*map(build_definedness_condition, formulas))
    while any(map(get_head_definition, conditions)):  # the domain of a function such as asin
        conditions = flatten_conjunctions(
            *(unfold_definition(p) if get_head_definition(p) else p for p in conditions)
        )
    return s.conjunction(*(p for p in conditions if p is not s.TRUE))
