"""Most tests fit 1,000 or 100 rows of few columns, so that they share two compiled programs."""

from typing import NamedTuple

import numpy as np
import pytest

import hetgp_jax as hetgp


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    prediction: np.ndarray


def _draw(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 3))
    y = x[:, 0] + np.sin(2 * x[:, 1]) + (0.1 + 0.4 * np.abs(x[:, 0])) * rng.normal(size=rows)
    return Sample(x, y, x[:, 0].copy())


@pytest.fixture(scope="session")
def draw():
    """Rows whose noise follows column 0, from a black box that misses the effect of column 1."""
    return _draw


@pytest.fixture(scope="session")
def gp():
    return hetgp.fit(*_draw(1000))


@pytest.fixture(scope="session")
def small_gp():
    return hetgp.fit(*_draw(100))


@pytest.fixture(scope="session")
def new():
    return _draw(2000, seed=1)
