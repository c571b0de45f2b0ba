"""Short vectors that describe an example at the input, inside the backbone and at the cut."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax import masks
from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Shape
from cupid_jax.splitting import Features, Split
from cupid_jax.splitting.parts import is_black_box
from uq_jax.warning import warn

_WIDTH = 1024  # Images and sequences are averaged down to about this many numbers.
_KEPT_CELLS = 0.8  # The least share of them that is kept, to make the cells of an axis equal.
_ROUNDING = 1e-3  # Of its mean: the least spread of a channel, far above what rounding leaves.

Vectors = tuple[Any, ...]


@dataclasses.dataclass(frozen=True)
class Pooling:
    """How to make the views, so that they have the same widths at any image size or length.

    Attributes:
        leaves: Which arrays of the input hold measurements, unlike token ids.
        grids: What those arrays, the earlier activations and the cut's are each reduced to.
        masked: Whether padding is left out of the averages over tokens.
        inner: Whether activations are viewed. A black box has none, and its output is no guide:
            a forest is surer of every training row than of any new one.
        ratios: Whether an image's texture is compared by ratios. In version 1 it was not.
        raw: Whether the cut is viewed at its own length, beside unit length. A classifier's grows
            with its certainty, and would only blur what the input shows.
    """

    leaves: tuple[int, ...]
    grids: tuple[Shape, ...]
    masked: bool
    inner: bool = True
    ratios: bool = True
    raw: bool = True

    @classmethod
    def of(cls, parts: Split, layout: Layout, x: Any, mask: Any) -> Self:
        """The pooling for rows shaped like `x`, with a `mask` or None."""
        leaves = _measurements(parts, x)

        def gather(x: Any, mask: Any) -> tuple[list[jax.Array], jax.Array | None]:
            arrays = _arrays(leaves, layout, x, *parts._backbone_with_taps(x))
            return arrays, masks.of_tokens(mask, arrays[-1].shape)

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
            grids.append((*(_cells(size, side) for size in sizes), channels))
        raw = not leaves or "risk" not in layout.kind.offers
        return cls(leaves, tuple(grids), tokens is not None, not is_black_box(parts), raw=raw)

    @property
    def images(self) -> list[int]:
        """Which of `leaves` are images or volumes."""
        grids = self.grids[: len(self.leaves)]
        return [index for index, grid in enumerate(grids) if len(grid) > 2]

    def views(
        self, layout: Layout, x: Any, features: Features, taps: Vectors, mask: jax.Array | None
    ) -> Vectors:
        """(N, width) each: the input, its texture, earlier layers, and the cut, raw and unit."""
        arrays = _arrays(self.leaves, layout, x, features, taps)
        tokens = masks.of_tokens(mask, arrays[-1].shape) if self.masked else None
        pooled = [_pool(a, grid, tokens) for a, grid in zip(arrays, self.grids, strict=True)]
        inputs, (*earlier, cut) = pooled[: len(self.leaves)], pooled[len(self.leaves) :]
        unit = cut / jnp.maximum(jnp.linalg.norm(cut, axis=1, keepdims=True), 1e-30)
        inner = (*earlier, cut, unit) if self.raw else (*earlier, unit)
        textures = [_texture(arrays[index], self.ratios) for index in self.images]
        outer = [jnp.concatenate(each, axis=1) for each in (inputs, textures) if each]
        return (*outer, *inner) if self.inner else tuple(outer)

    def check_mask(self, mask: Any, activation: Shape, where: str) -> None:
        """Warn if tokens are masked here and were not in `fit`, or the reverse."""
        given = mask is not None and masks.of_tokens(mask[:1], (1, *activation[1:])) is not None
        if self.masked != given:
            warn(
                "Tokens must be masked in every call or in none, or `novelty` counts padding in "
                f"some rows only. Pass a mask to `fit` and in {where}, all true without padding."
            )

    def channels(self) -> list[list[np.ndarray]]:
        """For the input's view and the texture's, the groups of columns that share a unit."""
        columns, start = [], 0
        for grid in self.grids[: len(self.leaves)]:
            size = int(np.prod(grid))
            columns += list(start + np.arange(size).reshape(-1, grid[-1]).T)
            start += size
        grids = [self.grids[index] for index in self.images]
        width = sum(grid[-1] * (len(grid) + 1 + self.ratios) for grid in grids)
        return [columns, list(np.arange(width)[:, None])]


def _cells(size: int, most: int) -> int:
    """How many cells to average an axis into: equal ones, if that loses few."""
    most = min(size, most)
    return next(
        (n for n in range(most, math.ceil(_KEPT_CELLS * most) - 1, -1) if size % n == 0), most
    )


def _texture(images: jax.Array, ratios: bool) -> jax.Array:
    """Each channel's mean, its spread, its mean step along each axis, and with `ratios` its range.

    Noise, blur and a loss of contrast move an image towards the average one in the other views.
    As logarithms, these put a blank of any shade far from every picture.
    """
    axes, images = tuple(range(2, images.ndim)), jnp.moveaxis(images, -1, 0)
    mean = images.mean(axes, keepdims=True)
    changes = [images - mean, *(jnp.diff(images, axis=axis) for axis in axes)]
    sizes = [jnp.abs(c).sum(axes) / max(math.prod(c.shape[2:]), 1) for c in changes]
    mean = mean.reshape(sizes[0].shape)
    if ratios:
        least = _ROUNDING * jnp.abs(mean) + 1e-30
        sizes = [jnp.log(size + least) for size in (*sizes, jnp.ptp(images, axis=axes))]
    return jnp.concatenate([mean, *sizes]).T


def _measurements(parts: Split, x: Any) -> tuple[int, ...]:
    if parts.at == "input":
        return ()
    leaves = jax.tree.leaves(x.inputs if is_black_box(parts) else x)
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
        array = masks.mean(array, tokens, (1,))
    cells = list(zip(grid[:-1], array.shape[1:-1], strict=False))
    if cells and all(size % count == 0 for count, size in cells):  # Far quicker than resizing.
        parted = [length for count, size in cells for length in (count, size // count)]
        array = array.reshape(len(array), *parted, -1).mean(axis=range(2, len(parted) + 1, 2))
    return jax.image.resize(array, (len(array), *grid), "linear").reshape(len(array), -1)
