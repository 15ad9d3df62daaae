"""Samplers of an action with a given mean, and convex decompositions."""
