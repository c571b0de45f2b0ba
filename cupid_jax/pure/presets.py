"""Every choice in which our defaults and the paper differ, as one record for each."""

import dataclasses
import functools
import math
from collections.abc import Callable

import optax
from flax import linen

from cupid_jax.outputs.layout import Layout
from cupid_jax.outputs.protocol import Shape
from cupid_jax.plugins import ConvPlugin, DensePlugin, PaperPlugin, TokenPlugin
from uq_jax import checks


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


@dataclasses.dataclass(frozen=True)
class Preset:
    """A record of choices.

    Attributes:
        settings: For a layout and an activation of shape (N, ..., C).
        plugin: For those, the output's shape, and whether the activation is ever negative.
        reads_signs: Whether `plugin` heeds that, which takes the activation's values.
        adam_b2: The decay of Adam's second moment.
        standardises: Whether the plug-in works in measured `Scales`, or on raw values.
        ignores_shifts: Whether Eq. 11 passes over changes that leave the prediction as it is.
        printed_variance: Whether Eq. 9 and 10 are as printed, about the perturbed output. Otherwise
            they are the output's own, about the frozen prediction, which is the one that users get.
        warm_up: The steps over which the learning rate rises.
        annealed_share: The share of the steps over which it falls to zero at the end.
        look_every: Steps between two looks at the held-out rows; None for once an epoch.
        patience: Looks without progress after which that fall starts.
        backbone_passes: The most times that the backbone reads each row, if the cache is refilled.
    """

    settings: Callable[[Layout, Shape], Settings]
    plugin: Callable[[Layout, Shape, Shape, bool], linen.Module]
    reads_signs: bool
    adam_b2: float
    standardises: bool
    ignores_shifts: bool
    printed_variance: bool
    warm_up: int
    annealed_share: float
    look_every: int | None
    patience: int
    backbone_passes: float


_FEW_CLASSES = 16
_POSITIONS_A_STEP = 4096  # Pixels or tokens in a batch: enough for a steady gradient.


def _our_settings(layout: Layout, activation: Shape) -> Settings:
    if len(activation) == 2:
        return Settings(-1.0, 1.0, 3e-3, batch_size=128, epochs=20, min_steps=1000, max_steps=4000)
    batch_size = min(max(_POSITIONS_A_STEP // math.prod(activation[1:-1]), 2), 32)
    return Settings(
        -1.0, 1.0, 4e-3, batch_size, epochs=4, min_steps=400, max_steps=1500, held_batches=6
    )


def _our_plugin(layout: Layout, activation: Shape, output: Shape, signed: bool) -> linen.Module:
    _, *positions, channels = activation
    outputs, upscale = layout.variance_head(activation, output)
    if not positions:
        # A few classes hang on a few directions, which half the width rebuilds as well.
        few = "risk" in layout.kind.offers and math.prod(output[1:]) <= _FEW_CLASSES
        return DensePlugin(outputs, width=(128 if channels <= 256 else 256) // (2 if few else 1))
    width = min(max(2 * channels, 32), 128)
    return (TokenPlugin if len(positions) == 1 else ConvPlugin)(outputs, upscale, width)


# The paper's Tables 7, 9, 11 and 13 with the depth of each plug-in, by task and by whether the
# activation is flat.
_PRINTED = {
    ("classification", True): (Settings(0.001, 0.01, 1e-4, batch_size=256, epochs=50), 2),
    ("regression", True): (Settings(0.001, 0.01, 1e-3, batch_size=8, epochs=50), 2),
    ("classification", False): (Settings(0.01, 0.009, 1e-5, 4, epochs=15, decay=0.9), 16),
    ("regression", False): (Settings(0.0001, 0.01, 1e-5, batch_size=16, max_steps=300_000), 4),
}


def _printed(layout: Layout, activation: Shape) -> tuple[Settings, int]:
    task = "classification" if "risk" in layout.kind.offers else "regression"
    return _PRINTED[task, len(activation) == 2]


def _paper_settings(layout: Layout, activation: Shape) -> Settings:
    settings, _ = _printed(layout, activation)
    return settings


def _paper_plugin(layout: Layout, activation: Shape, output: Shape, signed: bool) -> linen.Module:
    _, blocks = _printed(layout, activation)
    return PaperPlugin(*layout.variance_head(activation, output), blocks, rectify=not signed)


PRESETS = {
    None: Preset(
        settings=_our_settings,
        plugin=_our_plugin,
        reads_signs=False,
        adam_b2=0.99,  # A fit is too short for the usual memory of a thousand steps.
        standardises=True,
        ignores_shifts=True,
        printed_variance=False,
        warm_up=20,
        annealed_share=0.4,
        look_every=25,
        patience=12,
        backbone_passes=4,
    ),
    "paper": Preset(
        settings=_paper_settings,
        plugin=_paper_plugin,
        reads_signs=True,
        adam_b2=0.999,
        standardises=False,
        ignores_shifts=False,
        printed_variance=True,
        warm_up=1,
        annealed_share=0.0,
        look_every=None,
        patience=10,
        backbone_passes=math.inf,
    ),
}


def of(name: object) -> Preset:
    """The choices that a `preset=` argument names."""
    return PRESETS[checks.choice("preset", name, PRESETS)]


@functools.cache
def adam(learning_rate: float, b2: float) -> optax.GradientTransformation:
    """Adam. It is cached because a jitted step is compiled anew for each optimizer object."""
    return optax.flatten(optax.adam(learning_rate, b2=b2))
