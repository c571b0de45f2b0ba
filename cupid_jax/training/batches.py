"""Which rows go where: into the cache, among the held-out ones, and into each step's batch."""

import itertools
import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from cupid_jax.novelty import building, opinions
from cupid_jax.novelty.building import Known
from cupid_jax.novelty.opinions import Lessons
from cupid_jax.novelty.views import Vectors
from cupid_jax.outputs.protocol import Shape
from cupid_jax.rows.activations import Cache, Encoder, Sample
from cupid_jax.rows.sources import hold_back
from cupid_jax.training import lessons, windows
from cupid_jax.training.data import Data
from cupid_jax.training.schedule import Schedule
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches
from uq_jax.warning import warn

_HELD_SHARE, _MAX_HELD = 0.15, 2048  # More rows would not steady the held-out loss any further.
_MOST_REPEATS = 2 * _HELD_SHARE  # If more rows than this equal held-out ones, rows simply repeat.
_HELD_CACHE_PARTS = 4  # They take at most one of so many parts of the cache.
_VIEW_BYTES = 2**28  # For the views from which the bank is built.
# The scales are measured in one call, on as many rows as fit in these bytes, within these counts.
_SCALE_BYTES, _SCALE_ROWS = 2**25, (8, 4096)
_SCALE_BATCHES = 4  # For a large vocabulary, on at most so many batches.
# Rows count as memorised if unseen ones err this many times as much, and by this many standard
# errors more. Errors are capped at this quantile, since one wild row is no evidence.
_MEMORISED_RATIO, _MEMORISED_DOUBT, _CAP_QUANTILE = 2.5, 3, 0.99


class Budget(NamedTuple):
    """The arguments of `fit` that bound its memory."""

    bank_size: int
    cache_bytes: int


class Feed:
    """The rows of this process, after one pass of the backbone over as many as the cache holds.

    Attributes:
        devices: Where its batches go.
        rows: The number of training rows in all processes.
        shapes: Of the model's arrays.
    """

    def __init__(
        self,
        encoder: Encoder,
        data: Data,
        budget: Budget,
        batch_size: int,
        devices: Devices,
        rng: np.random.Generator,
    ) -> None:
        self._encoder, self._data, self.devices = encoder, data, devices
        self.shapes = data.source.shapes
        self._batch_size, self._window = batch_size, windows.length(data.source.shapes, batch_size)
        self._row_bytes, view_bytes = encoder.row_bytes(data.source)
        capacity = max(budget.cache_bytes // self._row_bytes, 2 * devices.share(batch_size))
        most_views = _VIEW_BYTES // view_bytes
        room = min(_MAX_HELD, capacity // _HELD_CACHE_PARTS, most_views) // devices.processes
        self._train, held = _part(data, max(room, 1), rng)
        self._seed = int(rng.integers(2**63))
        self._capacity = min(capacity - len(held), len(self._train))
        self.rows = int(sum(devices.gather(len(self._train))))
        if self._capacity < len(self._train):
            warn(
                f"The cache has room for the activations of {self._capacity:,} of "
                f"{len(self._train):,} rows, so the backbone will run again on other rows during "
                "training. To hold them all, pass "
                f"cache_bytes={(len(self._train) + len(held)) * self._row_bytes:_}."
            )
        views = max(min(building.rows_wanted(budget.bank_size), most_views), 1)
        own_views = math.ceil(views * len(self._train) / self.rows)
        self._known, self._unseen = self._first_pass(held, own_views)
        if data.validation is not None:
            _warn_if_memorised(self._known.errors, self._unseen.errors)

    def leading(self) -> Cache:
        """Enough training rows to measure the scales on, the same in every process."""
        rows = np.clip(_SCALE_BYTES // self._row_bytes, *_SCALE_ROWS)
        if self._data.source.shapes.deferred:
            rows = min(rows, _SCALE_BATCHES * self._batch_size)
        sample = batches.take(self._known.cache, slice(max(rows // self.devices.processes, 1)))
        return self.devices.join(windows.cut(sample, self._window, seed=0))

    def bank_rows(self) -> tuple[Known, Vectors]:
        """The training rows of all processes, and the views of the held-out ones."""
        views, y = self._known.views, self._known.cache.y
        has_class = lessons.has_classes(self._data.source.shapes)
        labels = y[: len(views[0])] if has_class else np.zeros(len(views[0]), np.int32)
        known, held = self.devices.join((Known(views, labels), self._unseen.views))
        if self.devices.processes > 1:
            known = batches.take(known, np.random.default_rng(0).permutation(len(known.labels)))
        return known, held

    def lessons(self) -> tuple[Lessons, Lessons] | None:
        """For the second opinions, if there can be any: what they learn, and the held-out rows."""
        source, processes = self._data.source, self.devices.processes
        held = sum(self.devices.gather(len(self._unseen.errors)))
        if not lessons.has_classes(source.shapes) or held < opinions.FEWEST_HELD:
            return None
        own = lessons.of(self._encoder, source, self._known, processes, self._seed)
        return self.devices.join((own, lessons.clean(self._unseen)))

    def held(self, size: int, most: int, patch: Shape | None) -> list[Cache]:
        """Up to `most` batches of `size` held-out rows, as many in every process."""
        rows = len(self._unseen.errors)
        count = min(math.ceil(max(self.devices.gather(rows)) / size), most)
        numbers = np.resize(np.arange(rows), (count, size))
        whole = (batches.take(self._unseen.cache, chosen) for chosen in numbers)
        return [self._cut(batch, patch, seed) for seed, batch in enumerate(whole)]

    def minibatches(
        self, schedule: Schedule, size: int, start: int, patch: Shape | None
    ) -> Iterator[Cache]:
        """The batches of `size` rows from step `start` on, each decided by its step alone.

        If the rows overflow the cache or are augmented afresh, it is filled again at intervals.
        """
        cache, filled, trainable = self._known.cache, 0, np.arange(self._capacity)
        del self._known  # Or two caches would be in memory at once.
        steps_a_pass = math.ceil(self._capacity / size)
        steps_a_fill = self._steps_a_fill(schedule, steps_a_pass)
        for step in itertools.count(start):
            fill, within = divmod(step, steps_a_fill)
            if fill != filled:
                del cache
                (cache, trainable), filled = self._refill(fill), fill
            turn, batch = divmod(within, steps_a_pass)
            if batch == 0 or step == start:
                order = np.random.default_rng([self._seed, fill, turn + 1])
                # The last batch is filled up from the first, so that every batch has one shape.
                numbers = np.resize(order.permutation(trainable), (steps_a_pass, size))
            rows = batches.take(cache, numbers[batch])
            yield self._cut(rows, patch, (self._seed, step))

    def _cut(self, rows: Cache, patch: Shape | None, seed: int | tuple[int, int]) -> Cache:
        if patch is None:
            return windows.cut(rows, self._window, seed)
        return windows.patched(rows, self.shapes, patch, seed)

    def _refill(self, fill: int) -> tuple[Cache, np.ndarray]:
        """Another sample, and the numbers of its rows that are not among the held-out ones."""
        rows = np.random.default_rng([self._seed, fill]).permutation(self._train)
        sample = self._encoder.sample(self._data.source, rows[: self._capacity], 0)
        # A loader that shuffles gives the held-out rows other numbers on each pass.
        is_held = np.isin(sample.hashes, self._unseen.hashes)
        by_nature = is_held.mean() > _MOST_REPEATS  # As with arrays, whose hashes are all 0.
        return sample.cache, np.flatnonzero(~is_held | by_nature)

    def _first_pass(self, held: np.ndarray, views: int) -> tuple[Sample, Sample]:
        """Training rows in random order, with so many `views`; and the rows never trained on."""
        source, validation = self._data.source, self._data.validation
        first, kept = self._train[: self._capacity], lessons.originals_wanted(source)
        if validation is not None:
            known = self._encoder.sample(source, first, views, kept)
            return known, self._encoder.sample(validation, held, len(held))
        # In one pass, or a loader's shuffle could put a row on both sides.
        both = self._encoder.sample(
            source, np.r_[held, first], len(held) + views, kept and len(held) + kept
        )
        unseen = jax.tree.map(np.copy, batches.take(both, slice(len(held))))
        return batches.take(both, slice(len(held), None)), unseen

    def _steps_a_fill(self, schedule: Schedule, steps_a_pass: int) -> int:
        if self._capacity == len(self._train) and not self._data.source.reader.varies:
            return sys.maxsize
        fills = schedule.preset.backbone_passes * math.ceil(len(self._train) / self._capacity)
        return max(steps_a_pass, math.ceil(schedule.steps / fills))


def _part(data: Data, room: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the training rows, and of up to `room` held-out ones, in random order."""
    if data.validation is None:
        return hold_back(data.source.usable, data.groups, _HELD_SHARE, room, rng)
    return rng.permutation(data.source.usable), rng.permutation(data.validation.usable)[:room]


def _warn_if_memorised(known: np.ndarray, unseen: np.ndarray) -> None:
    cap = np.quantile(np.r_[unseen, known], _CAP_QUANTILE) or np.inf
    known, unseen = np.minimum(known, cap), np.minimum(unseen, cap)
    doubt = _MEMORISED_DOUBT * np.sqrt(unseen.var() / len(unseen) + known.var() / len(known))
    if unseen.mean() > max(_MEMORISED_RATIO * known.mean(), known.mean() + doubt):
        warn(
            f"The model's residuals on the training rows are too small: its mean error is "
            f"{known.mean():.3g} there and {unseen.mean():.3g} on the validation rows. It seems to "
            "have memorised them, so `aleatoric` will be too low. What `calibrate` adds allows for "
            "that. For a true `aleatoric`, fit on held-out rows that the model was not trained on."
        )
