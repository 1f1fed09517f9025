"""Times that are tied but for floating-point error, as those made by subtraction are."""

import numpy as np

from simstudy.cohort import Floats

#: Relative to a typical time. Subtracting two dates in years leaves an error of about 1e-12.
_TOLERANCE = 1e-11


def without_rounding_error(time: Floats) -> Floats:
    """Such times made equal to each other, and to the round number that a horizon would be.

    Any other time stays as it is, to the last bit.
    """
    finite = np.isfinite(time)
    values = time[finite]
    if not values.any():
        return time
    exact = _on_decimal_grid(values)
    result = time.copy()
    result[finite] = _merged(values) if exact is None else exact
    return result


def _on_decimal_grid(values: Floats) -> Floats | None:
    """The times to so many decimals, if all agree with that. It mends single precision too."""
    largest = abs(values).max()
    for decimals in range(7):
        tolerance = min(5e-4 * 10.0**-decimals + 2e-7 * largest, 0.01 * 10.0**-decimals)
        tolerance = min(tolerance, 1e-5 * largest)
        if all(
            abs(part.round(decimals) - part).max() <= tolerance for part in (values[:50], values)
        ):
            rounded = values.round(decimals) + 0.0
            # A tiny time that stands in for zero is meant to be positive.
            return np.where((rounded == 0) & (abs(values) > _TOLERANCE * largest), values, rounded)
    return None


def _merged(values: Floats) -> Floats:
    distinct, inverse = np.unique(values, return_inverse=True)
    tolerance = _TOLERANCE * np.maximum(abs(distinct), np.median(abs(values)))
    first = np.concatenate(([True], np.diff(distinct) > tolerance[1:]))
    digits = 10.0 ** (3 - np.floor(np.log10(np.maximum(abs(distinct), 1e-18)))).clip(0)
    rounded = np.where(abs(distinct) <= tolerance / 100, 0.0, np.rint(distinct * digits) / digits)
    close = abs(rounded - distinct) <= np.where(rounded == 0, tolerance, _TOLERANCE * abs(distinct))
    return np.where(close, rounded, distinct)[first][np.cumsum(first) - 1][inverse]
