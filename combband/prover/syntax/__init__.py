"""Conversions between kernel terms and sympy, text and LaTeX."""
