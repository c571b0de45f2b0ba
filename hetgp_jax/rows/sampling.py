"""One pass over any number of rows, which keeps a uniform sample in bounded memory.

Training takes a bounded number of steps, so more rows than those steps visit would add nothing.
"""

import itertools
from typing import NamedTuple

import numpy as np

from hetgp_jax.rows import weighting
from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.sources import Rows, TrainingSource, Weighted
from hetgp_jax.settings import Settings
from hetgp_jax.supports.support import Support
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches, digests
from uq_jax.warning import warn

MIN_ROWS = 4
_VISITS = 2  # The sample is as large as the steps can visit so many times.
_LEAST_SAMPLE = 2**17  # However few the steps: the scales, too, come from the sample.
_BYTES_A_VALUE = 12  # In float64 as it is read, and in float32 once it is scaled.


class Sample(NamedTuple):
    """`rows` kept out of `total`. `digest` identifies all that were read, in any order.

    `weights` are (N, D), and 0 where a target is empty. `supports` has one for each output.
    """

    rows: Rows
    weights: np.ndarray
    supports: tuple[Support, ...]
    total: int
    digest: int
    layout: Layout


def draw(source: TrainingSource, settings: Settings) -> Sample:
    """The same sample in every process, from the rows of them all."""
    preset, seed, devices = settings.preset, settings.seed, settings.devices
    chunks = iter(source)
    first = next(chunks)
    wanted = max(preset.max_steps * preset.batch_size // _VISITS, _LEAST_SAMPLE)
    row_bytes = _BYTES_A_VALUE * sum(array.shape[1] for array in first[:3])
    size = min(wanted, max(settings.cache_bytes // row_bytes, preset.batch_size, MIN_ROWS))
    reservoir = _Reservoir(first, size, np.random.default_rng([seed, devices.process]))
    for chunk in itertools.chain([first], chunks):
        reservoir.add(chunk)

    devices.check_agreed(digests.of(repr((source.layout, source.supports, preset, seed, size))))
    devices.check_own_rows(source.reader.digest)
    shares = devices.gather((reservoir.count, np.uint64(source.reader.digest)))
    counts, each_digest = zip(*shares, strict=True)
    if (count := int(sum(counts))) < MIN_ROWS:
        raise ValueError(f"x has {count} rows, and a fit needs at least {MIN_ROWS}.")
    if size < min(wanted, count):
        warn(
            f"Only {size:,} random rows of the {count:,} fit in "
            f"cache_bytes={settings.cache_bytes:,}, so the rest are not trained on. Raise it, or "
            "pass fewer columns."
        )
    kept = reservoir.pooled(devices)
    weights = _weights(kept)
    supports = tuple(
        given or (Support.found_in(y[~np.isnan(y)]) if preset.find_support else Support())
        for given, y in zip(source.supports, kept.y.T, strict=True)
    )
    rows = Rows(kept.x, kept.y, kept.prediction)
    return Sample(rows, weights, supports, count, digests.added(*each_digest), source.layout)


def _weights(rows: Weighted) -> np.ndarray:
    weights = np.zeros(rows.y.shape)
    for output, residual in enumerate((rows.y - rows.prediction).T):
        present = np.flatnonzero(~np.isnan(residual))
        if len(present) < MIN_ROWS:
            raise ValueError(
                f"Output {output} of y has {len(present)} targets, and needs at least {MIN_ROWS}."
            )
        given, groups = rows.weight[present, 0], rows.group[present, 0]
        columns = (column[present] for column in rows.x.T)
        weights[present, output] = weighting.of(columns, residual[present], given, groups)
    return weights


class _Reservoir:
    """Each row draws a random ticket, and the `size` rows with the lowest are kept."""

    def __init__(self, like: Weighted, size: int, rng: np.random.Generator) -> None:
        self._rows = Weighted(*(np.empty((size, array.shape[1])) for array in like))
        self._tickets, self._size, self._rng = np.empty(0), size, rng
        self.count = 0

    def add(self, rows: Weighted) -> None:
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

    def pooled(self, devices: Devices) -> Weighted:
        """The rows with the lowest tickets of all processes."""
        if devices.processes == 1:
            return batches.take(self._rows, slice(len(self._tickets)))
        highest = _highest_kept(devices.join(self._tickets), self._size)
        return devices.join(batches.take(self._rows, np.flatnonzero(self._tickets <= highest)))


def _highest_kept(tickets: np.ndarray, size: int) -> float:
    return np.inf if len(tickets) <= size else np.partition(tickets, size - 1)[size - 1]
