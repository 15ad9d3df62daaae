"""Bregman projection onto the hull of an arbitrary set of 0/1 vectors."""
