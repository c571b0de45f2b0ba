"""The rows of a fit with `time=`: the earlier ones for the GP, and the latest for the tracker."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Layout, Rows, Source, TrainingSource
from hetgp_jax.supports.support import Support
from hetgp_jax.tracking.timeline import Timeline
from hetgp_jax.tracking.tracker import Tracker
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches, seen


class History(NamedTuple):
    """Checked `rows` in the order in which they were given, and their `timeline`."""

    rows: Rows
    timeline: Timeline
    layout: Layout

    @classmethod
    def of(cls, source: Source, time: Any, devices: Devices) -> Self:
        if source.reader.streamed or devices.processes > 1:
            raise TypeError(
                "time needs arrays x, y and prediction in one process, to put their rows in order. "
                "Of a long series, pass the latest rows that fit in memory."
            )
        (rows,) = source.reader
        timeline = Timeline.of(time, len(rows.x))
        source.reader.check_aligned(time=time)
        return cls(rows, timeline, source.layout)

    def earlier(self) -> TrainingSource:
        """The rows that are not held back."""
        order, _, held_back = self.timeline
        x, y, prediction = batches.take(self.rows, order[:held_back])
        return TrainingSource((x, y, prediction, None, None), Support(), self.layout)

    def held_back_hashes(self) -> np.ndarray:
        order, _, held_back = self.timeline
        return seen.hashes(batches.take((self.rows.x, self.rows.y), order[held_back:]))

    def tracker(self, predict: Callable[[Any, Any], Uncertainty], scaling: Scaling) -> Tracker:
        """One that has followed the rows, given `predict` of the GP on the `earlier` ones."""
        timeline = self.timeline.replayed()
        rows = Rows(*(array[timeline.order].astype(float) for array in self.rows))
        return Tracker.replayed(rows, predict(rows.x, rows.prediction)._latent, timeline, scaling)
