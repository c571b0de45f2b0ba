"""How the positions of an activation relate to those of the output."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp

from cupid_jax.outputs.protocol import Output, Shape

_ZOOM_MISMATCH = 1.5  # Between the axes of one map, as padding and strides can cause.
# Fewer tokens than this, or more channels, are in proportion to the targets only by chance.
_TELLING_TOKENS, _MOST_CHANNELS = 16, 16
_LARGE_VOCABULARY = 1024  # From so many classes on, the logits of a sequence are never held whole.
# About so many logits are held instead, but those of enough tokens to repay reading the weights.
_LOGITS_AT_ONCE, _FEWEST_AT_ONCE = 2**21, 64


@dataclasses.dataclass(frozen=True)
class Layout:
    """What stays true of a model's shapes when its input changes size.

    Attributes:
        kind: What the output means.
        per_position: Whether the output has a value for each token or pixel.
        channels_first: Whether the activation is (N, C, ...). Plug-ins always see (N, ..., C).
        output_channels_first: The same of scores that have channels.
    """

    kind: Output
    per_position: bool
    channels_first: bool = False
    output_channels_first: bool = False

    @classmethod
    def of(cls, kind: Output, activation: Shape, output: Shape, channel_axis: int) -> Self:
        """The layout of an activation and an output of these shapes, batch axis included."""
        first = channel_axis == 1 and len(activation) > 2
        positions = activation[2:] if first else activation[1:-1]
        scores = kind.score_shape(output)[1:]
        # Scores can have channels unless those are used up, as logits are.
        channels = len(scores) == len(output) - 1
        per_position = _lines_up(positions, scores, channels)
        if not (first and channels):
            return cls(kind, per_position, first)
        per_position = per_position or _lines_up(positions, scores[1:], channels=False)
        output_first = per_position and len(output) == len(activation) and output[1] <= output[-1]
        return cls(kind, per_position, first, output_first)

    def channels_last(self, activation: jax.Array) -> jax.Array:
        """The activation as the plug-in sees it: (N, ..., C), in at least single precision."""
        activation = activation.astype(jnp.promote_types(activation.dtype, jnp.float32))
        if activation.ndim == 1:
            return activation[:, None]
        return jnp.moveaxis(activation, 1, -1) if self.channels_first else activation

    def as_activation(self, values: jax.Array, shape: Shape) -> jax.Array:
        """The inverse of `channels_last`, for an activation of `shape`."""
        return (jnp.moveaxis(values, -1, 1) if self.channels_first else values).reshape(shape)

    def position_axes(self, activation_rank: int) -> Shape:
        """The axes of the scores along which tokens or pixels lie side by side."""
        first = 2 if self.output_channels_first else 1
        return tuple(range(first, first + activation_rank - 2)) if self.per_position else ()

    def defers(self, activation: Shape, output: Shape) -> bool:
        """Whether it is a large vocabulary's for each token, from an (N, T, C) activation."""
        tokens = len(activation) == len(output) == 3 and not self.channels_first
        one_class = self.kind.score_shape(output) == output[:2]
        return tokens and one_class and output[-1] >= _LARGE_VOCABULARY

    def shared_axes(self, rank: int, activation_rank: int) -> Shape:
        """The axes of scores of this `rank` along which they share a unit: all but any channels."""
        if rank == 1 or (self.per_position and rank < activation_rank):
            return tuple(range(rank))
        channels = 1 if self.output_channels_first else rank - 1
        return tuple(axis for axis in range(rank) if axis != channels)

    def variance_head(self, activation: Shape, output: Shape) -> tuple[Shape, Shape | None]:
        """The `outputs` and `upscale` of a plug-in for an activation of shape (N, ..., C)."""
        positions, scores = activation[1:-1], self.variance_shape(output)[1:]
        if not self.per_position:
            return scores, None
        upscale = tuple(max(s // p, 1) for s, p in zip(scores, positions, strict=False))
        return scores[len(positions) :], upscale

    def variance_shape(self, output: Shape) -> Shape:
        """The shape of the scores, with any channels last."""
        if self.output_channels_first:
            return (output[0], *output[2:], output[1])
        return self.kind.score_shape(output)

    def as_scores(self, log_variance: jax.Array, output: Shape) -> jax.Array:
        """A plug-in's log variance in the scores' shape. A coarser or finer map is resized."""
        shape, given = self.variance_shape(output), log_variance.shape
        if len(given) == len(shape) + 1 and given[-1] == 1:
            log_variance = log_variance[..., 0]
        missing = len(shape) - log_variance.ndim
        log_variance = log_variance.reshape(log_variance.shape + (1,) * max(missing, 0))
        if (
            missing < 0
            or given[:1] != shape[:1]
            or not self._can_stretch(log_variance.shape, shape)
        ):
            raise ValueError(
                f"The plug-in's log variance has shape {given}, and the scores have shape {shape}. "
                "Return that shape, or one value for each row."
            )
        scores = jax.image.resize(log_variance, shape, "linear")
        return jnp.moveaxis(scores, -1, 1) if self.output_channels_first else scores

    def _can_stretch(self, given: Shape, shape: Shape) -> bool:
        return self.per_position or all(a in (1, b) for a, b in zip(given, shape, strict=True))


def tokens_at_once(classes: int) -> int:
    """For how many tokens the logits of a large vocabulary are worked out together."""
    return max(_LOGITS_AT_ONCE // classes, _FEWEST_AT_ONCE)


def _lines_up(positions: Shape, scores: Shape, channels: bool) -> bool:
    """Whether the scores' leading axes are the activation's positions, at some resolution."""
    extra = scores[len(positions) :]
    if not positions or len(scores) < len(positions) or len(extra) > channels:
        return False
    zooms = [score / position for score, position in zip(scores, positions, strict=False)]
    if len(zooms) > 1:
        return max(zooms) <= _ZOOM_MISMATCH * min(zooms)
    telling = positions[0] >= _TELLING_TOKENS and math.prod(extra) <= _MOST_CHANNELS
    return zooms[0] == 1 or (zooms[0].is_integer() and telling) or not channels
