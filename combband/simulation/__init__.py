"""The simulator and the environments."""
