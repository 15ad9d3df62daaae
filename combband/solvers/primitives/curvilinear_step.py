"""The Newton step in log x that is exact when f'' is a power of x."""

import math

from combband._jit.decorators import jit_internal


@jit_internal
def compute_log_growth(change: float, power: float) -> float:
    """Return log(x'/x), where f'(x') = f'(x) + f''(x) x change and f'' is a power of x."""
    return change if power == 0 else -math.log1p(-power * change) / power
