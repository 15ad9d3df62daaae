"""The failures of a paper build. The command line exits with status 1 on each of them."""


class ClaimCheckError(ArithmeticError):
    """A claim's kernel status or numerical test contradicts what the paper states."""


class LatexBuildError(ArithmeticError):
    """latexmk exited with an error."""
