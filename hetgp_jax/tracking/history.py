"""The rows of a fit with `time=`: the earlier ones for the GP, and the latest for the tracker."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Rows, TrainingSource, Weighted
from hetgp_jax.supports.support import Support
from hetgp_jax.tracking.asked import Asked
from hetgp_jax.tracking.timeline import Timeline
from hetgp_jax.tracking.tracker import Tracker
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches, seen


class History(NamedTuple):
    """The checked `rows` of a `source`, in the order given, and their `timeline`."""

    source: TrainingSource
    rows: Weighted
    timeline: Timeline

    @classmethod
    def of(cls, source: TrainingSource, time: Any, devices: Devices) -> Self:
        if source.reader.streamed or devices.processes > 1:
            raise TypeError(
                "time needs arrays x, y and prediction in one process, to put their rows in order. "
                "Of a long series, pass the latest rows that fit in memory."
            )
        (rows,) = source.reader
        timeline = Timeline.of(time, rows.weight[:, 0] > 0)
        source.reader.check_aligned(time=time)
        return cls(source, rows, timeline)

    def earlier(self, find_support: bool) -> TrainingSource:
        """The rows that are not held back, with supports that hold for the others too."""
        order, _, held_back = self.timeline
        supports = [
            given or (Support.found_in(y[~np.isnan(y)]) if find_support else Support())
            for given, y in zip(self.source.supports, self.rows.y[order].T, strict=True)
        ]
        return self.source.of_rows(batches.take(self.rows, order[:held_back]), tuple(supports))

    def held_back_hashes(self) -> np.ndarray:
        order, _, held_back = self.timeline
        x, y, _ = self._rows_at(order[held_back:])
        return seen.hashes((x, y))

    def tracker(self, predict: Callable[[Any, Any], Uncertainty], scaling: Scaling) -> Tracker:
        """One that has followed the rows, given `predict` of the GP on the `earlier` ones."""
        timeline = self.timeline.replayed()
        x, y, prediction = self._rows_at(timeline.order)
        asked = Asked.of(x, prediction, predict(x, prediction))
        firm = np.array([given is not None for given in self.source.supports])
        return Tracker.replayed(asked, y, timeline, scaling, firm)

    def _rows_at(self, places: np.ndarray) -> Rows:
        cells, y, prediction = (array[places].astype(float) for array in self.rows[:3])
        return Rows(self.source.layout.inputs(cells), y, prediction)
