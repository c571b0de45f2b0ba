"""The units in which the plug-in works, so that one set of defaults suits any model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import losses
from cupid_jax.outputs.layout import Layout, target_mask, token_mask

_TINY = 1e-30
# Logits are softened until the two leading classes are at most this far apart on average. They are
# never sharpened: Eq. 13 would find a timid model's errors better, but no longer follow the data.
_LARGEST_GAP = 10.0


class Scales(NamedTuple):
    """Measured once, before training.

    Attributes:
        centre, spread: (1, ..., C) of each channel of the activation.
        output: The typical size of a change in the output, or in the centred logits.
        error: The typical size of the frozen model's error; a log variance of 0 means its square.
        temperature: Divides the logits before Eq. 9 and 13, so that they do not saturate.
        floor: The least variance of a regression, as a share of the typical one.
    """

    centre: jax.Array
    spread: jax.Array
    output: jax.Array
    error: jax.Array
    temperature: jax.Array
    floor: Any


def floor(targets: float) -> float:
    """A floor for so many targets: few cannot prove that anywhere is much quieter than the rest."""
    return 1 / (1 + (targets / 40) ** 1.5)


def unit() -> Scales:
    """No scaling, as in the paper."""
    zero, one = jnp.zeros(()), jnp.ones(())
    return Scales(zero, one, one, one, one, zero)


def measure(
    layout: Layout, m: jax.Array, output: jax.Array, y: jax.Array, mask: jax.Array | None
) -> Scales:
    """The scales of an activation (N, ..., C) and an output. A few wild rows hardly move them."""
    tokens, targets = token_mask(mask, m.shape), target_mask(mask, y.shape)
    axes = tuple(range(m.ndim - 1))
    tame = _tame_rows(m, tokens)
    counted = tame if tokens is None else tokens & tame[:, None]
    centre = losses.mean(m, counted, axes)
    variance = losses.mean((m - centre) ** 2, counted, axes)
    # A nearly dead channel would otherwise be magnified until its rare values swamp the rest.
    spread = _root(variance + 0.1 * variance.mean())

    counted = tame if targets is None else targets & losses.spread(tame, targets.shape)
    if layout.classification:
        size = losses.mean(jnp.abs(output - output.mean(axis=-1, keepdims=True)), counted)
        leading, _ = jax.lax.top_k(output, 2)
        gap = losses.mean(leading[..., 0] - leading[..., 1], counted)
        error = _root(0.1 * losses.mean(losses.brier_error(output, y), counted) + 1e-4)
        temperature = jnp.maximum(gap / _LARGEST_GAP, 1)
        return Scales(centre, spread, _root(size**2), error, temperature, jnp.zeros(()))

    axes = tuple(axis for axis in range(y.ndim) if axis != layout.output_axis(y.ndim))
    if layout.per_position and y.ndim < m.ndim:  # The last axis is a position, not a channel.
        axes = tuple(range(y.ndim))
    size = _root(losses.mean((output - losses.mean(output, counted, axes)) ** 2, counted, axes))
    squared = ((y - output) / size) ** 2
    squared = jnp.minimum(squared, 200 * _typical(squared, counted, axes))
    error = size * jnp.sqrt(losses.mean(squared, counted, axes) + 1e-14)
    return Scales(centre, spread, size, error, jnp.ones(()), jnp.zeros(()))


def _tame_rows(m: jax.Array, tokens: jax.Array | None) -> jax.Array:
    """(N,) false for rows far further from the mean than is typical."""
    offset = m - losses.mean(m, tokens, tuple(range(m.ndim - 1)))
    distance = losses.mean(jnp.abs(offset), tokens, tuple(range(1, m.ndim))).ravel()
    return distance <= 20 * _typical(distance, None, (0,))


def _typical(values: jax.Array, mask: jax.Array | None, axes: tuple[int, ...]) -> jax.Array:
    """The geometric mean of the positive values: as robust as a median, with no sorting."""
    positive = values > 0 if mask is None else (values > 0) & losses.spread(mask, values.shape)
    return jnp.exp(losses.mean(jnp.log(values + _TINY), positive, axes))


def _root(variance: jax.Array) -> jax.Array:
    return jnp.where(variance > _TINY, jnp.sqrt(variance), 1.0)
