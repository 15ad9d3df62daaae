"""Adapt an output directory to an extended experiment, without losing or mixing stored runs.

A run's file name has the index of its cell, which changes if a cell is inserted before it. So an
extension is a sequence of atomic steps, and any later process completes an interrupted one:

1. Write the new manifest under a pending name.
2. Delete the reports.
3. Move each run whose index changes to a staging directory, under its new name.
4. Replace the manifest with the pending one.
5. Move the staged runs back.

Between any two steps, every run in runs/ and every report belongs to the current manifest.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from combband.experiments.grid import FILE_KEYS, CellNames, build_grid, walk_entries
from combband.experiments.result_store import (
    MANIFEST_NAME,
    ResultStore,
    describe_differences,
    lock_result_store,
)

REPORT_NAMES = ("regret.csv", "summary.csv", "tunings.csv", "items.csv", "regret.pdf", "regret.png")
SWEEP_REPORT_NAMES = ("sweep.csv", "sweep.pdf", "sweep.png")
_PENDING_NAME, _STAGING_NAME = ".combband.pending", ".combband.staging"
_RUN_NAME = re.compile(r"(\d+)-(\d+)\.json")

type Settings = dict[str, Any]


def format_run_path(cell_index: int, run: int) -> str:
    """Return the path of a run's file, relative to the output directory."""
    return f"runs/{cell_index}-{run}.json"


@contextmanager
def open_experiment_store(path: Path, settings: Settings) -> Iterator[ResultStore]:
    """Lock a directory and adapt it to `settings`; raise ValueError if a run would be invalid."""
    with lock_result_store(path) as store:
        store.write_manifest(settings)
        _complete_extension(store)
        if any(describe_differences(stored_settings := store.read_settings(), settings)):
            _require_stored_runs_remain_valid(store, stored_settings, settings)
            store.require_same_versions()
            store.write_manifest(settings, _PENDING_NAME)
            _complete_extension(store)
        yield store


def _describe_cells(settings: Settings) -> dict[CellNames, Settings]:
    """Return all the settings that determine each cell's runs, in the order of the cells."""
    grid, descriptions = build_grid(settings), {}
    for names in grid.cell_names:
        description = {key: settings[key] for key in ("horizon", "seed", "checkpoints")}
        description |= {"sha256": {}, "imports": {}}
        for field, variant in grid.get_variants(names).items():
            # An environment's `actions` only selects its cells.
            description[field] = {k: v for k, v in variant.entry.items() if k != "actions"}
            for entry in walk_entries(variant.entry):
                for table, keys in ("sha256", FILE_KEYS), ("imports", ["kind"]):
                    for name in (entry[key] for key in keys if isinstance(entry.get(key), str)):
                        description[table][name] = settings.get(table, {}).get(name)
        descriptions[names] = description
    return descriptions


def _list_stored_runs(store: ResultStore) -> list[tuple[int, int]]:
    matches = (_RUN_NAME.fullmatch(path.name) for path in store.path.glob("runs/*"))
    return sorted((int(match[1]), int(match[2])) for match in matches if match)


def _require_stored_runs_remain_valid(store: ResultStore, old: Settings, new: Settings) -> None:
    """Raise ValueError unless each stored run is also a run of `new`, with the same settings."""
    old_cells, new_cells = list(_describe_cells(old).items()), _describe_cells(new)
    for cell_index, last_run in dict(_list_stored_runs(store)).items():
        if cell_index >= len(old_cells) or last_run >= old["runs"]:
            raise ValueError(
                f"{store.path / format_run_path(cell_index, last_run)} is not a run of the "
                "experiment in that directory. Nothing was changed; move the file elsewhere."
            )
        names, description = old_cells[cell_index]
        if names not in new_cells:
            problem = "this experiment has no such combination"
        elif difference := next(describe_differences(description, new_cells[names]), None):
            cause = "the imported code has changed" if difference.startswith("imports.") else ""
            problem = f"{cause or 'this experiment has other settings'}: {difference}"
        elif last_run >= new["runs"]:
            problem = f"runs is {new['runs']}, expected at least {last_run + 1}"
        else:
            continue
        raise ValueError(
            f"{store.path} has runs of {', '.join(names)}, but {problem}. Nothing was changed. "
            "Choose another output directory, or discard those runs by deleting "
            f"{store.path / 'runs' / f'{cell_index}-*.json'}."
        )


def _complete_extension(store: ResultStore) -> None:
    """Perform whichever of steps 2 to 5 remain."""
    staging_directory = store.path / _STAGING_NAME
    if store.has_file(_PENDING_NAME):
        for name in (*REPORT_NAMES, *SWEEP_REPORT_NAMES):
            (store.path / name).unlink(missing_ok=True)
        old_names, new_names = (
            build_grid(store.read_settings(name)).cell_names
            for name in (MANIFEST_NAME, _PENDING_NAME)
        )
        new_indices = {names: index for index, names in enumerate(new_names)}
        staging_directory.mkdir(exist_ok=True)
        for old_index, run in _list_stored_runs(store):
            if (new_index := new_indices[old_names[old_index]]) != old_index:
                new_name = Path(format_run_path(new_index, run)).name
                (store.path / format_run_path(old_index, run)).replace(staging_directory / new_name)
        (store.path / _PENDING_NAME).replace(store.path / MANIFEST_NAME)
    if staging_directory.exists():
        for path in list(staging_directory.iterdir()):
            path.replace(store.path / "runs" / path.name)
        staging_directory.rmdir()
