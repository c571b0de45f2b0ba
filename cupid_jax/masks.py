"""What a user's mask picks, and averages over only that.

A mask is true for what counts. It covers the leading axes of the scores, which makes it a mask of
rows or of targets, or else the tokens of the activation.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Shape = tuple[int, ...]

_TINY = 1e-30


def of_targets(mask: Any, scores: Shape) -> Any:
    """`mask`, if it picks among scores of this shape, and else None."""
    return mask if mask is not None and mask.shape == scores[: mask.ndim] else None


def of_tokens(mask: Any, activation: Shape) -> Any:
    """`mask` as (N, T), if it picks among the tokens of an (N, T, C) activation, and else None.

    Masked tokens are padding, while masked pixels are still part of the picture.
    """
    if mask is None or len(activation) != 3 or mask.shape[:2] != activation[:2]:
        return None
    return mask.reshape(*activation[:2], -1).any(axis=-1)


def counted(mask: np.ndarray | None, scores: Shape) -> np.ndarray:
    """True, in the scores' shape and on the host, where a score counts."""
    targets = of_targets(mask, scores)
    return np.broadcast_to(True, scores) if targets is None else spread(targets, scores)


def spread(values: Any, shape: Shape) -> Any:
    """`values`, which cover the leading axes of `shape`, repeated along the others."""
    if values.shape == shape:
        return values
    column = values.reshape(values.shape + (1,) * (len(shape) - values.ndim))
    return values.__array_namespace__().broadcast_to(column, shape)


def mean(values: jax.Array, mask: jax.Array | None, axis: Shape | None = None) -> jax.Array:
    """The mean of `values` where `mask` is true; 0 if it is true nowhere. Given axes stay, as 1."""
    if mask is None:
        return values.mean(axis, keepdims=axis is not None)
    where, keep = spread(mask, values.shape), axis is not None
    total = jnp.where(where, values, 0).sum(axis, keepdims=keep)
    return total / jnp.maximum(where.sum(axis, keepdims=keep), 1)


def typical(values: jax.Array, mask: jax.Array | None, axis: Shape) -> jax.Array:
    """The geometric mean of the positive values: as robust as a median, with no sorting."""
    positive = values > 0 if mask is None else (values > 0) & spread(mask, values.shape)
    return jnp.exp(mean(jnp.log(values + _TINY), positive, axis))


def deviation(variance: jax.Array) -> jax.Array:
    """The root of a `mean` of squares, as a unit: 1 where nothing counted or nothing varied."""
    return jnp.where(variance > _TINY, jnp.sqrt(variance), 1.0)
