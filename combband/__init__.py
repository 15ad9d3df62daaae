"""Machine-checked regret proofs and exact Bregman projections for combinatorial bandits."""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# Each public name that the stub lists, and the module that is loaded when it is first used.
_MODULES_BY_NAME = {
    alias.name: line.module
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}

__all__ = list(_MODULES_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'combband' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULES_BY_NAME[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_MODULES_BY_NAME})
