"""What is remembered of the errors and the evidence, in constant memory and as sums over rows."""

from typing import Any, NamedTuple, Self

import numpy as np

# The latest rows are kept in so many blocks of so many. The mean risk of 512 rows is good to 0.01.
_BLOCKS, _BLOCK_ROWS = 64, 8
_SLOTS = 512  # Of the whole stream, which is about as many as a plot can show.


class Recent(NamedTuple):
    """Sums over the latest rows, oldest block first.

    Attributes:
        rows: How many there have ever been.
        counts, places: (blocks,) the number of rows in each, and the sum of their row numbers.
        sums: (blocks, F) of F figures.
    """

    rows: Any
    counts: Any
    places: Any
    sums: Any

    @classmethod
    def start(cls, figures: int) -> Self:
        """Before any row."""
        none = np.zeros(_BLOCKS, int)
        return cls(np.zeros((), int), none, none, np.zeros((_BLOCKS, figures)))

    def after(self, figures: np.ndarray, places: np.ndarray) -> Self:
        """With the (N, F) `figures` of at least one more row."""
        newest = (self.rows - 1) // _BLOCK_ROWS
        ahead = (self.rows + np.arange(len(places))) // _BLOCK_ROWS - newest

        def added(kept: np.ndarray, values: Any) -> np.ndarray:
            longer = np.concatenate([kept, np.zeros((ahead[-1], *kept.shape[1:]), kept.dtype)])
            np.add.at(longer, _BLOCKS - 1 + ahead, values)
            return longer[-_BLOCKS:]

        counts, sums = added(self.counts, 1), added(self.sums, figures)
        return type(self)(self.rows + len(places), counts, added(self.places, places), sums)

    def means(self, since: int) -> tuple[int, np.ndarray]:
        """The number of rows from about row `since` on, and their (F,) means; NaN if none."""
        chosen = self.places >= since * self.counts
        chosen[-1] = True
        count = int(self.counts[chosen].sum())
        return count, self.sums[chosen].sum(axis=0) / (count or np.nan)


class Tally(NamedTuple):
    """(slots,) the `counts` of some rows, and the `sums` of their errors."""

    counts: Any
    sums: Any

    def after(self, slots: np.ndarray, errors: np.ndarray) -> Self:
        counts, sums = self.counts.copy(), self.sums.copy()
        np.add.at(counts, slots, 1)
        np.add.at(sums, slots, errors)
        return type(self)(counts, sums)


class Trace(NamedTuple):
    """The whole stream in equal slots, which are merged in pairs when they run out.

    Attributes:
        stride: The rows in each slot.
        peaks: (slots, kinds) the strongest evidence from each kind of signal.
        expected, observed: The errors, without labels and by them.
    """

    stride: Any
    peaks: Any
    expected: Tally
    observed: Tally

    @classmethod
    def start(cls, kinds: int) -> Self:
        """Before any row."""
        none = Tally(np.zeros(_SLOTS, int), np.zeros(_SLOTS))
        return cls(np.asarray(_BLOCK_ROWS), np.zeros((_SLOTS, kinds)), none, none)

    def with_room(self, rows: int) -> Self:
        """For a stream of so many rows."""
        if rows <= _SLOTS * self.stride:
            return self
        expected, observed = (
            Tally(*(_merged(np.add, array) for array in tally))
            for tally in (self.expected, self.observed)
        )
        wider = type(self)(2 * self.stride, _merged(np.maximum, self.peaks), expected, observed)
        return wider.with_room(rows)

    def with_evidence(self, kind: int, places: np.ndarray, evidence: np.ndarray) -> Self:
        peaks = self.peaks.copy()
        np.maximum.at(peaks[:, kind], places // self.stride, evidence)
        return self._replace(peaks=peaks)

    def with_expected(self, places: np.ndarray, errors: np.ndarray) -> Self:
        return self._replace(expected=self.expected.after(places // self.stride, errors))

    def with_observed(self, places: np.ndarray, errors: np.ndarray) -> Self:
        return self._replace(observed=self.observed.after(places // self.stride, errors))


def _merged(how: np.ufunc, slots: np.ndarray) -> np.ndarray:
    pairs = how(slots[::2], slots[1::2])
    return np.concatenate([pairs, np.zeros_like(pairs)])
