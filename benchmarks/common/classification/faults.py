"""Faults of measurement, which change a row and keep its label.

Each takes standardised rows, the training rows and a random generator. The defaults were chosen
with the `SEEN` families in view, and with none of the `UNSEEN` ones.
"""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image
from scipy import ndimage

Fault = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
_Rng = np.random.Generator


def of_table(fault: Fault, x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    """`fault` in each column's own deviations. A binary column is 1 with the resulting chance."""
    mean, deviation = train.mean(axis=0), train.std(axis=0) + 1e-9
    spoiled = mean + deviation * fault((x - mean) / deviation, (train - mean) / deviation, rng)
    binary = np.isin(train, (0, 1)).all(axis=0)
    return np.where(binary, rng.random(x.shape) < spoiled, spoiled).astype(np.float32)


def of_images(fault: Fault, x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    """`fault` on pixels that run from 0 to 1, and stay there."""
    low, span = train.min(axis=(0, 1, 2)), np.ptp(train, axis=(0, 1, 2))
    spoiled = fault((x - low) / span, (train - low) / span, rng)
    return (low + span * spoiled.clip(0, 1)).astype(np.float32)


def _columns(x: np.ndarray, share: float, rng: _Rng) -> np.ndarray:
    """True for a random `share` of the columns: the same ones in every row."""
    return rng.permutation(x.shape[1]) < max(round(share * x.shape[1]), 1)


def _noise(x: np.ndarray, train: np.ndarray, rng: _Rng, size: float) -> np.ndarray:
    return x + rng.normal(0, size, x.shape)


def _imputed(x: np.ndarray, train: np.ndarray, rng: _Rng, share: float) -> np.ndarray:
    return np.where(rng.random(x.shape) < share, np.median(train, axis=0), x)


def _stuck(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return np.where(_columns(x, 0.2, rng), rng.choice(train), x)


def _offset(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return x + _columns(x, 0.3, rng) * rng.choice([-1, 1], x.shape[1])


def _gain(x: np.ndarray, train: np.ndarray, rng: _Rng, factor: float) -> np.ndarray:
    return factor * x


def _rounded(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return np.round(x)


def _saturated(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return np.minimum(x, 0.5)


def _crosstalk(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return 0.7 * x + 0.3 * x[:, rng.permutation(x.shape[1])]


def _miswired(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    moved, order = np.flatnonzero(_columns(x, 0.2, rng)), np.arange(x.shape[1])
    order[moved] = np.roll(moved, 1)
    return x[:, order]


def _skewed(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return np.expm1(0.6 * x.clip(max=4)) / 0.6


def _blur(x: np.ndarray, train: np.ndarray, rng: _Rng, share: float) -> np.ndarray:
    return ndimage.gaussian_filter(x, share * x.shape[1] ** 0.5, axes=(1, 2))


def _contrast(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return 0.4 * x + 0.6 * x.mean(axis=(1, 2), keepdims=True)


def _brighter(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return x + 0.2


def _turned(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return ndimage.rotate(x, 15, axes=(1, 2), reshape=False, order=1, mode="nearest")


def _moved(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return ndimage.shift(x, (0, 0, 0.08 * x.shape[2], 0), order=1, mode="nearest")


def _covered(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    side, places = round(0.35 * x.shape[1]), np.arange(x.shape[1])
    starts = rng.integers(x.shape[1] - side + 1, size=(2, len(x), 1))
    down, across = (places >= starts) & (places < starts + side)
    return np.where(down[:, :, None, None] & across[:, None, :, None], 0, x)


def _compressed(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    def one(image: np.ndarray) -> np.ndarray:
        Image.fromarray(image.squeeze()).save(file := io.BytesIO(), "JPEG", quality=8)
        return np.asarray(Image.open(file)).reshape(image.shape)

    return np.array([one(image) for image in np.round(255 * x.clip(0, 1)).astype(np.uint8)]) / 255


def _gamma(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return x.clip(0) ** 2.5


def _striped(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return x + 0.15 * np.sin(2 * np.arange(x.shape[1]))[:, None, None]


def _shaded(x: np.ndarray, train: np.ndarray, rng: _Rng) -> np.ndarray:
    return x * np.linspace(0.4, 1, x.shape[2])[:, None]


SEEN: dict[str, dict[str, Fault]] = {
    "tables": {
        "mild noise": partial(_noise, size=0.25),
        "harsh noise": partial(_noise, size=0.7),
        "a tenth imputed": partial(_imputed, share=0.1),
        "a third imputed": partial(_imputed, share=0.33),
        "stuck columns": _stuck,
        "offset columns": _offset,
        "low gain": partial(_gain, factor=0.6),
        "high gain": partial(_gain, factor=1.6),
    },
    "images": {
        "mild noise": partial(_noise, size=0.08),
        "harsh noise": partial(_noise, size=0.3),
        "mild blur": partial(_blur, share=0.18),
        "harsh blur": partial(_blur, share=0.36),
        "low contrast": _contrast,
        "brighter": _brighter,
        "turned": _turned,
        "moved": _moved,
    },
}
UNSEEN: dict[str, dict[str, Fault]] = {
    "tables": {
        "rounded": _rounded,
        "saturated": _saturated,
        "crosstalk": _crosstalk,
        "miswired columns": _miswired,
        "skewed": _skewed,
    },
    "images": {
        "partly covered": _covered,
        "JPEG": _compressed,
        "gamma": _gamma,
        "stripes": _striped,
        "uneven light": _shaded,
    },
}
