"""`combband run`: run or resume an experiment, and plot it."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from combband.experiments.outcomes import Outcome


def run_experiment_command(
    experiment: Annotated[
        Path, typer.Argument(metavar="EXPERIMENT.toml", help="The configuration.")
    ],
    output_directory: Annotated[
        Path,
        typer.Option("--out", metavar="DIR", help="A new directory, or one to resume or extend."),
    ],
    jobs: Annotated[int, typer.Option(min=1, help="Processes on this machine.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")
    ] = None,
    imports: Annotated[
        list[Path] | None,
        typer.Option(
            "--import", metavar="FILE.py", help="Execute this file, and add its classes as kinds."
        ),
    ] = None,
) -> None:
    """Run, resume or extend an experiment, and write its regret as CSV and as a plot."""
    from rich.progress import MofNCompleteColumn, Progress

    from combband.cli.progress import create_progress_bar
    from combband.experiments.runner import run_experiment

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with create_progress_bar(*columns) as bar:
        task = bar.add_task("Runs", total=None)

        def update_progress(completed_count: float, total: int) -> None:
            previous = bar.tasks[task]
            is_new_tenth = previous.total is None or (
                10 * completed_count // total > 10 * previous.completed // total
            )
            bar.update(task, completed=completed_count, total=total)
            if bar.disable and is_new_tenth:
                typer.echo(
                    f"{math.floor(100 * completed_count) / 100:.10g} of {total} runs done", err=True
                )

        outcomes = run_experiment(
            experiment,
            output_directory,
            jobs=jobs,
            scheduler=scheduler,
            imports=imports or (),
            progress=update_progress,
        )
    _print_outcomes(outcomes)
    typer.echo(
        f"\nFinal mean regret, with its standard error. The results are in {output_directory}"
    )


def _print_outcomes(outcomes: list[Outcome]) -> None:
    from combband.experiments.statistics import summarise_samples

    rows = [["actions", "environment", "learner", "regret", "bound", "theorem"]]
    for outcome in outcomes:
        mean, error, *_ = summarise_samples(outcome.regret[:, -1])
        regret = f"{mean:.1f}" + (f" +- {error:.1f}" if len(outcome.regret) > 1 else "")
        bound = "-" if outcome.tuning.bound is None else f"{outcome.tuning.bound:.1f}"
        rows.append([*outcome.names, regret, bound, outcome.tuning.theorem or "-"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
