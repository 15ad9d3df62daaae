"""Exception types that several packages raise or catch."""


class ProjectionError(ArithmeticError):
    """A solver or a certificate could not meet its accuracy guarantee."""


class EnumerationLimitError(ValueError):
    """An action set has more actions than the limit given to `ActionSet.listed`."""
