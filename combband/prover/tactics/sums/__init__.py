"""Automatic proofs about sums, products, maxima and sequences of symbolic length."""
