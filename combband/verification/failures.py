"""Locates the step at which a proof failed, and tests that step numerically."""

import linecache
import traceback
from dataclasses import dataclass, replace
from typing import Literal

from combband.numerics import Report, attack
from combband.prover.script.claims import Claim
from combband.prover.script.proof import StepFailed
from combband.prover.syntax.pretty_printer import create_script_printer

_INTERNAL_MODULES = ("combband.prover.", "combband._utils.", "contextlib", "functools")


@dataclass(frozen=True)
class FailedStep:
    """The step at which a proof stopped. Claims that depend on it have equal instances.

    Attributes
    ----------
    claim
        The id of the claim whose proof has the step.
    file, line, source
        The location of the step, and the text of that line. For the conclusion or a definedness
        condition, it is the claim's declaration.
    kind
        What was to be proved.
    formula
        The step with the script's variable names, or None if the kernel rejected it.
    reason
        The cause, if one is known.
    numerics
        The falsification report of `formula` under the hypotheses in force.
    violation
        The comparison that fails at the counterexample, with the values of its sides.
    """

    claim: str
    file: str
    line: int
    source: str
    kind: Literal["step", "conclusion", "definedness condition"]
    formula: str | None = None
    reason: str | None = None
    numerics: Report | None = None
    violation: str | None = None

    @property
    def verdict(self) -> str:
        """The result: "false" if a counterexample was found, and otherwise "unproved"."""
        return "false" if self.numerics and self.numerics.holds is False else "unproved"

    @property
    def headline(self) -> str:
        """The location, the claim and the verdict, on one line."""
        subject = "a step" if self.kind == "step" else f"the {self.kind}"
        return f"{self.file}:{self.line}: {subject} of {self.claim} is {self.verdict}."

    def list_details(self) -> list[tuple[str, str]]:
        """Return the labelled lines that follow `headline`."""
        details = [("Source", self.source), ("Goal", self.formula), ("Cause", self.reason)]
        report = self.numerics
        if report and report.holds is False:
            details += [("False at", format_assignment(report.worst)), ("There", self.violation)]
        elif report and report.holds:
            advice = "It may be true: add a justification or an intermediate step."
            cases = "1 case" if report.cases == 1 else f"{report.cases} cases"
            details += [("Numerics", f"No counterexample in {cases}. {advice}")]
        elif report:
            details += [("Numerics", "No case met its hypotheses, so it may be true or false.")]
        return [(label, text) for label, text in details if text]


def format_assignment(values: dict[str, str]) -> str:
    """Format `values` as "x = 1, y = 2"."""
    return ", ".join(f"{name} = {value}" for name, value in values.items())


def diagnose_failure(claim: Claim, error: Exception, digits: int, effort: int) -> FailedStep:
    """Return the step that raised `error`, a StepFailed or KernelError, in checking `claim`."""
    step = _locate_step(claim, error)
    if not isinstance(error, StepFailed):
        return replace(step, reason=f"The kernel rejected it: {error}")
    guards = [error.guard] if error.guard else []
    printer = create_script_printer(error.line, *guards)
    formula, report = printer.format_term(error.line.conclusion), attack(error.line, digits, effort)
    violation = report.failed and report.failed.replace(error.line.format_parts()[0], formula, 1)
    reason = error.why.removeprefix(", since ")
    if error.guard:
        reason = f"its justification requires {printer.format_term(error.guard)}"
    return replace(
        step, formula=formula, reason=reason or None, numerics=report, violation=violation
    )


def _locate_step(claim: Claim, error: Exception) -> FailedStep:
    """Return the innermost claim in the traceback of `error`, with its innermost script line."""
    step = _locate_declaration(claim)
    for frame, line in traceback.walk_tb(error.__traceback__):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if not module.startswith(_INTERNAL_MODULES):
            step = FailedStep(step.claim, file, line, _read_line(file, line), "step")
        elif isinstance(owner := frame.f_locals.get("self"), Claim):
            step = _locate_declaration(owner)
            if frame.f_code.co_qualname == "Claim.judgement":
                step = replace(step, kind="definedness condition")
    return step


def _locate_declaration(claim: Claim) -> FailedStep:
    file, line = claim.location
    return FailedStep(claim.id, file, line, _read_line(file, line), "conclusion")


def _read_line(file: str, line: int) -> str:
    return linecache.getline(file, line).strip()
