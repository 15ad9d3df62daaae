"""`find_best_constant`: estimate the constant, prove the claim there, and refute it just beyond."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import islice
from time import monotonic

from flint import fmpq
from sympy import Expr, Integer, Rational, ceiling, floor, oo

from combband.prover.checker import judgements
from combband.prover.checker.api import (
    DeadlineExceededError,
    check_statement,
    use_timeout,
    validate_timeout,
)
from combband.prover.checker.best_constant.closed_forms import generate_closed_forms
from combband.prover.checker.best_constant.result import BestConstant
from combband.prover.checker.best_constant.threshold_search import MAX_CONSTANT, ThresholdSearch
from combband.prover.checker.claim_input import Relation, Syntax, VariableName, build_statement
from combband.prover.checker.evaluator import UndefinedValueError
from combband.prover.checker.verdict import Verdict
from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import INT, REAL, Term, substitute_variables
from combband.prover.syntax.from_sympy import to_term
from combband.prover.tactics.sums.atoms import contains_atom

# The significant digits of the rationals that are tried on each side of the estimate.
_REFUTATION_DIGITS = 10, 7, 4, 2
_PROOF_DIGITS = 2, 4, 7


def find_best_constant(
    claim: Relation,
    constant: VariableName,
    given: Relation | Iterable[Relation] = (),
    integers: VariableName | Iterable[VariableName] = (),
    timeout: float = 30,
    syntax: Syntax = "auto",
) -> BestConstant:
    """Find the least or greatest value of `constant` for which a claim holds.

    Parameters
    ----------
    claim
        As for `check`.
    constant
        The variable to optimise. Whether its least or greatest value is the best is inferred.
    given, integers
        As for `check`. A hypothesis on `constant` alone, such as ``"C > 0"``, limits its range.
    timeout
        Wall-clock limit on all the searches together, in seconds.
    syntax
        As for `check`.

    Returns
    -------
    BestConstant
        The claim is proved at its `value`, a closed form if one is recognised and otherwise a
        nearby rational. `value` is None if no constant was found to work.

    Raises
    ------
    ValueError
        If `constant` is not a scalar variable of the claim, or as for `check`.
    TypeError
        As for `check`.

    Examples
    --------
    >>> find_best_constant("exp(x) <= 1 + x + C*x^2", "C", given=["x <= 1"]).value
    -2 + E
    """
    validate_timeout(timeout)
    statement = build_statement(claim, given, integers, syntax)
    scalars = {v.data: v for v in statement.formula.free if v.sort in (INT, REAL)}
    if str(constant) not in scalars:
        raise ValueError(
            f"constant must be a variable of the claim, one of {', '.join(sorted(scalars))}; "
            f"got {str(constant)[:40]!r}."
        )
    return _Bracket(statement, scalars[str(constant)], timeout).find_constant()


class _Bracket:
    """The best verdicts so far. A level is `sign` times the constant, so less is better."""

    def __init__(self, statement: Statement, constant: Term, timeout: float) -> None:
        self.statement, self.constant, self.timeout = statement, constant, timeout
        self.deadline = monotonic() + timeout
        self.sign = 1
        self.proved_level, self.refuted_level, self.excluded_level = oo, -oo, -oo
        self.proof: Verdict | None = None
        self.refutation: Verdict | None = None

    def find_constant(self) -> BestConstant:
        """Narrow the bracket until it is tight or the time has expired."""
        search = ThresholdSearch(self.statement, self.constant)
        if not contains_atom(self.statement.formula):
            with suppress(DeadlineExceededError, KernelError), use_timeout(self.timeout / 4):
                search.run_search()
        self.sign = search.sign
        if not search.records:
            self._search_without_estimate(Integer(1))
        else:
            level = search.records[-1].level
            estimate = Fraction(int(level.p), int(level.q))
            self._refute_below(estimate, search)
            if estimate < MAX_CONSTANT:
                self._prove_above(estimate)
        lower, upper = (self.sign * self.excluded_level, self.sign * self.proved_level)[
            :: self.sign
        ]
        return BestConstant(
            self.constant.data,
            "least" if self.sign > 0 else "greatest",
            None if self.proof is None else self.sign * self.proved_level,
            lower,
            upper,
            self.proof,
            self.refutation,
        )

    def _get_time_slice(self) -> float:
        return max(min(self.timeout / 5, self.deadline - monotonic()), 1e-3)

    def _build_instance(self, level: Expr) -> Statement:
        """Return the claim at one level. Hypotheses on the constant alone stay in it."""
        values = {self.constant: to_term(self.sign * level)}
        return Statement(
            tuple(substitute_variables(p, values) for p in self.statement.hypotheses),
            substitute_variables(self.statement.conclusion, values),
        )

    def _check_level(self, level: Expr) -> str:
        verdict = check_statement(self._build_instance(level), self._get_time_slice())
        if verdict.status == "proved" and level < self.proved_level:
            self.proved_level, self.proof = level, verdict
        elif verdict.status == "refuted":
            self._record_refutation(level, verdict)
        return verdict.status

    def _record_refutation(self, level: Expr, verdict: Verdict) -> None:
        """Record a counterexample, and prove that it also refutes every lower level."""
        if verdict.judgement is None or level <= self.excluded_level:
            return
        if level > self.refuted_level:
            self.refuted_level, self.refutation = level, verdict
        if self._is_lower_level_refuted(level, dict(verdict.judgement.witness or {})):
            self.excluded_level = level

    def _is_lower_level_refuted(self, level: Expr, witness: dict[Term, Term]) -> bool:
        """Prove that `witness`, a counterexample at `level`, is one at each lower level too."""
        hypotheses, value = self.statement.hypotheses, to_term(self.sign * level)
        premises = [p for p in hypotheses if p.free == {self.constant}]
        premises.append(s.le(*(self.constant, value)[:: self.sign]))
        coupled = [substitute_variables(p, witness) for p in hypotheses if p.free > {self.constant}]
        conclusion = substitute_variables(self.statement.conclusion, witness)
        if coupled:
            statement = Statement(tuple(premises), s.conjunction(*coupled, s.negation(conclusion)))
            return bool(check_statement(statement, self._get_time_slice()))
        # A lower level that worked would imply the refuted instance. This needs no tiny margin.
        instance = substitute_variables(conclusion, {self.constant: value})
        verdict = check_statement(
            Statement((*premises, conclusion), instance), self._get_time_slice()
        )
        return verdict.status in ("proved", "vacuous")

    def _refute_below(self, estimate: Fraction, search: ThresholdSearch) -> None:
        for level in self._generate_rationals(estimate, _REFUTATION_DIGITS, -1):
            instance, judgement = self._build_instance(level), None
            errors = DeadlineExceededError, KernelError, UndefinedValueError
            with suppress(*errors), use_timeout(self._get_time_slice()):
                witness = search.find_witness(fmpq(level.p, level.q))
                judgement = judgements.confirm_counterexample(instance, witness)
            if judgement:
                self._record_refutation(level, Verdict(instance, judgement))
            if self.excluded_level == level:
                return

    def _prove_above(self, estimate: Fraction) -> None:
        if self.constant.sort == REAL:
            for level in islice(generate_closed_forms(estimate), 2):
                self._check_level(level)
                if self.proof is not None:
                    return
        # A level with less slack is harder to prove, so stop at the first failure.
        for level in self._generate_rationals(estimate, _PROOF_DIGITS, 1):
            if level < self.proved_level and self._check_level(level) != "proved":
                break
        if self.proof is None:
            self._search_without_estimate(ceiling(Rational(estimate)))

    def _generate_rationals(
        self, estimate: Fraction, digit_counts: Iterable[int], side: int
    ) -> Iterator[Expr]:
        """Yield decimals strictly on one side of `estimate`, or the integer next to it."""
        if self.constant.sort == INT:
            yield floor(Rational(estimate)) + (side > 0)
            return
        magnitude = Rational(f"1e{f'{float(estimate):e}'.partition('e')[2]}")
        for digit_count in digit_counts:
            unit = (magnitude if abs(estimate) > 1e-12 else 1) / Integer(10) ** (digit_count - 1)
            yield side * unit * ceiling(side * Rational(estimate) / unit + Rational(1, 100))

    def _search_without_estimate(self, level: Expr) -> None:
        """Descend the Stern-Brocot tree with `check` alone, so that simple constants come first."""
        if self.refutation is None and (status := self._check_level(level)) != "unknown":
            self._infer_sign(level, status)
        if self.refutation is None and check_statement(self.statement, self._get_time_slice()):
            return  # every value works
        undecided = self.refuted_level
        while monotonic() < self.deadline:
            low, high = max(self.refuted_level, undecided), self.proved_level
            level = _find_simplest_between(low, high, level)
            if abs(level) > MAX_CONSTANT or level.q > (1 if self.constant.sort == INT else 100):
                return
            self._check_level(level)
            if self.proved_level != level:
                undecided = level

    def _infer_sign(self, level: Expr, status: str) -> None:
        """Reverse the direction if the claim, decided at `level`, only changes status for that."""
        is_proved = status == "proved"
        for probe in level * 1000, level / 1000:
            verdict = check_statement(self._build_instance(probe), self._get_time_slice())
            if verdict.status == ("refuted" if is_proved else "proved"):
                if (probe > level) == is_proved and self.sign > 0:
                    self.sign, self.proof, self.refutation = -1, None, None
                    self.proved_level, self.refuted_level, self.excluded_level = oo, -oo, -oo
                    self._check_level(-level)
                return


def _find_simplest_between(low: Expr, high: Expr, default: Expr) -> Expr:
    """Return a rational with the least denominator in (low, high); unbounded, it doubles."""
    if low == -oo and high == oo:
        return default
    if high == oo:
        return floor(low) + max(floor(abs(low)), 1)
    if low == -oo:
        return ceiling(high) - max(floor(abs(high)), 1)
    if low < (middle := floor((low + high + 1) / 2)) < high:
        return middle
    integer = floor(low)
    if integer + 1 < high:
        return integer + 1
    return integer + 1 / _find_simplest_between(
        1 / (high - integer), 1 / (low - integer) if low > integer else oo, default
    )
