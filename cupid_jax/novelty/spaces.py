"""Each view's own coordinates: standardised, and turned to its principal axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cupid_jax.novelty import units

# Neighbours are sought along this many axes, and the Mahalanobis distance is taken along more.
NEIGHBOUR_AXES, MAHALANOBIS_AXES = 64, 256
_WILD = 20  # A row this many median distances out would take an axis for its own.
_RIDGE = 0.01  # The share of the total variance that is spread over all axes, so that none is 0.
_SPARE_AXES, _ITERATIONS = 8, 3  # Enough for subspace iteration to settle the leading axes.
_LARGEST_HALF = 6e4  # Of the numbers that half precision holds.


class Space(NamedTuple):
    """One view in its principal axes, scaled to a total variance of 1.

    Attributes:
        centre, scale: (width,) to standardise the view.
        axes: (width, k).
        variances: (k + 1,) along each axis, then the mean along all the others.
        points: (n, up to 64) the bank's reference points, in half precision.
        floor: Squared distances much below this count as the same.
    """

    centre: Any
    scale: Any
    axes: Any
    variances: Any
    points: Any
    floor: Any


def of(view: np.ndarray, channels: Sequence[np.ndarray] | None, most_axes: int) -> Space:
    """The space of the (N, width) rows of a view, with no points yet.

    `channels` are the groups of columns that each have a unit of their own, if any do.
    """
    view = view.astype(np.float64)
    unit = units.of_columns(view, channels) if channels else np.ones(view.shape[1])
    tame = _without_wild_rows(view / unit)
    centre, total = tame.mean(axis=0), np.sqrt(tame.var(axis=0).sum()) or 1.0
    rows, width = tame.shape
    # Axes that only a few rows have shown are noise, and would make every new row look strange.
    count = min(most_axes, width, max(rows // 2, 1))
    axes, variances = _principal_axes(((tame - centre) / total).astype(np.float32), count)
    beside = max(1 - variances.sum(), 0) / max(width - count, 1)
    variances = np.append(variances, beside) + _RIDGE / width
    arrays = centre * unit, total * unit, axes, variances, np.zeros((0, 0)), 0
    return Space(*(np.asarray(array, np.float32) for array in arrays))


def as_points(space: Space, view: np.ndarray) -> np.ndarray:
    """The rows of `view` as `Space.points`."""
    along = ((view - space.centre) / space.scale) @ space.axes[:, :NEIGHBOUR_AXES]
    return np.clip(along, -_LARGEST_HALF, _LARGEST_HALF).astype(np.float16)


def _without_wild_rows(view: np.ndarray) -> np.ndarray:
    length = np.linalg.norm(view - np.median(view, axis=0), axis=1)
    moved = length[length > 0]
    return view[length <= _WILD * np.median(moved)] if moved.size else view


def _principal_axes(view: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration, whose cost is linear in the width."""
    shape = view.shape[1], count + _SPARE_AXES
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(view.T @ (view @ basis))[0]
    along = view @ basis
    variances, turn = np.linalg.eigh(along.T @ along / len(view))
    return basis @ turn[:, ::-1][:, :count], np.maximum(variances[::-1][:count], 0)
