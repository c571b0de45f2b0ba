"""Training on one patch of each large image, which costs the plug-in far less than the whole.

The rebuilt patch is put back into the activation, and the head runs on all of that. So the head may
read any context, and its output is exactly what it would be for that change.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.outputs.protocol import Shape
from cupid_jax.plugins import standard
from cupid_jax.pure import model
from cupid_jax.pure.model import Forward, Frozen, Params
from cupid_jax.splitting import Split


class Patched(NamedTuple):
    """Whole rows, and along each axis of the activation's positions the (N, size) of a patch."""

    frozen: Frozen
    places: tuple[Any, ...]


def forward(
    params: Params, parts: Split, batch: tuple[Patched, Any, Any], dtype: Any
) -> tuple[Forward, Any, Any]:
    """For a `ConvPlugin`: its pass over the patches alone, with their targets and their mask."""
    (given, places), y, mask = batch
    parts, layout = jax.lax.stop_gradient(parts), params.layout
    features, raw = model.as_frozen(parts, given)
    m, output = features.activation, layout.kind.read(raw)
    inner = tuple(axis + 1 + layout.channels_first for axis in range(len(places)))
    outer = layout.position_axes(m.ndim)
    of_m = _Patch(inner, [each[:, 0] for each in places], [each.shape[1] for each in places])
    of_output = of_m.zoomed(
        outer, [raw.shape[a] // m.shape[b] for a, b in zip(outer, inner, strict=True)]
    )

    where = standard.coordinates([m.shape[axis] for axis in inner], places)
    patch, shape = (
        features.replace(activation=of_m.cut(m)),
        jax.eval_shape(of_output.cut, raw).shape,
    )
    rebuilt, log_variance, _ = model.run_plugin(params, patch, shape, None, dtype, where=where)
    changed = features.replace(activation=of_m.pasted(rebuilt[:, 0].astype(m.dtype), m))
    perturbed = of_output.cut(layout.kind.read(model.run_head(parts, changed)))
    result = Forward(
        patch.activation, rebuilt, of_output.cut(output), perturbed[:, None], log_variance
    )

    y = model.as_target(y, layout.kind.score_shape(raw.shape), output, mask)
    if mask is not None and mask.ndim > 1:
        mask = of_output.cut(masks.spread(mask, y.shape))
    return result, of_output.cut(y), mask


class _Patch(NamedTuple):
    """Along each of some `axes`, the (N,) `starts` of the rows' patches, and their one size."""

    axes: Shape
    starts: Sequence[jax.Array]
    sizes: Sequence[int]

    def zoomed(self, axes: Shape, zooms: Sequence[int]) -> "_Patch":
        starts = [start * zoom for start, zoom in zip(self.starts, zooms, strict=True)]
        return _Patch(axes, starts, [s * zoom for s, zoom in zip(self.sizes, zooms, strict=True)])

    def cut(self, whole: jax.Array) -> jax.Array:
        sizes = dict(zip(self.axes, self.sizes, strict=True))
        shape = [sizes.get(axis, whole.shape[axis]) for axis in range(1, whole.ndim)]
        return jax.vmap(jax.lax.dynamic_slice, (0, 0, None))(whole, self._corners(whole), shape)

    def pasted(self, patch: jax.Array, whole: jax.Array) -> jax.Array:
        return jax.vmap(jax.lax.dynamic_update_slice)(whole, patch, self._corners(whole))

    def _corners(self, whole: jax.Array) -> list[jax.Array]:
        starts = dict(zip(self.axes, self.starts, strict=True))
        return [starts.get(axis, jnp.zeros_like(self.starts[0])) for axis in range(1, whole.ndim)]
