"""How well a map follows an image's errors, and how good the image itself is."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import ndimage

from benchmarks.common.superres.maps import Maps
from uq_jax import metrics

METRICS: dict[str, Any] = {"Pearson": metrics.pearson, "AUSE": metrics.ause, "UCE": metrics.uce}


def agreement(residual: np.ndarray, stated: np.ndarray, *, ranks: bool = False) -> dict[str, float]:
    """Each metric of a map (H, W) in pixel units, against residuals (H, W, C).

    The map is set against the absolute error (L1) and the squared error (L2), each a mean over
    colours. Only UCE, which compares sizes, squares the map for L2. `ranks` adds Spearman's.
    A constant map, which a diverged plug-in gives, counts as having no correlation.
    """
    chosen = METRICS | ({"Spearman": metrics.spearman} if ranks else {})
    if np.ptp(stated) == 0:
        chosen |= dict.fromkeys(chosen.keys() & {"Pearson", "Spearman"}, lambda error, score: 0.0)
    return {
        f"{name} L{power}": metric(
            (np.abs(residual) ** power).mean(axis=-1), stated ** (power if name == "UCE" else 1)
        )
        for power in (1, 2)
        for name, metric in chosen.items()
    }


def follows_edges(image: np.ndarray, stated: Any) -> float:
    """Spearman's correlation of a map (H, W) with the size of an image's (H, W, 3) gradient."""
    edges = ndimage.gaussian_gradient_magnitude(luminance(image), 1)
    return metrics.spearman(edges, np.asarray(stated))


def average(found: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The mean of each figure over images."""
    rows = list(found)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def over_images(residuals: dict[str, Any], maps: dict[str, Maps], ranks: bool) -> dict[str, Any]:
    """For each kind of map, the mean of its metrics over a set's images."""
    return {
        kind: average(
            agreement(residuals[title], each[kind], ranks=ranks) for title, each in maps.items()
        )
        for kind in next(iter(maps.values()))
    }


def luminance(image: np.ndarray) -> np.ndarray:
    """BT.601's Y of RGB (H, W, 3), on which super-resolution is usually scored."""
    return (16 + np.clip(image, 0, 1) @ np.array([65.481, 128.553, 24.966])) / 255


def psnr(a: np.ndarray, b: np.ndarray) -> float:
    """Peak signal to noise ratio, in decibels, of values from 0 to 1."""
    return float(-10 * np.log10(np.mean((a - b) ** 2)))


def ssim(a: np.ndarray, b: np.ndarray) -> float:
    """Structural similarity of two grey images, in Gaussian windows of 11x11 pixels."""

    def local(values: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(values, 1.5, radius=5)[5:-5, 5:-5]

    mean_a, mean_b = local(a), local(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    brightness = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * (local(a * b) - product) + 0.03**2) / (local(a**2 + b**2) - squares + 0.03**2)
    return float(np.mean(brightness * structure))
