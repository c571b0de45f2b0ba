"""The default plug-ins, from a standardised activation m to (m', log variance).

None has a skip from m to m': a learned identity holds only where there was data, and where it
fails is what the epistemic score measures. They squash m, or they would carry the identity on in a
straight line, far beyond the data. The uncertainty branch reads m itself, so that its noisy
gradient cannot disturb the reconstruction, and so that it can stop training earlier.
"""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from cupid_jax import masks
from cupid_jax.squashing import squashed

# The name of the parameters that only the aleatoric loss reaches.
UNCERTAINTY = "uncertainty"


def _silent(features: int) -> nn.Dense:
    """A last layer that starts at zero: m' at the mean activation, the variance at its average."""
    return nn.Dense(features, kernel_init=nn.initializers.zeros)


def to_positions(values: jax.Array, upscale: tuple[int, ...]) -> jax.Array:
    """Sub-pixel upsampling: (N, *S, prod(upscale) D) to (N, *(S * upscale), D)."""
    rows, *sizes, _ = values.shape
    rank = len(sizes)
    values = values.reshape(rows, *sizes, *upscale, -1)
    pairs = [axis for i in range(1, rank + 1) for axis in (i, i + rank)]
    values = values.transpose(0, *pairs, 2 * rank + 1)
    return values.reshape(rows, *(s * u for s, u in zip(sizes, upscale, strict=True)), -1)


def coordinates(sizes: Sequence[int], places: Sequence[jax.Array]) -> jax.Array:
    """(N, ..., axes) from -2 to 2 across an image of these `sizes`, at its (N, size) `places`."""
    lines = [jnp.linspace(-2, 2, size)[each] for size, each in zip(sizes, places, strict=True)]
    return jax.vmap(lambda *own: jnp.stack(jnp.meshgrid(*own, indexing="ij"), axis=-1))(*lines)


class _Reconstruction(nn.Module):
    """The feature extractor, and the reconstruction branch on top of it."""

    width: int
    kernel: tuple[int, ...] = ()
    local: bool = False

    @nn.compact
    def __call__(self, m: jax.Array) -> jax.Array:
        hidden = nn.Dense(self.width, bias_init=nn.initializers.normal(0.5))(m)
        # Bumps learn each region from its own rows, while ReLUs rebuild a thin one from the others.
        hidden = 1 / (1 + 4 * hidden**2) if self.local else nn.relu(hidden)
        if self.kernel:
            hidden += nn.Dense(self.width)(nn.relu(nn.Conv(16, self.kernel)(hidden)))
        else:
            hidden += nn.relu(nn.Dense(self.width)(hidden))
        return _silent(m.shape[-1])(hidden)


class _Uncertainty(nn.Module):
    """The uncertainty branch: one set of outputs for each position, or for the whole example."""

    outputs: tuple[int, ...]
    upscale: tuple[int, ...] | None = None
    kernel: tuple[int, ...] = ()

    @nn.compact
    def __call__(
        self, m: jax.Array, mask: jax.Array | None = None, where: jax.Array | None = None
    ) -> jax.Array:
        axes = tuple(range(1, m.ndim - 1))
        width = 24 if self.kernel and self.upscale else 64
        hidden = nn.silu(nn.Dense(width)(m))
        if self.upscale is None:
            hidden = masks.mean(hidden, mask, axes).reshape(len(m), width)
            # A bounded layer keeps the variance from running off where there were no rows.
            hidden = nn.tanh(nn.Dense(width)(hidden))
            return _silent(math.prod(self.outputs))(hidden).reshape(len(m), *self.outputs)
        if self.kernel:
            # A convolution cannot tell where it is, and noise often depends on that.
            if where is None:
                where = coordinates(m.shape[1:-1], [jnp.arange(n)[None] for n in m.shape[1:-1]])
            placed = nn.Dense(width)(where.astype(m.dtype))
            hidden = nn.silu(nn.Conv(width, self.kernel)(hidden) + placed)
            hidden += nn.silu(nn.Conv(width, self.kernel)(hidden))
        else:
            context = masks.mean(hidden, mask, axes)
            hidden = nn.silu(nn.Dense(width)(hidden) + nn.Dense(width)(context))
        # The variance then grows as a power, not exponentially. A bound would flatten the peaks.
        hidden = jnp.arcsinh(2 * hidden)
        return to_positions(_silent(math.prod(self.outputs + self.upscale))(hidden), self.upscale)


class DensePlugin(nn.Module):
    """For activations (N, C). It makes several reconstructions, and Eq. 13 is their mean.

    One alone can leave the output unchanged by chance, and so hide a doubtful example.

    Attributes:
        outputs: The shape of one example's log variance.
        width: Of the feature extractor.
        members: The number of reconstructions.
    """

    outputs: tuple[int, ...] = ()
    width: int = 128
    members: int = 4

    @nn.compact
    def __call__(self, m: jax.Array) -> tuple[jax.Array, jax.Array]:
        m = squashed(m)
        several = nn.vmap(
            _Reconstruction,
            variable_axes={"params": 0},
            split_rngs={"params": True},
            in_axes=None,  # type: ignore[arg-type]
            out_axes=1,
            axis_size=self.members,
        )
        rebuilt = several(self.width, local=True, name="reconstruction")(m)
        return rebuilt, _Uncertainty(self.outputs, name=UNCERTAINTY)(m)


class ConvPlugin(nn.Module):
    """For images and volumes (N, ..., C) of any size.

    Attributes:
        outputs: The shape of the log variance at one position, or of one example's.
        upscale: How much finer the output is along each axis; None for a score per example.
        width: Of the feature extractor.
    """

    outputs: tuple[int, ...] = ()
    upscale: tuple[int, ...] | None = None
    width: int = 64

    @nn.compact
    def __call__(self, m: jax.Array, where: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        """`where` holds the `coordinates` of `m`, if that is a patch of a larger activation."""
        m, kernel = squashed(m), (3,) * (m.ndim - 2)
        rebuilt = _Reconstruction(self.width, kernel, name="reconstruction")(m)
        branch = _Uncertainty(self.outputs, self.upscale, kernel, name=UNCERTAINTY)
        return rebuilt, branch(m, where=where)


class TokenPlugin(nn.Module):
    """For sequences (N, T, C) of any length. Tokens where `mask` is false affect no others.

    The attributes are those of `ConvPlugin`.
    """

    outputs: tuple[int, ...] = ()
    upscale: tuple[int, ...] | None = None
    width: int = 128

    @nn.compact
    def __call__(self, m: jax.Array, mask: jax.Array | None = None) -> tuple[jax.Array, jax.Array]:
        m = squashed(m)
        rebuilt = _Reconstruction(self.width, name="reconstruction")(m)
        return rebuilt, _Uncertainty(self.outputs, self.upscale, name=UNCERTAINTY)(m, mask)
