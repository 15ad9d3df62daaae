"""`combband check`: prove or refute one inequality."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import combband
from combband._utils.signals import write_uninterrupted

EXIT_STATUS = {"proved": 0, "refuted": 1, "undefined": 1, "vacuous": 1, "unknown": 3}


def run_check_command(
    claim: Annotated[str, typer.Argument(help='Such as "log(1 + x) <= x".')],
    given: Annotated[
        list[str] | None, typer.Option(metavar="H", help='A hypothesis, such as "0 <= x <= 1".')
    ] = None,
    integer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A variable that is an integer.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(help="Time limit in seconds: 10 by default, or 30 with --best-constant."),
    ] = None,
    best_constant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Find the best valid value of this variable."),
    ] = None,
    syntax: Annotated[
        Literal["auto", "plain", "latex"],
        typer.Option(help="auto is LaTeX if any formula has a backslash or a brace."),
    ] = "auto",
    explain: Annotated[bool, typer.Option("--explain", help="Outline the proof.")] = False,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the verdict's certificate here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Prove or refute one inequality or identity, with no hints."""
    from combband.prover.checker import api
    from combband.prover.checker.verdict import Verdict

    options: dict[str, Any] = {"given": given or [], "integers": integer or [], "syntax": syntax}
    options |= {} if timeout is None else {"timeout": timeout}
    verdict: Verdict | None
    if best_constant is None:
        verdict = api.check(claim, **options)
        report, text, status = verdict.to_json(), str(verdict), verdict.status
    else:
        result = combband.find_best_constant(claim, best_constant, **options)
        report, text, verdict = result.to_json(), str(result), result.proof
        status = "proved" if result else "unknown"
    if certificate and verdict is not None and verdict.certificate:
        content = json.dumps(verdict.certificate, separators=(",", ":"))
        write_uninterrupted(certificate, content.encode())
    elif certificate:
        typer.echo(f"There is no verdict to certify, so {certificate} was not written.", err=True)
    if explain and verdict is not None:
        report["explanation"] = verdict.explain()
        text = text.replace(str(verdict), report["explanation"])
    typer.echo(json.dumps(report) if as_json else text)
    raise typer.Exit(EXIT_STATUS[status])
