"""`combband paper`: make the paper's figures, tables, text and PDF."""

from pathlib import Path
from typing import Annotated

import typer


def run_paper_command(
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new directory, or one to resume.")
    ],
    quick: Annotated[bool, typer.Option("--quick", help="Use fewer and shorter runs.")] = False,
    figure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Make only this figure, such as bounds. May repeat."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Processes.", show_default="the cores, up to 4")
    ] = None,
) -> None:
    """Make every figure and table of the paper, and its PDF where TeX is installed."""
    from joblib import cpu_count
    from rich.progress import MofNCompleteColumn, Progress

    from combband.cli.progress import create_progress_bar
    from combband.paper.build import make

    columns = *Progress.get_default_columns()[:2], MofNCompleteColumn()
    with create_progress_bar(*columns) as bar:
        task = bar.add_task("Loading", total=None)

        def update_progress(measurement_name: str, completed_count: int, total: int) -> None:
            phase = "Measuring" if completed_count < total else "Drawing"
            bar.update(task, description=phase, completed=completed_count, total=total)
            if bar.disable:
                typer.echo(
                    f"{completed_count} of {total} measurements done ({measurement_name})", err=True
                )

        process_count = jobs or min(cpu_count(), 4)
        pdf = make(
            output_directory,
            quick=quick,
            figures=figure or (),
            jobs=process_count,
            progress=update_progress,
        )
    if figure:
        typer.echo(
            f"Made {', '.join(figure)} in {output_directory / 'figures'}, as PDF, PNG and CSV."
        )
    elif pdf:
        typer.echo(f"Made {pdf}, with its figures and tables.")
    else:
        typer.echo(
            f"Made the figures, the tables and {output_directory / 'paper.tex'}, but no PDF: "
            "latexmk was not found. Install TeX Live, and the same command builds it."
        )
