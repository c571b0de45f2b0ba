"""Made-up rows, which know only each column's mean and deviation in groups of neighbouring rows."""

from typing import NamedTuple, Self

import numpy as np

from uq_jax.rows import digests

SEVERAL = 5  # What this many rows share may be kept.
_POWER_STEPS = 4  # Towards a group's longest axis. It need not be reached.


class Distinct(NamedTuple):
    """The K distinct rows among N, in the order in which they first appear.

    Attributes:
        first: (K,) the place of each one's first copy.
        copies: (K,) how many it has.
        kinds: (N,) which of the K each row is.
    """

    first: np.ndarray
    copies: np.ndarray
    kinds: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray) -> Self:
        """Among the (N, C) rows `x`."""
        hashes = digests.of_each_row(x + 0.0)  # Adding zero makes -0 the same as 0.
        _, first, kinds, copies = np.unique_all(hashes)
        order = np.argsort(first)
        return cls(first[order], copies[order], np.argsort(order)[kinds])


class Groups(NamedTuple):
    """N rows in G groups: (N,) the group of each, and (G, P) each group's mean and deviation."""

    labels: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, weight: np.ndarray | float) -> Self:
        """Groups of `SEVERAL` or more distinct rows, or of as many copies of one.

        Args:
            rows: (N, P) inputs, with the prediction last. Rows that differ only in that are copies.
            weight: (P,) how much each column counts in the distance between neighbours.
        """
        rows, distinct = rows.astype(float), Distinct.of(rows[:, :-1])
        alone = distinct.copies >= SEVERAL
        if 0 < np.count_nonzero(~alone) < SEVERAL:  # Too few to hide one another.
            alone[np.flatnonzero(alone)[:SEVERAL]] = False
        of_kind = np.cumsum(alone) - 1
        if not alone.all():
            of_kind[~alone] = alone.sum() + _partition(rows[distinct.first[~alone]] * weight)
        labels = of_kind[distinct.kinds]
        mean = averages(labels, rows)
        return cls(labels, mean, averages(labels, (rows - mean[labels]) ** 2) ** 0.5)

    def of_rows(self, places: np.ndarray) -> Self:
        """The same groups, for only the rows at `places`."""
        return self._replace(labels=self.labels[places])

    def stand_ins(self, rng: np.random.Generator, spread: float = 1.0) -> np.ndarray:
        """(N, P) for each row, one drawn about its group's mean, `spread` times as widely."""
        deviation = spread * self.deviation[self.labels]
        return rng.normal(self.mean[self.labels], deviation).astype(np.float32)


def averages(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(G, ...) the mean of (N, ...) `values` in each group."""
    sizes = np.bincount(labels)
    sums = np.add.reduceat(values[np.argsort(labels, kind="stable")], np.cumsum(sizes) - sizes)
    return (sums.T / sizes).T


def _partition(points: np.ndarray) -> np.ndarray:
    """(N,) labels of groups of neighbours, found by cutting until no group can be cut."""
    labels, count, waiting = np.empty(len(points), int), 0, [np.arange(len(points))]
    while waiting:
        members = waiting.pop()
        if len(members) < 2 * SEVERAL:
            labels[members], count = count, count + 1
        else:
            waiting += [members[part] for part in _halves(points[members])]
    return labels


def _halves(points: np.ndarray) -> list[np.ndarray]:
    """The places of the points on each side of the cut that best parts their longest axis."""
    points = points - points.mean(0)
    along = points @ points[np.argmax(np.sum(points**2, axis=1))]
    for _ in range(_POWER_STEPS):
        along = points @ (along @ points) / (np.linalg.norm(along) or 1)
    order, sizes = np.argsort(along, kind="stable"), np.arange(SEVERAL, len(points) - SEVERAL + 1)
    between = np.cumsum(along[order])[sizes - 1] ** 2 / (sizes * (len(points) - sizes))
    return np.split(order, [sizes[np.argmax(between)]])
