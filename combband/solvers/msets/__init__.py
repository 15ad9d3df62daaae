"""Bregman projections onto the hull of m-sets."""
