"""The rows of each step. A step's number alone decides them, so a fit can resume anywhere."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from uq_jax.hardware.devices import Devices
from uq_jax.rows.batches import bucket

_LEAST_SIZE = 128  # Smaller tables are padded to this, and so share one compiled program.


class Batch(NamedTuple):
    """(B, C) inputs, (B,) residuals, and (B,) how many rows each stands for: 0 for padding."""

    x: Any
    residual: Any
    weight: Any


def batcher(
    rows_at: Callable[[np.ndarray], tuple[np.ndarray, Any, np.ndarray]],
    rows: int,
    batch_size: int,
    seed: int,
    devices: Devices,
) -> Callable[[int], Batch]:
    """From a step's number to its batch, divided among the devices.

    Args:
        rows_at: From row numbers to those rows' inputs, residuals and weights.
        rows: How many there are. Up to `batch_size`, every step gets them all.
    """
    size = min(batch_size, max(_LEAST_SIZE, bucket(rows)))
    share = devices.share(size)
    own = devices.process * share + np.arange(share)  # This process's places in a batch.
    if rows <= batch_size:
        x, residual, weight = rows_at(own % rows)
        whole = devices.shard(Batch(x, residual, weight * (own < rows)))
        return lambda step: whole
    standing_for = np.float32((own < size) * rows / size)

    @functools.lru_cache(2)
    def order(epoch: int) -> np.ndarray:
        return np.random.default_rng([seed, epoch]).permutation(rows)

    def batch(step: int) -> Batch:
        # A batch may span two passes over the rows, so none is short.
        epoch, first = divmod(step * size, rows)
        index = order(epoch)[first : first + size]
        if len(index) < size:
            index = np.concatenate([index, order(epoch + 1)[: size - len(index)]])
        x, residual, weight = rows_at(index[own % size])
        chosen = Batch(x, residual, weight * standing_for)
        return chosen if devices.mesh is None else devices.shard(chosen)

    return batch
