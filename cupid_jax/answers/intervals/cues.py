"""Two short descriptions of a row, from which the size of its error can be learned."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.pure.model import Params
from cupid_jax.rows.activations import Encoded

# Of each. A few hundred calibration rows cannot weigh more, and every result carries them.
_MOST_CUES = 64
_MOST_OUTPUTS = 64  # Each is taught on its own, which takes time.
_REACH = 3  # Standardised channels are squashed to within so many deviations.


class Cues(NamedTuple):
    """Of N rows.

    Attributes:
        channels: (N, K) the standardised activation, with its channels added up in K groups.
        columns: (N, C) the input if it is a narrow table, and otherwise one column of zeros.
    """

    channels: Any
    columns: Any


def of(params: Params, encoded: Encoded, mask: Any) -> Cues | None:
    """None for a map or very many outputs, whose intervals follow the plug-in's variance alone."""
    layout, scales = params.layout, params.scales
    if layout.per_position or math.prod(encoded.output.shape[1:]) > _MOST_OUTPUTS:
        return None
    m = (layout.channels_last(encoded.features.activation) - scales.centre) / scales.spread
    m = _REACH * jnp.tanh(m / _REACH)
    pooled = masks.mean(m, masks.of_tokens(mask, m.shape), tuple(range(1, m.ndim - 1)))
    first = encoded.views[0]
    columns = first if first.shape[1] <= _MOST_CUES else jnp.zeros_like(first[:, :1])
    return Cues(_folded(pooled.reshape(len(m), -1)), columns)


def _folded(channels: jax.Array) -> jax.Array:
    """Sums with alternating signs keep distances about as a random projection does, at no cost."""
    rows, width = channels.shape
    if width <= _MOST_CUES:
        return channels
    folds = jnp.pad(channels, ((0, 0), (0, -width % _MOST_CUES))).reshape(rows, -1, _MOST_CUES)
    return folds[:, ::2].sum(axis=1) - folds[:, 1::2].sum(axis=1)
