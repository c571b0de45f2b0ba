"""Moves and stretches the GP's distributions as the latest rows call for, and learns from more."""

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from hetgp_jax.answers.bending import LEVELS, Bent
from hetgp_jax.answers.latent import Latent, namespace
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Rows
from hetgp_jax.tracking import output
from hetgp_jax.tracking.output import Forecast, Output
from hetgp_jax.tracking.series import Series
from hetgp_jax.tracking.steps import Cues, Span
from hetgp_jax.tracking.timeline import Timeline
from uq_jax.rows import batches

_FARTHEST = 1e6  # Of an input, in deviations, so that float32 holds its fourth power.
# An update is learned whole up to so many times the recent ones' length, which fades by this share.
_LONGER, _REMEMBERED = 2.0, 0.9


class Asked(NamedTuple):
    """(N, C) `x` and (N, D) `prediction`, and the `latent` that the GP alone gives."""

    x: Any
    prediction: Any
    latent: Latent


class Tracker(NamedTuple):
    """All that a fit knows of the drift. Its size is fixed.

    Attributes:
        outputs: The state of each output, stacked on a first axis.
        rows_a_step: The mean number of rows at one time in `fit`.
        longest_block: In rows. A longer update is taken as catching up, and is learned in parts.
    """

    series: Series
    outputs: Output
    rows_a_step: Any
    longest_block: Any

    @classmethod
    def replayed(cls, rows: Rows, latent: Latent, timeline: Timeline, scaling: Scaling) -> Self:
        """From the latest `rows` of a fit and the GP's answers, as if they had come by `update`."""
        asked, series = Asked(rows.x, rows.prediction, latent), Series.of(rows.x, timeline.step)
        columns = output.regressors(_inputs(asked, scaling, np), rows.y)
        fitted_on = slice(timeline.held_back)
        residuals = (rows.y - rows.prediction)[fitted_on] / scaling.unit
        cues = _cues(batches.take(asked, fitted_on), series, columns, scaling, np)
        outputs = (
            Output.first(own_columns, series.size, own_cues, residual)
            for own_columns, own_cues, residual in zip(columns, cues, residuals.T, strict=True)
        )
        sizes = np.array(timeline.rows_a_step), np.array(_LONGER * timeline.block_rows)
        tracker = cls(series, _stacked(list(outputs)), *sizes)
        for block in timeline.blocks():
            unseen = block.start >= timeline.held_back
            tracker = tracker._learned(batches.take(asked, block), rows.y[block], scaling, unseen)
        return tracker

    def answer(self, asked: Asked, scaling: Scaling) -> tuple[Latent, Any]:
        """The distributions of the rows that come next, as the arguments of `Bent.of`."""
        xp = namespace(self, asked)
        cues = _cues(asked, self.series, self.outputs.columns, scaling, xp)
        said = [own.forecast(cue, xp) for own, cue in zip(self._each(), cues, strict=True)]
        return self._moved(asked, said, scaling, xp)

    def updated(self, asked: Asked, y: np.ndarray, scaling: Scaling) -> Self:
        """With the (N, D) truth of the next rows, oldest first.

        They are scored by what was said before any of them was known, since that is how far ahead
        the user asks. So the tracker suits its averages and its coverage to that distance.
        """
        tracker = jax.tree.map(_on_host, self)
        for block in np.array_split(np.arange(len(y)), np.ceil(len(y) / tracker.longest_block)):
            tracker = tracker._learned(batches.take(asked, block), y[block], scaling, True)
        longest = max(
            _LONGER * max(len(y), tracker.rows_a_step), _REMEMBERED * tracker.longest_block
        )
        return tracker._replace(longest_block=np.array(longest))

    def _learned(self, asked: Asked, y: np.ndarray, scaling: Scaling, unseen: bool) -> Self:
        cues = _cues(asked, self.series, self.outputs.columns, scaling, np, unseen)
        outputs = self._each()
        said = [own.forecast(own_cues, np) for own, own_cues in zip(outputs, cues, strict=True)]
        pace = max(self.rows_a_step / max(len(self.series.keys), 1), 1.0)
        span = Span(len(y) / self.rows_a_step, pace)
        residuals = (y - asked.prediction) / scaling.unit
        if unseen:
            bent = Bent.of(*self._moved(asked, said, scaling, np))
            ranks = bent.tail(y.reshape(bent.centre.shape), -1).reshape(y.shape)
        for place, own in enumerate(outputs):
            outputs[place] = own.learned(cues[place], said[place], residuals[:, place], span)
            if unseen:
                coverage = own.coverage.learned(np.mean(ranks[:, place, None] <= LEVELS, 0), span)
                outputs[place] = outputs[place]._replace(coverage=coverage)
        return self._replace(outputs=_stacked(outputs))

    def _moved(
        self, asked: Asked, said: list[Forecast], scaling: Scaling, xp: Any
    ) -> tuple[Latent, Any]:
        shape, unit = asked.latent.centre.shape, scaling.unit[None]
        mean = asked.prediction + unit * xp.column_stack([own.mean for own in said])
        latent = asked.latent._replace(
            centre=mean.reshape(shape),
            aleatoric=(unit**2 * xp.column_stack([own.aleatoric for own in said])).reshape(shape),
            epistemic=(unit**2 * xp.column_stack([own.epistemic for own in said])).reshape(shape),
        )
        scores = self.outputs.coverage.scores.reshape(1, *shape[1:], -1)
        return latent, xp.broadcast_to(scores, (*shape, scores.shape[-1]))

    def _each(self) -> list[Output]:
        return [batches.take(self.outputs, place) for place in range(batches.count(self.outputs))]


def _inputs(asked: Asked, scaling: Scaling, xp: Any) -> Any:
    """(N, C + D) the inputs and predictions in deviations. A trend stays straight in these."""
    scaled = xp.column_stack([scaling.x(asked.x), scaling.prediction(asked.prediction)])
    return xp.clip(scaled, -_FARTHEST, _FARTHEST)


def _cues(
    asked: Asked, series: Series, columns: Any, scaling: Scaling, xp: Any, unseen: bool = True
) -> list[Cues]:
    """For each output, whose regressors are its row of the (D, K) `columns`."""
    gp, shape, unit = asked.latent, asked.prediction.shape, scaling.unit[None]
    numbers, inputs = series.numbers(asked.x, xp), _inputs(asked, scaling, xp)
    correction = (gp.centre.reshape(shape) - asked.prediction) / unit
    aleatoric, epistemic = (part.reshape(shape) / unit**2 for part in (gp.aleatoric, gp.epistemic))
    return [
        Cues(
            series=numbers,
            inputs=xp.column_stack([xp.ones(len(inputs)), inputs[:, columns[place]]]),
            correction=correction[:, place],
            aleatoric=aleatoric[:, place],
            epistemic=epistemic[:, place],
            unseen=float(unseen),
        )
        for place in range(shape[1])
    ]


def _stacked(outputs: list[Output]) -> Output:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *outputs)


def _on_host(leaf: Any) -> np.ndarray:
    """In float64, also for a fit that was put on a device."""
    array = np.asarray(leaf)
    return array.astype(float) if array.dtype.kind == "f" else array
