"""Proof search for the trigonometric functions, the error function and factorials."""
