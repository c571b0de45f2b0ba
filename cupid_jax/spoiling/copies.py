"""Spoiled copies of a model's rows, whatever arrays they are made of."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import masks
from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.layout import Layout
from cupid_jax.rows.checks import Rows, Shapes
from cupid_jax.splitting.black_box import Answered
from cupid_jax.spoiling import cells, images
from uq_jax.rows import batches

_MOST_BYTES = 2**27  # Of the rows that are kept to be copied.
_USUAL_VALUES = 2**21  # From so many, an array's usual values are found.
_Spoil = Callable[[np.ndarray, Any, np.random.Generator], np.ndarray]


def room(rows: Rows) -> int:
    """How many rows like these can be kept."""
    return max(_MOST_BYTES // sum(leaf[:1].nbytes for leaf in jax.tree.leaves(rows)), 1)


def of(
    originals: Rows, count: int, size: int, shapes: Shapes, pooling: Pooling, seed: int
) -> Iterator[Rows]:
    """`count` copies of `originals`, which are in random order, `size` at a time.

    A black box is not asked here, so its copies carry their originals' probabilities.
    """
    rng, boxed = np.random.default_rng(seed), isinstance(originals.x, Answered)
    leaves, structure = jax.tree.flatten(originals.x.inputs if boxed else originals.x)
    tokens = masks.of_tokens(originals.mask, (len(originals.y), *shapes.activation[1:]))
    spoils = []
    for place, leaf in enumerate(leaves):
        measures = place in pooling.leaves or jnp.issubdtype(leaf.dtype, jnp.floating)
        has_tokens = tokens is not None and leaf.shape[:2] == tokens.shape
        if measures and leaf.ndim > 3 and not has_tokens:
            spoils.append(_of_images(leaf, shapes.layout))
        else:
            spoils.append(_of_cells(leaf, tokens if has_tokens else None, measures))
    for start in range(0, count, size):
        numbers = np.arange(start, min(start + size, count)) % len(originals.y)
        rows, real = batches.take((originals, tokens), numbers)
        each = zip(spoils, leaves, strict=True)
        x = jax.tree.unflatten(structure, [spoil(leaf[numbers], real, rng) for spoil, leaf in each])
        yield rows._replace(x=rows.x._replace(inputs=x) if boxed else x)


def _sample(array: np.ndarray) -> np.ndarray:
    return array[: max(_USUAL_VALUES // array[0].size, 1)]


def _of_images(clean: np.ndarray, layout: Layout) -> _Spoil:
    first, last = clean.shape[1], clean.shape[-1]
    axis = 1 if first < last and (layout.channels_first or first <= 4 < last) else -1
    usual = images.Channels(np.moveaxis(_sample(clean), axis, -1))

    def spoil(x: np.ndarray, tokens: Any, rng: np.random.Generator) -> np.ndarray:
        found = images.spoiled(np.moveaxis(x, axis, -1), usual, not layout.per_position, rng)
        return np.moveaxis(found, -1, axis)

    return spoil


def _of_cells(clean: np.ndarray, real: np.ndarray | None, measures: bool) -> _Spoil:
    """Padding, where `real` is false, is neither read nor changed."""
    positions = clean.shape[1] if real is not None or clean.ndim > 2 else 1
    clean = _sample(clean.reshape(len(clean), positions, -1))
    counted = np.ones(clean.shape[:2], bool) if real is None else real[: len(clean)]
    usual = cells.Columns(clean[counted])

    def spoil(x: np.ndarray, tokens: Any, rng: np.random.Generator) -> np.ndarray:
        own = x.reshape(len(x), positions, -1)
        if measures:
            found = cells.spoiled(own, usual, rng)
        else:
            found = cells.swapped(own, usual, rng.random((len(x), 1, 1)), rng)
        return (found if real is None else np.where(tokens[..., None], found, own)).reshape(x.shape)

    return spoil
