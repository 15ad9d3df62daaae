"""Bounds on a projection onto a flow polytope: matchings, rankings and paths in a DAG."""
