"""Inequalities with slack on a box, by Taylor models and bisection."""
