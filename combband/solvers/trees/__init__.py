"""Projection onto the spanning-forest polytope, and decomposition into forests."""
