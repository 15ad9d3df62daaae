"""Linear minimisation oracles and enumeration for combinatorial action sets."""
