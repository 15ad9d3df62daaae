"""Optima of mixed-integer linear programs, verified in exact arithmetic."""
