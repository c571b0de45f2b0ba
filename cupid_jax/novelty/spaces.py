"""Each view's own coordinates: standardised, and turned to its principal axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from cupid_jax.novelty import units

# Neighbours are sought along this many axes, and the Mahalanobis distance is taken along more.
NEIGHBOUR_AXES, _MAHALANOBIS_AXES = 64, 256
_WILD = 20  # A row this many median distances out is left out of the axes.
_MEDIAN_ROWS = 512  # Enough for a middle from which to tell those.
_RIDGE = 0.01  # The share of the total variance that is spread over all axes, so that none is 0.
_SPARE_AXES, _ITERATIONS = 8, 3  # Enough for subspace iteration to settle the leading axes.
_FARTHEST = 1e6  # Standardised values are cut here, so that their squares add up in float32.
_LARGEST_HALF = 6e4  # Of the numbers that half precision holds.


class Space(NamedTuple):
    """One view in its principal axes, scaled to a total variance of 1.

    Attributes:
        centre, scale: (width,) to standardise the view.
        axes: (width, k).
        variances: (k + 1,) along each axis, then the mean along all the others. Only the
            first view's are measured.
        points: (n, up to 64) the bank's reference points, in half precision.
        keys: What a search reads first, to choose among the points. See `search.keys`.
        floor: Squared distances much below this count as the same.
    """

    centre: Any
    scale: Any
    axes: Any
    variances: Any
    points: Any
    keys: Any
    floor: Any


def of(view: np.ndarray, channels: Sequence[np.ndarray] | None, mahalanobis: bool) -> Space:
    """The space of the (N, width) rows of a view, in random order. It has no points yet.

    Args:
        channels: The groups of columns that each have a unit of their own, if any do.
        mahalanobis: Whether that distance is taken in this view.
    """
    view = view.astype(np.float64)
    unit = units.of_columns(view, channels) if channels else np.ones(view.shape[1])
    tame = _tamed(view / unit)
    centre, total = tame.mean(axis=0), np.sqrt(tame.var(axis=0).sum()) or 1.0
    standard, (rows, width) = ((tame - centre) / total).astype(np.float32), tame.shape
    # Axes that only a few rows have shown are noise.
    count = min(_MAHALANOBIS_AXES if mahalanobis else NEIGHBOUR_AXES, width, max(rows // 2, 1))
    variances = _new_variances(standard, count) if mahalanobis else np.ones(count + 1)
    axes, none = _principal_axes(standard, count), np.zeros((0, 0))
    arrays = centre * unit, total * unit, axes, variances + _RIDGE / width, none, none, 0
    return Space(*(np.asarray(array, np.float32) for array in arrays))


class Placed(NamedTuple):
    """(N, k) coordinates `along` a space's axes, and (N,) the squared length `beside` them."""

    along: Any
    beside: Any


def placed(xp: Any, spaces: Sequence[Space], views: Sequence[Any]) -> list[Placed]:
    """The rows of each view in its own space. `xp` is NumPy or `jax.numpy`."""
    found = []
    for space, view in zip(spaces, views, strict=True):
        standard = xp.clip((view - space.centre[None]) / space.scale[None], -_FARTHEST, _FARTHEST)
        along = standard @ space.axes
        found.append(Placed(along, xp.sum((standard - along @ space.axes.T) ** 2, axis=1)))
    return found


def along_axes(space: Space, view: np.ndarray) -> np.ndarray:
    """The rows of `view` in the coordinates of `Space.points`."""
    along = ((view - space.centre) / space.scale) @ space.axes[:, :NEIGHBOUR_AXES]
    return along.clip(-_LARGEST_HALF, _LARGEST_HALF)


def filled(space: Space, points: np.ndarray) -> Space:
    """`space` with these points."""
    return space._replace(points=points.astype(np.float16))


def longest_direction(centred: np.ndarray) -> np.ndarray:
    """One in which these rows spread about most, of unit length; or zeros if all are the same."""
    direction = centred[0]
    for _ in range(_ITERATIONS):
        direction = (centred @ direction) @ centred
        direction /= np.linalg.norm(direction) or 1
    return direction


def _tamed(view: np.ndarray) -> np.ndarray:
    """Without wild rows, and with the farthest few pulled in: each could get an axis of its own."""
    middle = np.median(view[:_MEDIAN_ROWS], axis=0)
    length = np.linalg.norm(view - middle, axis=1)
    if not (moved := length[length > 0]).size:
        return view
    kept = length <= _WILD * np.median(moved)
    view, length = view[kept], length[kept]
    longest = units.without_lone_values(length).max()
    share = np.divide(longest, length, out=np.ones_like(length), where=length > longest)
    return middle + (view - middle) * share[:, None]


def _new_variances(view: np.ndarray, count: int) -> np.ndarray:
    """`Space.variances`, as rows that did not help to find the axes show them.

    On its own rows, the first axes seem longer than they are and the last ones shorter. Every new
    row would then look strange, and the Mahalanobis distance would tell which rows were fitted.
    """
    squares = []
    for own, new in units.folds(len(view)):
        axes = _principal_axes(view[own], count)
        along = view[new] @ axes
        beside = np.sum((view[new] - along @ axes.T) ** 2, axis=1) / max(len(axes) - count, 1)
        squares.append(np.column_stack([along**2, beside]))
    found = np.concatenate(squares).mean(axis=0, dtype=np.float64)
    # The variances fall from axis to axis, so any rise is chance.
    return optimize.isotonic_regression(found, increasing=False).x


def _principal_axes(view: np.ndarray, count: int) -> np.ndarray:
    """(width, count), by subspace iteration, whose cost is linear in the width."""
    shape = view.shape[1], count + _SPARE_AXES
    basis = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(view.T @ (view @ basis))[0]
    along = view @ basis
    _, turn = np.linalg.eigh(along.T @ along)
    return basis @ turn[:, ::-1][:, :count]
