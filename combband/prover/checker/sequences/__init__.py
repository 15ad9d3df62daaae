"""Counterexamples to claims with sequences, or with aggregates of symbolic length."""
