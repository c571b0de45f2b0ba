"""One pass over any number of rows, which keeps a uniform sample in bounded memory.

Training takes a bounded number of steps, so more rows than those steps visit would add nothing.
"""

import itertools
from typing import NamedTuple

import numpy as np

from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows.sources import Rows, Source
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches, digests
from uq_jax.warning import warn

MIN_ROWS = 4


class Sample(NamedTuple):
    """`rows` kept out of `total`. `digest` identifies all that were read, in any order."""

    rows: Rows
    total: int
    digest: int


def draw(source: Source, seed: int, preset: Preset, cache_bytes: int, devices: Devices) -> Sample:
    """The same sample in every process, from the rows of them all."""
    chunks = iter(source)
    first = next(chunks)
    wanted = max(preset.max_steps * preset.batch_size // 2, 2**17)
    row_bytes = 12 * (first.x.shape[1] + 2 * first.y.shape[1])  # As read, and as scaled.
    size = min(wanted, max(cache_bytes // row_bytes, preset.batch_size, MIN_ROWS))
    reservoir = _Reservoir(first, size, np.random.default_rng([seed, devices.process]))
    for chunk in itertools.chain([first], chunks):
        reservoir.add(chunk)

    devices.check_agreed(digests.of(repr((source.layout, preset, seed, size))))
    devices.check_own_rows(source.reader.digest)
    shares = devices.gather((reservoir.count, np.uint64(source.reader.digest)))
    counts, each_digest = zip(*shares, strict=True)
    if (count := int(sum(counts))) < MIN_ROWS:
        raise ValueError(f"x has {count} rows, and a fit needs at least {MIN_ROWS}.")
    if size < min(wanted, count):
        warn(
            f"Only {size:,} random rows of the {count:,} fit in cache_bytes={cache_bytes:,}, so "
            "the rest are not trained on. Raise it, or pass fewer columns."
        )
    return Sample(reservoir.pooled(devices), count, digests.added(*each_digest))


def varies(source: Source) -> bool:
    """Whether one more pass over `source` gives other rows, as augmentation does."""
    for _ in source.reader:
        pass
    return source.reader.varies


class _Reservoir:
    """Each row draws a random ticket, and the `size` rows with the lowest are kept."""

    def __init__(self, like: Rows, size: int, rng: np.random.Generator) -> None:
        self._rows = Rows(*(np.empty((size, array.shape[1])) for array in like))
        self._tickets, self._size, self._rng = np.empty(0), size, rng
        self.count = 0

    def add(self, rows: Rows) -> None:
        self.count += len(rows.x)
        held = len(self._tickets)
        tickets = np.concatenate([self._tickets, self._rng.random(len(rows.x))])
        kept = tickets <= _highest_kept(tickets, self._size)
        self._tickets = tickets[: self._size]
        # New rows take the places of those that drop out, then the places that are still empty.
        places = np.r_[np.flatnonzero(~kept[:held]), held : len(self._tickets)]
        entering = np.flatnonzero(kept[held:])[: len(places)]
        self._tickets[places] = tickets[held + entering]
        for store, array in zip(self._rows, rows, strict=True):
            store[places] = array[entering]

    def pooled(self, devices: Devices) -> Rows:
        """The rows with the lowest tickets of all processes."""
        if devices.processes == 1:
            return batches.take(self._rows, slice(len(self._tickets)))
        highest = _highest_kept(devices.join(self._tickets), self._size)
        return devices.join(batches.take(self._rows, np.flatnonzero(self._tickets <= highest)))


def _highest_kept(tickets: np.ndarray, size: int) -> float:
    return np.inf if len(tickets) <= size else np.partition(tickets, size - 1)[size - 1]
