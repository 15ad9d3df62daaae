"""Helpers that any layer may import."""
