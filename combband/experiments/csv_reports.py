"""An experiment's results as long-format CSV files."""

import csv
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import astuple, fields
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from combband.experiments.config import Experiment
from combband.experiments.grid import CellNames
from combband.experiments.outcomes import Outcome
from combband.experiments.statistics import summarise_samples
from combband.io.csv_writer import encode_csv, unescape_text
from combband.learners.tuning import Tuning

# The columns of tunings.csv that are not integers.
_TUNING_PARSERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("theorem", "counters"), unescape_text),
    **dict.fromkeys(("bound", "eta", "gamma", "g"), float),
}


def format_regret_csv(outcomes: Sequence[Outcome]) -> bytes:
    """Return regret.csv, with one row for each cell, run and checkpoint."""
    rows = (
        (*outcome.names, run, t, regret)
        for outcome in outcomes
        for run, curve in enumerate(outcome.regret.tolist())
        for t, regret in zip(outcome.rounds.tolist(), curve, strict=True)
    )
    return encode_csv([*CellNames._fields, "run", "round", "regret"], rows)


def format_summary_csv(outcomes: Sequence[Outcome]) -> bytes:
    """Return summary.csv, with the statistics of each cell at each checkpoint."""

    def generate_rows(outcome: Outcome) -> Iterator[Sequence[Any]]:
        """Yield one row for each checkpoint; only the last has the bound."""
        statistics = np.transpose(summarise_samples(outcome.regret)).tolist()
        for t, numbers in zip(outcome.rounds.tolist(), statistics, strict=True):
            is_last = t == outcome.rounds[-1]
            bound_and_theorem = (
                (outcome.tuning.bound, outcome.tuning.theorem) if is_last else (None, None)
            )
            yield (*outcome.names, t, len(outcome.regret), *numbers, *bound_and_theorem)

    header = ["round", "runs", "mean", "standard_error", "low", "high", "bound", "theorem"]
    return encode_csv(
        [*CellNames._fields, *header],
        (row for outcome in outcomes for row in generate_rows(outcome)),
    )


def format_tunings_csv(outcomes: Sequence[Outcome]) -> bytes:
    """Return tunings.csv, with the fields of `Tuning` for each action set and learner."""
    tunings: dict[tuple[str, str], tuple[Any, ...]] = {}
    for outcome in outcomes:
        key = outcome.names.actions, outcome.names.learner
        if key not in tunings or outcome.tuning.theorem:  # an adaptive environment has no theorem
            tunings[key] = astuple(outcome.tuning)
    header = ["actions", "learner", *(field.name for field in fields(Tuning))]
    return encode_csv(header, ((*names, *tuning) for names, tuning in tunings.items()))


def read_tunings(path: Path, cell_names: Sequence[CellNames]) -> list[Tuning]:
    """Return the tuning of each cell from a tunings.csv. Raises ValueError if it is corrupt."""
    tunings = {}
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                key = unescape_text(row.pop("actions")), unescape_text(row.pop("learner"))
                values: dict[str, Any] = {
                    column: _TUNING_PARSERS.get(column, int)(text) if text else None
                    for column, text in row.items()
                }
                tunings[key] = Tuning(**values)
        return [tunings[names.actions, names.learner] for names in cell_names]
    except (ValueError, KeyError, TypeError, csv.Error) as error:
        raise ValueError(f"{path} is corrupt: {error!r}.") from None


def format_items_csv(experiment: Experiment) -> bytes:
    """Return items.csv, with the label of each item of each action set."""
    labels: dict[str, Sequence[Hashable]] = {}
    for name, group in groupby(experiment.cells, lambda cell: cell.names.actions):
        # A set's items take the names in its environments' files only if those agree.
        cells = list(group)
        file_labels = {tuple(cell.items) for cell in cells if cell.items is not cell.actions.items}
        labels[name] = file_labels.pop() if len(file_labels) == 1 else cells[0].actions.items
    rows = ((name, i, item) for name in labels for i, item in enumerate(labels[name]))
    return encode_csv(["actions", "item", "label"], rows)
