"""Which points lie so close to one row that they would give it away."""

import numpy as np

from hetgp_jax.hiding.stand_ins import SEVERAL, Distinct

# No point is kept nearer to a row than this share of the usual distance between neighbours.
_CLEARANCE = 0.35
# A point has settled on a row if it is at most this share as far from it as from the fifth nearest.
_SETTLED = 0.6
_PROBES = 256  # Rows from which the usual distance is estimated.
_CHUNK_ROWS = 4096  # Bounds the distances that are held at once.


class Closeness:
    """Measures (M, C) points against the (N, C) rows `x`, of which `order` is a shuffle.

    A row that has `SEVERAL` copies is no one's own, and a point may lie on it.
    """

    def __init__(self, x: np.ndarray, order: np.ndarray) -> None:
        self._x, self._distinct = x, Distinct.of(x)
        shuffled = self._distinct.kinds[order]
        probes = shuffled[np.sort(np.unique(shuffled, return_index=True)[1])[:_PROBES]]
        distances, _ = self._nearest(x[self._distinct.first[probes]])
        self._usual = np.median(distances[:, 1]) if distances.shape[1] > 1 else 0.0

    def too_near(self, points: np.ndarray) -> np.ndarray:
        """(M,) whether each is within the clearance of a row."""
        return self._within(*self._nearest(points), 0.0)

    def settled(self, points: np.ndarray) -> np.ndarray:
        """(M,) whether each is too near a row, or much nearer to one than to several."""
        distances, copies = self._nearest(points)
        several = np.where(copies.cumsum(1) - copies < SEVERAL, distances, 0).max(1)
        return self._within(distances, copies, _SETTLED * several)

    def _within(
        self, distances: np.ndarray, copies: np.ndarray, reach: np.ndarray | float
    ) -> np.ndarray:
        near = distances[:, 0] < np.maximum(reach, _CLEARANCE * self._usual)
        return near & (copies[:, 0] < SEVERAL)

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(M, SEVERAL) rising distances to the nearest distinct rows, and those rows' copies."""
        first, found = self._distinct.first, []
        for start in range(0, len(first), _CHUNK_ROWS):
            squared = squared_distances(points, self._x[first[start : start + _CHUNK_ROWS]])
            best = np.argpartition(squared, min(SEVERAL, squared.shape[1]) - 1)[:, :SEVERAL]
            found.append(
                (np.take_along_axis(squared, best, 1), self._distinct.copies[start + best])
            )
        squared, copies = (np.hstack(parts) for parts in zip(*found, strict=True))
        best = np.argsort(squared)[:, :SEVERAL]
        return np.take_along_axis(squared, best, 1) ** 0.5, np.take_along_axis(copies, best, 1)


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(M, N) between the rows of (M, C) `a` and of (N, C) `b`."""
    a, b = a.astype(float), b.astype(float)
    return np.maximum(np.sum(a**2, axis=1)[:, None] + np.sum(b**2, axis=1) - 2 * a @ b.T, 0)
