"""Checking the lemmas of a document, without refuting one for a hypothesis that was missed."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from combband.prover.checker.api import check
from combband.prover.checker.claim_input import parse_statement
from combband.prover.checker.verdict import Verdict
from combband.prover.kernel.terms import REAL
from combband.prover.syntax.statement_builder import ParsedStatement
from combband.prover.syntax.syntax_tree import ParseError
from combband.verification.appendix.descriptions import PhrasingError
from combband.verification.appendix.document import Lemma
from combband.verification.appendix.math_text import iterate_formulas
from combband.verification.appendix.phrasing import LemmaPart, read_lemma_parts
from combband.verification.appendix.source import Location

MAX_STATEMENT_LENGTH = 10_000
LINK_TIMEOUT_RATIO = 0.2  # a link is only information, so it gets this share of the timeout
STATUSES = ("refuted", "undefined", "vacuous", "skipped", "unknown", "proved")  # worst first
_FAILURES = ("refuted", "undefined")
_COUNT_LETTERS = frozenset("dkmnKNT")  # papers often leave it unsaid that these are integers
_NATURALS_PATTERN = re.compile(r"(\\mathbb\s*(?:\{\s*N\s*\}|N))(?!\s*\}*\s*[_^])")
_HALF_LINE_PATTERN = re.compile(
    r"(\\mathbb\s*(?:\{\s*R\s*\}|R)\s*\}*\s*[_^])\s*(?:\+|\{\s*\+\s*\})"
)


class Outcome(NamedTuple):
    """The verdict on one formula, or else the reason that it was skipped."""

    verdict: Verdict | None
    reason: str | None = None

    @property
    def status(self) -> str:
        """The verdict's status, or "skipped"."""
        return "skipped" if self.verdict is None else self.verdict.status

    def to_json(self) -> dict[str, Any]:
        """Return the fields of the verdict, with `status` and `reason`."""
        fields = {} if self.verdict is None else self.verdict.to_json()
        return {"status": self.status, "reason": self.reason} | fields


@dataclass(frozen=True)
class LemmaResult:
    """The outcome of each conclusion of a lemma, and of each link of its proof."""

    lemma: Lemma
    parts: list[Outcome]
    links: list[tuple[str, Location, Outcome]]

    @property
    def outcome(self) -> Outcome:
        """The first conclusion with the worst status."""
        return min(self.parts, key=lambda part: STATUSES.index(part.status))

    def to_json(self) -> dict[str, Any]:
        """Return the object that `combband verify --json` prints for this lemma."""
        return {
            "id": self.lemma.id,
            "kind": self.lemma.kind,
            **self.lemma.location._asdict(),
            **self.outcome.to_json(),
            "parts": [part.to_json() for part in self.parts],
            "links": [
                {"latex": text, **location._asdict(), **outcome.to_json()}
                for text, location, outcome in self.links
            ],
        }


def _format_reason(error: ValueError) -> str:
    if isinstance(error, ParseError):
        return f"In {error.text[:120]}{'...' * (len(error.text) > 120)}: {error.problem}"
    return str(error)


def _read_parts(lemma: Lemma) -> list[LemmaPart]:
    """Return the conclusions of `lemma`, from its text and its structured comments."""
    directives: dict[str, list[str]] = {"given": [], "claim": [], "skip": []}
    for directive in lemma.directives:
        keyword, _, rest = directive.strip().partition(" ")
        if (keyword := keyword.rstrip(":")) not in directives:
            raise PhrasingError(
                f"A combband comment starts with given, claim or skip, not {keyword!r}."
            )
        directives[keyword] += [a.strip() for a in re.split(r"(?<!\\);", rest)]
    if directives["skip"]:
        raise PhrasingError(f"A comment skips it. {'; '.join(directives['skip'])}".strip())
    if len(lemma.text) > MAX_STATEMENT_LENGTH:
        raise PhrasingError(f"A statement may have at most {MAX_STATEMENT_LENGTH} characters.")
    given = [text for text in directives["given"] if text]
    try:
        parts = read_lemma_parts(lemma.text)
        for part in parts if lemma.directives else ():
            parse_statement("0 = 0", [*part.given, *given], (), "latex")
    except ValueError:
        displays = [a.text for _, a in iterate_formulas(lemma.text) if a.is_display]
        if not directives["claim"] and not (directives["given"] and len(displays) == 1):
            raise
        # The comment vouches that its hypotheses are all there are.
        return [LemmaPart(claim, given, []) for claim in directives["claim"] or displays]
    if directives["claim"]:
        parts = [parts[0]._replace(claim=claim) for claim in directives["claim"]]
    return [part._replace(given=[*part.given, *given]) for part in parts]


def _list_length_conditions(parsed: ParsedStatement) -> list[str]:
    """Return T >= 1 for each length T that no hypothesis bounds from below."""
    comparisons = [p for p in parsed.statement.hypotheses if p.op in ("le", "lt", "eq")]
    bounded = {
        v.data
        for p in comparisons
        for v in p.args[1].free
        if v.sort != REAL and p.args[1].height == 0
    }
    return [rf"{name} \ge 1" for name in sorted(parsed.limit_names - bounded) if len(name) == 1]


def _select_relevant(part: LemmaPart, candidates: Sequence[str], names: set[str]) -> Iterator[str]:
    """Yield the `candidates` that can be hypotheses of `part`, and that mention one of `names`."""
    for text in dict.fromkeys(candidates):
        with suppress(ValueError):
            parse_statement(part.claim, [*part.given, text], (), "latex")
            if parse_statement("0 = 0", [text], (), "latex").declared_names & names:
                yield text


def _recheck_failure(part: LemmaPart, verdict: Verdict, timeout: float) -> Outcome:
    """Return `verdict` only if it survives the hypotheses that the author may have meant."""
    parsed = parse_statement(part.claim, part.given, (), "latex")
    variables = parsed.statement.formula.free
    names = {v.data for v in variables}
    if undeclared := sorted(names - parsed.declared_names - parsed.limit_names):
        return Outcome(
            None,
            f"It does not hold for all {', '.join(undeclared)}, "
            "whose range the statement does not give.",
        )
    if parsed.doubts:
        return Outcome(None, f"It fails as it was read. {' '.join(parsed.doubts)}")
    integers = sorted(
        {v.data for v in variables if v.sort == REAL} & _COUNT_LETTERS - parsed.real_names
    )
    extra = list(_select_relevant(part, part.possible_given, names))
    if not integers and not extra:
        return Outcome(verdict)
    stronger = check(part.claim, [*part.given, *extra], integers, timeout, "latex")
    if stronger.status == "vacuous":  # so they were not meant
        return Outcome(verdict)
    if stronger.status in _FAILURES:
        return Outcome(stronger)
    meant = ", ".join([*extra, *(f"{name} is an integer" for name in integers)])
    return Outcome(None, f"It fails as stated, but is {stronger.status} if also {meant}.")


def _check_part(part: LemmaPart, timeout: float) -> Outcome:
    try:
        lengths = _list_length_conditions(parse_statement(part.claim, part.given, (), "latex"))
        part = part._replace(given=[*part.given, *lengths])
        verdict = check(part.claim, part.given, (), timeout, "latex")
        # Authors differ on whether 0 is in N or R_+, so a failure at 0 alone does not count.
        claim, *given = (
            _HALF_LINE_PATTERN.sub(r"\1{++}", _NATURALS_PATTERN.sub(r"\1_{>0}", text))
            for text in [part.claim, *part.given]
        )
        if verdict.status in _FAILURES and (claim, given) != (part.claim, part.given):
            part = part._replace(claim=claim, given=given)
            verdict = check(claim, given, (), timeout, "latex")
        if verdict.status in _FAILURES:
            return _recheck_failure(part, verdict, timeout)
    except ValueError as error:
        return Outcome(None, _format_reason(error))
    return Outcome(verdict)


def verify_lemma(lemma: Lemma, timeout: float) -> LemmaResult:
    """Check `lemma` and the links of its proof, with `timeout` seconds for each search."""
    try:
        parts = _read_parts(lemma)
    except ValueError as error:
        return LemmaResult(lemma, [Outcome(None, _format_reason(error))], [])
    outcomes = [
        _check_part(
            part._replace(possible_given=[*part.possible_given, *lemma.standing_assumptions]),
            timeout,
        )
        for part in parts
    ]
    common = [text for text in parts[0].given if all(text in part.given for part in parts)]
    links = [
        (text, location, _check_part(LemmaPart(text, common, []), timeout * LINK_TIMEOUT_RATIO))
        for text, location in lemma.links
    ]
    return LemmaResult(lemma, outcomes, links)
