"""Arithmetic, linear algebra and data structures that the other solver packages share."""
