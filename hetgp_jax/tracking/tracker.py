"""Moves and stretches the GP's distributions as the latest rows call for, and learns from more."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hetgp_jax.answers.bending import Bent
from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.tracking import output
from hetgp_jax.tracking.asked import Asked
from hetgp_jax.tracking.blocks import Between, Cues, Span
from hetgp_jax.tracking.output import Forecast, Output
from hetgp_jax.tracking.series import Series
from hetgp_jax.tracking.timeline import Timeline
from uq_jax.rows import batches

# An update is learned whole up to so many times the recent ones' length, which fades by this share.
_LONGER, _REMEMBERED = 2.0, 0.9


class Tracker(NamedTuple):
    """All that a fit knows of the drift. Its size is fixed.

    Attributes:
        outputs: The state of each output, stacked on a first axis.
        firm: (D,) whether each output's support was given. One that was found can yield.
        rows_a_step: The mean number of rows at one time in `fit`.
        longest_block: In rows. A longer update is taken as catching up, and is learned in parts.
    """

    series: Series
    outputs: Output
    firm: Any
    rows_a_step: Any
    longest_block: Any

    @classmethod
    def replayed(
        cls, asked: Asked, y: np.ndarray, timeline: Timeline, scaling: Scaling, firm: np.ndarray
    ) -> Self:
        """From the latest rows of a fit, as if they had come by `update`."""
        series = Series.of(asked.x, timeline.step)
        columns = output.regressors(
            asked.inputs(scaling, np), np.where(np.isnan(y), asked.prediction, y)
        )
        own, own_y = batches.take((asked, y), slice(timeline.held_back))
        residuals = own.residuals(own_y, scaling)
        cues = own.cues(series, columns, scaling, np, unseen=False)
        outputs = [
            Output.first(columns[place], series.size, cues[place], _of_output(residuals, place))
            for place in range(len(cues))
        ]
        sizes = np.array(timeline.rows_a_step), np.array(_LONGER * timeline.block_rows)
        tracker = cls(series, _stacked(outputs), firm, *sizes)
        for block in timeline.blocks():
            if block.start < timeline.held_back:
                tracker = tracker._warmed(*batches.take((cues, residuals), block))
            else:
                tracker = tracker._learned(batches.take(asked, block), y[block], scaling)
        return tracker

    def answer(self, asked: Asked, scaling: Scaling) -> tuple[Latent, Any]:
        """The distributions of the rows that come next, as the arguments of `Bent.of`."""
        xp = namespace(self, asked)
        cues = asked.cues(self.series, self.outputs.columns, scaling, xp)
        return self._moved(asked, self._forecasts(cues, xp), scaling, xp)

    def updated(self, asked: Asked, y: np.ndarray, scaling: Scaling) -> Self:
        """With the (N, D) truth of the next rows, oldest first.

        They are scored by what was said before any of them was known, since that is how far ahead
        the user asks. So the tracker suits its averages and its coverage to that distance.
        """
        tracker = jax.tree.map(_on_host, self)
        for block in np.array_split(np.arange(len(y)), np.ceil(len(y) / tracker.longest_block)):
            tracker = tracker._learned(batches.take(asked, block), y[block], scaling)
        longest = max(
            _LONGER * max(len(y), tracker.rows_a_step), _REMEMBERED * tracker.longest_block
        )
        return tracker._replace(longest_block=np.array(longest))

    def _warmed(self, cues: list[Cues], residuals: Between) -> Self:
        """With rows that the GP was fitted on, which say nothing of the coverage."""
        return self._followed(cues, self._forecasts(cues, np), residuals, None)

    def _learned(self, asked: Asked, y: np.ndarray, scaling: Scaling) -> Self:
        cues = asked.cues(self.series, self.outputs.columns, scaling, np)
        said = self._forecasts(cues, np)
        bent = Bent.of(*self._moved(asked, said, scaling, np))
        ranks = bent.tail(np.reshape(asked.cells(y), (2, *bent.centre.shape)), -1)
        between = Between(*(rank.reshape(y.shape) for rank in ranks))
        return self._followed(cues, said, asked.residuals(y, scaling), between)

    def _followed(
        self, cues: list[Cues], said: list[Forecast], residuals: Between, ranks: Between | None
    ) -> Self:
        pace = max(self.rows_a_step / max(len(self.series.keys), 1), 1.0)
        outputs = self._each()
        for place, known in enumerate(~np.isnan(residuals.low.T)):
            if known.any():
                rows = cues[place], said[place], *_of_output((residuals, ranks), place)
                span = Span(known.sum() / self.rows_a_step, pace)
                outputs[place] = outputs[place].learned(span, *batches.take(rows, known))
        return self._replace(outputs=_stacked(outputs))

    def _forecasts(self, cues: list[Cues], xp: Any) -> list[Forecast]:
        return [own.forecast(cue, xp) for own, cue in zip(self._each(), cues, strict=True)]

    def _moved(
        self, asked: Asked, said: list[Forecast], scaling: Scaling, xp: Any
    ) -> tuple[Latent, Any]:
        shape, unit = asked.latent.centre.shape, scaling.unit[None]
        mean = asked.anchor + unit * xp.column_stack([own.mean for own in said])
        latent = asked.latent._replace(
            centre=mean.reshape(shape),
            aleatoric=(unit**2 * xp.column_stack([own.aleatoric for own in said])).reshape(shape),
            epistemic=(unit**2 * xp.column_stack([own.epistemic for own in said])).reshape(shape),
        )
        scores = self.outputs.coverage.scores.reshape(1, *shape[1:], -1)
        return latent, xp.broadcast_to(scores, (*shape, scores.shape[-1]))

    def _each(self) -> list[Output]:
        return [batches.take(self.outputs, place) for place in range(batches.count(self.outputs))]


def _of_output(arrays: Any, place: int) -> Any:
    return jax.tree.map(lambda array: array[:, place], arrays)


def _stacked(outputs: list[Output]) -> Output:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def _on_host(leaf: Any) -> np.ndarray:
    """In float64, also for a fit that was put on a device."""
    array = np.asarray(leaf)
    return array.astype(float) if array.dtype.kind == "f" else array
