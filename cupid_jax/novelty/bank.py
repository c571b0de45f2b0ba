"""The bank: reference points from the training rows, and `novelty` as the distance to them.

Each view of an example fails on some kind of shift, so `novelty` is a soft maximum of the
standardised distances in all of them, and of the Mahalanobis distance in the first.
"""

import functools
import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.novelty import search, spaces, units
from cupid_jax.novelty.search import Distances
from cupid_jax.novelty.spaces import Space
from cupid_jax.novelty.views import Vectors
from uq_jax.rows import batches

SIZE, MAX_SIZE = 16_384, 1_000_000
AXIS_ROWS = 4096  # Rows from which the axes are found.
# Squared distances count as alike below this share of the usual one, or below this least one.
_FLOOR_SHARE, _LEAST_FLOOR = 0.01, 1e-6
_CHUNK = 64  # Held-out rows searched at once.


class Bank(NamedTuple):
    """Reference points, and what is usual for rows that are not among them.

    Attributes:
        spaces: One for each view.
        labels: The class of each block of points.
        centre, spread: Of the log distance in each view that has points, then the Mahalanobis one.
        low: The novelty that a quarter of such rows stay below.
    """

    spaces: tuple[Space, ...]
    labels: Any
    centre: Any
    spread: Any
    low: Any


def check_size(size: Any) -> int:
    """The argument `bank_size`."""
    if not isinstance(size, numbers.Integral) or not 0 <= int(size) <= MAX_SIZE:
        raise ValueError(f"bank_size must be a whole number from 0 to {MAX_SIZE:,}, not {size!r}.")
    return int(size)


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
    most_axes = [spaces.MAHALANOBIS_AXES] + [spaces.NEIGHBOUR_AXES] * (len(known) - 1)
    empty = [
        spaces.of(np.asarray(view[:AXIS_ROWS]), groups, axes)
        for view, groups, axes in itertools.zip_longest(known, channels, most_axes)
    ]
    points = [
        spaces.as_points(space, np.concatenate([view, other])[:size])
        for space, view, other in zip(empty, known, held, strict=True)
    ]
    order = search.blocks(np.zeros(min(len(known[0]), size), int))
    found = _held_out_distances(_filled(empty, points, order), held)
    floors = np.maximum(_FLOOR_SHARE * np.median(found.nearest, axis=0), _LEAST_FLOOR, dtype="f")
    logs = _log_distances(np, found, floors)
    centre, spread = units.usual(logs)
    # Rare but familiar values give the Mahalanobis distance a long tail: it counts one unit less.
    centre[-1] += spread[-1]
    low = np.quantile(np.logaddexp.reduce((logs - centre) / spread, axis=1), 0.25)

    order = search.blocks(labels[:size])
    final = _filled(empty, points, order)
    if size:
        final = [space._replace(floor=floor) for space, floor in zip(final, floors, strict=True)]
    block_labels = labels[order[:: search.BLOCK]].astype(np.int32)
    return Bank(tuple(final), block_labels, centre, spread, np.float32(low))


def score(bank: Bank, views: Vectors, predicted: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """(N,) novelty, and (N,) the neighbours' doubt about the `predicted` classes."""
    distances, doubt = standard_distances(bank, views, predicted)
    return jax.nn.logsumexp(distances, axis=1), doubt


def standard_distances(
    bank: Bank, views: Vectors, predicted: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """The log distances, in deviations from what is usual, as in `Bank.centre`; and the doubt."""
    # A CPU keeps full precision anyway, and asking for it there turns its fastest kernels off.
    plain = functools.partial(search.distances, jnp, bank.spaces, bank.labels, views, predicted)
    exact = jax.default_matmul_precision("highest")(plain)
    found = jax.lax.platform_dependent(cpu=plain, default=exact)
    floors = jnp.array([space.floor for space in bank.spaces if len(space.points)])
    logs = _log_distances(jnp, found, floors)
    return (logs - bank.centre[None]) / bank.spread[None], found.doubt


def _log_distances(xp: Any, found: Distances, floors: Any) -> Any:
    squared = found.nearest + floors[None], found.mahalanobis[:, None]
    return 0.5 * xp.log(xp.concatenate(squared, axis=1))


def _filled(empty: Sequence[Space], points: Sequence[np.ndarray], order: np.ndarray) -> list[Space]:
    return [space._replace(points=own[order]) for space, own in zip(empty, points, strict=True)]


def _held_out_distances(filled: Sequence[Space], held: Vectors) -> Distances:
    wide = [space._replace(points=space.points.astype(np.float32)) for space in filled]
    chunks = batches.rechunked([held], _CHUNK)
    return batches.join(search.distances(np, wide, None, views, None) for views in chunks)
