"""The plug-in and the settings that suit an activation: ours, or the paper's."""

import dataclasses
import functools
import math

import optax
from flax import linen

from cupid_jax.outputs.layout import Layout, Shape
from cupid_jax.plugins import ConvPlugin, DensePlugin, PaperPlugin, TokenPlugin

PRESETS = (None, "paper")


@dataclasses.dataclass(frozen=True)
class Settings:
    """The weights of Eq. 12 and 16, and how long and fast to train.

    Training lasts `epochs` passes, but at least `min_steps` and at most `max_steps` steps, unless
    the held-out loss stalls. The learning rate is multiplied by `decay` after each pass. One
    evaluation reads at most `held_batches` batches.
    """

    lambda_1: float
    lambda_2: float
    learning_rate: float
    batch_size: int
    epochs: float = math.inf
    min_steps: int = 1
    max_steps: float = math.inf
    decay: float = 1.0
    held_batches: int = 16


_TABLE_7 = Settings(0.001, 0.01, 1e-4, batch_size=256, epochs=50)
_TABLE_9 = Settings(0.001, 0.01, 1e-3, batch_size=8, epochs=50)
_TABLE_11 = Settings(0.01, 0.009, 1e-5, batch_size=4, epochs=15, decay=0.9)
_TABLE_13 = Settings(0.0001, 0.01, 1e-5, batch_size=16, max_steps=300_000)


def settings(preset: str | None, layout: Layout, activation: Shape) -> Settings:
    """The settings for an activation of shape (N, ..., C)."""
    flat = len(activation) == 2
    if preset == "paper":
        if layout.classification:
            return _TABLE_7 if flat else _TABLE_11
        return _TABLE_9 if flat else _TABLE_13
    if flat:
        return Settings(-1.0, 1.0, 3e-3, batch_size=128, epochs=20, min_steps=1000, max_steps=4000)
    batch_size = min(max(4096 // math.prod(activation[1:-1]), 2), 32)
    return Settings(
        -1.0, 1.0, 4e-3, batch_size, epochs=4, min_steps=400, max_steps=1500, held_batches=6
    )


@functools.cache
def optimizer(preset: str | None, learning_rate: float) -> optax.GradientTransformation:
    """Adam. It is cached because a jitted step is compiled anew for each optimizer object."""
    return optax.flatten(optax.adam(learning_rate, b2=0.999 if preset == "paper" else 0.99))


def plugin(
    preset: str | None, layout: Layout, activation: Shape, output: Shape, signed: bool
) -> linen.Module:
    """The plug-in for an activation (N, ..., C) that is `signed`, or never negative."""
    _, *positions, channels = activation
    outputs, upscale = layout.variance_shape(output)[1:], None
    if layout.per_position:
        upscale = tuple(max(o // p, 1) for o, p in zip(outputs, positions, strict=False))
        outputs = outputs[len(positions) :]
    if preset == "paper":
        blocks = 2 if not positions else 16 if layout.classification else 4
        return PaperPlugin(outputs, upscale, blocks, rectify=not signed)
    if not positions:
        return DensePlugin(outputs, width=128 if channels <= 256 else 256)
    width = min(max(2 * channels, 32), 128)
    return (TokenPlugin if len(positions) == 1 else ConvPlugin)(outputs, upscale, width)
