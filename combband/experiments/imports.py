"""The Python files that `combband run --import` names.

Each file is read once, with the modules that it imports from its own directory. That snapshot is
hashed, sent to the workers and executed, so an edit during an experiment cannot affect any run.
"""

import ast
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import decode_source
from pathlib import Path
from threading import Condition
from types import ModuleType
from typing import NamedTuple


class SourceModule(NamedTuple):
    """A module's source, as it was when the experiment was read."""

    name: str
    path: str
    source: str
    is_package: bool = False


class ImportedFile(NamedTuple):
    """A user's file, and the modules that it imports, directly or not, from its directory."""

    main: SourceModule
    dependencies: tuple[SourceModule, ...]

    def compute_digest(self) -> str:
        """Return the SHA-256 of the sources. It depends on neither paths nor line endings."""
        sources = [self.main.source, *((m.name, m.source) for m in self.dependencies)]
        return sha256(ascii(sources).encode()).hexdigest()


def read_imported_file(path: Path) -> ImportedFile:
    """Read a Python file and its local dependencies, without executing them."""
    path = path.resolve()
    # The file's own name might hide an installed module.
    main = _read_module(f"_combband_import_{sha256(bytes(path)).hexdigest()[:16]}", path)
    dependencies: dict[str, SourceModule] = {}
    pending = [main]
    while pending:
        for name in _list_imported_names(pending.pop()):
            if name not in dependencies and _find_module_path(path.parent, name):
                modules = list(_read_with_parents(path.parent, name))
                pending += [module for module in modules if module.name not in dependencies]
                dependencies |= {module.name: module for module in modules}
    return ImportedFile(main, tuple(sorted(dependencies.values())))


def _read_module(name: str, path: Path) -> SourceModule:
    try:
        source = decode_source(path.read_bytes())
        ast.parse(source, path)
    except (SyntaxError, UnicodeError) as error:
        raise ValueError(f"{path} is not valid Python: {error}") from None
    return SourceModule(name, str(path), source, path.name == "__init__.py")


def _list_imported_names(module: SourceModule) -> Iterator[str]:
    """Yield the absolute name of each module that an import statement may refer to."""
    package = module.name.split(".")[: None if module.is_package else -1]
    for node in ast.walk(ast.parse(module.source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parts = package[: len(package) + 1 - node.level] if node.level else []
            if base := ".".join(parts + ([node.module] if node.module else [])):
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _find_module_path(directory: Path, name: str) -> Path | None:
    if name.partition(".")[0] in (*sys.stdlib_module_names, "combband"):
        return None
    stem = directory.joinpath(*name.split("."))
    return next(filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py"))), None)


def _read_with_parents(directory: Path, name: str) -> Iterator[SourceModule]:
    """Yield a module and the packages above it. A namespace package has an empty source."""
    while name:
        path = _find_module_path(directory, name)
        yield _read_module(name, path) if path else SourceModule(name, "", "", is_package=True)
        name = name.rpartition(".")[0]


class _SnapshotImporter(MetaPathFinder, Loader):
    """Imports modules from their snapshots. It is on `sys.meta_path` while it has any."""

    def __init__(self) -> None:
        self.modules: dict[str, SourceModule] = {}
        self.hidden_modules: dict[str, ModuleType] = {}  # imported earlier, under the same names
        # A Dask worker's threads may run experiments with different snapshots, which take turns.
        self.condition, self.active_run_count = Condition(), 0

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the spec of a module that has a snapshot, and otherwise None."""
        if (module := self.modules.get(name)) is None:
            return None
        spec = ModuleSpec(name, self, origin=module.path, is_package=module.is_package)
        spec.has_location = True
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Execute the snapshot of `module`."""
        _, path, source, _ = self.modules[module.__name__]
        exec(compile(source, path, "exec"), vars(module))


_IMPORTER = _SnapshotImporter()


def load_imported_files(files: Sequence[ImportedFile]) -> list[ModuleType]:
    """Return each file's module, executing it unless this process has loaded the same source."""
    modules: dict[str, SourceModule] = {}
    for module in _list_modules(files):
        if (other := modules.setdefault(module.name, module)) != module:
            raise ValueError(f"{other.path} and {module.path} are both imported as {module.name}.")
    with _IMPORTER.condition, locate_errors(files):
        _IMPORTER.condition.wait_for(
            lambda: modules == _IMPORTER.modules or not _IMPORTER.active_run_count
        )
        if modules != _IMPORTER.modules:
            unload_imported_files()
            _IMPORTER.modules = modules
            _IMPORTER.hidden_modules = {n: sys.modules.pop(n) for n in modules if n in sys.modules}
            sys.meta_path.insert(0, _IMPORTER)
        return [import_module(file.main.name) for file in files]


@contextmanager
def use_imported_files(files: Sequence[ImportedFile]) -> Iterator[None]:
    """Load `files`, keep other threads from replacing them, and locate their errors."""
    with _IMPORTER.condition:
        load_imported_files(files)
        _IMPORTER.active_run_count += 1
    try:
        with locate_errors(files):
            yield
    finally:
        with _IMPORTER.condition:
            _IMPORTER.active_run_count -= 1
            _IMPORTER.condition.notify_all()


def unload_imported_files() -> None:
    """Undo the changes that `load_imported_files` made to the import system."""
    with _IMPORTER.condition:
        _IMPORTER.condition.wait_for(lambda: not _IMPORTER.active_run_count)
        for name in _IMPORTER.modules:
            sys.modules.pop(name, None)
        sys.modules.update(_IMPORTER.hidden_modules)
        _IMPORTER.modules, _IMPORTER.hidden_modules = {}, {}
        if _IMPORTER in sys.meta_path:
            sys.meta_path.remove(_IMPORTER)


def _list_modules(files: Iterable[ImportedFile]) -> list[SourceModule]:
    return [module for file in files for module in (file.main, *file.dependencies)]


@contextmanager
def locate_errors(files: Sequence[ImportedFile]) -> Iterator[None]:
    """Convert an exception from the code of `files` to a ValueError that names its line."""
    try:
        yield
    except (Exception, SystemExit) as error:
        paths = {module.path for module in _list_modules(files)}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in paths]
        if not frames:
            raise
        location = f"{frames[-1].filename}, line {frames[-1].lineno}"
        raise ValueError(f"{location}: {type(error).__name__}: {error}") from error
