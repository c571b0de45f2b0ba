"""The distances from examples to the bank, in every view.

`xp` is `jax.numpy`, or NumPy while the bank is built, where it would not repay compiling.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from cupid_jax.novelty.spaces import Space, standardised
from cupid_jax.novelty.views import Vectors

BLOCK = 16  # Points of one class, searched together before their class is looked at.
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


def blocks(labels: np.ndarray) -> np.ndarray:
    """The numbers of all points, in whole blocks of one class each. Repeats fill the blocks up."""
    classes = np.split(np.argsort(labels), np.flatnonzero(np.diff(np.sort(labels))) + 1)
    return np.concatenate([np.resize(rows, len(rows) + -len(rows) % BLOCK) for rows in classes])


def distances(
    xp: Any, spaces: Sequence[Space], labels: Any, views: Vectors, predicted: Any
) -> Distances:
    """For `views` whose `predicted` classes are (N,) or None. `labels` are those of the blocks."""
    placed = [_Placed.of(xp, space, view) for space, view in zip(spaces, views, strict=True)]
    mahalanobis, doubt = _mahalanobis(xp, spaces[0], placed[0]), xp.zeros(len(views[0]))
    if not len(spaces[0].points):
        return Distances(xp.zeros((len(doubt), 0)), mahalanobis, doubt)
    nearest = []
    for space, rows in zip(spaces, placed, strict=True):
        points = xp.asarray(space.points, rows.along.dtype)
        ranks = _block_ranks(xp, points, rows)
        if predicted is None:
            nearest.append(_to_best_block(xp, points, rows, ranks))
            continue
        is_predicted = predicted[:, None] == labels[None]
        own = _to_best_block(xp, points, rows, xp.where(is_predicted, ranks, _NO_POINT))
        other = _to_best_block(xp, points, rows, xp.where(is_predicted, _NO_POINT, ranks))
        nearest.append(xp.minimum(own, other))
        ratio = 0.5 * (xp.log(own + space.floor) - xp.log(other + space.floor))
        doubt += xp.clip(ratio, -_LARGEST_DOUBT, _LARGEST_DOUBT) / len(spaces)
    return Distances(xp.stack(nearest, axis=1), mahalanobis, doubt)


class _Placed(NamedTuple):
    """(N, k) coordinates `along` a space's axes, and (N,) the squared length `beside` them."""

    along: Any
    beside: Any

    @classmethod
    def of(cls, xp: Any, space: Space, view: Any) -> Self:
        standard = standardised(xp, space, view)
        along = standard @ space.axes
        return cls(along, xp.sum((standard - along @ space.axes.T) ** 2, axis=1))


def _mahalanobis(xp: Any, space: Space, rows: _Placed) -> Any:
    squares = xp.concatenate([rows.along**2, rows.beside[:, None]], axis=1)
    return 1 + xp.sum(squares / space.variances[None], axis=1)


def _block_ranks(xp: Any, points: Any, rows: _Placed) -> Any:
    """(N, blocks) the least |p|^2 - 2 v.p in each, which is |v - p|^2 but for a constant."""
    along = rows.along[:, : points.shape[1]]
    sought = xp.concatenate([-2 * along, xp.ones_like(along[:, :1])], axis=1)
    points = xp.concatenate([points, xp.sum(points**2, axis=1, keepdims=True)], axis=1)
    return (points @ sought.T).reshape(-1, BLOCK, len(along)).min(axis=1).T


def _to_best_block(xp: Any, points: Any, rows: _Placed, ranks: Any) -> Any:
    """(N,) the squared distance to the nearest point of the block with the least rank.

    It is taken from differences. The ranks round a small one away, and otherwise in each batch.
    Whatever lies beside the points' axes counts as distance from all of them.
    """
    width = points.shape[1]
    block = points.reshape(-1, BLOCK, width)[ranks.argmin(axis=1)]
    within = xp.sum((block - rows.along[:, None, :width]) ** 2, axis=2).min(axis=1)
    whole = within + xp.sum(rows.along[:, width:] ** 2, axis=1) + rows.beside
    return xp.where(ranks.min(axis=1) < _NO_POINT, whole, _NO_POINT)
