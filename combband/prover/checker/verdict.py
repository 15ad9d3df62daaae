"""The result type of `check`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flint import arb, fmpq

from combband.prover.checker.evaluator import (
    PRECISION,
    Assignment,
    UndefinedValueError,
    compute_margin,
    evaluate_term,
    is_satisfied,
)
from combband.prover.checker.exact_values import (
    ExactValue,
    format_value,
    to_exact_value,
    to_json_value,
)
from combband.prover.checker.explanation import explain_proof
from combband.prover.checker.point_sampler import SamplePoint, list_subterms
from combband.prover.checker.sequences.expansion import Expander
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.precision import use_precision
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    INT,
    REAL,
    RELATIONS,
    Term,
    is_locally_closed,
    substitute_variables,
)
from combband.prover.syntax.certificate_writer import serialise_certificate
from combband.prover.tactics.sums.atoms import contains_atom

if TYPE_CHECKING:
    from combband.prover.checker.sequences.witnesses import SequenceValue
    from combband.prover.tactics.sums.context import Description

DIGITS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The result of `check` for one claim. It is truthy only if the claim is proved.

    Attributes
    ----------
    status : str
        One of "proved", "refuted", "undefined", "vacuous" and "unknown".
    statement : str
        The conclusion, as the kernel prints it.
    hypotheses : list of str
        The integer declarations and the hypotheses, as the kernel prints them.
    certificate : dict or None
        JSON data for `replay`; None if the status is "unknown".
    counterexample : dict or None
        If refuted or undefined, an exact value for each variable. A sequence has the list of its
        entries from index 1, with a list for each row if it has two indices.
    tails : dict
        For each sequence of the counterexample that does not go on repeating its last listed
        entry, the later entries as a formula in the index i.
    sides : tuple of str or None
        If refuted, the two sides of the false comparison at the counterexample.
    subterm : str or None
        If undefined, the innermost subterm that is undefined at the counterexample.
    least_slack : tuple or None
        If unknown, the minimum slack among the feasible points tried, and the point attaining it.
    notes : tuple of str
        Why the status is "unknown", and warnings, such as of a likely typing error.
    """

    claim: Statement
    judgement: Judgement | None = None
    main_theorem: Theorem | None = None  # the proof without its definedness conditions
    least_slack_point: SamplePoint | None = None
    notes: tuple[str, ...] = ()
    sequence_values: Mapping[Term, SequenceValue] = field(default_factory=dict)  # in the witness
    descriptions: Mapping[Theorem, Description] = field(default_factory=dict)  # of proof steps

    @property
    def status(self) -> str:
        """One of "proved", "refuted", "undefined", "vacuous" and "unknown"."""
        return self.judgement.status if self.judgement else "unknown"

    @property
    def statement(self) -> str:
        """The conclusion, as the kernel prints it."""
        return self.claim.format_parts()[0]

    @property
    def hypotheses(self) -> list[str]:
        """The integer declarations and the hypotheses, as the kernel prints them."""
        return self.claim.format_parts()[1]

    @cached_property
    def certificate(self) -> dict[str, Any] | None:
        """JSON data, from which `replay` reaches the same verdict with the kernel alone."""
        return serialise_certificate(self.judgement) if self.judgement else None

    @property
    def counterexample(self) -> dict[str, ExactValue] | None:
        """A point where the claim is false or undefined: fractions, or text such as "sqrt(2)"."""
        if self._witness is None:
            return None
        values: dict[str, ExactValue] = {}
        for x in self.claim.create_printer().variables:
            if x in self.sequence_values:
                values |= self.sequence_values[x].list_entries(x.data)
            else:
                values[x.data] = to_exact_value(self._witness[x])
        return values

    @property
    def tails(self) -> dict[str, str]:
        """Formulas in i for the entries past those in `counterexample`, unless they repeat."""
        tails = {x.data: value.format_tail() for x, value in self.sequence_values.items()}
        return {name: tail for name, tail in tails.items() if tail}

    @cached_property
    def sides(self) -> tuple[str, str] | None:
        """Both sides of the false comparison, with enough digits to distinguish them."""
        if self.status != "refuted":
            return None
        with use_precision(PRECISION), suppress(UndefinedValueError):
            assignment = self._evaluate_witness()
            p = self._expand_at_witness(self.claim.conclusion)
            while p.op not in RELATIONS:
                p = next(q for q in p.args if p.op != "and" or not is_satisfied(q, assignment))
            a, b = (evaluate_term(side, assignment) for side in p.args)
            if all(isinstance(side, fmpq) and side.height_bits() <= 24 for side in (a, b)):
                return str(a), str(b)
            sufficient_digits = (
                n for n in range(DIGITS, 70, 4) if _format_decimal(a, n) != _format_decimal(b, n)
            )
            digits = next(sufficient_digits, DIGITS)
            return _format_decimal(a, digits), _format_decimal(b, digits)
        return None

    @cached_property
    def subterm(self) -> str | None:
        """The innermost subterm that is undefined at the counterexample."""
        if self.status != "undefined":
            return None
        with use_precision(PRECISION):
            for term in list_subterms(*self.claim.hypotheses, self.claim.conclusion):
                with suppress(UndefinedValueError):
                    if term.sort not in (INT, REAL) or not is_locally_closed(term):
                        continue
                    condition = self._expand_at_witness(build_definedness_condition(term))
                    if not is_satisfied(condition, self._evaluate_witness()):
                        return self.claim.create_printer().format_term(term)
        return None

    @cached_property
    def least_slack(self) -> tuple[str, dict[str, str]] | None:
        """If the status is "unknown", the minimum slack at the points tried, and that point."""
        if self.least_slack_point is None:
            return None
        with use_precision(PRECISION):
            assignment = self.least_slack_point.numbers
            slack = compute_margin(self.claim.conclusion, assignment, relative=False)
            variables = self.claim.create_printer().variables
            return _format_decimal(slack, 3), {
                x.data: _format_decimal(assignment[x], 18) for x in variables
            }

    def explain(self) -> str:
        """Describe the verdict and the main steps of its proof.

        Returns
        -------
        str
            `str(self)`, followed for a proved or vacuous claim by the case splits, derivatives and
            lemmas of the proof. Algebraic steps are omitted.
        """
        theorem = self.main_theorem
        steps = explain_proof(theorem, self.claim, self.descriptions) if theorem else []
        return "\n  ".join([f"{self}\nproof", *steps]) if steps else str(self)

    def to_json(self) -> dict[str, Any]:
        """Return the fields that `combband check --json` prints.

        Returns
        -------
        dict
            JSON-serialisable values of every documented attribute except `certificate`.
        """
        point, slack = self.counterexample, self.least_slack
        return {
            "status": self.status,
            "statement": self.statement,
            "hypotheses": self.hypotheses,
            "counterexample": point and {name: to_json_value(a) for name, a in point.items()},
            "tails": self.tails,
            "sides": self.sides,
            "subterm": self.subterm,
            "least_slack": slack and {"value": slack[0], "at": slack[1]},
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        given = [f"given {', '.join(self.hypotheses)}"] * bool(self.hypotheses)
        return "\n  ".join([f"{self.status}: {self.statement}", *given, *self._format_findings()])

    __repr__ = __str__

    def __bool__(self) -> bool:
        """Return True only if proved, so that `assert check(...)` cannot pass by accident."""
        return self.status == "proved"

    def _repr_latex_(self) -> str:
        from combband.prover.syntax.latex_printer import format_statement_latex

        findings = "".join(
            rf" \\ \text{{{_escape_latex(line)}}}" for line in self._format_findings()
        )
        heading = rf"\textbf{{{self.status}:}}\quad {format_statement_latex(self.claim)}"
        return rf"$\displaystyle \begin{{array}}{{l}} {heading}{findings} \end{{array}}$"

    @property
    def _witness(self) -> dict[Term, Term] | None:
        witness = self.judgement.witness if self.judgement else None
        return None if witness is None else dict(witness)

    def _evaluate_witness(self) -> Assignment:
        witness = self._witness or {}
        return {x: evaluate_term(a, {}) for x, a in witness.items() if x.sort in (INT, REAL)}

    def _expand_at_witness(self, term: Term) -> Term:
        if not contains_atom(term):
            return term
        return Expander().expand_term(substitute_variables(term, self._witness or {}))

    def _format_findings(self) -> list[str]:
        point_text, lines = _format_point(self.counterexample or {}), []
        if self.status == "refuted":
            sides = ": the sides are {} and {}".format(*self.sides) if self.sides else ""
            lines.append(f"It fails{point_text}{sides}.")
        elif self.status == "undefined":
            lines.append(f"{self.subterm or 'A term'} is undefined{point_text}.")
        elif self.status == "vacuous":
            lines.append("The hypotheses contradict each other.")
        elif self.least_slack:
            lines.append(
                f"The least slack seen was {self.least_slack[0]}"
                f"{_format_point(self.least_slack[1])}."
            )
        for x, value in self.sequence_values.items():
            if tail := value.format_tail():
                lines.append(f"For i > {max(value.entries)[0]}, {x.data}[i] = {tail}.")
        if any("[" in name for name in self.counterexample or ()):
            lines.append("A hypothesis with a free index constrains the entries from index 1 only.")
        return [*self.notes, *lines]


def _format_point(point: dict[str, Any]) -> str:
    return (
        " at " + ", ".join(f"{name} = {format_value(a)}" for name, a in point.items())
        if point
        else ""
    )


def _format_decimal(a: Any, digits: int) -> str:
    if arb(a).contains(0):
        return "0"
    mantissa, e, exponent = arb(a).mid().str(digits, radius=False).partition("e")
    return str((mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + e + exponent)


def _escape_latex(text: str) -> str:
    return text.replace("_", r"}\_\text{")
