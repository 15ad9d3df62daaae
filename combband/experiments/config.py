"""Read an experiment, and build its objects. Only the files passed as imports are executed."""

import hashlib
import json
import os
import tomllib
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from combband._utils.parameters import validate_seed
from combband._utils.typing import IndexArray
from combband._utils.validation import to_numeric_array, validate_count
from combband.experiments.grid import (
    FILE_KEYS,
    SECTION_FIELDS,
    CellNames,
    Entry,
    Grid,
    add_error_context,
    build_grid,
    expand_sweep,
    list_entries,
    validate_single_line,
    walk_entries,
)
from combband.experiments.imports import locate_errors, read_imported_file
from combband.experiments.schema import DEFAULTS, KINDS, KindRegistry, require_keys, require_types
from combband.io import points
from combband.io.edge_order import AmbiguousOrderError, require_valid_order, resolve_order
from combband.io.encoding import FilePath, check_file_size, decode_text, read_file
from combband.io.graphs import get_edge_attribute, load_graph
from combband.io.label_matching import get_display_labels, match_columns
from combband.io.tables import load_table
from combband.io.text_format import TextFormat
from combband.learners.base import Learner
from combband.learners.python_learner import PythonLearner, adapt_learner
from combband.learners.tuning import Tuning
from combband.sets.base import ActionSet
from combband.sets.explicit_reader import load_actions
from combband.simulation.adaptive import remove_inapplicable_bound
from combband.simulation.checkpoints import compute_checkpoint_rounds
from combband.simulation.environments import Environment

# The path of a TOML file, or a mapping with the same keys.
type ExperimentSource = FilePath | Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Cell:
    """One learner, on one action set, in one environment."""

    names: CellNames
    learner: Learner | PythonLearner
    actions: ActionSet
    environment: Environment
    tuning: Tuning
    items: Sequence[Hashable]  # the labels from the action set or from the environment's file


@dataclass(frozen=True, eq=False)
class ExperimentConfig:
    """The contents of an experiment, whose data files are hashed but not parsed."""

    source_name: str  # for error messages
    directory: Path  # the base of relative paths
    title: str
    horizon: int
    runs: int
    seed: int
    rounds: IndexArray  # the checkpoints
    grid: Grid
    kinds: KindRegistry
    settings: dict[str, Any]  # as stored in experiment.json, with digests of the data and the code


class Experiment(NamedTuple):
    """A configuration, and the objects that it describes."""

    config: ExperimentConfig
    cells: list[Cell]


def read_config(source: ExperimentSource, imports: Sequence[FilePath] = ()) -> ExperimentConfig:
    """Read an experiment and execute `imports`; raise ValueError for an invalid key or type."""
    if isinstance(source, Mapping):
        source_name, directory, parse = "The experiment", Path(), partial(_convert_to_toml, source)
    else:
        path = Path(source)
        text = decode_text(read_file(path, "an experiment"), path)
        source_name, directory, parse = str(path), path.parent, partial(tomllib.loads, text)
    kinds = KindRegistry([read_imported_file(Path(path)) for path in imports])
    with add_error_context(source_name):
        document = DEFAULTS | parse()
        require_keys(document, ["horizon", *KINDS], DEFAULTS)
        require_types(document)
        horizon, runs = (validate_count(document[key], key) for key in ("horizon", "runs"))
        try:
            rounds = compute_checkpoint_rounds(horizon, document["checkpoints"])
        except TypeError as error:
            raise ValueError(str(error)) from None
        title = validate_single_line(document["title"], "title")
        seed = validate_seed(document["seed"], "seed")
        digests = _validate_and_hash_entries(document, directory, kinds)
        settings = json.loads(json.dumps(document | digests, default=str))
        grid = build_grid(document)
    return ExperimentConfig(
        source_name, directory, title, horizon, runs, seed, rounds, grid, kinds, settings
    )


def build_experiment(config: ExperimentConfig, is_stored: bool = False) -> Experiment:
    """Read an experiment's data files, and raise ValueError if a run would reject them.

    With `is_stored`, results exist already. If they were computed without an `order` where one
    is required, they used that of the items, and a warning replaces the error.
    """
    with add_error_context(config.source_name):
        return Experiment(config, list(_build_cells(config, is_stored)))


def has_imported_class(config: ExperimentConfig, names: CellNames) -> bool:
    """Return whether an imported file defines any class of a cell."""
    variants = zip(SECTION_FIELDS, config.grid.get_variants(names).values(), strict=True)
    return any(
        config.kinds.find_imported_class(entry, section)
        for section, variant in variants
        for entry in walk_entries(variant.entry)
    )


def _convert_to_toml(value: Any) -> Any:
    """Return a copy of `value` that has only TOML's types. A key whose value is None is unset."""
    match value:
        case np.ndarray() | np.generic():
            return _convert_to_toml(value.tolist())
        case os.PathLike():
            return os.fspath(value)
        case Mapping() if all(isinstance(key, str) for key in value):
            return {key: _convert_to_toml(item) for key, item in value.items() if item is not None}
        case list() | tuple() | range():
            return list(map(_convert_to_toml, value))
        case str() | int() | float():
            return value
    raise ValueError(
        "values must be numbers, strings, paths, lists, arrays or dicts with string keys, so that "
        f"experiment.json can store them; got {type(value).__name__}. Give a kind by its name."
    )


def _validate_and_hash_entries(document: Entry, directory: Path, kinds: KindRegistry) -> Entry:
    """Return the digests of the data files by name, and those of the imported code by kind."""
    file_digests, code_digests = {}, {}
    for section, field in SECTION_FIELDS.items():
        for entry_number, entry in enumerate(list_entries(document[section], section), 1):
            with add_error_context(f"entry {entry_number} of {section}"):
                kinds.find_imported_class(entry, section)
                variants = list(expand_sweep(entry))
            for variant in variants:
                with add_error_context(f"{field} {variant.format_name()!r}"):
                    for part in walk_entries(variant.entry):
                        kinds.parse_entry(part, section)
                        if imported := kinds.find_imported_class(part, section):
                            code_digests[part["kind"]] = imported.file.compute_digest()
                            continue
                        for key in FILE_KEYS:
                            if isinstance(name := part.get(key), str) and name not in file_digests:
                                file_kind = "a graph" if key == "graph" else "a table"
                                file_digests[name] = _hash_data_file(directory / name, file_kind)
    return {"sha256": file_digests} | ({"imports": code_digests} if code_digests else {})


def _hash_data_file(path: Path, file_kind: str) -> str:
    if not path.is_file():
        raise ValueError(f"there is no file {path}; names are relative to the experiment.")
    check_file_size(path, file_kind)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _build_cells(config: ExperimentConfig, is_stored: bool) -> Iterator[Cell]:
    directory, kinds, variants = config.directory, config.kinds, config.grid.variants
    learners = {}
    for name, variant in variants["learners"].items():
        with add_error_context(f"learner {name!r}"), locate_errors(kinds.files):
            constructor, arguments = kinds.parse_entry(variant.entry, "learners")
            learners[name] = constructor(**arguments)
    for set_name, variant in variants["actions"].items():
        with add_error_context(f"actions {set_name!r}"), locate_errors(kinds.files):
            actions, graph = _build_action_set(variant.entry, directory, kinds)
        cell_names = [names for names in config.grid.cell_names if names.actions == set_name]
        build_environment = partial(
            _build_environment, actions=actions, graph=graph, directory=directory, kinds=kinds
        )
        environments, tunings = {}, {}
        for name in dict.fromkeys(names.environment for names in cell_names):
            with (
                add_error_context(f"environment {name!r} on {set_name!r}"),
                locate_errors(kinds.files),
            ):
                environment_entry = variants["environments"][name].entry
                try:
                    environment, items = build_environment(environment_entry)
                except AmbiguousOrderError as error:
                    if not is_stored:
                        raise
                    warnings.warn(f"Stored runs follow the items' order. {error}", stacklevel=2)
                    environment, items = build_environment(environment_entry | {"order": "items"})
                environment.stream(actions, config.horizon, np.random.default_rng(0))
                environments[name] = environment, items
        for name, learner in learners.items():
            with add_error_context(f"learner {name!r} on {set_name!r}"):
                tunings[name] = adapt_learner(learner).tune(actions, config.horizon)
        for names in cell_names:
            environment, items = environments[names.environment]
            tuning = remove_inapplicable_bound(tunings[names.learner], type(environment))
            yield Cell(names, learners[names.learner], actions, environment, tuning, items)


def _build_action_set(entry: Entry, directory: Path, kinds: KindRegistry) -> tuple[ActionSet, Any]:
    """Return the action set, and its graph or None."""
    (constructor, arguments), graph = kinds.parse_entry(entry, "actions"), None
    if kinds.find_imported_class(entry, "actions"):
        return constructor(**arguments), None
    if "factors" in arguments:
        return constructor(
            *(_build_action_set(factor, directory, kinds)[0] for factor in arguments["factors"])
        ), None
    if "graph" in arguments:
        path = directory / arguments["graph"]
        graph = arguments["graph"] = load_graph(path, entry.get("directed"), _get_format(entry))
    if entry["kind"] == "Explicit" and isinstance(arguments["rows"], str):
        return load_actions(
            directory / arguments["rows"], arguments.get("items"), _get_format(entry)
        ), None
    return constructor(**arguments), graph


def _build_environment(
    entry: Entry, actions: ActionSet, graph: Any, directory: Path, kinds: KindRegistry
) -> tuple[Environment, Sequence[Hashable]]:
    """Return the environment, and the item labels from its file or else from `actions`."""
    (constructor, arguments), items = kinds.parse_entry(entry, "environments"), actions.items
    if kinds.find_imported_class(entry, "environments"):
        return constructor(**arguments), items
    order = arguments.get("order")
    require_valid_order(order)
    for key in arguments.keys() & {"mean_losses", "losses"}:
        value = arguments[key]
        if isinstance(value, dict | list):
            arguments[key] = _align_inline_values(value, key, items, graph, order)
            arguments["order"] = "items"
        elif entry["kind"] == "Bernoulli":
            path = directory / value
            arguments[key], items = points.load_point(path, items, _get_format(entry), order)
            arguments["order"] = "items"
        else:
            arguments[key] = load_table(directory / value, _get_format(entry))
            match_columns(arguments[key], items, order, "toml")  # for its error, in TOML's syntax
    environment = constructor(**arguments)
    return environment, get_display_labels(items, getattr(environment, "labels", None))


def _get_format(entry: Entry) -> TextFormat:
    return TextFormat(entry.get("delimiter"), entry.get("decimal"), entry.get("header"), "toml")


def _align_inline_values(
    value: Any, key: str, items: Sequence[Hashable], graph: Any, order: str | None
) -> Any:
    """Return a list, an {edge = ...} table, or rows of those, in the order of the items."""
    if isinstance(value, dict):
        return _get_edge_values(value, graph)
    if any(isinstance(row, dict | list) for row in value):
        return [
            _align_inline_values(row, key, items, graph, order)
            if isinstance(row, dict | list)
            else row
            for row in value
        ]
    if len(value) != len(items):
        return value  # the environment reports the length
    indices = resolve_order(to_numeric_array(value, key), items, key, order, "toml")
    return value if indices is None else [value[index] for index in indices]


def _get_edge_values(entry: Entry, graph: Any) -> list[float]:
    require_keys(entry, ["edge"])
    require_types(entry)
    if graph is None:
        raise ValueError("only Paths and SpanningTrees have edges.")
    return get_edge_attribute(graph, entry["edge"])
