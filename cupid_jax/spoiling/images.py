"""Faults of one image or volume, with its channels last, at a `strength` from 0 to 1."""

import numpy as np
from scipy import ndimage

_Rng = np.random.Generator
# At full strength: the blur's width over the root of the side, in pixels; the log of the loss of
# contrast, of which a gain is a share; and the change of light, in deviations, with its tint.
_BLUR, _CONTRAST, _GAIN, _LIGHT, _TINT = 0.45, 1.3, 0.6, 1.2, 0.3
_DISTORTION, _MOVE = 0.2, 0.075  # Deviations of the map's entries, and of its shift over the side.


class Channels:
    """What the values of clean `images` are like."""

    def __init__(self, images: np.ndarray) -> None:
        pixels = images.reshape(-1, images.shape[-1]).astype(np.float32).T.copy()
        self.deviation, self.low, self.high = pixels.std(1), pixels.min(1), pixels.max(1)
        self.whole = bool(np.all(pixels == np.floor(pixels)))


def _noisy(image: np.ndarray, usual: Channels, strength: float, rng: _Rng) -> np.ndarray:
    return image + strength * usual.deviation * rng.standard_normal(image.shape, np.float32)


def _blurred(image: np.ndarray, usual: Channels, strength: float, rng: _Rng) -> np.ndarray:
    widths = _BLUR * strength * np.sqrt(image.shape[:-1])
    return ndimage.gaussian_filter(image, (*widths, 0))


def _flattened(image: np.ndarray, usual: Channels, strength: float, rng: _Rng) -> np.ndarray:
    mean = image.mean(axis=tuple(range(image.ndim - 1)))
    return mean + (image - mean) * np.exp(_CONTRAST * strength * rng.choice([-1, -1, _GAIN]))


def _lit(image: np.ndarray, usual: Channels, strength: float, rng: _Rng) -> np.ndarray:
    change = rng.choice([-1, 1]) + _TINT * rng.standard_normal(image.shape[-1])
    return image + _LIGHT * strength * usual.deviation * change


def _warped(image: np.ndarray, usual: Channels, strength: float, rng: _Rng) -> np.ndarray:
    sides, rank = np.array(image.shape[:-1]) - 1, image.ndim - 1
    matrix = np.eye(rank) + _DISTORTION * strength * rng.standard_normal((rank, rank))
    offset = (sides - matrix @ sides) / 2 + _MOVE * strength * sides * rng.standard_normal(rank)
    channels = [
        ndimage.affine_transform(channel, matrix, offset, order=1, mode="nearest")
        for channel in np.moveaxis(image, -1, 0)
    ]
    return np.stack(channels, axis=-1)


def spoiled(images: np.ndarray, usual: Channels, movable: bool, rng: _Rng) -> np.ndarray:
    """Each of `images` with one fault. Pixels that have labels of their own are not `movable`."""
    faults = [_noisy, _blurred, _flattened, _lit, *([_warped] if movable else [])]
    found = images.astype(np.float32)
    for image in found:
        image[:] = faults[rng.integers(len(faults))](image, usual, rng.random(), rng)
    if usual.whole:  # Rounded at random, or few faults would change a black and white image.
        found = np.floor(found + rng.random(found.shape, np.float32))
    return found.clip(usual.low, usual.high).astype(images.dtype)
