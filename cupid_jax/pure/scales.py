"""The units in which the plug-in works, so that one set of defaults suits any model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Units

# This share of the mean variance is added to each channel's. A nearly dead channel would otherwise
# be magnified until its rare values swamp the rest.
_SHARED_VARIANCE = 0.1
_WILD = 20  # A row this many typical distances from the mean sets no scale.


class Scales(NamedTuple):
    """Measured once, before training.

    Attributes:
        centre, spread: (1, ..., C) of each channel of the activation.
        output, error, temperature, floor: The output's `Units`.
    """

    centre: Any
    spread: Any
    output: Any
    error: Any
    temperature: Any
    floor: Any

    @property
    def units(self) -> Units:
        """Those of the output."""
        return Units(self.output, self.error, self.temperature, self.floor)


def unit() -> Scales:
    """No scaling, as in the paper."""
    zero, one = jnp.zeros(()), jnp.ones(())
    return Scales(zero, one, one, one, one, zero)


def measure(
    layout: Layout, m: jax.Array, output: jax.Array, y: jax.Array, mask: Any, columns: bool
) -> Scales:
    """The scales of an activation (N, ..., C) and an output. A few wild rows hardly move them.

    The channels of `m` share a unit, unless they are the raw `columns` of a table.
    """
    tokens, targets = masks.of_tokens(mask, m.shape), masks.of_targets(mask, y.shape)
    # In a power of two of its own size, where the squares neither overflow nor vanish.
    size = jnp.ldexp(1.0, jnp.frexp(masks.mean(jnp.abs(m), tokens))[1])
    m /= size
    tame = _tame_rows(m, tokens)

    positions = tuple(range(m.ndim - 1))
    tame_tokens = tame if tokens is None else tokens & tame[:, None]
    centre = masks.mean(m, tame_tokens, positions)
    variance = masks.mean((m - centre) ** 2, tame_tokens, positions)
    spread = masks.deviation(variance + (0 if columns else _SHARED_VARIANCE * variance.mean()))

    tame_targets = tame if targets is None else targets & masks.spread(tame, targets.shape)
    units = layout.kind.units(output, y, tame_targets, layout.shared_axes(y.ndim, m.ndim))
    return Scales(centre * size, spread * size, *units)


def _tame_rows(m: jax.Array, tokens: jax.Array | None) -> jax.Array:
    """(N,) false for rows far further from the mean than is typical."""
    offset = m - masks.mean(m, tokens, tuple(range(m.ndim - 1)))
    distance = masks.mean(jnp.abs(offset), tokens, tuple(range(1, m.ndim))).ravel()
    return distance <= _WILD * masks.typical(distance, None, (0,))
