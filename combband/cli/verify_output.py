"""The table that `combband verify` prints, and the notes under it."""

from collections import Counter
from collections.abc import Iterable
from itertools import groupby

from rich import box
from rich.console import Console, Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from combband.prover.kernel.bundled_facts import is_bundled
from combband.prover.kernel.judgement import format_fact
from combband.prover.script.claims import Claim
from combband.prover.syntax.pretty_printer import create_script_printer, format_compact_conclusion
from combband.verification.failures import format_assignment
from combband.verification.legend import describe_statuses, describe_symbols
from combband.verification.runner import (
    ClaimResult,
    compute_gains,
    format_number,
    group_by_failed_step,
)

_COLOURS = {"proved": "green", "cited": "yellow", "refuted": "magenta"}


def print_summary(results: list[ClaimResult], show_all: bool) -> None:
    """Print the table and its notes; with `show_all`, include supporting claims."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    visible_results = [r for r in results if show_all or not r.is_supporting or not r.passed]
    use_kernel_notation = show_all or console.options.ascii_only
    console.print(_build_table(visible_results, use_kernel_notation))
    for title, notes in [
        ("Key", _format_key(visible_results)),
        (
            "Hypotheses and definitions",
            _format_contexts(visible_results)
            if show_all
            else _format_grouped_contexts(visible_results),
        ),
        ("Sharper bounds", _format_gains(results)),
        ("Refuted", _format_refutations(results, use_kernel_notation)),
        ("Assumed", _format_assumptions(results)),
        ("Failed", _format_failures(results)),
    ]:
        for index, note in enumerate(notes):
            if index == 0:
                console.print(f"\n{title}", style="bold")
            for line in note.splitlines():  # a wrapped line keeps its indentation
                text = line.lstrip(" ")
                console.print(Padding.indent(Text(text), 2 + len(line) - len(text)))
    status_counts = ", ".join(
        f"{n} {status}" for status, n in Counter(r.status for r in results).items()
    )
    hidden_note = (
        f" ({n} supporting claims not shown; see --all)"
        if (n := len(results) - len(visible_results))
        else ""
    )
    case_count = sum(result.numerics.cases for result in visible_results)
    console.print(
        f"\n{status_counts}{hidden_note}. {case_count:,} numerical cases for the claims shown."
    )
    for warning in _list_warnings(visible_results):
        console.print(warning, style="bold yellow")


def _format_key(results: list[ClaimResult]) -> Iterable[str]:
    """Yield the definitions of the table's marker, statuses, columns and symbols."""
    entries = {"*": "a main theorem"} if any(r.is_main_theorem for r in results) else {}
    entries |= describe_statuses(results)
    entries["least slack"] = (
        "the minimum of (right - left)/max(|left|, |right|) in the numerical cases; 0 is tight"
    )
    entries["left/right"] = "the maximum ratio of the two sides in those cases; 1 is tight"
    if not all(r.numerics.cases and r.satisfiable for r in results):
        entries["no case"] = "the numerics found no values that meet the hypotheses"
    yield from (f"{term:<13}{meaning}" for term, meaning in entries.items())
    if symbols := describe_symbols(results):
        yield "Symbols (--all prints every hypothesis and definition)"
        width = max(map(len, symbols)) + 2
        yield from (f"  {name:<{width}}{meaning}" for name, meaning in symbols.items())


def _list_warnings(results: list[ClaimResult]) -> Iterable[str]:
    if ids := [r.claim.id for r in results if not r.satisfiable]:
        yield (
            f"No values met the hypotheses of {', '.join(ids)}. "
            "Contradictory hypotheses prove anything."
        )
    if ids := [r.claim.id for r in results if r.status == "proved" and r.unbundled_assumptions]:
        yield (
            f"Facts that no release has bundled are assumed by {', '.join(ids)}. "
            "A false fact proves anything."
        )


def _format_conclusion(result: ClaimResult, use_kernel_notation: bool) -> str:
    statement = result.claim.statement
    return (
        statement.format_parts()[0]
        if use_kernel_notation
        else format_compact_conclusion(statement, result.is_bundled)
    )


def _list_context(claim: Claim) -> list[str]:
    _, hypotheses, definitions = claim.statement.format_parts(
        create_script_printer(claim.statement)
    )
    return [*(f"given {line}" for line in hypotheses), *(f"where {line}" for line in definitions)]


def _format_statements(results: list[ClaimResult], use_kernel_notation: bool) -> dict[str, Text]:
    """Return each row's statement cell by id: the conclusion, with its warnings."""
    claims_by_text: dict[str, list[ClaimResult]] = {}
    for result in results:
        claims_by_text.setdefault(_format_conclusion(result, use_kernel_notation), []).append(
            result
        )
    cells = {}
    for text, group in claims_by_text.items():
        for result in group:
            cell = cells[result.claim.id] = Text(text)
            if not result.satisfiable:
                cell.append("  (no values met the hypotheses)", "yellow")
            if result.status == "proved" and result.unbundled_assumptions:
                cell.append("  (assumes facts that no release has bundled)", "yellow")
            if len(group) > 1:  # distinguish equal conclusions by hypotheses and definitions
                shared = set.intersection(*(set(_list_context(r.claim)) for r in group))
                for line in _list_context(result.claim):
                    cell.append("" if line in shared else f"\n  {line}")
    return cells


def _format_description(claim: Claim) -> Iterable[Padding]:
    """Yield the first paragraph of the claim's summary, indented, unless it is empty."""
    if text := " ".join(claim.summary.partition("\n\n")[0].split()):
        yield Padding.indent(Text(text, "dim not bold"), 2)


def _build_table(results: list[ClaimResult], use_kernel_notation: bool) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("step", no_wrap=True)
    table.add_column("statement", overflow="fold")
    table.add_column("status", no_wrap=True)
    table.add_column("least slack", justify="right", no_wrap=True)
    table.add_column("left/right", justify="right", no_wrap=True)
    statements = _format_statements(results, use_kernel_notation)
    for _, family in groupby(results, key=lambda result: result.claim.id.partition(".")[0]):
        for result in (rows := list(family)):
            id, slack = result.claim.id, result.numerics.least_slack
            has_cases = result.numerics.cases and result.satisfiable
            table.add_row(
                Text(f"{id} *" if result.is_main_theorem else id),
                Group(statements[id], *_format_description(result.claim)),
                Text(result.status, _COLOURS[result.status] if result.passed else "bold red"),
                format_number(slack) if has_cases else "no case",
                format_number(result.numerics.greatest_ratio) if has_cases else "",
                style="bold" if result.is_main_theorem else None,
                end_section=len(rows) > 1 and result is rows[-1],
            )
    return table


def _format_contexts(results: list[ClaimResult]) -> Iterable[str]:
    for result in results:
        _, hypotheses, definitions = result.claim.statement.format_parts()
        yield "\n  ".join([result.claim.id, *hypotheses, *definitions])


def _format_grouped_contexts(results: list[ClaimResult]) -> Iterable[str]:
    """Yield the hypotheses and definitions of users' claims, grouped by the claims sharing them."""
    ids_by_line: dict[str, list[str]] = {}
    for result in results:
        for line in [] if result.is_bundled else dict.fromkeys(_list_context(result.claim)):
            ids_by_line.setdefault(line, []).append(result.claim.id)
    lines_by_ids: dict[str, list[str]] = {}
    for line, ids in ids_by_line.items():
        lines_by_ids.setdefault(", ".join(ids), []).append(line)
    return ("\n  ".join([ids, *lines]) for ids, lines in lines_by_ids.items())


def _format_gains(results: list[ClaimResult]) -> Iterable[str]:
    for index, gain in enumerate(compute_gains(results)):
        if index == 0:
            yield f"The factor gained at (d, m) = {', '.join(gain.factors)}"
        factors = "".join(f"{factor:7.2f}" for factor in gain.factors.values())
        yield f"{gain.id:<23} over {gain.original}{factors}"


def _format_refutations(results: list[ClaimResult], use_kernel_notation: bool) -> Iterable[str]:
    results_by_claim = {result.claim: result for result in results}
    for result in results:
        if result.status == "refuted":
            fields, repair = result.to_json(), result.claim.repair
            left, right = (format_number(side, 8) for side in fields["sides"])
            yield f"{fields['id']} is false at {format_assignment(fields['counterexample'])}."
            yield f"  Its sides there are {left} and {right}. {result.claim.summary}"
            if repair and repair in results_by_claim:
                text = _format_conclusion(results_by_claim[repair], use_kernel_notation)
                yield f"  Repair, {repair.id}: {text}"


def _format_assumptions(results: list[ClaimResult]) -> Iterable[str]:
    judged_claims = [result.claim for result in results if result.has_judgement]
    requested_claims = [r.claim for r in results if r.has_judgement and not r.is_supporting]
    used = {lemma for claim in judged_claims for lemma in claim.dependencies}
    ids = {(claim.source, claim.statement.formula): f" ({claim.id})" for claim in judged_claims}
    # The kernel tracks assumptions, so a fact is listed even if no script declared it as a claim.
    facts = {fact for claim in judged_claims for fact in claim.judgement.proof.assumes}
    for fact in sorted(facts, key=lambda fact: (fact[0], fact[1].key)):
        dependent_ids = [
            claim.id
            for claim in requested_claims
            if (claim not in used or "." not in claim.id) and fact in claim.judgement.proof.assumes
        ]
        yield f"{fact[0]}{ids.get(fact, '')}, by {', '.join(dependent_ids) or 'a lemma'}"
        if not is_bundled(fact[1]):
            yield f"  Not bundled with any release. {format_fact(*fact)}"


def _format_failures(results: list[ClaimResult]) -> Iterable[str]:
    """Yield each failed step once, with the claims that depend on it; then the other failures."""
    for step, ids in group_by_failed_step(results).items():
        details = step.list_details()
        if dependent_ids := [id for id in ids if id != step.claim]:
            details.append(("Needed by", ", ".join(dependent_ids)))
        yield "\n".join([step.headline, *(f"  {label + ':':<11}{text}" for label, text in details)])
    for result in results:
        id, numerics = result.claim.id, result.numerics
        location = ":".join(map(str, result.claim.location))
        if result.status == "vacuous":
            yield f"{location}: the hypotheses of {id} contradict each other."
        is_reported = result.failed_step and result.failed_step.numerics == numerics
        if not result.passed and numerics.holds is False and not is_reported:
            values = format_assignment(numerics.worst)
            yield f"{location}: the claim {id} is false at {values}: {numerics.failed}"
