"""`combband verify`: check the bundled theorems, a user's script or a LaTeX document."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from combband._utils.signals import write_uninterrupted

if TYPE_CHECKING:
    from combband.verification.runner import ClaimResult


def run_verify_command(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME or FILE]...", help="A theorem, a step, a .py script or a .tex file."
        ),
    ] = None,
    digits: Annotated[int, typer.Option(min=50, max=1000, help="Precision of the numerics.")] = 50,
    effort: Annotated[
        int, typer.Option(min=1, max=100, help="Effort of the counterexample search.")
    ] = 1,
    timeout: Annotated[
        float, typer.Option(help="Time limit for each lemma of a .tex file, in seconds.")
    ] = 10,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report here.")] = None,
    certificates: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write ID.json for each proof here.")
    ] = None,
    show_all: Annotated[
        bool, typer.Option("--all", help="Also show lemmas, hypotheses and definitions.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check proofs with the kernel, and search for counterexamples at high precision."""
    if html:
        html.parent.mkdir(parents=True, exist_ok=True)
    if certificates:
        certificates.mkdir(parents=True, exist_ok=True)
    if documents := [Path(a) for a in targets or [] if a.lower().endswith(".tex")]:
        from combband.cli.verify_appendix import verify_documents

        if len(documents) < len(targets or []):
            raise ValueError("Verify .tex files separately from theorems and scripts.")
        raise typer.Exit(verify_documents(documents, timeout, html, certificates, as_json))
    from combband.cli.progress import create_progress_bar
    from combband.cli.verify_output import print_summary
    from combband.proofs import THEOREMS
    from combband.verification.runner import compute_gains, verify_claims

    with create_progress_bar() as bar:
        task = bar.add_task("Loading", total=None)

        def update_progress(id: str, completed_count: int, total: int) -> None:
            bar.update(task, description=f"{id:<24}", completed=completed_count, total=total)
            if bar.disable and completed_count % 25 == 0:
                typer.echo(f"Checking {id} ({completed_count} checks done)", err=True)

        results = verify_claims(targets or THEOREMS, digits, effort, update_progress)
    if certificates:
        _write_certificates(results, certificates)
    if html:
        from combband.verification.html_report import render_html_report

        write_uninterrupted(html, render_html_report(results).encode())
    if as_json:
        claims = [result.to_json() for result in results]
        typer.echo(
            json.dumps({"claims": claims, "gains": list(map(asdict, compute_gains(results)))})
        )
    else:
        print_summary(results, show_all)
    failed = [result for result in results if not result.passed]
    if failed:
        is_undecided = all(r.status == "unknown" and r.numerics.holds is not False for r in failed)
        raise typer.Exit(3 if is_undecided else 1)


def _write_certificates(results: list[ClaimResult], output_directory: Path) -> None:
    from combband.prover.syntax.certificate_writer import serialise_certificate

    for result in results:
        if result.status == "proved":
            text = json.dumps(serialise_certificate(result.claim.judgement), separators=(",", ":"))
            write_uninterrupted(output_directory / f"{result.claim.id}.json", text.encode())
