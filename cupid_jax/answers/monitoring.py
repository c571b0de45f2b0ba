"""What `fitted.monitor` returns."""

import dataclasses
import os
from typing import Any, Self

import jax
import numpy as np

from cupid_jax import masks
from cupid_jax.answers import signals
from cupid_jax.answers.measuring import Measures
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.rows.checks import check_x
from uq_jax import checks, monitoring
from uq_jax.monitoring.monitor import labelled_rows
from uq_jax.monitoring.readings import LEVEL, Outcomes, Readings, Signals, logarithm, row_means
from uq_jax.rows import alignment, batches


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Monitor(monitoring.Monitor):
    """Watches a model's rows for a change: an immutable pytree of a fixed size."""

    def update(self, x: Any, y: Any = None, *, mask: Any = None, late: bool = False) -> Self:
        """A copy that has seen the next rows. How they are batched makes no difference.

        Args:
            x, mask: As for `predict`. Pass each row once.
            y: Their labels, if there are any, with NaN for a row that has none. Which rows have one
                must not depend on the rows.
            late: These rows were passed before, and only their labels are new.
        """
        alignment.check(x=x, y=y, mask=mask)
        labels = labelled_rows(y, late)
        u = self._fit.predict(x, mask=mask)
        if mask is not None:  # `predict` has checked it, and allows it one more axis of length 1.
            mask = np.asarray(mask, bool)
            if mask.shape[-1] == 1 and masks.of_targets(mask, u.aleatoric.shape) is None:
                mask = mask[..., 0]
        counted = masks.counted(mask, u.aleatoric.shape)
        usable = np.ones(len(counted), bool)
        if mask is not None:
            usable = mask.reshape(len(mask), -1).any(axis=1)
        read = None if late else batches.take(self._readings(x, u, counted), usable)
        if labels is None:
            return self._after(read)
        y, labelled = labels
        checks.same_rows(x=u.novelty, y=y)
        known = self._outcomes(u, y, counted & masks.spread(labelled, counted.shape))
        return self._after(read, batches.take(known, labelled & usable), labelled[usable])

    @classmethod
    def _of(
        cls, fit: Any, false_alarm: float | None, resume: str | os.PathLike[str] | None
    ) -> Self:
        """For a `Fitted` or an `Exported`."""
        if fit._calibration is None:
            raise ValueError(
                "`monitor` needs rows that neither the model nor the plug-in was trained on. First "
                "call `fitted = fitted.calibrate(x_held_out, y_held_out)`."
            )
        watch = fit._calibration.watch
        return cls._started(fit, None if watch is None else watch.reference, false_alarm, resume)

    def _readings(self, x: Any, u: Uncertainty, counted: np.ndarray) -> Readings:
        usual, measures = self._reference, _measures(u)
        scores = signals.scores(measures, counted)
        expected = row_means(u.variance if measures.clues is None else u.risk, counted)
        if signals.RISK in usual.scores.names:
            scores[signals.RISK] = signals.log_odds(expected)
        columns = signals.columns(check_x("x", x), self._fit._calibration.watch.arrays.tolist())
        answers = signals.answers(measures, len(usual.answers.names))
        return Readings(
            scores=Signals.of(scores),
            columns=Signals(columns, usual.columns.names),
            answers=Signals(answers, usual.answers.names),
            expected=expected,
        )

    def _outcomes(self, u: Uncertainty, y: np.ndarray, counted: np.ndarray) -> Outcomes:
        y = u._kind.check_targets("y", y, counted, u._shape, 0)
        found = signals.outcomes(u._kind, _measures(u), y, counted)
        if u._clues is not None:
            return found
        losses = found.losses
        if signals.MISSES in self._reference.losses.names:
            shift, error = u._expected(self._fit._calibration.widths)
            misses = np.abs(y - u.prediction - shift) / error
            losses += Signals.of({signals.MISSES: logarithm(misses.ravel())})
        low, high = u.interval(LEVEL)
        return Outcomes(losses, found.errors, row_means((low <= y) & (y <= high), counted))


def _measures(u: Uncertainty) -> Measures:
    """Without a classifier's probabilities, which for a large vocabulary are not at hand."""
    prediction = u.prediction if u._clues is None else None
    return Measures(prediction, prediction, u.aleatoric, u.epistemic, u.novelty, u._clues)
