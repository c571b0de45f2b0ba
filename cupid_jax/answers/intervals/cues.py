"""The columns of a row, from which the size of its error can be learned beside the scores."""

import math

import jax
import jax.numpy as jnp

from cupid_jax.outputs.layout import Layout
from cupid_jax.rows.activations import Encoded

_MOST_COLUMNS = 64  # A few hundred calibration rows cannot weigh more, and results carry them.
_MOST_OUTPUTS = 64  # Each is taught on its own, which takes time.


def of(layout: Layout, encoded: Encoded) -> jax.Array | None:
    """(N, C) the input if it is a narrow table, and otherwise one column of zeros.

    None for a map or very many outputs, whose intervals follow the plug-in's variance alone.
    """
    if layout.per_position or math.prod(encoded.output.shape[1:]) > _MOST_OUTPUTS:
        return None
    first = encoded.views[0]
    return first if first.shape[1] <= _MOST_COLUMNS else jnp.zeros_like(first[:, :1])
