"""`combband replay`: check a certificate with the kernel alone."""

import json
from pathlib import Path
from typing import Annotated

import typer

MAX_BYTES = 200_000_000


def run_replay_command(
    certificate: Annotated[Path, typer.Argument(help="A file from verify --certificates.")],
    allow_assumptions: Annotated[
        bool,
        typer.Option("--allow-assumptions", help="Accept cited facts that no release has bundled."),
    ] = False,
) -> None:
    """Check a certificate, and print its statement and assumptions."""
    from combband.prover.kernel import replay
    from combband.prover.kernel.budget import KernelError

    if certificate.stat().st_size > MAX_BYTES:
        raise ValueError(f"{certificate} exceeds the limit of {MAX_BYTES:,} bytes.")
    try:
        data = json.loads(certificate.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{certificate} is not a certificate: it is not JSON.") from error
    try:
        judgement = replay.replay(data)
    except KernelError as error:
        typer.echo(f"rejected: {error}", err=True)
        raise typer.Exit(1) from error
    unbundled = judgement.unbundled_assumptions
    bundled = [fact for fact in judgement.assumes if fact not in unbundled]
    is_conditional = bool(unbundled) and not allow_assumptions
    typer.echo(f"{'conditional' if is_conditional else judgement.status}: {judgement.statement}")
    witness = judgement.counterexample or {}
    for title, lines in [
        ("at", [f"{name} = {value}" for name, value in witness.items()]),
        ("given", judgement.hypotheses),
        ("where", judgement.definitions),
        ("assuming", bundled if judgement.assumes else ["nothing"]),
        ("assuming these facts, which no release has bundled", unbundled),
    ]:
        if lines:
            typer.echo("\n  ".join([title, *lines]))
    if is_conditional:
        typer.echo(
            "combband: The proof cites facts that no release has bundled, and a false one proves "
            "anything. To accept them, pass --allow-assumptions.",
            err=True,
        )
        raise typer.Exit(3)
    if judgement.status != "proved":
        raise typer.Exit(1)
