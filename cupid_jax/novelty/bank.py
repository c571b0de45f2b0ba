"""The bank: averages of the training rows, and `novelty` as the distance to them.

Each view of an example fails on some kind of shift, so `novelty` is a soft maximum of the
standardised distances in all of them, of the Mahalanobis distance in the first, and of `Plainness`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.novelty import opinions, search, spaces
from cupid_jax.novelty.opinions import Opinion
from cupid_jax.novelty.search import Distances
from cupid_jax.novelty.spaces import Space
from cupid_jax.novelty.views import Vectors


class Plainness(NamedTuple):
    """A linear function of the standardised distances, which is large for too plain an example.

    In many dimensions no usual example lies near the mean, so one that does is strange too.
    """

    weights: Any
    offset: Any


class Bank(NamedTuple):
    """Reference points, and how far from them new rows usually lie.

    Attributes:
        spaces: One for each view.
        labels: The class of each block of points.
        centre, spread: Of the log distance in each view that has points, then the Mahalanobis one.
        opinions: The second opinions, or none for an output without one class a row.
    """

    spaces: tuple[Space, ...]
    labels: Any
    centre: Any
    spread: Any
    plainness: Plainness
    opinions: tuple[Opinion, ...] = ()


class Judgement(NamedTuple):
    """Of N examples.

    Attributes:
        distances: (N, K) the `standardised` distances.
        plain: (N,) the `Plainness`.
        doubt: (N,) the neighbours', about the predicted class.
        against: (N, 2) the second opinions' log odds against it.
    """

    distances: jax.Array
    plain: jax.Array
    doubt: jax.Array
    against: jax.Array

    @property
    def novelty(self) -> jax.Array:
        """(N,) the soft maximum of the `distances` and `plain`."""
        return jnp.logaddexp(jax.nn.logsumexp(self.distances, axis=1), self.plain)

    @property
    def remote(self) -> jax.Array:
        """(N,) the median of the views' `distances`. Most faults move only one or two views."""
        return jnp.median(self.distances[:, : max(self.distances.shape[1] - 1, 1)], axis=1)


def judge(bank: Bank, views: Vectors, predicted: jax.Array | None) -> Judgement:
    """For `views` whose `predicted` classes are (N,) or None."""

    def quick() -> Judgement:
        placed = spaces.placed(jnp, bank.spaces, views)
        is_predicted = None if predicted is None else bank.labels[:, None] == predicted[None]
        found = search.distances(jnp, bank.spaces, placed, is_predicted)
        against = opinions.against(bank.opinions, placed, predicted)
        distances = standardised(jnp, bank, found)
        plain = distances @ bank.plainness.weights + bank.plainness.offset
        return Judgement(distances, plain, found.doubt, against)

    # A CPU keeps full precision anyway, and asking for it there turns its fastest kernels off.
    exact = jax.default_matmul_precision("highest")(quick)
    return jax.lax.platform_dependent(cpu=quick, default=exact)


def standardised(xp: Any, bank: Bank, found: Distances) -> Any:
    """`log_distances`, in deviations from what is usual."""
    return (log_distances(xp, bank.spaces, found) - bank.centre[None]) / bank.spread[None]


def log_distances(xp: Any, filled: Sequence[Space], found: Distances) -> Any:
    """For each example, that to the nearest point in each view, and then the Mahalanobis one."""
    floors = xp.array([space.floor for space in filled if len(space.points)], np.float32)
    squared = found.nearest + floors[None], found.mahalanobis[:, None]
    return 0.5 * xp.log(xp.concatenate(squared, axis=1))
