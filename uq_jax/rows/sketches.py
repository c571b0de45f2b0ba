"""Recognises the rows of a loader that augments or drops some, so that no two passes hash alike.

Each array of a row (x, y and so on) is reduced to some random Fourier features. Their means show
what each array holds, and their covariances which y goes with which x. Two sets of rows are alike
if these differ by little more than they do between two passes over one of them.
"""

import functools
import itertools
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from uq_jax.rows import batches

_FEATURES = 32  # For each array. With 8, permuted labels hid behind flips of 600 images.
_MAX_COLUMNS = 4096  # Of a larger row, as of an image, a fixed random choice is read.
_CHUNK_ROWS = 1024  # Bounds the temporary copies.


def of(pieces: Iterable[tuple[Any, ...]]) -> np.ndarray:
    """The sum over rows of f f^T, where f is 1 and then the features. Sketches of parts add up."""
    total: Any = 0
    for rows in pieces:
        for start in range(0, batches.count(rows), _CHUNK_ROWS):
            chunk = batches.take(rows, slice(start, start + _CHUNK_ROWS))
            count = batches.count(chunk)
            features = np.hstack([np.ones((count, 1)), *(_features(a, count) for a in chunk)])
            total = total + features.T @ features
    return total


def gaps(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far two sketches lie apart: in each array's means, and in each pair's covariances."""
    (means, covariances), (other_means, other_covariances) = _moments(one), _moments(other)
    arrays = np.arange(len(means)).reshape(-1, _FEATURES)
    pairs = itertools.combinations_with_replacement(arrays, 2)
    differences = [
        *((means - other_means)[array] for array in arrays),
        *((covariances - other_covariances)[np.ix_(*pair)] for pair in pairs),
    ]
    return np.array([np.linalg.norm(difference) for difference in differences])


def _moments(sketch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    averages = sketch / sketch[0, 0]
    means = averages[0, 1:]
    return means, averages[1:, 1:] - np.outer(means, means)


def _features(tree: Any, count: int) -> np.ndarray:
    angles = np.tile(np.linspace(0, np.pi, _FEATURES, endpoint=False), (count, 1))
    for number, leaf in enumerate(jax.tree.leaves(tree)):
        flat = leaf.reshape(count, -1)
        columns, weights = _projection(number, flat.shape[1])
        # The arcsinh keeps a column in large units from drowning the others.
        angles += np.arcsinh(flat[:, columns].astype(np.float64)) @ weights
    return np.cos(angles)


@functools.lru_cache(maxsize=64)
def _projection(seed: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    columns = np.sort(rng.permutation(width)[:_MAX_COLUMNS])
    return columns, rng.normal(size=(len(columns), _FEATURES)) / np.sqrt(len(columns))
