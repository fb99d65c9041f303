"""The likelihood-ratio test, on the log scale so that large drops in OFV can still be ranked."""

import math
from functools import cache

Z_95 = 1.959963984540054
"""Standard errors on each side of a 95% confidence interval."""


def log_p_value(drop: float, df: int) -> float:
    """The logarithm of the upper tail of chi-square.

    For whole degrees of freedom the tail is a finite sum (Abramowitz and Stegun 26.4.4 and 26.4.5). With
    x = drop / 2 it has the terms exp(-x) x**k / k! for k = df / 2 - 1, df / 2 - 2, ... down to 0 or 1/2,
    and for odd df also erfc(sqrt(x)).
    """
    if drop <= 0:
        return 0.0
    x = drop / 2
    powers = [df / 2 - step for step in range(1, df // 2 + 1)]
    logs = [k * math.log(x) - x - math.lgamma(k + 1) for k in powers] + [_log_erfc_of_root(x)] * (df % 2)
    largest = max(logs)
    return min(largest + math.log(sum(math.exp(each - largest) for each in logs)), 0.0)


@cache
def critical_drop(alpha: float, df: int) -> float:
    """The drop whose p-value is alpha, by bisection."""
    if not 0 < alpha < 1:
        return 0.0 if alpha else math.inf
    low, high = 0.0, 2000.0 + 10 * df
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if log_p_value(middle, df) > math.log(alpha) else (low, middle)
    return high


def _log_erfc_of_root(x: float) -> float:
    if x < 600:
        return math.log(math.erfc(math.sqrt(x)))
    return -x - math.log(math.pi * x) / 2 + math.log1p(-1 / (2 * x) + 3 / (4 * x**2) - 15 / (8 * x**3))
