"""The cells of an experiment: its entries, with their sweeps expanded, in every combination.

This depends on the settings alone, so it also applies to those in a stored experiment.json.
"""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple

from combband._utils.validation import require_known_name

# Each section of an experiment file, and the field of `CellNames` for its entries.
SECTION_FIELDS = {"actions": "actions", "environments": "environment", "learners": "learner"}
FILE_KEYS = ("graph", "rows", "losses", "mean_losses")
MAX_CELL_COUNT = 10_000

type Entry = dict[str, Any]  # a TOML table


class CellNames(NamedTuple):
    """The names that identify a cell in reports."""

    actions: str
    environment: str
    learner: str


class Variant(NamedTuple):
    """An entry, with one value for each key of its sweep, if it has one."""

    base_name: str
    swept_values: Entry
    entry: Entry  # with `swept_values`, and without `name` and `sweep`

    def format_name(self, omitted_key: str | None = None) -> str:
        """Return a name such as "OSMD (eta=0.1)"."""
        values = self.swept_values.items()
        text = ", ".join(f"{k}={format_value(v)}" for k, v in values if k != omitted_key)
        return f"{self.base_name} ({text})" if text else self.base_name


class Grid(NamedTuple):
    """The variants of an experiment's entries, and their combinations."""

    variants: dict[str, dict[str, Variant]]  # by section, then by name
    cell_names: list[CellNames]  # in the order that numbers the stored runs

    def get_variants(self, names: CellNames) -> dict[str, Variant]:
        """Return the three variants of a cell, by the fields of `CellNames`."""
        return {
            field: self.variants[section][getattr(names, field)]
            for section, field in SECTION_FIELDS.items()
        }


def format_value(value: Any) -> str:
    """Return a swept value as text. Equal numbers, such as 1 and 1.0, have the same text."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str).removesuffix(".0")


def build_grid(settings: Mapping[str, Any]) -> Grid:
    """Expand the sections of `settings`, or raise ValueError for an invalid name or sweep."""
    variants = {section: _expand_section(settings[section], section) for section in SECTION_FIELDS}
    set_names = {name: variant.base_name for name, variant in variants["actions"].items()}
    used_sets = {}
    base_names = list(dict.fromkeys(set_names.values()))
    for name, variant in variants["environments"].items():
        with add_error_context(f"environment {name!r}"):
            selection = variant.entry.get("actions", base_names)
            selection = selection if isinstance(selection, list) and selection else [selection]
            for base_name in selection:
                require_known_name(base_name, base_names, "action set")
            used_sets[name] = selection
    for base_name in base_names:
        if not any(base_name in selection for selection in used_sets.values()):
            raise ValueError(f"actions {base_name!r}: no environment lists it under `actions`.")
    cell_names = []
    for set_name, name in product(set_names, used_sets):
        if set_names[set_name] in used_sets[name]:
            cell_names += [CellNames(set_name, name, learner) for learner in variants["learners"]]
            _require_cell_count(len(cell_names))
    return Grid(variants, cell_names)


def list_entries(entries: Any, section: str) -> list[Entry]:
    """Return the tables of a section, which may be a single table."""
    entries = [entries] if isinstance(entries, dict) else entries
    if not (isinstance(entries, list) and entries and all(isinstance(e, dict) for e in entries)):
        raise ValueError(f"{section} must be one or more tables, each under [[{section}]].")
    return entries


def _expand_section(entries: Any, section: str) -> dict[str, Variant]:
    variants: dict[str, Variant] = {}
    for entry_number, entry in enumerate(list_entries(entries, section), 1):
        with add_error_context(f"entry {entry_number} of {section}"):
            for variant in expand_sweep(entry):
                name = validate_single_line(variant.format_name(), "name")
                if variants.setdefault(name, variant) is not variant:
                    raise ValueError(f"duplicate name {name!r}; give each entry a unique `name`.")
    return variants


def expand_sweep(entry: Entry) -> Iterator[Variant]:
    """Yield a variant of `entry` for each combination of the values in its `sweep`."""
    base_name = validate_single_line(entry.get("name") or entry["kind"], "name")
    sweep = entry.get("sweep", {})
    if not isinstance(sweep, dict) or not all(isinstance(v, list) and v for v in sweep.values()):
        raise ValueError(
            f"sweep must give a list of values for each key, as in sweep.eta = [0.01, 0.1]; "
            f"got {sweep!r}."
        )
    for key, values in sweep.items():
        if key in ("kind", "name", "sweep", "actions"):
            raise ValueError(f"{key} cannot be swept; write an entry for each value.")
        if key in entry:
            raise ValueError(f"{key} is both set and swept; remove one of the two.")
        if len(set(map(format_value, values))) < len(values):
            raise ValueError(f"sweep.{key} has a repeated value: {values!r}.")
    _require_cell_count(math.prod(map(len, sweep.values())))
    constants = {key: value for key, value in entry.items() if key not in ("name", "sweep")}
    keys = sorted(sweep)  # the order of keys must not change the numbering of the cells
    for combination in product(*(sweep[key] for key in keys)):
        swept_values = dict(zip(keys, combination, strict=True))
        yield Variant(base_name, swept_values, constants | swept_values)


def _require_cell_count(count: int) -> None:
    if count > MAX_CELL_COUNT:
        raise ValueError(
            f"there are {count:,} or more combinations; the limit is {MAX_CELL_COUNT:,}."
        )


def walk_entries(entry: Entry) -> Iterator[Entry]:
    """Yield `entry`, and the entries of its factors if it is a Product."""
    yield entry
    for factor in entry["factors"] if entry.get("kind") == "Product" else ():
        if not isinstance(factor, dict):
            raise ValueError("factors must be a list of tables, each with a kind.")
        yield from walk_entries(factor)


def validate_single_line(value: Any, key: str) -> str:
    """Return `value`, or raise ValueError unless it is text with no control character."""
    if not isinstance(value, str) or any(character < " " for character in value):
        raise ValueError(f"{key} must be one line of text in quotes, got {value!r}.")
    return value


@contextmanager
def add_error_context(context: str) -> Iterator[None]:
    """Prefix the message of a ValueError with `context`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{context}: {error}") from error.__cause__
