"""Which values a target can take: as `fit` is told, or as the rows show."""

import dataclasses
import math
import numbers
from typing import Any, Self

import numpy as np

from uq_jax import checks

# The least or greatest value is a bound if so many rows would else be expected at the next one.
_MISSING_ROWS = 8
# Targets crowd towards 0 if their 5% quantile is under this share of their median. Gaussian ones
# would then be negative in over 1 row of 200, and more rows than this make that likely to show.
_CROWDED_TAIL, _CROWDED_SHARE, _CROWDED_ROWS = 0.05, 1 / 3, 100
_LEAST_WHOLE_ROWS = 20  # A few whole numbers may be chance.
_LARGEST_WHOLE = 2**40  # Well past this all floats are whole, and a half is lost in them.
_MEND = "Pass support='count', (low, high) with None for an open end, or None to have it found."


@dataclasses.dataclass(frozen=True)
class Support:
    """The values that one output can take.

    Attributes:
        low, high: Its bounds, which it may equal; None for an open end.
        whole: Whether it is a whole number.
    """

    low: float | None = None
    high: float | None = None
    whole: bool = False

    def __post_init__(self) -> None:
        for name, open_end in (("low", -math.inf), ("high", math.inf)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and value == value):
                raise TypeError(f"A support's {name} must be a number or None, not {value!r}.")
            object.__setattr__(self, name, None if value in (None, open_end) else float(value))
        object.__setattr__(self, "whole", bool(self.whole))
        low, high = self.ends
        if low >= high:
            raise ValueError(f"A support's low must be under its high, not {low:g} and {high:g}.")
        if self.whole and any(end % 1 for end in (self.low or 0, self.high or 0)):
            raise ValueError(f"Whole numbers need whole bounds, not {low:g} and {high:g}.")

    @property
    def ends(self) -> tuple[float, float]:
        """The bounds, with infinities for open ends."""
        low, high = self.low, self.high
        return -math.inf if low is None else low, math.inf if high is None else high

    @classmethod
    def found_in(cls, y: np.ndarray) -> Self:
        """From (N,) targets."""
        values, counts = np.unique(y, return_counts=True)
        if len(values) == 1:
            return cls()
        whole = len(y) >= _LEAST_WHOLE_ROWS and not np.any(values % 1)
        whole = whole and values[0] >= 0 and values[-1] < _LARGEST_WHOLE
        low = values[0] if _cut_off(counts) else 0 if whole or _crowded(y) else None
        return cls(low, values[-1] if _cut_off(counts[::-1]) else _full_mark(y, whole), whole)

    def excludes(self, y: np.ndarray) -> np.ndarray:
        """Which of the targets `y` are impossible. Empty ones are not."""
        low, high = self.ends
        return (y < low) | (y > high) | (self.whole & (y % 1 > 0))

    def __str__(self) -> str:
        noun = "whole numbers" if self.whole else "numbers"
        if self.high is None:
            return f"any {noun}" if self.low is None else f"{noun} from {self.low:.12g} up"
        start = "up" if self.low is None else f"from {self.low:.12g}"
        return f"{noun} {start} to {self.high:.12g}"


def for_outputs(given: Any, outputs: int) -> tuple[Support | None, ...]:
    """The argument `support` for each output, with None where it is to be found."""
    if not isinstance(given, list | tuple) or _is_pair(given):
        return (_one(given),) * outputs
    if len(given) != outputs:
        raise ValueError(f"support has {len(given)} entries, and y has {outputs} outputs. {_MEND}")
    return tuple(map(_one, given))


def check(supports: tuple[Support | None, ...], y: np.ndarray, offset: int) -> None:
    """Refuse (N, D) targets that lie outside. `offset` is the number of earlier rows."""
    for support, column in zip(supports, y.T, strict=True):
        if support is not None and (outside := support.excludes(column)).any():
            row = checks.first_row(outside)
            raise ValueError(
                f"y has {column[row]:.12g} in row {row + offset}, but its support is {support}. "
                "Mend the row, or pass another support."
            )


def allowing(support: Support, y: np.ndarray) -> Support:
    """`support` without each limit that some of the targets `y` break."""
    low, high = support.ends
    return Support(
        low=None if np.any(y < low) else support.low,
        high=None if np.any(y > high) else support.high,
        whole=support.whole and not np.any(y % 1 > 0),
    )


def _is_pair(given: Any) -> bool:
    return len(given) == 2 and all(end is None or isinstance(end, numbers.Real) for end in given)


def _one(given: Any) -> Support | None:
    if given is None or isinstance(given, Support):
        return given
    if isinstance(given, str) and given == "count":
        return Support(0, None, whole=True)
    if isinstance(given, list | tuple) and _is_pair(given):
        return Support(*given)
    raise ValueError(f"support cannot be {given!r}. {_MEND}")


def _cut_off(counts: np.ndarray) -> bool:
    """Whether the rows at each distinct value, from one end inwards, stop short at that end."""
    return counts[0] * min(1, counts[0] / counts[1]) >= _MISSING_ROWS


def _crowded(y: np.ndarray) -> bool:
    """Whether targets are never negative, and crowd towards 0."""
    tail, median = np.quantile(y, [_CROWDED_TAIL, 0.5])
    return len(y) >= _CROWDED_ROWS and y.min() >= 0 and tail <= _CROWDED_SHARE * median


def _full_mark(y: np.ndarray, whole: bool) -> float | None:
    """1 for shares or 100 for percentages, if the targets reach it or crowd towards it."""
    for mark in (100,) if whole else (1, 100):
        if y.min() >= 0 and y.max() <= mark and (np.sum(y == mark) > 1 or _crowded(mark - y)):
            return mark
    return None
