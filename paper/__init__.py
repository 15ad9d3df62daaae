"""The paper: LaTeX templates in tex/, figures in figures/, and the entry point `build.make`."""
