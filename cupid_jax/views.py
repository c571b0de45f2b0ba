"""Short vectors that describe an example at the input, inside the backbone and at the cut."""

import dataclasses
import warnings
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import losses
from cupid_jax.layout import Layout, Shape, token_mask
from cupid_jax.splitting import Features, Split

_WIDTH = 1024  # Images and sequences are averaged down to about this many numbers.

Vectors = tuple[jax.Array, ...]


@dataclasses.dataclass(frozen=True)
class Pooling:
    """How to make the views, so that they have the same widths at any image size or length.

    Attributes:
        leaves: Which arrays of the input hold measurements, unlike token ids.
        grids: What those arrays, the earlier activations and the cut's are each reduced to.
        masked: Whether padding is left out of the averages over tokens.
    """

    leaves: tuple[int, ...]
    grids: tuple[Shape, ...]
    masked: bool

    @classmethod
    def of(cls, parts: Split, layout: Layout, x: Any, mask: Any) -> Self:
        """The pooling for rows shaped like `x`, with a `mask` or None."""
        leaves = _measurements(parts, x)

        def gather(x: Any, mask: Any) -> tuple[list[jax.Array], jax.Array | None]:
            arrays = _arrays(leaves, layout, x, *parts.backbone_with_taps(x))
            return arrays, token_mask(mask, arrays[-1].shape)

        arrays, tokens = jax.eval_shape(gather, x, mask)
        grids = []
        for index, array in enumerate(arrays):
            _, *sizes, channels = array.shape
            is_input = index < len(leaves)
            if tokens is not None and array.shape[:2] == tokens.shape:
                sizes, channels = ([1] * len(sizes), channels) if sizes else ([], 1)
            elif len(sizes) == 1 and not is_input:
                sizes = [1]  # A token's place says little about it.
            side = max(int((_WIDTH / channels) ** (1 / max(len(sizes), 1))), 1)
            grids.append((*(min(size, side) for size in sizes), channels))
        return cls(leaves, tuple(grids), tokens is not None)

    def views(
        self, layout: Layout, x: Any, features: Features, taps: Vectors, mask: jax.Array | None
    ) -> Vectors:
        """(N, width) each: the input, earlier layers, the cut, and the cut at unit length."""
        arrays = _arrays(self.leaves, layout, x, features, taps)
        tokens = token_mask(mask, arrays[-1].shape) if self.masked else None
        pooled = [_pool(a, grid, tokens) for a, grid in zip(arrays, self.grids, strict=True)]
        inputs, inner = pooled[: len(self.leaves)], pooled[len(self.leaves) :]
        unit = inner[-1] / jnp.maximum(jnp.linalg.norm(inner[-1], axis=1, keepdims=True), 1e-30)
        return (*([jnp.concatenate(inputs, axis=1)] if inputs else []), *inner, unit)

    def check_mask(self, mask: Any, activation: Shape, where: str) -> None:
        """Warn if tokens are masked here and were not in `fit`, or the reverse."""
        given = mask is not None and token_mask(mask[:1], (1, *activation[1:])) is not None
        if self.masked != given:
            warnings.warn(
                "Tokens must be masked in every call or in none, or `novelty` counts padding in "
                f"some rows only. Pass a mask to `fit` and in {where}, all true without padding.",
                stacklevel=3,
            )

    def input_channels(self) -> list[np.ndarray]:
        """For each channel of the input, its columns in the first view, which share a unit."""
        columns, start = [], 0
        for grid in self.grids[: len(self.leaves)]:
            size = int(np.prod(grid))
            columns += list(start + np.arange(size).reshape(-1, grid[-1]).T)
            start += size
        return columns


def _measurements(parts: Split, x: Any) -> tuple[int, ...]:
    if parts.at == "input":
        return ()
    leaves = jax.tree.leaves(x)
    floating = tuple(i for i, leaf in enumerate(leaves) if jnp.issubdtype(leaf.dtype, jnp.floating))
    if floating or len(leaves) > 1:
        return floating
    try:  # Pixels and counts can be given as floats; indices into an embedding cannot.
        jax.eval_shape(parts.backbone, jax.tree.map(lambda leaf: leaf.astype(np.float32), x))
    except (TypeError, ValueError):
        return ()
    return (0,)


def _arrays(
    leaves: tuple[int, ...], layout: Layout, x: Any, features: Features, taps: Vectors
) -> list[jax.Array]:
    inputs = [jax.tree.leaves(x)[index] for index in leaves]
    if layout.channels_first or any(a.ndim == 4 and a.shape[1] <= 4 < a.shape[3] for a in inputs):
        inputs = [jnp.moveaxis(a, 1, -1) if _channels_lead(a.shape) else a for a in inputs]
    arrays = [*inputs, *taps, layout.channels_last(features.activation)]
    return [jnp.asarray(a[:, None] if a.ndim == 1 else a, jnp.float32) for a in arrays]


def _channels_lead(shape: Shape) -> bool:
    return len(shape) > 2 and shape[1] < shape[-1]


def _pool(array: jax.Array, grid: Shape, tokens: jax.Array | None) -> jax.Array:
    if tokens is not None and array.shape[:2] == tokens.shape:
        array = losses.mean(array, tokens, (1,))
    if array.ndim > 2 and np.prod(grid[:-1]) == 1:
        array = array.mean(axis=range(1, array.ndim - 1), keepdims=True)
    return jax.image.resize(array, (len(array), *grid), "linear").reshape(len(array), -1)
