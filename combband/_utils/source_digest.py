"""The digest that ties compiled code and stored results to the source that produced them."""

from collections.abc import Iterable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path


def compute_source_digest(modules: Iterable[str], exclude: Iterable[str] = ()) -> str:
    """Return the SHA-256, in hexadecimal, of the source files that are now on disk.

    The digest depends on neither the install directory nor the line endings.

    Parameters
    ----------
    modules
        Absolute names of modules or packages. A package includes all of its subpackages.
    exclude
        Absolute names of modules or packages to leave out.

    Raises
    ------
    ModuleNotFoundError
        If a name in `modules` or `exclude` matches no source file.
    """
    files, excluded = _find_source_files(modules), _find_source_files(exclude)
    digest = sha256()
    for name in sorted(files.keys() - excluded.keys()):
        digest.update(f"{name}\0{files[name].read_text(encoding='utf-8')}\0".encode())
    return digest.hexdigest()


def _find_source_files(modules: Iterable[str]) -> dict[str, Path]:
    """Map the dotted name of each source file in `modules` to its path."""
    files: dict[str, Path] = {}
    for module in modules:
        spec = find_spec(module)
        if spec and spec.origin and spec.submodule_search_locations is None:
            files[module] = Path(spec.origin)
            continue
        package_files = {
            ".".join((module, *path.relative_to(directory).with_suffix("").parts)): path
            for directory in (spec and spec.submodule_search_locations) or ()
            for path in Path(directory).rglob("*.py")
            if path.stem.isidentifier()  # skips editors' lock files and backups, such as .#a.py
        }
        if not package_files:
            raise ModuleNotFoundError(f"No source file matches {module!r}.", name=module)
        files |= package_files
    return files
