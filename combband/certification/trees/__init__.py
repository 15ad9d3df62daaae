"""Bounds on a projection onto the spanning tree polytope."""
