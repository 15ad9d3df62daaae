"""Bregman projections onto flow polytopes: paths, matchings and rankings."""
