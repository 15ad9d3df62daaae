"""Arbitrary-precision reference learners, independent of the compiled ones."""
