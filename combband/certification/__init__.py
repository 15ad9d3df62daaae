"""Rigorous error bounds for projections.

A checker is trusted, and its module says what it relies on. A witness search is not: an error in
one can only make the checker reject.
"""
