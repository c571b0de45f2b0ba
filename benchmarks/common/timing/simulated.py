"""Residuals of any number of rows and columns, whose true distribution is known."""

from typing import NamedTuple

import numpy as np


class Known(NamedTuple):
    """Inputs (N, C), and for each row a target, a prediction, its noise and the true density."""

    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray
    noise: np.ndarray
    log_density: np.ndarray

    @property
    def residual(self) -> np.ndarray:
        return self.y - self.prediction


def known_noise(rng: np.random.Generator, rows: int, columns: int = 8) -> Known:
    """Gaussian noise whose deviation spans a factor of 20, and a black box that misses a wave.

    The first four columns matter, and the others are idle.
    """
    x = rng.standard_normal((rows, columns), np.float32)
    prediction = x[:, 0] + 0.5 * x[:, 1] * x[:, 2]
    missed = 0.7 * np.sin(1.5 * x[:, 1]) + 0.3 * x[:, 3]
    deviation = 0.4 * np.exp(np.tanh(x[:, 0]) + 0.5 * np.sin(x[:, 2]))
    noise = rng.standard_normal(rows, np.float32)
    log_density = -0.5 * (noise**2 + np.log(2 * np.pi * deviation**2))
    return Known(
        x, prediction + missed + deviation * noise, prediction, deviation * noise, log_density
    )
