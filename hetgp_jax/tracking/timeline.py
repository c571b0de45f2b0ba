"""The rows of a fit in order of time: which are held back, and the blocks that are replayed."""

import itertools
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.rows.sampling import MIN_ROWS

_HELD_BACK_SHARE = 0.25
_BLOCK_ROWS = 10  # Rounded up to whole steps. Later updates show how far ahead the user asks.
# In blocks, and for wide tables in rows. Older ones would be all but forgotten.
_MOST_HELD_BACK, _MOST_REPLAYED, _MOST_ROWS = 100, 300, 200_000


class Timeline(NamedTuple):
    """N rows, by time.

    Attributes:
        order: (N,) the rows, earliest first.
        step: (N,) in that order, the rank of each row's time among the distinct ones.
        held_back: The place in that order of the first row that the GP is not fitted on.
    """

    order: np.ndarray
    step: np.ndarray
    held_back: int

    @classmethod
    def of(cls, time: Any, counted: np.ndarray) -> Self:
        """Of those rows of `time` that are `counted`."""
        steps = _steps(time, len(counted))
        order = np.flatnonzero(counted)[np.argsort(steps[counted], kind="stable")]
        timeline, rows = cls(order, np.unique(steps[order], return_inverse=True)[1], 0), len(order)
        starts = np.flatnonzero(np.diff(timeline.step)) + 1
        if not len(starts := starts[starts >= MIN_ROWS]):
            raise ValueError(
                f"time leaves fewer than {MIN_ROWS} rows before the latest time, which is held "
                "back. Pass rows of more times, or leave time out."
            )
        wanted = min(_HELD_BACK_SHARE * rows, _MOST_HELD_BACK * timeline.block_rows, _MOST_ROWS / 2)
        return timeline._replace(held_back=int(starts[np.abs(rows - starts - wanted).argmin()]))

    @property
    def rows_a_step(self) -> float:
        return len(self.step) / (self.step[-1] + 1)

    @property
    def block_rows(self) -> int:
        return round(np.ceil(_BLOCK_ROWS / self.rows_a_step) * self.rows_a_step)

    def replayed(self) -> Self:
        """Without the earliest rows, if there are more than are worth replaying."""
        most = min(_MOST_REPLAYED * self.block_rows, _MOST_ROWS)
        first = max(min(len(self.step) - most, self.held_back - MIN_ROWS), 0)
        step = self.step[first:] - self.step[first]
        return type(self)(self.order[first:], step, self.held_back - first)

    def blocks(self) -> list[slice]:
        """Of the ordered rows. One starts where the held-back rows do."""
        size, rows = self.block_rows, len(self.step)
        edges = sorted({0, *range(self.held_back % size, rows, size), rows})
        return [slice(*ends) for ends in itertools.pairwise(edges)]


def _steps(time: Any, rows: int) -> np.ndarray:
    """(N,) the rank of each time among the distinct ones."""
    times = np.asarray(time)
    if times.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"time has shape {times.shape}, but one date or number for each row is expected: "
            f"shape {(rows,)}."
        )
    times = times.reshape(rows)
    for row, value in enumerate(times if times.dtype.kind in "OUS" else ()):
        if isinstance(value, str | bytes):
            raise TypeError(
                f"time holds text, such as {str(value)!r} in row {row}, which may not sort as its "
                "dates do. Convert it, as with pandas.to_datetime."
            )
        if value is None or str(value == value) != "True":  # pandas.NA refuses to be a bool.
            raise _empty(row)
    if times.dtype.kind != "O" and not (known := np.isfinite(times)).all():
        raise _empty(int(known.argmin()))
    return np.unique(times, return_inverse=True)[1]


def _empty(row: int) -> ValueError:
    return ValueError(f"time is empty or infinite in row {row}. Fill it in, or drop the row.")
