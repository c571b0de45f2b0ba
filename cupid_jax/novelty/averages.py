"""Sums rows up as averages of several near ones, so that the bank holds none of them.

All views share one grouping. Overlapping groups would give a row away by their difference.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import distance

from cupid_jax.novelty.spaces import longest_direction
from cupid_jax.novelty.units import FEWEST_ROWS

NO_CLASS = -1  # The label of an average of rows whose own classes are too rare to have one.
_CELL = 1024  # Neighbours are sought within cells of so many rows, which keeps the cost linear.
_SAMPLE = 128  # Rows on which the usual distance between neighbouring rows is measured.
_NEAR = 0.3  # Within this share of that distance, two rows count as one, and a point as that row.
_WATCHED = 4096  # An average keeps away from its own rows, and from this many others.
_REDRAWS = 12  # Of its weights, if it does not.
_ROUNDING = 1e-10  # Copies of a row may lie this far apart, squared.


def of(views: Sequence[np.ndarray], labels: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """In each view, the averages of `FEWEST_ROWS` or more distinct rows; and each one's class.

    Args:
        views: (N, k) each, in like units and in random order. The first is the input, if any is.
        labels: (N,) classes. No group mixes them, but for those of under `FEWEST_ROWS` rows.
    """
    first, joined = views[0], np.hstack(views)
    near = (_NEAR * _usual_distance(first)) ** 2
    groups, classes, rare = [], [], [np.zeros(0, int)]
    for label in np.unique(labels):
        cells = [_distinct(first, c, near) for c in _cells(joined, np.flatnonzero(labels == label))]
        rare += [cell for cell in cells if len(cell) < FEWEST_ROWS]
        groups += (own := _grouped(joined, cells))
        classes += [label] * len(own)
    cells = [_distinct(first, cell, near) for cell in _cells(joined, np.concatenate(rare))]
    groups += _grouped(joined, cells)
    classes += [NO_CLASS] * (len(groups) - len(classes))

    points = np.zeros((len(groups), joined.shape[1]), np.float32)
    for point, group, weights in zip(points, groups, _weights(first, groups, near), strict=True):
        point[:] = weights @ joined[group]
    ends = np.cumsum([view.shape[1] for view in views])
    return np.split(points, ends[:-1], axis=1), np.array(classes, np.int32)


def _squared_distances(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    # About a near origin, where single precision keeps small distances.
    origin = these.mean(axis=0) if len(these) else 0
    these, those = these - origin, those - origin
    return np.sum(these**2, axis=1)[:, None] + np.sum(those**2, axis=1) - 2 * these @ those.T


def _usual_distance(view: np.ndarray) -> float:
    """The median distance from a row to the nearest that differs from it."""
    squared = distance.cdist(view[:_SAMPLE], view, "sqeuclidean")
    nearest = np.where(squared > _ROUNDING, squared, np.inf).min(axis=1, initial=np.inf)
    return float(np.sqrt(np.median(nearest))) if len(view) else 0.0


def _cells(joined: np.ndarray, rows: np.ndarray) -> Iterator[np.ndarray]:
    """`rows`, halved across their longest direction until each part is a small cell."""
    if len(rows) <= _CELL:
        yield rows
        return
    centred = joined[rows] - joined[rows].mean(axis=0)
    direction = longest_direction(centred)
    for half in np.array_split(rows[np.argsort(centred @ direction)], 2):
        yield from _cells(joined, np.sort(half))


def _distinct(view: np.ndarray, rows: np.ndarray, near: float) -> np.ndarray:
    """`rows` without those `near` an earlier one: the average of a row's copies is that row."""
    is_near = _squared_distances(view[rows], view[rows]) <= near
    return rows[~np.tril(is_near, -1).any(axis=1)]


def _grouped(joined: np.ndarray, cells: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each row not yet taken, the loneliest first, takes the nearest others in its cell."""
    groups = []
    for cell in (cell for cell in cells if len(cell) >= FEWEST_ROWS):
        squared, free = _squared_distances(joined[cell], joined[cell]), np.ones(len(cell), bool)
        loneliness = np.partition(squared, FEWEST_ROWS - 1, axis=1)[:, FEWEST_ROWS - 1]
        for row in np.argsort(-loneliness):
            if free[row]:
                group = np.flatnonzero(free)
                if len(group) >= 2 * FEWEST_ROWS:
                    group = group[np.argpartition(squared[row, group], FEWEST_ROWS)[:FEWEST_ROWS]]
                free[group] = False
                groups.append(cell[group])
    return groups


def _weights(view: np.ndarray, groups: Sequence[np.ndarray], near: float) -> Iterator[np.ndarray]:
    """Equal ones for each group, unless that average lands `near` a row, as in few columns."""
    rng, watched = np.random.default_rng(0), view[:_WATCHED]
    for start in range(0, len(groups), _SAMPLE):
        some = groups[start : start + _SAMPLE]
        means = np.array([view[group].mean(axis=0) for group in some])
        to_watched = _squared_distances(means, watched).min(axis=1)
        for group, mean, gap in zip(some, means, to_watched, strict=True):
            if min(gap, np.sum((view[group] - mean) ** 2, axis=1).min()) > near:
                yield np.full(len(group), 1 / len(group))
                continue
            drawn = rng.dirichlet(np.full(len(group), 2.0), _REDRAWS)
            rows = np.concatenate([view[group], watched])
            yield drawn[_squared_distances(drawn @ view[group], rows).min(axis=1).argmax()]
