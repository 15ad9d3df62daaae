"""Inequalities between polynomials, quotients and roots, by sums of squares and substitutions."""
