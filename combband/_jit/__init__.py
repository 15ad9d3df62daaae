"""Compilation with numba. No other package uses numba's internals or llvmlite."""
