"""The least or greatest constant for which a claim holds."""
