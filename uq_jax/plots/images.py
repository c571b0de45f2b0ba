"""Maps of uncertainty, and the images that they belong to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks
from uq_jax.metrics import inputs
from uq_jax.plots import canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHANNELS = (1, 3, 4)  # Grey, colour, and colour with opacity.
_TILE = 1.55, 1.55  # The width and height that an image and its caption take, in image heights.


def uncertainty_map(
    uncertainty: ArrayLike,
    *,
    image: ArrayLike | None = None,
    label: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes:
    """One example's map, (H, W) or (H, W, C) averaged over C, perhaps over its image in grey.

    The colours end at the 99th percentile, so that a few pixels do not darken all the others.
    """
    values = _plane("uncertainty", uncertainty)
    grey = None if image is None else checks.like("image", _plane("image", image), values.shape)
    ax = canvas.axes(ax)
    if grey is not None:
        ax.imshow(grey, cmap="gray")
    top = np.quantile(values, 0.99)
    top = top if top > values.min() else values.max()
    drawn = ax.imshow(values, cmap="magma", vmax=top, alpha=1 if grey is None else 0.7)
    bar = ax.figure.colorbar(drawn, ax=ax, extend="max" if top < values.max() else "neither")
    bar.set_label(str(label), **canvas.AS_TYPED)
    ax.set_axis_off()
    return ax


def gallery(images: ArrayLike, captions: Sequence[str], *, ax: Axes | None = None) -> Axes:
    """A few images, (N, H, W) or (N, H, W, C), each over a caption of up to three short lines.

    All share one scale of brightness, from their least value to their greatest.
    """
    pictures = inputs.real("images", images)
    pictures = pictures[..., None] if pictures.ndim == 3 else pictures
    if pictures.ndim != 4 or pictures.shape[-1] not in CHANNELS or len(captions) != len(pictures):
        raise ValueError(
            f"images has shape {np.shape(images)}, with {len(captions)} captions. Pass a caption "
            "for each image, and (N, height, width) or (N, height, width, 1, 3 or 4 channels)."
        )
    pictures = (pictures[..., :3] - pictures.min()) / (np.ptp(pictures) or 1)
    _, height, width, _ = pictures.shape
    half_width, half_height = np.array([width, height]) / max(width, height) / 2
    columns, ax = math.ceil(math.sqrt(len(pictures))), canvas.axes(ax)
    for place, (picture, caption) in enumerate(zip(pictures, captions, strict=True)):
        x, y = np.multiply(divmod(place, columns)[::-1], _TILE)
        extent = x - half_width, x + half_width, y + half_height, y - half_height
        ax.imshow(np.broadcast_to(picture, (height, width, 3)), extent=extent)
        below = y + half_height + 0.04
        ax.text(x, below, caption, size=7, ha="center", va="top", linespacing=1, **canvas.AS_TYPED)
    ax.set_xlim(-_TILE[0] / 2, _TILE[0] * (columns - 0.5))
    ax.set_ylim(_TILE[1] * math.ceil(len(pictures) / columns) - 0.5, -0.5)
    ax.set_axis_off()
    return ax


def _plane(name: str, value: ArrayLike) -> np.ndarray:
    value = inputs.real(name, value)
    if value.ndim not in (2, 3):
        raise ValueError(
            f"{name} has shape {value.shape}. Pass one example, (height, width) or "
            "(height, width, channels)."
        )
    return np.atleast_3d(value).mean(axis=2)
