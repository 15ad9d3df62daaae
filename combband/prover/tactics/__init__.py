"""Tactics for quantifiers, sums and integrals, built on the arithmetic search."""
