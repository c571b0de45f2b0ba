"""How unlike the training data an example is: its distances to a bounded bank of rows.

Each view of an example fails on some kind of shift, so `novelty` is a soft maximum of the
standardised distances in all of them, and of the Mahalanobis distance in the first.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.novelty.views import Vectors
from uq_jax.rows import batches

BANK_SIZE = 16_384
MAX_BANK_SIZE = 1_000_000
_NEIGHBOUR_AXES, _MAHALANOBIS_AXES = 64, 256
_BLOCK = 16  # Rows of one class, searched together before their class is looked at.
_SAMPLE = 4096  # Rows from which the axes are found.


class Space(NamedTuple):
    """One view in its principal axes, scaled to a total variance of 1.

    Attributes:
        centre, scale: (width,) to standardise the view.
        axes: (width, k).
        variances: (k + 1,) along each axis, then the mean along all the others.
        points: (n, up to 64) the bank's rows, in half precision.
        floor: Squared distances much below this count as the same.
    """

    centre: Any
    scale: Any
    axes: Any
    variances: Any
    points: Any
    floor: Any


class Bank(NamedTuple):
    """Reference rows, and what is usual for rows that are not among them.

    Attributes:
        spaces: One for each view.
        labels: (n / 16,) the class of each block of rows. Repeated rows fill the blocks up.
        centre, spread: (S,) of each log distance.
        low: The novelty that a quarter of such rows stay below.
    """

    spaces: tuple[Space, ...]
    labels: Any
    centre: Any
    spread: Any
    low: Any


def build(
    known: Vectors, held: Vectors, labels: np.ndarray, channels: Sequence[Any], size: int
) -> Bank:
    """A bank of at most `size` rows.

    Args:
        known: The views of training rows, in random order.
        held: The views of other rows, which show what distances are usual.
        labels: The classes of `known`, then of `held` if those are to join the bank afterwards.
            They are all 0 where there are no classes.
        channels: For the leading views, groups of columns that each have a unit of their own.
        size: The most rows to keep. With 0, only Mahalanobis distances are used.
    """
    size = min(size, len(labels))
    spaces = [
        _space(np.asarray(view[:_SAMPLE]), groups, index == 0)
        for index, (view, groups) in enumerate(itertools.zip_longest(known, channels))
    ]
    points = [
        _points(space, np.concatenate([view, other])[:size])
        for space, view, other in zip(spaces, known, held, strict=True)
    ]
    rows = min(len(known[0]), size)
    order = _blocks(np.zeros(rows, int))
    wide = [s._replace(points=p[order].astype("f")) for s, p in zip(spaces, points, strict=True)]
    chunks = (batches.take(held, slice(row, row + 64)) for row in range(0, len(held[0]), 64))
    squared = batches.join(_distances(np, wide, views, None, None)[0] for views in chunks)
    floors = np.maximum(0.01 * np.median(squared, axis=0), 1e-6).astype(np.float32)
    floors[len(spaces) :] = 0  # The Mahalanobis distance has a floor of its own.
    distances = 0.5 * np.log(squared + floors)
    centre, spread = usual(distances)
    # Rare but familiar values give it a long tail, so it counts for one deviation less.
    centre[len(spaces) :] += spread[len(spaces) :]
    order = _blocks(labels[:size])
    spaces = [
        s._replace(points=p[order], floor=f)
        for s, p, f in zip(spaces, points, floors, strict=False)
    ]
    low = np.quantile(np.logaddexp.reduce((distances - centre) / spread, axis=1), 0.25)
    return Bank(
        tuple(spaces), labels[order[::_BLOCK]].astype(np.int32), centre, spread, np.float32(low)
    )


def _blocks(labels: np.ndarray) -> np.ndarray:
    """The numbers of all rows, in whole blocks of one class each."""
    classes = np.split(np.argsort(labels), np.flatnonzero(np.diff(np.sort(labels))) + 1)
    return np.concatenate([np.resize(rows, len(rows) + -len(rows) % _BLOCK) for rows in classes])


def usual(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the deviation along the first axis, with the most extreme rows pulled in."""
    scores = _pulled_in(scores)
    return scores.mean(axis=0, dtype=np.float32), np.maximum(scores.std(axis=0), 0.05, dtype="f")


def score(bank: Bank, views: Vectors, predicted: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """(N,) novelty, and (N,) doubt about the `predicted` classes.

    Doubt is the log of the distance to the nearest row of the predicted class over the distance
    to the nearest row of another: the trust score of Jiang et al. (2018), inverted.
    """
    distances, doubt = standard_distances(bank, views, predicted)
    return jax.nn.logsumexp(distances, axis=1), doubt


def standard_distances(
    bank: Bank, views: Vectors, predicted: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """(N, S) log distances, in deviations from what is usual; and the doubt."""
    # A CPU keeps full precision anyway, and asking for it there turns its fastest kernels off.
    plain = functools.partial(_distances, jnp, bank.spaces, views, bank.labels, predicted)
    exact = jax.default_matmul_precision("highest")(plain)
    squared, doubt = jax.lax.platform_dependent(cpu=plain, default=exact)
    floors = jnp.stack([space.floor for space in bank.spaces])
    floors = jnp.pad(floors, (0, squared.shape[1] - len(floors)))
    standard = (0.5 * jnp.log(squared + floors[None]) - bank.centre[None]) / bank.spread[None]
    return standard, doubt


def _distances(
    xp: Any, spaces: Sequence[Space], views: Vectors, labels: Any, predicted: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """(N, S) squared distances, one for each view and then any Mahalanobis one; and the doubt.

    `xp` is `jax.numpy`, or NumPy while the bank is built, where it would not repay compiling.
    """
    nearest, mahalanobis, doubt = [], [], xp.zeros(len(views[0]))
    for space, view in zip(spaces, views, strict=True):
        view = xp.clip((view - space.centre[None]) / space.scale[None], -1e6, 1e6)
        along, length = view @ space.axes, xp.sum(view**2, axis=1)
        beside = xp.maximum(length - xp.sum(along**2, axis=1), 0)
        whitened = xp.concatenate([along**2, beside[:, None]], axis=1) / space.variances[None]
        mahalanobis.append(1 + whitened.sum(axis=1))
        if not len(space.points):
            continue
        points = xp.asarray(space.points, view.dtype)
        # `length` adds the part of the view that lies beside the axes, as distance from every row.
        sought = xp.concatenate([-2 * along[:, : points.shape[1]], xp.ones_like(along[:, :1])], 1)
        points = xp.concatenate([points, xp.sum(points**2, axis=1, keepdims=True)], axis=1)
        closeness = (points @ sought.T).reshape(-1, _BLOCK, len(view)).min(axis=1).T
        if predicted is None:
            nearest.append(xp.maximum(length + closeness.min(axis=1), 0))
            continue
        same = predicted[:, None] == labels[None]
        own, other = (
            xp.maximum(length + xp.where(chosen, closeness, 1e30).min(axis=1), 0)
            for chosen in (same, ~same)
        )
        nearest.append(xp.minimum(own, other))
        ratio = 0.5 * (xp.log(own + space.floor) - xp.log(other + space.floor))
        doubt += xp.clip(ratio, -2, 2) / len(spaces)
    return xp.stack([*nearest, mahalanobis[0]] if nearest else mahalanobis, axis=1), doubt


def _space(view: np.ndarray, channels: Sequence[np.ndarray], first: bool) -> Space:
    view = view.astype(np.float64)
    scale = _units(view, channels) if channels else np.ones(view.shape[1])
    view = view / scale
    length = np.linalg.norm(view - np.median(view, axis=0), axis=1)
    if (moved := length[length > 0]).size:
        view = view[length <= 20 * np.median(moved)]  # Wild rows would take the axes for their own.
    centre = view.mean(axis=0)
    total = np.sqrt(view.var(axis=0).sum()) or 1.0
    view = ((view - centre) / total).astype(np.float32)
    rows, width = view.shape
    # Axes that only a few rows have shown are noise, and would make every new row look strange.
    count = min(_MAHALANOBIS_AXES if first else _NEIGHBOUR_AXES, width, max(rows // 2, 1))
    axes, variances = _principal_axes(view, count)
    beside = max(1 - variances.sum(), 0) / max(width - count, 1)
    variances = np.append(variances, beside) + 0.01 / width
    arrays = centre * scale, total * scale, axes, variances, np.zeros((0, 0)), 0
    return Space(*(np.asarray(array, np.float32) for array in arrays))


def _principal_axes(view: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration, whose cost is linear in the width."""
    basis = np.random.default_rng(0).standard_normal((view.shape[1], count + 8), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(view.T @ (view @ basis))[0]
    along = view @ basis
    variances, turn = np.linalg.eigh(along.T @ along / len(view))
    return basis @ turn[:, ::-1][:, :count], np.maximum(variances[::-1][:count], 0)


def _units(view: np.ndarray, channels: Sequence[np.ndarray]) -> np.ndarray:
    """The unit of each column of the input."""
    units, low, high = np.ones(view.shape[1]), view.min(axis=0), view.max(axis=0)
    for columns in channels:
        units[columns] = _unit(view[:, columns].ravel())
    # The columns of a flattened image reach the same two ends, and share a unit. Its rarely inked
    # corners would otherwise be magnified.
    graded = ((view > low) & (view < high)).any(axis=0)
    if graded.sum() >= 16:
        bottom, top = np.median(low[graded]), np.median(high[graded])
        full = graded & (low == bottom) & (high >= top - 0.05 * (top - bottom))
        if full.sum() > graded.sum() / 2 and high.max() <= top + 0.05 * (top - bottom):
            units[low == bottom] = _unit(view[:, full].ravel())
    return units


def _unit(values: np.ndarray) -> float:
    """One column's unit: its deviation, but a whole step for a flag, and more for a sparse one."""
    low, high = values.min(), values.max()
    if np.all((values == low) | (values == high)):
        return (high - low) or abs(high) or 1.0
    inner = _pulled_in(values)
    return max(inner.std(), np.ptp(inner) / 6) or high - low


def _pulled_in(values: np.ndarray) -> np.ndarray:
    """`values` with the largest and smallest few, and at least one of each, moved to the rest."""
    if len(values) < 8:
        return values
    low = np.quantile(values, 0.002, axis=0, method="higher")
    return np.clip(values, low, np.quantile(values, 0.998, axis=0, method="lower"))


def _points(space: Space, view: np.ndarray) -> np.ndarray:
    along = ((view - space.centre) / space.scale) @ space.axes[:, :_NEIGHBOUR_AXES]
    return np.clip(along, -6e4, 6e4).astype(np.float16)
