"""Training on a part of each row: a few tokens with a large vocabulary, a patch of a large map."""

import math

import numpy as np

from cupid_jax import masks
from cupid_jax.outputs.layout import tokens_at_once
from cupid_jax.outputs.protocol import Shape
from cupid_jax.pure.patches import Patched
from cupid_jax.rows.activations import Cache
from cupid_jax.rows.checks import Shapes

_ROWS = 8  # In a batch of windows. Tokens of one row are alike, so several steady the gradient.
# An activation with more positions than the first is trained on patches of about the second.
_MOST_POSITIONS, _PATCH_POSITIONS = 80**2, 48**2


def batch_size(shapes: Shapes) -> int:
    """The most rows in a step, for a large vocabulary."""
    _, tokens, classes = shapes.output
    return max(tokens_at_once(classes) // tokens, _ROWS if shapes.by_token else 1)


def length(shapes: Shapes, rows: int) -> int | None:
    """How many tokens to take of each of a step's `rows`; None for all."""
    if not shapes.by_token:
        return None
    _, tokens, classes = shapes.output
    found = max(tokens_at_once(classes) // rows, 1)
    return found if found < tokens else None


def cut(batch: Cache, tokens: int | None, seed: int | tuple[int, int]) -> Cache:
    """So many adjacent `tokens` of each row, around a random one that counts."""
    if tokens is None:
        return batch
    frozen, y, mask = batch
    of_tokens = mask is not None and mask.ndim == 2
    draws = np.random.default_rng(seed).random(y.shape)
    middle = np.argmax(draws + mask if of_tokens else draws, axis=1)
    start = np.clip(middle - tokens // 2, 0, y.shape[1] - tokens)
    where = np.arange(len(y))[:, None], start[:, None] + np.arange(tokens)
    features = frozen.features.replace(activation=frozen.features.activation[where])
    return Cache(frozen._replace(features=features), y[where], mask[where] if of_tokens else mask)


def patch_size(shapes: Shapes) -> Shape | None:
    """Along each axis of a large map's activation; None to train on whole rows."""
    sizes, axes = shapes.activation[1:-1], shapes.layout.position_axes(len(shapes.activation))
    if len(axes) < 2 or math.prod(sizes) <= _MOST_POSITIONS:
        return None
    if any(shapes.output[axis] % size for axis, size in zip(axes, sizes, strict=True)):
        return None  # No patch of the output would lie just over that of the activation.
    # Short axes stay whole, and the others share what is left.
    found, room = {}, float(_PATCH_POSITIONS)
    for done, axis in enumerate(np.argsort(sizes)):
        found[axis] = min(sizes[axis], round(room ** (1 / (len(sizes) - done))))
        room /= found[axis]
    return tuple(found[axis] for axis in range(len(sizes)))


def patched(batch: Cache, shapes: Shapes, size: Shape, seed: int | tuple[int, int]) -> Cache:
    """`batch` with a patch of this `size` in each row, around a random position that counts."""
    frozen, y, mask = batch
    rng, axes = np.random.default_rng(seed), shapes.layout.position_axes(len(shapes.activation))
    counted = masks.counted(mask, y.shape).reshape(len(y), -1)
    middles = np.unravel_index([rng.choice(np.flatnonzero(row)) for row in counted], y.shape[1:])
    places = []
    for axis, whole, part in zip(axes, shapes.activation[1:-1], size, strict=True):
        middle = middles[axis - 1] // (y.shape[axis] // whole)
        start = np.clip(middle - part // 2, 0, whole - part)
        places.append((start[:, None] + np.arange(part)).astype(np.int32))
    return Cache(Patched(frozen, tuple(places)), y, mask)
