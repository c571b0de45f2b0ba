"""The distances from examples to the bank, in every view.

`xp` is `jax.numpy`, or NumPy while the bank is built, where it would not repay compiling.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupid_jax.novelty.spaces import Space
from cupid_jax.novelty.views import Vectors

BLOCK = 16  # Points of one class, searched together before their class is looked at.
_FARTHEST = 1e6  # Standardised values are cut here, so that their squares add up in float32.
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
    placed = [_place(xp, space, view) for space, view in zip(spaces, views, strict=True)]
    mahalanobis, doubt = _mahalanobis(xp, spaces[0], *placed[0]), xp.zeros(len(views[0]))
    if not len(spaces[0].points):
        return Distances(xp.zeros((len(doubt), 0)), mahalanobis, doubt)
    nearest = []
    for space, (along, squared_length) in zip(spaces, placed, strict=True):
        to_blocks = _to_blocks(xp, space, along, squared_length)
        nearest.append(to_blocks.min(axis=1))
        if predicted is not None:
            doubt += _doubt(xp, space, to_blocks, predicted[:, None] == labels[None]) / len(spaces)
    return Distances(xp.stack(nearest, axis=1), mahalanobis, doubt)


def _place(xp: Any, space: Space, view: Any) -> tuple[Any, Any]:
    """(N, k) coordinates along the axes, and (N,) the whole squared length."""
    standard = xp.clip((view - space.centre[None]) / space.scale[None], -_FARTHEST, _FARTHEST)
    return standard @ space.axes, xp.sum(standard**2, axis=1)


def _mahalanobis(xp: Any, space: Space, along: Any, squared_length: Any) -> Any:
    beside = xp.maximum(squared_length - xp.sum(along**2, axis=1), 0)
    whitened = xp.concatenate([along**2, beside[:, None]], axis=1) / space.variances[None]
    return 1 + whitened.sum(axis=1)


def _to_blocks(xp: Any, space: Space, along: Any, squared_length: Any) -> Any:
    """(N, blocks) the squared distance to the nearest point of each block.

    |v - p|^2 = |v|^2 + (|p|^2 - 2 v.p), and the bracket is one matrix product. The part of v that
    lies beside the axes counts as distance from every point.
    """
    points = xp.asarray(space.points, along.dtype)
    sought = xp.concatenate([-2 * along[:, : points.shape[1]], xp.ones_like(along[:, :1])], axis=1)
    points = xp.concatenate([points, xp.sum(points**2, axis=1, keepdims=True)], axis=1)
    bracket = (points @ sought.T).reshape(-1, BLOCK, len(along)).min(axis=1).T
    return xp.maximum(squared_length[:, None] + bracket, 0)


def _doubt(xp: Any, space: Space, to_blocks: Any, is_predicted: Any) -> Any:
    own = xp.where(is_predicted, to_blocks, _NO_POINT).min(axis=1)
    other = xp.where(is_predicted, _NO_POINT, to_blocks).min(axis=1)
    ratio = 0.5 * (xp.log(own + space.floor) - xp.log(other + space.floor))
    return xp.clip(ratio, -_LARGEST_DOUBT, _LARGEST_DOUBT)
