"""How the positions of an activation relate to those of the output."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Layout:
    """What stays true of a model's shapes when its input changes size.

    Attributes:
        classification: Whether the output's last axis holds logits.
        per_position: Whether the output has a value for each token or pixel.
        channels_first: Whether the activation is (N, C, ...). Plug-ins always see (N, ..., C).
        output_channels_first: The same of a regression output.
    """

    classification: bool
    per_position: bool
    channels_first: bool = False
    output_channels_first: bool = False

    @classmethod
    def of(cls, task: str, activation: Shape, output: Shape, channel_axis: int) -> Self:
        """The layout of an activation and an output of these shapes, batch axis included."""
        classification = task == "classification"
        first = channel_axis == 1 and len(activation) > 2
        positions = activation[2:] if first else activation[1:-1]
        scores = output[1:-1] if classification else output[1:]
        per_position = _lines_up(positions, scores, channels=not classification)
        if first and not classification and not per_position:
            per_position = _lines_up(positions, scores[1:], channels=False)
        output_first = first and per_position and not classification
        output_first = output_first and len(output) == len(activation) and output[1] <= output[-1]
        return cls(classification, per_position, first, output_first)

    def score_shape(self, output: Shape) -> Shape:
        """The shape of `aleatoric` and `epistemic`."""
        return output[:-1] if self.classification else output

    def channels_last(self, activation: jax.Array) -> jax.Array:
        """The activation as the plug-in sees it: (N, ..., C), in at least single precision."""
        activation = activation.astype(jnp.promote_types(activation.dtype, jnp.float32))
        if activation.ndim == 1:
            return activation[:, None]
        return jnp.moveaxis(activation, 1, -1) if self.channels_first else activation

    def as_activation(self, values: jax.Array, shape: Shape) -> jax.Array:
        """The inverse of `channels_last`, for an activation of `shape`."""
        return (jnp.moveaxis(values, -1, 1) if self.channels_first else values).reshape(shape)

    def output_axis(self, rank: int) -> int | None:
        """The axis of a regression output whose entries may have units of their own."""
        return None if rank == 1 else 1 if self.output_channels_first else rank - 1

    def variance_shape(self, output: Shape) -> Shape:
        """The shape of the scores, with any channels last."""
        if self.output_channels_first:
            return (output[0], *output[2:], output[1])
        return self.score_shape(output)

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


def _lines_up(positions: Shape, scores: Shape, channels: bool) -> bool:
    """Whether the scores' leading axes are the activation's positions, at some resolution."""
    extra = scores[len(positions) :]
    if not positions or len(scores) < len(positions) or len(extra) > channels:
        return False
    zooms = [score / position for score, position in zip(scores, positions, strict=False)]
    if len(zooms) > 1:
        return max(zooms) <= 1.5 * min(zooms)
    # A few tokens under a few targets, or patches under an image, are in proportion by chance.
    whole = zooms[0].is_integer() and positions[0] >= 16 and math.prod(extra) <= 16
    return zooms[0] == 1 or whole or not channels


def target_mask(mask: jax.Array | None, scores: Shape) -> jax.Array | None:
    """`mask`, if it picks among scores of this shape."""
    return mask if mask is not None and mask.shape == scores[: mask.ndim] else None


def token_mask(mask: jax.Array | None, activation: Shape) -> jax.Array | None:
    """`mask` as (N, T), if it picks among the tokens of an (N, T, C) activation.

    Masked tokens are padding, while masked pixels are still part of the picture.
    """
    if mask is None or len(activation) != 3 or mask.shape[:2] != activation[:2]:
        return None
    return mask.reshape(*activation[:2], -1).any(axis=-1)
