"""`combband verify FILE.tex`: check the lemmas of LaTeX documents."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent

import typer

from combband._utils.signals import write_uninterrupted
from combband.prover.checker.api import validate_timeout
from combband.verification.appendix import report
from combband.verification.appendix.document import find_lemmas
from combband.verification.appendix.runner import LemmaResult, verify_lemma
from combband.verification.appendix.source import load_source


def verify_documents(
    paths: Sequence[Path],
    timeout: float,
    html: Path | None,
    certificates: Path | None,
    as_json: bool,
) -> int:
    """Check and report each lemma of the documents at `paths`, and return the exit status."""
    validate_timeout(timeout)
    sources = list(map(load_source, paths))
    warnings = [warning for source in sources for warning in source.warnings]
    for warning in warnings:
        typer.echo(f"combband: warning: {_remove_control_characters(warning)}", err=True)
    results = []
    for lemma in [lemma for source in sources for lemma in find_lemmas(source)]:
        results.append(result := verify_lemma(lemma, timeout))
        if not as_json:
            typer.echo(_remove_control_characters("\n".join(_format_result(result))))
    if certificates:
        _write_certificates(results, certificates)
    if html:
        write_uninterrupted(html, report.render_appendix_report(results, warnings).encode())
    if as_json:
        claims, counts = [result.to_json() for result in results], report.count_statuses(results)
        typer.echo(json.dumps({"claims": claims, "counts": counts, "warnings": warnings}))
    else:
        typer.echo(report.format_summary(results))
    return report.get_exit_status(results)


def _remove_control_characters(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _format_result(result: LemmaResult) -> Iterator[str]:
    lemma = result.lemma
    yield lemma.id if lemma.id == str(lemma.location) else f"{lemma.id} ({lemma.location})"
    for verdict, reason in result.parts:
        yield indent(f"skipped: {reason}" if verdict is None else str(verdict), "  ")
    for text, location, (verdict, reason) in result.links:
        if verdict is None:
            yield f"  link at line {location.line}, skipped: {reason}"
        elif verdict.counterexample:
            point = ", ".join(f"{name} = {a}" for name, a in verdict.counterexample.items())
            yield f"  link at line {location.line}, {verdict.status} at {point}: {text}"
        else:
            yield f"  link at line {location.line}, {verdict.status}: {text}"


def _write_certificates(results: Sequence[LemmaResult], output_directory: Path) -> None:
    """Write a file for each verdict. A label is user text, so only its safe characters are kept."""
    used_names: set[str] = set()
    for result in results:
        for verdict, _ in result.parts:
            if verdict is not None and verdict.certificate:
                name = stem = re.sub(r"[^A-Za-z0-9_-]", "-", result.lemma.id)[-100:]
                if name.lower() in used_names:
                    name = f"{stem}.{len(used_names)}"
                used_names.add(name.lower())
                text = json.dumps(verdict.certificate, separators=(",", ":"))
                write_uninterrupted(output_directory / f"{name}.json", text.encode())
