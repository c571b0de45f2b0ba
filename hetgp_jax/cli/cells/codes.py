"""Numbers such as -999 and 9999, which instruments and surveys write for "no value"."""

import numpy as np

_NINES = [
    float(f"{'9' * whole}.{'9' * decimals}") for whole in range(2, 10) for decimals in range(4)
]
_CANDIDATES = np.array([*_NINES, *np.negative(_NINES)])
# A column with fewer other values has no range that a code could lie outside.
_MIN_OTHER_VALUES = 3
# Prices and counts do reach 999, so such a code must recur, this many ranges above the rest.
_MIN_REPEATS, _RANGES_ABOVE = 3, 3


def found_in(values: np.ndarray) -> tuple[float, ...]:
    """The numbers made of nines that lie too far from all the others to be values."""
    suspect = np.isin(values, _CANDIDATES)
    others = np.unique(values[~suspect & ~np.isnan(values)])
    if len(others) < _MIN_OTHER_VALUES:
        return ()
    low, high = others[0], others[-1]
    found = []
    for code, count in zip(*np.unique(values[suspect], return_counts=True), strict=True):
        far_below = code < 0 and low - code > high - low
        only_negative = code < 0 <= low and count > 1
        far_above = code > 0 and code - high > _RANGES_ABOVE * (high - low)
        if far_below or only_negative or (far_above and count >= _MIN_REPEATS):
            found.append(float(code))
    return tuple(found)
