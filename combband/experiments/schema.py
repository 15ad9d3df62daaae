"""The kinds, keys and types of an experiment's entries."""

from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from inspect import Parameter, isabstract, signature
from typing import Any, NamedTuple

import combband
from combband._utils.validation import require_known_name
from combband.experiments.grid import FILE_KEYS, Entry
from combband.experiments.imports import ImportedFile, load_imported_files
from combband.sets.base import ActionSet
from combband.simulation.checkpoints import DEFAULT_CHECKPOINT_COUNT
from combband.simulation.environments import Environment

# The kinds that need no code from the user, by their public names.
KINDS = {
    "actions": ("MSets", "AtMost", "Matchings", "Paths", "SpanningTrees", "Explicit", "Product"),
    "environments": ("Bernoulli", "Phased", "Table", "Hard"),
    "learners": ("Exp3", "OSMD", "FTPL", "FTRL", "CombUCB", "Thompson"),
}
DEFAULTS: dict[str, Any] = {
    "title": "",
    "runs": 20,
    "seed": 0,
    "checkpoints": DEFAULT_CHECKPOINT_COUNT,
}
_VARIADIC_KINDS = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_FORMAT_KEYS = ("delimiter", "decimal", "header")
# The TOML types of each key. The constructors check `source` and `target`, which may be anything.
_KEY_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("horizon", "runs", "seed"), (int,)),
    "checkpoints": (int, list, dict),
    **dict.fromkeys(("d", "m", "columns", "limit", "beta", "length"), (int,)),
    **dict.fromkeys(("eta", "gamma", "exploration", "prior", "gap", "growth"), (float, int)),
    **dict.fromkeys(("graph", "potential", "tuning", "counters", "order", "edge"), (str,)),
    **dict.fromkeys(("delimiter", "decimal"), (str,)),
    **dict.fromkeys(("directed", "header", "correlated"), (bool,)),
    **dict.fromkeys(("items", "factors"), (list,)),
    **dict.fromkeys(("losses", "mean_losses"), (str, list, dict)),
    "rows": (str, list),
    "toward_target": (bool, str),
}
_TYPE_NAMES = {
    int: "an integer",
    float: "a number",
    bool: "true or false, without quotes",
    str: "a string",
    list: "a list",
    dict: "a table",
}

_REQUIREMENTS = {
    "actions": "subclasses ActionSet",
    "environments": "subclasses Environment",
    "learners": "has the method start",
}


class ImportedClass(NamedTuple):
    """A class that a user's file defines."""

    constructor: type
    file: ImportedFile


class KindRegistry:
    """The bundled kinds, and the classes of the imported files. Creating it executes the files."""

    def __init__(self, files: Sequence[ImportedFile] = ()) -> None:
        self.files = tuple(files)
        self._classes: dict[str, dict[str, list[ImportedClass]]] = {name: {} for name in KINDS}
        for file, module in zip(files, load_imported_files(files) if files else (), strict=True):
            module_names = {source.name for source in (file.main, *file.dependencies)}
            for name, value in vars(module).items():
                is_own_class = isinstance(value, type) and value.__module__ in module_names
                if is_own_class and (section := _get_section(value)):
                    self._classes[section].setdefault(name, []).append(ImportedClass(value, file))

    def find_imported_class(self, entry: Entry, section: str) -> ImportedClass | None:
        """Return the class of `entry`, or None if it is bundled. Raise ValueError if unknown."""
        kinds = [*KINDS[section], *self._classes[section]]
        if "kind" not in entry:
            hint = "".join(f", not {key!r}" for key in get_close_matches("kind", entry, 1))
            raise ValueError(f"the entry needs the key 'kind'{hint}: one of {', '.join(kinds)}.")
        try:
            require_known_name(kind := entry["kind"], kinds, "kind")
        except ValueError as error:
            raise ValueError(
                f"{error} To add a class that {_REQUIREMENTS[section]}, pass its file to --import."
            ) from None
        if not (matches := self._classes[section].get(kind)):
            return None
        if kind in KINDS[section] or len({match.constructor for match in matches}) > 1:
            other = "combband" if kind in KINDS[section] else matches[-1].file.main.path
            raise ValueError(
                f"both {matches[0].file.main.path} and {other} define {kind}; rename the class."
            )
        return matches[0]

    def parse_entry(self, entry: Entry, section: str) -> tuple[type, Entry]:
        """Validate the keys and types of `entry`; return its class and constructor arguments."""
        imported = self.find_imported_class(entry, section)
        constructor = imported.constructor if imported else getattr(combband, entry["kind"])
        if "sweep" in entry:  # `expand_sweep` has removed that of a top-level entry
            raise ValueError("a factor cannot have a sweep; sweep the Product's `factors` instead.")
        reserved_keys = ["kind", "name", "sweep", *["actions"] * (section == "environments")]
        all_parameters = signature(constructor).parameters.values()
        parameters = {
            p.name: p for p in all_parameters if not (imported and p.kind in _VARIADIC_KINDS)
        }
        required = [key for key, p in parameters.items() if p.default is p.empty]
        if imported:
            accepts_any_key = any(p.kind is p.VAR_KEYWORD for p in all_parameters)
            require_keys(
                entry, required, entry if accepts_any_key else [*parameters, *reserved_keys]
            )
            return constructor, {k: v for k, v in entry.items() if k not in reserved_keys}
        extra_keys = ["directed"] * ("graph" in parameters)
        if any(isinstance(entry.get(key), str) for key in FILE_KEYS):
            extra_keys += _FORMAT_KEYS
        require_keys(entry, required, [*parameters, *reserved_keys, *extra_keys])
        is_matching = entry["kind"] == "Matchings"
        require_types(entry, _KEY_TYPES | {"rows": (int,)} if is_matching else _KEY_TYPES)
        return constructor, {key: value for key, value in entry.items() if key in parameters}


def _get_section(cls: type) -> str | None:
    if isabstract(cls):
        return None
    if issubclass(cls, ActionSet | Environment):
        return "actions" if issubclass(cls, ActionSet) else "environments"
    return "learners" if callable(getattr(cls, "start", None)) else None


def require_keys(
    entry: Mapping[str, Any], required: Collection[str], optional: Collection[str] = ()
) -> None:
    """Raise ValueError for a missing or unknown key."""
    for key in entry:
        if key in ("horizon", *DEFAULTS) and key not in (*required, *optional):
            raise ValueError(f"{key!r} belongs at the top of the file, above the first table.")
        require_known_name(key, dict.fromkeys([*required, *optional]), "key")
    for key in required:
        if key not in entry:
            raise ValueError(f"the key {key!r} is missing.")


def require_types(entry: Entry, key_types: Mapping[str, tuple[type, ...]] = _KEY_TYPES) -> None:
    """Raise ValueError for a value that a constructor would reject with TypeError."""
    for key, value in entry.items():
        expected_types = key_types.get(key, (type(value),))
        if type(value) not in expected_types:
            names = [_TYPE_NAMES[expected] for expected in expected_types]
            description = names[0] if float in expected_types else " or ".join(names)
            is_sweep = isinstance(value, list) and key not in ("horizon", *DEFAULTS)
            hint = f" To run each value, write sweep.{key} = [...]." if is_sweep else ""
            raise ValueError(f"{key} must be {description}, got {value!r}.{hint}")
        if key in ("rows", "losses", "mean_losses") and isinstance(value, list):
            _require_numbers(value, key)


def _require_numbers(values: list[Any], key: str) -> None:
    for value in values:
        if isinstance(value, list):
            _require_numbers(value, key)
        elif not isinstance(value, int | float) and (key == "rows" or not isinstance(value, dict)):
            raise ValueError(f"{key} must contain only numbers, got {value!r}.")
