"""Recognises calibration rows that were also fitted, for which no guarantee would hold.

A hash of each fitted row would let anyone test a guess at it, so the hashes are never saved.
"""

from typing import Any, Self

import jax
import numpy as np

from uq_jax.rows import digests
from uq_jax.warning import warn

_DOUBT = 4.0  # Standard deviations by which repeats must exceed chance.


def hashes(rows: Any) -> np.ndarray:
    """(N,) for a pytree of inputs and targets. A copy in another precision gets the same ones."""
    with np.errstate(over="ignore"):
        return digests.of_each_row(jax.tree.map(lambda leaf: leaf.astype(np.float32), rows))


class Seen:
    """The `hashes` of the fitted rows. A pickle leaves them out.

    It decides no answer, so all instances are equal: as a static field it never retraces a `jit`.
    """

    def __init__(self, fitted: Any = ()) -> None:
        self._hashes, self._counts = np.unique(np.asarray(fitted, np.uint64), return_counts=True)

    def fresh(self, offered: np.ndarray) -> np.ndarray:
        """(N,) false for those of the rows with these hashes that must be left out, with a warning.

        Raises:
            ValueError: No row would be left.
        """
        fresh = ~self.refitted(offered)
        mend = "Calibrate on rows that neither `fit` nor the model has seen."
        if not fresh.any():
            raise ValueError(f"These rows were all given to `fit`, so they prove nothing. {mend}")
        if not fresh.all():
            warn(
                f"{np.count_nonzero(~fresh):,} of the {len(fresh):,} calibration rows were also "
                f"given to `fit`, and are left out. {mend}"
            )
        return fresh

    def refitted(self, offered: np.ndarray) -> np.ndarray:
        """The opposite of `fresh`, without a word."""
        if not len(self._hashes):
            return np.zeros(len(offered), bool)
        place = np.searchsorted(self._hashes, offered).clip(max=len(self._hashes) - 1)
        times_fitted = np.where(self._hashes[place] == offered, self._counts[place], 0)
        if self._counts.max() == 1:
            return times_fitted > 0

        # Where rows repeat by nature, new ones equal fitted ones too, and leaving those out would
        # bias the rest. A new row equals one that was fitted once with the chance 2 n_2 / n, where
        # n_2 rows were fitted twice (Good and Turing). Only an excess over that is evidence.
        once, twice = (np.count_nonzero(self._counts == times) for times in (1, 2))
        weight = 2 * len(offered) / self._counts.sum()
        matches = np.unique(offered[times_fitted == 1], return_counts=True)[1]
        excess = matches.sum() - weight * twice
        if excess <= _DOUBT * np.sqrt(np.sum(matches**2) + weight**2 * (twice + 1)):
            return np.zeros(len(offered), bool)
        # That share of the fitted rows has come back, and so of each repeated row's copies.
        return _copy_numbers(offered) < np.ceil(times_fitted * min(excess / once, 1))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Seen)

    def __hash__(self) -> int:
        return 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Seen, ()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def _copy_numbers(values: np.ndarray) -> np.ndarray:
    """(N,) how many equal values come before each one."""
    order = np.argsort(values, kind="stable")
    numbers = np.empty(len(values), int)
    numbers[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return numbers
