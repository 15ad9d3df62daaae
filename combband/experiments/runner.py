"""Execute the missing runs of an experiment, then write its missing reports."""

import json
import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from itertools import chain, product, starmap
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import cloudpickle
import numpy as np

from combband._utils import parallel
from combband._utils.typing import IndexArray
from combband._utils.validation import validate_count
from combband.exceptions import ProjectionError
from combband.experiments import csv_reports, plots, sweep_reports
from combband.experiments.config import (
    Cell,
    Experiment,
    ExperimentConfig,
    ExperimentSource,
    build_experiment,
    has_imported_class,
    read_config,
)
from combband.experiments.extension import (
    REPORT_NAMES,
    SWEEP_REPORT_NAMES,
    format_run_path,
    open_experiment_store,
)
from combband.experiments.imports import (
    ImportedFile,
    unload_imported_files,
    use_imported_files,
)
from combband.experiments.outcomes import Outcome, Outcomes
from combband.experiments.progress import (
    FractionReporter,
    ProgressCallback,
    ProgressTracker,
    make_round_callback,
    open_progress_file,
)
from combband.experiments.result_store import (
    MANIFEST_NAME,
    ResultStore,
    describe_differences,
    get_versions,
)
from combband.learners.tuning import Tuning
from combband.simulation.adaptive import remove_inapplicable_bound
from combband.simulation.simulator import simulate_run

_PROGRESS_NAME = ".combband.progress"


class _CellTask(NamedTuple):
    """The data that a worker needs for the runs of one cell."""

    cell_index: int
    cell_label: str
    cell: Cell | bytes  # pickled if it needs `imported_files`, which must be loaded first
    imported_files: tuple[ImportedFile, ...]
    horizon: int
    seed: int
    rounds: IndexArray
    versions: dict[str, str]
    report_fraction: FractionReporter | None


def run_experiment(
    experiment: ExperimentSource,
    out: str | PathLike[str],
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    imports: Sequence[str | PathLike[str]] = (),
    progress: ProgressCallback | None = None,
) -> Outcomes:
    """Run, resume or extend an experiment, and write its results as CSV files and plots.

    Only the missing runs are computed. The reports are rewritten only if the experiment has
    changed. A finished directory that other versions wrote is returned as stored, with a warning
    if this version rejects its data files.

    Parameters
    ----------
    experiment
        The path of the TOML file, or a dict with the same keys. A dict may hold NumPy arrays, and
        its paths are relative to the working directory.
    out
        The output directory: new, empty, or with only runs that are also this experiment's, with
        the same settings, data and imported code.
    jobs
        The number of local processes. The results do not depend on it.
    scheduler
        The address of a Dask scheduler, to use instead of local processes.
    imports
        Python files to execute. Their learners, environments and action sets become kinds.
    progress
        Called with the number of completed runs and the total: at the start, after each run, and
        with a fractional number during a long run. A call may come from another thread.

    Returns
    -------
    Outcomes
        A list, with `to_frame()`, of one result for each action set, environment and learner.

    Raises
    ------
    ValueError
        If the experiment is invalid, imported code fails, both `jobs` and `scheduler` are given,
        or `out` is locked, corrupt, incompatible with the experiment, or unfinished and created
        by other versions.
    ProjectionError
        If a solver fails in a run.
    OSError
        If a file cannot be accessed, a worker terminates, or the cluster fails.
    """
    if validate_count(jobs, "jobs") > 1 and scheduler is not None:
        raise ValueError("Pass jobs or a scheduler, not both: a cluster has its own workers.")
    if scheduler is not None and not scheduler.strip():
        raise ValueError("The scheduler's address is empty.")
    import_paths = [imports] if isinstance(imports, str | PathLike) else imports
    try:
        config, store = read_config(experiment, import_paths), ResultStore(Path(out))
        if _is_archived(config, store):
            outcomes = _read_archived_outcomes(config, store)
            if progress is not None:
                progress(len(outcomes) * config.runs, len(outcomes) * config.runs)
            return outcomes
        definition = build_experiment(config, is_stored=store.has_file(MANIFEST_NAME))
        with open_experiment_store(store.path, config.settings):
            _execute_missing_runs(definition, store, jobs, scheduler, progress)
            outcomes = _read_outcomes(config, [cell.tuning for cell in definition.cells], store)
            _write_missing_reports(definition, outcomes, store)
        return outcomes
    finally:
        if import_paths:
            unload_imported_files()


def _execute_missing_runs(
    experiment: Experiment,
    store: ResultStore,
    jobs: int,
    scheduler: str | None,
    progress: ProgressCallback | None,
) -> None:
    # Interleave the cells, to detect a failing one early and to estimate the remaining time.
    runs = list(product(range(experiment.config.runs), range(len(experiment.cells))))
    missing = [
        (index, run) for run, index in runs if not store.has_file(format_run_path(index, run))
    ]
    tracker = ProgressTracker(progress or (lambda *_: None), len(runs) - len(missing), len(runs))
    (store.path / _PROGRESS_NAME).unlink(missing_ok=True)  # a killed process may have left it
    if not missing:
        return
    store.require_same_versions()
    with ExitStack() as stack:
        reporter: FractionReporter
        execute: Callable[..., Any] = partial(parallel.run_locally, jobs=jobs)
        if scheduler:
            topic = f"combband-{uuid4()}"
            reporter = partial(parallel.publish_cluster_event, topic)
            subscriptions = {topic: tracker.record_fraction_in_background}
            execute = partial(
                parallel.run_on_cluster, address=scheduler, subscriptions=subscriptions
            )
        elif jobs > 1:
            reporter = stack.enter_context(open_progress_file(store.path / _PROGRESS_NAME, tracker))
        else:
            reporter = tracker.record_fraction
        tasks = list(_create_tasks(experiment, None if progress is None else reporter))
        calls = [(tasks[index], run) for index, run in missing]
        for name, regret in stack.enter_context(closing(execute(_execute_run, calls))):
            store.write_once(name, json.dumps(regret).encode)
            tracker.record_completion(name)


def _create_tasks(experiment: Experiment, reporter: FractionReporter | None) -> Iterator[_CellTask]:
    config = experiment.config
    for cell_index, cell in enumerate(experiment.cells):
        files = config.kinds.files if has_imported_class(config, cell.names) else ()
        yield _CellTask(
            cell_index,
            ", ".join(cell.names),
            _pickle_cell(cell) if files else cell,
            files,
            config.horizon,
            config.seed,
            config.rounds,
            get_versions(),
            reporter,
        )


def _pickle_cell(cell: Cell) -> bytes:
    try:
        return bytes(cloudpickle.dumps(cell))
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(
            f"{', '.join(cell.names)}: each run gets a pickled copy of these objects, but {error}. "
            "Create such state in `start` or `stream`, not in `__init__`."
        ) from error


def _execute_run(task: _CellTask, run: int) -> tuple[str, list[float]]:
    for difference in describe_differences(get_versions(), task.versions):
        raise ValueError(f"A worker has other versions, so its runs might differ: {difference}.")
    name = format_run_path(task.cell_index, run)
    progress = task.report_fraction and make_round_callback(
        task.report_fraction, name, task.horizon
    )
    context = f"Run {run} of {task.cell_label}"
    try:
        with use_imported_files(task.imported_files) if task.imported_files else nullcontext():
            cell: Cell = pickle.loads(task.cell) if isinstance(task.cell, bytes) else task.cell
            arguments = cell.learner, cell.actions, cell.environment, task.horizon, task.seed, run
            regret = simulate_run(*arguments, checkpoints=task.rounds, progress=progress)
    except ProjectionError as error:
        raise ProjectionError(f"{context}: {error}") from error
    except (ValueError, TypeError) as error:
        if task.imported_files:  # such as an invalid action, or a method with the wrong signature
            raise ValueError(f"{context}: {error}") from error
        raise
    return name, regret.tolist()


def _is_archived(config: ExperimentConfig, store: ResultStore) -> bool:
    """Return whether other versions wrote every file that the experiment needs."""
    indices = product(range(len(config.grid.cell_names)), range(config.runs))
    names = chain([MANIFEST_NAME], REPORT_NAMES, starmap(format_run_path, indices))
    if not all(map(store.has_file, names)):
        return False
    store.require_known_format()
    return bool(store.read_json(MANIFEST_NAME).get("versions") != get_versions())


def _read_archived_outcomes(config: ExperimentConfig, store: ResultStore) -> Outcomes:
    """Read a finished directory of other versions, which may have parsed or tuned differently."""
    store.require_same_settings(config.settings)
    try:
        build_experiment(config, is_stored=True)
    except ValueError as error:
        warnings.warn(
            f"The results in {store.path} are returned as stored, but this version rejects their "
            f"input. To change it, use a new output directory. {error}",
            stacklevel=3,
        )
    tunings = csv_reports.read_tunings(store.path / "tunings.csv", config.grid.cell_names)
    for index, names in enumerate(config.grid.cell_names):
        entry = config.grid.get_variants(names)["environment"].entry
        environment_class, _ = config.kinds.parse_entry(entry, "environments")
        tunings[index] = remove_inapplicable_bound(tunings[index], environment_class)
    return _read_outcomes(config, tunings, store)


def _read_outcomes(config: ExperimentConfig, tunings: list[Tuning], store: ResultStore) -> Outcomes:
    outcomes, rounds = Outcomes(), config.rounds
    for cell_index, (names, tuning) in enumerate(zip(config.grid.cell_names, tunings, strict=True)):
        regret = np.empty((config.runs, len(rounds)))
        for run in range(config.runs):
            name = format_run_path(cell_index, run)
            try:
                regret[run] = np.reshape(list(map(float, store.read_json(name))), len(rounds))
            except ValueError, TypeError:
                raise ValueError(
                    f"{store.path / name} is corrupt. "
                    "Delete it and repeat the command to recompute it."
                ) from None
        parameters = {
            f"{field}.{key}": value
            for field, variant in config.grid.get_variants(names).items()
            for key, value in variant.swept_values.items()
        }
        outcomes.append(Outcome(names, rounds.copy(), regret, tuning, parameters))
    return outcomes


def _write_missing_reports(
    experiment: Experiment, outcomes: list[Outcome], store: ResultStore
) -> None:
    grid, title = experiment.config.grid, experiment.config.title
    renderers = (
        partial(csv_reports.format_regret_csv, outcomes),
        partial(csv_reports.format_summary_csv, outcomes),
        partial(csv_reports.format_tunings_csv, outcomes),
        partial(csv_reports.format_items_csv, experiment),
        partial(plots.render_regret_plot, outcomes, title, "pdf"),
        partial(plots.render_regret_plot, outcomes, title, "png"),
    )
    sweep_renderers = (
        partial(sweep_reports.format_sweep_csv, outcomes),
        partial(sweep_reports.render_sweep_plot, outcomes, grid, title, "pdf"),
        partial(sweep_reports.render_sweep_plot, outcomes, grid, title, "png"),
    )
    reports = list(zip(REPORT_NAMES, renderers, strict=True))
    if any(outcome.parameters for outcome in outcomes):
        reports += zip(SWEEP_REPORT_NAMES, sweep_renderers, strict=True)
    for name, render in reports:
        if not store.has_file(name):
            store.require_same_versions()  # the tunings are recomputed
            store.write_once(name, render)
