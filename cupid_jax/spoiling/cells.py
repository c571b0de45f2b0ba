"""Faults of tables and sequences: arrays (N, positions, columns), where a table has one position.

A fault's `strength` is (N, 1, 1), from 0 for none to 1 for one that a model seldom survives.
"""

from collections.abc import Callable, Sequence

import numpy as np

_Rng = np.random.Generator
# At full strength: the shares of the cells that are swapped, or set to the median; the largest
# share that is thrown off, and by how many deviations.
_SWAPPED, _IMPUTED, _THROWN, _THROW = 0.5, 0.6, 0.3, 3


class Columns:
    """What the (M, columns) values of clean `cells` are like."""

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells
        values = cells.astype(np.float64)
        self.mean, self.median = values.mean(axis=0), np.median(values, axis=0)
        self.deviation = values.std(axis=0)
        self._low, self._span = values.min(axis=0), np.ptp(values, axis=0)
        two_valued = np.all((values == self._low) | (values == values.max(axis=0)), axis=0)
        # Large floats are all whole, whatever they measure.
        exact = 1 / np.finfo(cells.dtype).eps if cells.dtype.kind == "f" else np.inf
        self._discrete = two_valued | np.all((values % 1 == 0) & (abs(values) < exact), axis=0)
        self._keys, first = np.unique(self._keyed(values), return_index=True)
        self._seen = values[:, self._discrete].ravel()[first]

    def plausible(self, x: np.ndarray, rng: _Rng) -> np.ndarray:
        """`x` with values that the model can take.

        A flag, a count or a code goes to the value that was seen just above or below, the nearer
        more often. Any other column that is never negative stays so.
        """
        found = np.maximum(x, np.where(self._low >= 0, self._low, -np.inf))
        if self._discrete.any():
            place = np.interp(self._keyed(x), self._keys, np.arange(len(self._keys)))
            found[..., self._discrete] = self._seen[(place + rng.random(place.shape)).astype(int)]
        return found

    def _keyed(self, x: np.ndarray) -> np.ndarray:
        """The discrete columns' values on one line, where each column has a stretch of its own."""
        low, span = self._low[self._discrete], self._span[self._discrete]
        share = (x[..., self._discrete] - low) / np.where(span > 0, span, np.inf)
        return share.clip(0, 1) + 2 * np.arange(len(low))


Fault = Callable[[np.ndarray, Columns, np.ndarray, _Rng], np.ndarray]


def swapped(x: np.ndarray, usual: Columns, strength: np.ndarray, rng: _Rng) -> np.ndarray:
    """Some cells come from other rows. This alone suits ids, which measure nothing."""
    donors = rng.integers(len(usual.cells), size=x.shape)
    others = usual.cells[donors, np.arange(x.shape[-1])]
    return np.where(rng.random(x.shape) < _SWAPPED * strength, others, x)


def _noisy(x: np.ndarray, usual: Columns, strength: np.ndarray, rng: _Rng) -> np.ndarray:
    return x + strength * usual.deviation * rng.standard_normal(x.shape)


def _imputed(x: np.ndarray, usual: Columns, strength: np.ndarray, rng: _Rng) -> np.ndarray:
    return np.where(rng.random(x.shape) < _IMPUTED * strength, usual.median, x)


def _scaled(x: np.ndarray, usual: Columns, strength: np.ndarray, rng: _Rng) -> np.ndarray:
    factor = np.exp(strength * rng.choice([-1, 1], strength.shape))
    return usual.mean + factor * (x - usual.mean)


def _thrown(x: np.ndarray, usual: Columns, strength: np.ndarray, rng: _Rng) -> np.ndarray:
    hit = rng.random(x.shape) < _THROWN * rng.random(strength.shape)
    return np.where(hit, _noisy(x, usual, _THROW * strength, rng), x)


FAULTS: Sequence[Fault] = (_noisy, swapped, _imputed, _scaled, _thrown)


def spoiled(x: np.ndarray, usual: Columns, rng: _Rng) -> np.ndarray:
    """Each row of `x` with one of the `FAULTS`."""
    found, which = x.astype(np.float64), rng.integers(len(FAULTS), size=len(x))
    strength = rng.random((len(x), 1, 1))
    for number, fault in enumerate(FAULTS):
        rows = which == number
        found[rows] = fault(found[rows], usual, strength[rows], rng)
    return usual.plausible(found, rng).astype(x.dtype)
