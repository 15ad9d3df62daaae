"""The lemmas of a LaTeX document: finding, reading and checking them. TeX is never run."""
