"""Executes users' proof scripts, and locates their errors."""

import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path

from combband.prover import search
from combband.prover.script.claims import Claim, declared_in

type ClaimsByScript = dict[str, dict[str, Claim]]  # by the script's path, then by id


@contextmanager
def load_scripts(paths: Iterable[str]) -> Iterator[ClaimsByScript]:
    """Execute the scripts at `paths`, yield their claims, and restore `sys.path` on exit.

    Each script's directory stays on `sys.path` inside the block, because a proof runs on first
    use and may import a module beside its script.
    """
    original_entries = sys.path.copy()
    try:
        claims_by_script = {}
        for path in paths:
            sys.path.insert(0, str(Path(path).resolve(strict=True).parent))
            claims_by_script[path] = _run_script(path)
        yield claims_by_script
    finally:
        sys.path[:] = original_entries


@cache
def _run_script(path: str) -> dict[str, Claim]:
    """Execute a script once, with its standard output redirected to standard error."""
    try:
        with redirect_stdout(sys.stderr):
            return declared_in(runpy.run_path(path))
    except (Exception, SystemExit) as error:
        if is_script_error(error):
            raise ValueError(format_script_error(path, error)) from error
        raise


def is_script_error(error: BaseException) -> bool:
    """Return whether a script may have caused `error`. The search receives only checked terms."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    modules = (frame.f_globals.get("__name__", "") for frame in frames)
    is_in_search = any(module.startswith(search.__name__) for module in modules)
    return not (is_in_search or isinstance(error, BrokenPipeError))


def format_script_error(path: str, error: BaseException) -> str:
    """Format `error` with the last line of the script `path` in its traceback."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == path]
    return f"{path}{f', line {lines[-1]}' if lines else ''}: {type(error).__name__}: {error}"
