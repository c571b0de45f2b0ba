"""What `gp.monitor` returns, and what it reads from each row."""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.rows import novelty
from hetgp_jax.rows.layout import Layout
from uq_jax import checks, monitoring
from uq_jax.monitoring import readings
from uq_jax.monitoring.monitor import labelled_rows
from uq_jax.monitoring.readings import LEVEL, Outcomes, Readings, Signals, logarithm, part_of
from uq_jax.rows import alignment, batches

_CHUNK_VALUES = 2**22  # The GP's inputs can be far wider than a table.
_MOST_ANSWERS = 32  # Of more outputs, each is too small a part to be watched alone.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Monitor(monitoring.Monitor):
    """Watches a model's rows for a change: an immutable pytree of a fixed size."""

    def update(self, x: Any, prediction: Any, *, y: Any = None, late: bool = False) -> Self:
        """A copy that has seen the next rows. How they are batched makes no difference.

        Args:
            x, prediction: As for `predict`. Pass each row once.
            y: Their targets, if there are any, with NaN for a row that has none. Which rows have
                one must not depend on the rows.
            late: These rows were passed before, and only their targets are new.
        """
        alignment.check(x=x, y=y, prediction=prediction)
        layout = self._fit._layout
        layout.check_outputs(y=y)
        labels = labelled_rows(y, late)
        cells, prediction = layout.read(x, prediction)
        labelled, targets = np.zeros(len(cells), bool), prediction
        if labels is not None:
            y, labelled = labels
            y = checks.like("y", y, (len(cells), *layout.output_shape)).reshape(len(cells), -1)
            targets = checks.numeric("y", np.where(labelled[:, None], y, prediction))

        monitor, size = self, _CHUNK_VALUES // layout.columns
        for start in range(0, len(cells), size):
            rows = batches.take((cells, prediction, targets, labelled), slice(start, start + size))
            monitor = monitor._after_chunk(*rows, late=late)
        return monitor

    def _after_chunk(
        self, cells: Any, prediction: Any, y: Any, labelled: Any, *, late: bool
    ) -> Self:
        gp = self._fit
        x = gp._layout.inputs(cells)
        u, known = gp._answer(x, prediction), None
        if labelled.any():
            low, high = (end.reshape(y.shape) for end in u.interval(LEVEL))
            known = outcomes(u, y)._replace(covered=np.mean((low <= y) & (y <= high), axis=1))
        read = None if late else read_from(gp, x, prediction, u)
        return self._after(read, batches.take(known, labelled), labelled)


def read_from(gp: Any, x: np.ndarray, prediction: np.ndarray, u: Uncertainty) -> Readings:
    """Of the GP's checked inputs and (N, D) predictions, for which the fit `gp` answered `u`."""
    layout, (rows, outputs) = gp._layout, prediction.shape
    scores = {"novelty": novelty.scores(gp._novelty, gp._scaling, layout, x, prediction)}
    if len(novelty.timeless(layout)) == len(layout.table.columns):  # Else they follow the dates.
        for name, variance in {"aleatoric": u.aleatoric, "epistemic": u.epistemic}.items():
            scores[name] = logarithm(variance.reshape(rows, -1)).mean(axis=1)
    names = layout.output_names or tuple(map(str, range(outputs)))
    names = tuple(f"prediction {name}" for name in names) if outputs > 1 else ("prediction",)
    names = names if outputs <= _MOST_ANSWERS else ()
    return Readings(
        scores=Signals.of(scores),
        columns=_columns(layout, x),
        answers=Signals(prediction[:, : len(names)].astype(float), names),
        expected=(u.variance + (u.centre - u.prediction) ** 2).reshape(rows, -1).mean(axis=1),
    )


def outcomes(u: Uncertainty, y: np.ndarray) -> Outcomes:
    """Of rows with the checked targets `y`."""
    y = y.reshape(u.prediction.shape).astype(float)
    if u._link is None:
        misses = u._nonconformity(y)
    else:  # That would break ties at random, in a way that depends on the batch.
        misses = np.abs(y - u.centre) / np.sqrt(np.maximum(u.variance, np.finfo(float).tiny))
    return readings.of_values(y - u.prediction, misses, np.ones(y.shape, bool))


def _columns(layout: Layout, x: np.ndarray) -> Signals:
    """Each amount, and a flag for each level of text, for other text and for empty cells."""
    spans, found = novelty.timeless(layout), {}
    for column in layout.table.columns:
        if column.name not in spans:
            continue
        name = column.name if layout.names else f"column {column.name}"
        inputs = x[:, spans[column.name]]
        if column.kind == "text":
            for level, flags in zip(column.levels, inputs.T, strict=True):
                found[part_of(name, f"share of {level!r}" if level else "share empty")] = flags
            found[part_of(name, "share of other text")] = 1 - inputs.sum(axis=1)
        else:
            found[name] = inputs[:, 0]
            if column.other:
                found[part_of(name, "share empty")] = inputs[:, -1]
    return Signals.of(found) if found else Signals(np.empty((len(x), 0)), ())
