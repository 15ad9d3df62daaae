"""The output directory of an experiment. Each file is written atomically."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

from filelock import FileLock, Timeout

from combband._utils.source_digest import compute_source_digest

FORMAT = "combband experiment"
FORMAT_VERSION = 1
MANIFEST_NAME, _LOCK_NAME, _TEMPORARY_NAME = "experiment.json", ".combband.lock", ".combband.draft"
_LIBRARIES = ("llvmlite", "networkx", "numba", "numpy", "python-flint", "scipy", "sympy")
# The modules that cannot change a run. All others are in the digest, so a new one is too.
_EXCLUDED_MODULES = (
    "combband.auditing",
    "combband.cli",
    "combband.experiments.plots",
    "combband.experiments.published",
    "combband.experiments.style",
    "combband.experiments.sweep_reports",
    "combband.numerics",
    "combband.paper",
    "combband.proofs",
    "combband.prover.library",
    "combband.prover.search",
    "combband.verification",
)
# What file managers, file systems and tools leave in an empty directory, as lower-case patterns.
_METADATA_PATTERNS = (
    *(".ds_store", "._*", ".localized", "icon\r", "__macosx", ".appledouble"),
    *(".fseventsd", ".spotlight-v100", ".temporaryitems", ".trashes"),
    *("thumbs.db", "ehthumbs*.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *(".directory", ".trash-*", ".nfs*", "lost+found", "@eadir", ".dropbox"),
    *(".gitkeep", ".keep", ".gitignore", ".ipynb_checkpoints"),
)
_UNCHANGED_ADVICE = "Nothing was changed; choose another output directory."


@cache
def get_versions() -> dict[str, str]:
    """Return the versions of the code that determines a run's results.

    Two checkouts may share a version number, so the key "source" holds a digest of the source.
    """
    library_versions = {name: version(name) for name in ("combband", *_LIBRARIES)}
    return library_versions | {
        "source": compute_source_digest(["combband"], _EXCLUDED_MODULES)[:16]
    }


def _is_metadata(name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern) for pattern in _METADATA_PATTERNS)


def describe_differences(expected: Any, actual: Any, key_path: str = "") -> Iterator[str]:
    """Yield a message for each key at which two JSON values differ."""
    if isinstance(expected, list) and isinstance(actual, list):
        expected, actual = (
            {str(k): entry for k, entry in enumerate(value, 1)} for value in (expected, actual)
        )
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected | actual:
            yield from describe_differences(
                expected.get(key), actual.get(key), f"{key_path}.{key}".lstrip(".")
            )
    elif expected != actual:
        expected_text, actual_text = (
            "unset" if value is None else json.dumps(value) for value in (expected, actual)
        )
        yield f"{key_path} is {actual_text}, expected {expected_text}"


class ResultStore:
    """A directory of write-once files. Write to it only while it is locked."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def has_file(self, name: str) -> bool:
        """Return whether the file at the relative path `name` exists."""
        return (self.path / name).exists()

    def write_once(self, name: str, render: Callable[[], bytes]) -> None:
        """Write the result of `render()` atomically to `name`, unless that file exists."""
        if self.has_file(name):
            return
        target, temporary_path = self.path / name, self.path / _TEMPORARY_NAME
        target.parent.mkdir(exist_ok=True)
        with temporary_path.open("wb") as file:
            file.write(render())
            file.flush()
            os.fsync(file.fileno())  # else a power failure could leave an empty file
        temporary_path.replace(target)

    def read_json(self, name: str) -> Any:
        """Return the parsed JSON file `name`. Raises ValueError if it is corrupt."""
        try:
            return json.loads((self.path / name).read_bytes())
        except ValueError as error:
            raise ValueError(f"{self.path / name} is corrupt: {error}.") from None

    def require_same_versions(self) -> None:
        """Raise ValueError if other versions, whose results may differ, created the directory."""
        for difference in describe_differences(
            self.read_json(MANIFEST_NAME).get("versions"), get_versions()
        ):
            raise ValueError(
                f"{self.path} was created with other versions: {difference}. Nothing is added to "
                "it, because these versions may give other results; the stored runs in "
                f"{self.path / 'runs'} are unchanged and readable as JSON. To resume it, install "
                f"the versions in {MANIFEST_NAME}; or choose another output directory."
            )

    def require_known_format(self) -> None:
        """Raise ValueError unless the directory is empty or has a manifest of this format."""
        if not self.has_file(MANIFEST_NAME):
            names = {entry.name for entry in self.path.iterdir()} - {_LOCK_NAME, _TEMPORARY_NAME}
            if unrelated_names := sorted(name for name in names if not _is_metadata(name)):
                raise ValueError(
                    f"{self.path} contains {unrelated_names[0]!r} but no experiment. "
                    f"{_UNCHANGED_ADVICE}"
                )
            return
        manifest = self.read_json(MANIFEST_NAME)
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise ValueError(
                f"{self.path / MANIFEST_NAME} was not written by combband. {_UNCHANGED_ADVICE}"
            )
        if manifest.get("format_version") != FORMAT_VERSION:
            raise ValueError(
                f"{self.path} has format version {manifest.get('format_version')}, and this "
                f"combband reads version {FORMAT_VERSION}. {_UNCHANGED_ADVICE}"
            )

    def read_settings(self, name: str = MANIFEST_NAME) -> Any:
        """Return the settings in the manifest `name`."""
        return self.read_json(name).get("settings")

    def require_same_settings(self, settings: dict[str, Any]) -> None:
        """Raise ValueError unless the directory was created with `settings`."""
        for difference in describe_differences(self.read_settings(), settings):
            raise ValueError(f"{self.path} has other settings: {difference}. {_UNCHANGED_ADVICE}")

    def write_manifest(self, settings: dict[str, Any], name: str = MANIFEST_NAME) -> None:
        """Write `settings` and the current versions to `name`, unless that file exists."""
        manifest = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "settings": settings,
            "versions": get_versions(),
            "python": python_version(),
        }
        self.write_once(name, lambda: json.dumps(manifest, indent=2, ensure_ascii=False).encode())


@contextmanager
def lock_result_store(path: Path) -> Iterator[ResultStore]:
    """Lock a directory that is new, empty or has a manifest; else raise ValueError."""
    path.mkdir(parents=True, exist_ok=True)
    store = ResultStore(path)
    store.require_known_format()  # before creating a lock file in the directory
    try:
        lock = FileLock(path / _LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another process is running an experiment in {path}.") from None
    with lock:
        yield store


@contextmanager
def open_result_store(path: Path, settings: dict[str, Any]) -> Iterator[ResultStore]:
    """Lock a directory that is new, empty or has the same `settings`; else raise ValueError."""
    with lock_result_store(path) as store:
        store.write_manifest(settings)
        store.require_same_settings(settings)
        yield store
