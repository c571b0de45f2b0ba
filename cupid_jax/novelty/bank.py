"""The bank: averages of the training rows, and `novelty` as the distance to them.

Each view of an example fails on some kind of shift, so `novelty` is a soft maximum of the
standardised distances in all of them, and of the Mahalanobis distance in the first.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.novelty import search
from cupid_jax.novelty.search import Distances
from cupid_jax.novelty.spaces import Space
from cupid_jax.novelty.views import Vectors


class Bank(NamedTuple):
    """Reference points, and how far from them new rows usually lie.

    Attributes:
        spaces: One for each view.
        labels: The class of each block of points.
        centre, spread: Of the log distance in each view that has points, then the Mahalanobis one.
    """

    spaces: tuple[Space, ...]
    labels: Any
    centre: Any
    spread: Any


def score(bank: Bank, views: Vectors, predicted: jax.Array | None) -> tuple[jax.Array, jax.Array]:
    """(N,) novelty, and (N,) the neighbours' doubt about the `predicted` classes."""
    distances, doubt = standard_distances(bank, views, predicted)
    return jax.nn.logsumexp(distances, axis=1), doubt


def standard_distances(
    bank: Bank, views: Vectors, predicted: jax.Array | None
) -> tuple[jax.Array, jax.Array]:
    """The `standardised` distances of `views`, and the doubt."""
    # A CPU keeps full precision anyway, and asking for it there turns its fastest kernels off.
    plain = functools.partial(search.distances, jnp, bank.spaces, bank.labels, views, predicted)
    exact = jax.default_matmul_precision("highest")(plain)
    found = jax.lax.platform_dependent(cpu=plain, default=exact)
    return standardised(jnp, bank, found), found.doubt


def standardised(xp: Any, bank: Bank, found: Distances) -> Any:
    """`log_distances`, in deviations from what is usual."""
    return (log_distances(xp, bank.spaces, found) - bank.centre[None]) / bank.spread[None]


def log_distances(xp: Any, spaces: Sequence[Space], found: Distances) -> Any:
    """For each example, that to the nearest point in each view, and then the Mahalanobis one."""
    floors = xp.array([space.floor for space in spaces if len(space.points)], np.float32)
    squared = found.nearest + floors[None], found.mahalanobis[:, None]
    return 0.5 * xp.log(xp.concatenate(squared, axis=1))
