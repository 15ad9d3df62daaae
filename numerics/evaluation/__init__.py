"""High-precision evaluation of kernel terms, including integrals and relative slack."""
