"""Build the paper: run the missing measurements, plot, render the templates and run LaTeX."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path

from combband._utils import parallel
from combband._utils.signals import write_uninterrupted
from combband._utils.source_digest import compute_source_digest
from combband._utils.validation import validate_count
from combband.experiments.result_store import ResultStore, get_versions, open_result_store
from combband.experiments.style import rendered, style
from combband.io.csv_writer import encode_csv
from combband.paper import claim_checks, tables, templating
from combband.paper.errors import LatexBuildError
from combband.paper.figures import FIGURES
from combband.paper.measurements import Job, Rows

type ProgressCallback = Callable[[str, int, int], object]


def make(
    out: str | PathLike[str],
    *,
    quick: bool = False,
    figures: Sequence[str] = (),
    jobs: int = 1,
    progress: ProgressCallback = lambda dataset, completed_count, total_count: None,
) -> Path | None:
    """Build the paper, or only the named figures, reusing the stored measurements.

    Parameters
    ----------
    out
        The output directory. It must be new, empty, or created by an earlier call.
    quick
        Whether to use fewer runs and shorter horizons.
    figures
        Keys of `FIGURES`. If any is given, only those figures are written, without text or tables.
    jobs
        The number of worker processes. The measurements, except timings, do not depend on it.
    progress
        Called as ``progress(dataset, completed_count, total_count)``: first with ``"stored"``,
        then after each measurement with its figure's name, ``"kernel"`` or ``"numerics"``.

    Returns
    -------
    Path or None
        The path of paper.pdf, or None if `figures` is given or latexmk is not installed.

    Raises
    ------
    ValueError
        If a figure name is unknown, `jobs` is below 1, or `out` contains other data or is locked
        by another process.
    ArithmeticError
        If the kernel or a numerical test contradicts a claim of the paper, or latexmk fails.
    """
    if unknown_names := [name for name in figures if name not in FIGURES]:
        raise ValueError(f"Unknown figure {unknown_names[0]!r}; choose from {', '.join(FIGURES)}.")
    validate_count(jobs, "jobs")
    figure_names = list(dict.fromkeys(figures or FIGURES))
    jobs_by_dataset: dict[str, Sequence[Job]] = (
        {} if figures else {"kernel": claim_checks.list_kernel_jobs()}
    )
    jobs_by_dataset |= {name: FIGURES[name].jobs(quick) for name in figure_names}
    jobs_by_dataset |= {} if figures else {"numerics": claim_checks.list_falsification_jobs()}
    with open_result_store(Path(out), {"experiment": "the paper"}) as store:
        data = _collect_measurements(jobs_by_dataset, store, jobs, progress)
        for name in figure_names:
            _write_figure(name, data[name], store.path / "figures")
        if figures:
            return None
        write_tex_and_tables(data, quick, store.path)
        return build_pdf(store.path)


def write_tex_and_tables(data: dict[str, Rows], quick: bool, output_directory: Path) -> None:
    """Write paper.tex, and each table as LaTeX and as CSV."""
    table_rows = tables.build_tables(data)
    for name, rows in table_rows.items():
        _write_rows(output_directory / "tables" / f"{name}.csv", rows)
    for name, text in templating.render_templates(data, table_rows, quick).items():
        _write_if_changed(output_directory / name, text.encode())


def build_pdf(output_directory: Path) -> Path | None:
    """Build paper.pdf and return its path, or None if latexmk is not installed.

    Raises LatexBuildError if latexmk fails.
    """
    pdf_path = output_directory / "paper.pdf"
    if not shutil.which("latexmk"):
        pdf_path.unlink(missing_ok=True)  # a stale PDF would not match the new paper.tex
        return None
    # -gg first deletes the auxiliary files, which an interrupted run may have truncated.
    command = ["latexmk", "-pdf", "-gg", "-halt-on-error", "-interaction=nonstopmode"]
    command += ["-outdir=tex", "paper.tex"]
    process = subprocess.run(
        command, cwd=output_directory, stdin=subprocess.DEVNULL, capture_output=True
    )
    if process.returncode:
        pdf_path.unlink(missing_ok=True)
        output_lines = process.stdout.decode(errors="replace").splitlines()
        error_line = next(
            (line for line in output_lines if line.startswith("!")), "no error message"
        )
        raise LatexBuildError(
            f"latexmk failed: {error_line.strip('! .')}. All files except the PDF were written. "
            f"See {output_directory / 'tex' / 'paper.log'}; docs/paper.md lists the TeX packages."
        )
    return (output_directory / "tex" / "paper.pdf").replace(pdf_path)


def _collect_measurements(
    jobs_by_dataset: dict[str, Sequence[Job]],
    store: ResultStore,
    process_count: int,
    progress: ProgressCallback,
) -> dict[str, Rows]:
    """Run and store the jobs that have no stored result, and return the rows of each dataset."""
    paths = {
        dataset: [_get_measurement_path(dataset, job) for job in jobs_by_dataset[dataset]]
        for dataset in jobs_by_dataset
    }
    tasks = [
        (dataset, *path_and_job)
        for dataset in jobs_by_dataset
        for path_and_job in zip(paths[dataset], jobs_by_dataset[dataset], strict=True)
    ]
    missing = [(dataset, path, job) for dataset, path, job in tasks if not store.has_file(path)]
    stored_count = len(tasks) - len(missing)
    progress("stored", stored_count, len(tasks))
    if missing:
        calls = [(job, index) for index, (_, _, job) in enumerate(missing)]
        with closing(parallel.run_locally(_run_indexed_job, calls, process_count)) as results:
            for completed_count, (index, rows) in enumerate(results, stored_count + 1):
                dataset, path, _ = missing[index]
                store.write_once(path, json.dumps(rows).encode)
                progress(dataset, completed_count, len(tasks))
    return {
        dataset: [row for path in paths[dataset] for row in store.read_json(path)]
        for dataset in jobs_by_dataset
    }


def _run_indexed_job(job: Job, index: int) -> tuple[int, Rows]:
    return index, job()


def _get_measurement_path(dataset: str, job: Job) -> str:
    key = repr((compute_code_version(), job.func.__name__, job.args, job.keywords))
    return f"measurements/{dataset}-{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"


@cache
def compute_code_version() -> str:
    """Return the source digest and library versions, which are part of each measurement's key.

    A paper therefore never reports what a different version of the code checked or measured.
    """
    # In a source checkout, the three subpackages are outside the combband/ directory.
    packages = "combband", "combband.numerics", "combband.paper", "combband.proofs"
    library_versions = get_versions() | {
        name: version(name) for name in ("cvxpy", "highspy", "mpmath")
    }
    return f"{compute_source_digest(packages)} {library_versions}"


def _write_figure(name: str, rows: Rows, figure_directory: Path) -> None:
    _write_rows(figure_directory / f"{name}.csv", rows)
    with style():
        figure = FIGURES[name].draw(rows)
        for file_format in ("pdf", "png"):
            _write_if_changed(
                figure_directory / f"{name}.{file_format}", rendered(figure, file_format)
            )


def _write_rows(path: Path, rows: Rows) -> None:
    """Write `rows` as CSV, with a column for each key that occurs in any row."""
    header = list(dict.fromkeys(key for row in rows for key in row))
    _write_if_changed(path, encode_csv(header, ([row.get(key) for key in header] for row in rows)))


def _write_if_changed(path: Path, content: bytes) -> None:
    """Write `content` atomically, unless the file already contains it."""
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(exist_ok=True)
        write_uninterrupted(path, content)
