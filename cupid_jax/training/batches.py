"""Which rows go where: into the cache, among the held-out ones, and into each step's batch."""

import itertools
import math
from collections.abc import Iterator

import jax
import numpy as np

from cupid_jax.rows.activations import Cache, Encoder, Sample
from cupid_jax.rows.sources import Source, hold_back
from cupid_jax.training.schedule import Schedule
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches
from uq_jax.warning import warn

_HELD_SHARE, _MAX_HELD = 0.15, 2048
_VIEW_BYTES, _SCALE_BYTES = 2**28, 2**25
_PASSES = 4  # The most times that the backbone reads each row, but for the paper's preset.


class Feed:
    """The rows of this process, after one pass of the backbone over as many as the cache holds.

    Attributes:
        known, unseen: Training rows in random order, and rows that are never trained on.
        rows: The number of training rows in all processes.
    """

    def __init__(
        self,
        encoder: Encoder,
        source: Source,
        validation: Source | None,
        groups: np.ndarray | None,
        devices: Devices,
        rng: np.random.Generator,
        *,
        batch_size: int,
        bank_size: int,
        cache_bytes: int,
    ) -> None:
        self._encoder, self._source, self._devices = encoder, source, devices
        self._row_bytes, viewed = encoder.row_bytes(source)
        capacity = max(cache_bytes // self._row_bytes, 2 * batch_size)
        room = max(min(_MAX_HELD, capacity // 4, _VIEW_BYTES // viewed) // devices.processes, 1)
        if validation is None:
            train, held = hold_back(source.usable, groups, _HELD_SHARE, room, rng)
        else:
            train, held = rng.permutation(source.usable), rng.permutation(validation.usable)[:room]
        self._train, self._seed = train, int(rng.integers(2**63))
        self._capacity = min(capacity - len(held), len(train))
        self.rows = int(sum(devices.gather(len(train))))
        if self._capacity < len(train):
            warn(
                f"The cache has room for the activations of {self._capacity:,} of {len(train):,} "
                "rows, so the backbone will run again on other rows during training. To hold them "
                f"all, pass cache_bytes={(len(train) + len(held)) * self._row_bytes:_}."
            )
        views = max(min(max(bank_size, 4096), _VIEW_BYTES // viewed), 1)
        views, first = math.ceil(views * len(train) / self.rows), train[: self._capacity]
        if validation is None:  # In one pass, or a loader's shuffle could put a row on both sides.
            both = encoder.sample(source, np.r_[held, first], len(held) + views)
            self.known: Sample = batches.take(both, slice(len(held), None))
            self.unseen: Sample = jax.tree.map(np.copy, batches.take(both, slice(len(held))))
        else:
            self.known = encoder.sample(source, first, views)
            self.unseen = encoder.sample(validation, held, len(held))

    def leading(self) -> Cache:
        """Enough training rows to measure the scales on, the same in every process."""
        rows = min(max(_SCALE_BYTES // self._row_bytes, 8), 4096) // self._devices.processes
        return self._devices.join(batches.take(self.known.cache, slice(max(rows, 1))))

    def held(self, size: int, most: int) -> list[Cache]:
        """Up to `most` batches of `size` held-out rows, as many in every process."""
        rows = len(self.unseen.errors)
        count = min(math.ceil(max(self._devices.gather(rows)) / size), most)
        numbers = np.resize(np.arange(rows), (count, size))
        return [batches.take(self.unseen.cache, chosen) for chosen in numbers]

    def minibatches(self, schedule: Schedule, size: int, start: int) -> Iterator[Cache]:
        """The batches of `size` rows from step `start` on, each decided by its step alone.

        If the rows overflow the cache or are augmented afresh, it is filled again at intervals.
        """
        cache, filled = self.known.cache, 0
        del self.known  # Or two caches would be in memory at once.
        a_pass = math.ceil(self._capacity / size)
        a_fill = (
            a_pass if self._source.reader.varies or self._capacity < len(self._train) else 2**62
        )
        if not schedule.paper:
            fills = _PASSES * math.ceil(len(self._train) / self._capacity)
            a_fill = max(a_fill, math.ceil(schedule.steps / fills))
        for step in itertools.count(start):
            fill, within = divmod(step, a_fill)
            if fill != filled:
                del cache
                rows = np.random.default_rng([self._seed, fill]).permutation(self._train)
                cache = self._encoder.sample(self._source, rows[: self._capacity], 0).cache
                filled = fill
            turn, batch = divmod(within, a_pass)
            if batch == 0 or step == start:
                order = np.random.default_rng([self._seed, fill, turn + 1])
                # The last batch is filled up from the first, so that every batch has one shape.
                numbers = np.resize(order.permutation(self._capacity), (a_pass, size))
            yield batches.take(cache, numbers[batch])
