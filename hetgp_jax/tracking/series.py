"""Which series a row is of, in a table of several: shops, sensors, products.

Nobody says so. The columns that name a series are those that tell apart the rows of one time.
"""

from typing import Any, NamedTuple, Self

import numpy as np

LEAST_ROWS = 5  # Of a series with averages of its own: nothing is kept that fewer rows share.
# With more series than so many times the rows of one step, the columns name something else.
_MOST_SERIES = 4
_SEARCHED_ROWS = 50_000
_ODD = np.uint32(0x9E3779B1)  # The golden ratio's bits, which mix well.


class Series(NamedTuple):
    """The series that a fit knows. All other rows count as one more.

    Attributes:
        columns: (K,) the places of the inputs that name a series.
        origin: (K,) is taken from them, so that long codes stay apart in float32.
        keys: (S,) sorted hashes of their values.
    """

    columns: Any
    origin: Any
    keys: Any

    @classmethod
    def of(cls, x: np.ndarray, step: np.ndarray) -> Self:
        """From (N, C) inputs in order of time, and each row's step."""
        x, step = x[-_SEARCHED_ROWS:], step[-_SEARCHED_ROWS:]
        columns = _naming_columns(x, step)
        values = x[:, columns]
        origin = np.where(np.all(values % 1 == 0, axis=0), np.sort(values, axis=0)[len(x) // 2], 0)
        keys, counts = np.unique(_hashes(values - origin, np), return_counts=True)
        if len(keys) < 2 or len(keys) > _MOST_SERIES * np.bincount(step).max():
            return cls(columns[:0], origin[:0], keys[:0])
        return cls(columns, origin, keys[counts >= LEAST_ROWS])

    @property
    def size(self) -> int:
        return len(self.keys) + 1

    def numbers(self, x: Any, xp: Any = np) -> Any:
        """(N,) each row's place among `keys`, or S if it has none."""
        keys, found = xp.asarray(self.keys), _hashes(x[:, self.columns] - self.origin[None], xp)
        first, after = (xp.searchsorted(keys, found, side) for side in ("left", "right"))
        return xp.where(first < after, first, len(keys))


def _naming_columns(x: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Of the columns whose values recur, as few as tell the rows of a step apart as all do."""
    rng, codes, changing = np.random.default_rng(0), {}, {}
    for place, column in enumerate(x.T):
        values, index = np.unique(column, return_inverse=True)
        if 1 < len(values) <= len(x) / LEAST_ROWS:
            # Sums of random codes are equal only where all their values are.
            codes[place] = rng.integers(2**64, size=len(values), dtype=np.uint64)[index]
            changing[place] = _changes(index, step)
    total = sum(codes.values(), rng.integers(2**64, size=step.max() + 1, dtype=np.uint64)[step])
    told_apart = len(np.unique(total))
    for place in sorted(codes, key=changing.__getitem__, reverse=True):
        if len(np.unique(total - codes[place])) == told_apart:
            total = total - codes.pop(place)
    return np.array(sorted(codes), int)


def _changes(index: np.ndarray, step: np.ndarray) -> float:
    """The share of a column's values that the next step does not have again. A name's is near 0."""
    width = index.max() + 1
    present = np.unique(step * width + index)
    return float(np.mean(~np.isin(present + width, present)))


def _hashes(values: Any, xp: Any) -> Any:
    """(N,) of the rows of (N, K) `values`, the same in NumPy and in JAX."""
    values = xp.where(values == 0, 0, values).astype(xp.float32)  # There are two zeros.
    bits = values.view(xp.uint32)
    bits = bits ^ (bits >> 16) ^ (bits >> 24)  # A whole number's low bits are all 0.
    factors = np.cumprod(np.full((1, values.shape[1]), _ODD), axis=1, dtype=np.uint32)
    bits = bits * factors
    return xp.sum((bits ^ (bits >> 15)) * factors, axis=1, dtype=xp.uint32)
