"""The distances from examples to the bank, in every view.

Points lie in blocks of near ones. A search ranks the blocks by their keys, and measures the true
distances in the best. `xp` is `jax.numpy`, or NumPy while the bank is built, where it would not
repay compiling.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupid_jax.novelty.spaces import Placed, Space, longest_direction

BLOCK = 16  # Points of one class, searched together before their class is looked at.
_KEY_AXES = 31  # Of a key for several points. With its length they make a vector of 32 numbers.
_NO_POINT = 1e30  # The squared distance to a class that has none.
_LARGEST_DOUBT = 2  # In one view, so that a duplicate or a missing class does not rule the mean.


class Distances(NamedTuple):
    """Of N examples.

    Attributes:
        nearest: (N, views) squared, to the nearest point; (N, 0) for a bank with no points.
        mahalanobis: (N,) squared and plus 1, in the first view.
        doubt: (N,) the log of the distance to the predicted class over that to the nearest other
            one: the trust score of Jiang et al. (2018), inverted. It is 0 without classes.
    """

    nearest: Any
    mahalanobis: Any
    doubt: Any


def blocks(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The numbers of all `points`, in whole blocks of one class each. Repeats fill blocks up."""
    classes = np.split(np.argsort(labels), np.flatnonzero(np.diff(np.sort(labels))) + 1)
    whole = (np.resize(rows, len(rows) + -len(rows) % BLOCK) for rows in classes)
    return np.concatenate([_near_together(points, rows) for rows in whole])


def keys(points: np.ndarray, each: int) -> np.ndarray:
    """The mean of `each` of these `points` in a row, and last its squared length.

    With 1, a search is exact. With more it is quicker, and may find a point that is further off.
    """
    means = points.astype(np.float32)
    if each > 1:
        means = means[:, :_KEY_AXES].reshape(len(points) // each, each, -1).mean(axis=1)
    return np.column_stack([means, np.sum(means**2, axis=1)])


def distances(
    xp: Any, spaces: Sequence[Space], placed: Sequence[Placed], is_predicted: Any = None
) -> Distances:
    """For `placed` rows. `is_predicted` is (blocks, N), true for a row's predicted class."""
    mahalanobis, doubt = _mahalanobis(xp, spaces[0], placed[0]), xp.zeros_like(placed[0].beside)
    if not len(spaces[0].points):
        return Distances(xp.zeros((*doubt.shape, 0)), mahalanobis, doubt)
    # The blocks that each search may choose: any; or those of the predicted class, and the others.
    allowed = True if is_predicted is None else xp.stack([is_predicted, ~is_predicted])
    each = []
    for space, rows in zip(spaces, placed, strict=True):
        ranks = xp.where(allowed, _block_ranks(xp, space, rows)[None], _NO_POINT)
        each.append(_to_best_block(xp, space.points, rows, ranks))
    found = xp.stack(each, axis=2)
    if is_predicted is not None:
        own, other = xp.log(found + xp.stack([space.floor for space in spaces])[None, None])
        doubt = xp.clip((own - other) / 2, -_LARGEST_DOUBT, _LARGEST_DOUBT).mean(axis=1)
    return Distances(found.min(axis=0), mahalanobis, doubt)


def _mahalanobis(xp: Any, space: Space, rows: Placed) -> Any:
    squares = xp.concatenate([rows.along**2, rows.beside[:, None]], axis=1)
    return 1 + xp.sum(squares / space.variances[None], axis=1)


def _near_together(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows`, parted again and again across their longest direction: into blocks, then halves."""
    if len(rows) <= 2:
        return rows
    centred = points[rows] - points[rows].mean(axis=0)
    along = centred @ longest_direction(centred)
    order, step = np.argsort(along), min(BLOCK, len(rows) // 2)
    cuts = np.arange(step, len(rows), step)
    cuts = cuts[len(cuts) // 8 : len(cuts) - len(cuts) // 8]  # Or ties would peel off one by one.
    # The cut that leaves the least variance within the two parts, as in Otsu's method.
    gains = np.cumsum(along[order])[cuts - 1] ** 2 / (cuts * (len(rows) - cuts))
    parts = np.split(rows[order], [cuts[gains.argmax()]])
    return np.concatenate([_near_together(points, part) for part in parts])


def _block_ranks(xp: Any, space: Space, rows: Placed) -> Any:
    """(blocks, N) the least |k|^2 - 2 v.k among the keys of each: |v - k|^2 but for a constant."""
    along = rows.along[:, : space.keys.shape[1] - 1]
    sought = xp.concatenate([-2 * along, xp.ones_like(along[:, :1])], axis=1)
    blocks = len(space.points) // BLOCK
    return (space.keys @ sought.T).reshape(blocks, len(space.keys) // blocks, -1).min(axis=1)


def _to_best_block(xp: Any, points: Any, rows: Placed, ranks: Any) -> Any:
    """(searches, N) the squared distance to the nearest point of the block with the least rank.

    It is taken from differences. The ranks round a small one away, and otherwise in each batch.
    Whatever lies beside the points' axes counts as distance from all of them.
    """
    width, least = points.shape[1], ranks.min(axis=1)
    # XLA's `argmin` takes three times as long as this.
    numbers = xp.arange(ranks.shape[1], dtype=ranks.dtype)[None, :, None]
    best = xp.where(ranks == least[:, None], numbers, 0).max(axis=1).astype(np.int32)
    block = xp.take(points.reshape(-1, BLOCK, width), best, axis=0, mode="clip")
    apart = block.astype(rows.along.dtype) - rows.along[None, :, None, :width]
    beside = xp.sum(rows.along[:, width:] ** 2, axis=1) + rows.beside
    whole = xp.sum(apart**2, axis=3).min(axis=2) + beside[None]
    return xp.where(least < _NO_POINT, whole, _NO_POINT)
