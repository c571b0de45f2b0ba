"""Hashes by which rows and calls are recognised again. None is meant to resist forgery."""

import hashlib
from typing import Any

import jax
import numpy as np

from uq_jax.rows import batches

_CHUNK_BYTES = 2**22  # Bounds the temporary copies.


def of(*values: Any) -> int:
    """A 64-bit hash of pytrees of host arrays, numbers and text."""
    result = hashlib.sha256()
    for leaf in jax.tree.leaves(values):
        array = np.atleast_1d(leaf)
        result.update(f"{array.dtype}{array.shape}".encode())
        rows = max(_CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
        for start in range(0, len(array), rows):
            result.update(array[start : start + rows].tobytes())
    return int.from_bytes(result.digest()[:8])


def of_each_row(rows: Any) -> np.ndarray:
    """(N,) a 64-bit hash of each row of a pytree of host arrays."""
    size = max(_CHUNK_BYTES // sum(leaf[:1].nbytes for leaf in jax.tree.leaves(rows)), 1)
    starts = range(0, batches.count(rows), size)
    return np.concatenate([_hashed(batches.take(rows, slice(s, s + size))) for s in starts])


def of_rows(rows: Any) -> int:
    """A hash of rows that their order does not change. `added` joins those of several batches."""
    return int(of_each_row(rows).sum())


def added(*digests: Any) -> int:
    """`of_rows` of all the rows, from that of each part."""
    return sum(map(int, digests)) % 2**64


def _hashed(rows: Any) -> np.ndarray:
    flat = [np.ascontiguousarray(leaf).reshape(len(leaf), -1) for leaf in jax.tree.leaves(rows)]
    parts = [leaf.view(np.uint8) for leaf in flat]
    padding = np.zeros((len(flat[0]), -sum(part.shape[1] for part in parts) % 8), np.uint8)
    words = np.hstack([*parts, padding]).view(np.uint64)
    # Each word gets an odd multiplier of its own, so that moving a value changes the hash.
    odd: Any = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64) | 1
    return _stirred(_stirred(_stirred(words) * odd).sum(axis=1) * odd[0])


def _stirred(words: np.ndarray) -> np.ndarray:
    """With the high bits folded into the low ones, which multiplying never does."""
    return words ^ (words >> 32)
