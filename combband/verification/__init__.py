"""Runs the prover and the numerical falsification on claims, and reports the results."""
