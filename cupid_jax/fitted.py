"""A trained plug-in with its frozen model."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from cupid_jax.answers import calibration, deferring, measuring, report, signals, uncertainty
from cupid_jax.answers.calibration import Calibration
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.deciding.search import Bounds
from cupid_jax.answers.measuring import Measures
from cupid_jax.answers.monitoring import Monitor
from cupid_jax.answers.report import Asked
from cupid_jax.answers.risk import teaching
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.novelty.bank import Bank
from cupid_jax.novelty.views import Pooling
from cupid_jax.outputs.protocol import Output
from cupid_jax.plugins import adapter
from cupid_jax.pure.model import Params
from cupid_jax.rows import activations
from cupid_jax.rows.checks import (
    Shapes,
    check_mask,
    check_parts,
    check_prediction,
    check_structure,
    check_x,
    shapes_of,
)
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import check_precision, is_black_box, with_answers
from cupid_jax.storage import exports, fits
from cupid_jax.storage.record import Record
from cupid_jax.training.schedule import History
from uq_jax import checks
from uq_jax.carrying import Carried, carried
from uq_jax.hardware.devices import Devices
from uq_jax.report import Report
from uq_jax.rows import alignment, batches, packing
from uq_jax.rows.seen import Seen


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """What `fit` and `load` return: an immutable pytree.

    Attributes:
        parts: The frozen model.
        params: The trained plug-in, for the pure functions.
        history: The held-out losses during training, with fields steps, epistemic and aleatoric.
    """

    parts: Split
    params: Params
    history: History
    _bank: Bank
    _probe: Any
    _calibration: Calibration | None
    _pooling: Pooling = dataclasses.field(metadata={"static": True})
    _columns: tuple[str, ...] = dataclasses.field(metadata={"static": True})
    _seen: Seen = dataclasses.field(default_factory=Seen, metadata={"static": True})

    @property
    def task(self) -> str:
        """One of "classification", "multilabel" or "regression"."""
        return self._kind.task

    @property
    def rule(self) -> Rule | None:
        """The deferral rule that `with_rule` was given, if it was since the last `calibrate`."""
        return None if self._calibration is None else self._calibration.rule

    def predict(self, x: Any, *, mask: Any = None, batch_size: int | None = None) -> Uncertainty:
        """The model's prediction and its uncertainty, as NumPy arrays.

        Args:
            x: Any number of rows, as an array or a pytree of arrays.
            mask: (N, T), true for the tokens that are not padding.
            batch_size: The most rows on the device at once. By default it follows their size.
        """
        checks.column_names(x, self._columns)
        labels = alignment.check(x=x, mask=mask)
        x = with_answers(self.parts, check_x("x", x), given=x)
        shapes = shapes_of(self.parts, self._kind, x)
        check_precision(self.parts, "x", x)
        mask = check_mask("mask", mask, shapes)
        self._pooling.check_mask(mask, shapes.activation, "predict(x, mask=)")
        size = activations.chunk_size(shapes, x)
        size = size if batch_size is None else checks.positive_int("batch_size", batch_size)
        measures = packing.unpacked(batches.map_rows(self._run, (x, mask), size))
        check_prediction("x", measures, np.arange(len(measures.novelty)))
        result = uncertainty.of(self._kind, self._deferred(measures, shapes), self._carried, mask)
        return alignment.remembering(labels, result)

    def apply(self, x: Any, *, mask: Any = None) -> Uncertainty:
        """`predict` without its checks and batching, for use under `jit`, `grad` and `vmap`."""
        x = with_answers(self.parts, x, given=x)
        check_structure(self.parts, x)
        encoded = activations.encode(self.params.layout, self._pooling, self.parts, x, mask)
        measures = measuring.measure(self.params, self._bank, self.parts, encoded, mask)
        if measures.prediction is None:  # Under `jit` these are dropped, unless they are used.
            prediction, logits = deferring.outputs(self._kind, self.parts, encoded.features)
            measures = measures._replace(prediction=prediction, output=logits)
        # Not `_carried`, which would keep the tracers of one branch or loop for the next.
        held = None if self._calibration is None else carried(self._calibration)
        return uncertainty.of(self._kind, measures, held, mask)

    def calibrate(self, x: Any, y: Any = None, *, mask: Any = None, strata: Any = None) -> "Fitted":
        """A copy that also gives `risk`, `label_set`, `interval`, `variance` and p-values.

        Args:
            x, y, mask: As for `fit`, but rows that neither the model nor the plug-in has seen. Any
                that `fit` was given in this process are left out, with a warning.
            strata: (N,) a group for each row, so that sets and intervals can hold in each group.
        """
        return self._calibrated((x, y, mask), strata)

    def threshold(self, max_error: float = 0.05, confidence: float = 0.9) -> float:
        """Accept the predictions whose `risk` is at most this, to err on at most `max_error`.

        The promise holds with probability `confidence` over the draw of the calibration rows. If
        they cannot vouch for any threshold, it is minus infinity, with a warning.
        """
        return uncertainty.threshold(self._kind, self._calibration, max_error, confidence)

    def monitor(
        self, false_alarm: float | None = None, *, resume: str | os.PathLike[str] | None = None
    ) -> Monitor:
        """Watches new rows for a change, and estimates the model's error. Needs `calibrate`.

        Args:
            false_alarm: The most that the chance may be of an alarm, ever, on a stream of rows like
                those of `calibrate`. By default 0.05.
            resume: A file that `monitor.save` wrote, from which to go on.
        """
        return Monitor._of(self, false_alarm, resume)

    def deferral(
        self,
        max_error: float | None = 0.05,
        max_miss: Mapping[int, float] | None = None,
        confidence: float = 0.9,
    ) -> Rule:
        """A rule whose `accepts(u)` is true for as many answers as these bounds allow.

        If the calibration rows cannot vouch for any, it accepts none, and a warning says why.

        Args:
            max_error: The share of the accepted answers that may be wrong. None for no bound.
            max_miss: For any classes, the share of their rows that may be accepted and wrong.
            confidence: The chance, over the draw of the calibration rows, that all bounds hold.
        """
        asked = Bounds(max_error, max_miss, confidence)
        return uncertainty.deferral(self._kind, self._calibration, asked)

    def with_rule(self, rule: Rule) -> "Fitted":
        """A copy that has `rule` as its `rule`, which `save`, `export` and `report` then take."""
        kept = uncertainty.with_rule(self._kind, self._calibration, rule)
        return dataclasses.replace(self, _calibration=kept)

    def report(
        self,
        x: Any,
        y: Any,
        *,
        mask: Any = None,
        level: float = 0.95,
        by: Any = None,
        rule: Rule | None = None,
        foreign: Any = None,
        class_names: Sequence[Any] | None = None,
    ) -> Report:
        """How good the uncertainty is on unseen rows, beside max softmax or a constant variance.

        Args:
            level: Of the intervals, or of a classifier's sets.
            by: A label for each row, the name of a column of `x`, or "class" for the true one: each
                figure is given for each. Without it, a table's columns are searched for segments.
            rule: The deferral rule to judge. By default the fit's own, or else `deferral()`.
            foreign: Inputs of a kind that the model was not trained for, or `predict` of them.
            class_names: What to call each class.
        """
        alignment.check(x=x, y=y, mask=mask, by=by)
        if foreign is not None and not isinstance(foreign, Uncertainty):
            foreign = self.predict(foreign)
        asked = Asked(x, checks.level(level), by, rule, foreign, class_names)
        return self._report(x, y, mask, asked)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything but the model to the folder `path`. An older save there is replaced."""
        fits.save(path, self._record)

    def export(self, path: str | os.PathLike[str], *examples: Any) -> None:
        """Write the model, plug-in, bank and calibration to the folder `path`, for `load_exported`.

        Args:
            path: An older export there is replaced.
            examples: A batch of each image size or length to serve. By default, that of `fit`.
        """
        if is_black_box(self.parts):
            raise ValueError(
                "A black box cannot be exported, since JAX never sees inside it. Use `save`, and "
                "`load` beside the model."
            )
        exports.export(path, self._record, examples)

    def __repr__(self) -> str:
        return (
            f"Fitted(task={self.task!r}, at={self.parts.at!r}, "
            f"calibrated={self._calibration is not None})"
        )

    @property
    def _kind(self) -> Output:
        return self.params.layout.kind

    @functools.cached_property
    def _carried(self) -> Carried[Calibration] | None:
        return None if self._calibration is None else carried(self._calibration)

    @property
    def _record(self) -> Record:
        return Record(
            parts=self.parts,
            params=self.params,
            history=self.history,
            bank=self._bank,
            probe=self._probe,
            calibration=self._calibration,
            pooling=self._pooling,
            columns=self._columns,
        )

    def _report(self, x: Any, y: Any, mask: Any, asked: Asked) -> Report:
        given = x, checks.array("y", y), mask
        source = Source(self.parts, self._kind, given, columns=self._columns)
        rows = source.whole
        return report.of(self.predict(rows.x, mask=rows.mask), rows, source.shapes, asked)

    def _calibrated(
        self, rows: tuple[Any, ...], strata: Any, copier: teaching.Copier | None = None
    ) -> "Fitted":
        source = Source(self.parts, self._kind, rows, columns=self._columns)
        self._pooling.check_mask(source.first.mask, source.shapes.activation, "calibrate(mask=)")
        strata = batches.take(source.labels("strata", strata), source.usable)
        sample = signals.Sample(source, self.parts, self._pooling)
        chunks = sample.taken_from(
            chunk._replace(result=self._deferred(chunk.result, source.shapes))
            for chunk in activations.over(self._run, source, source.usable, Devices())
        )
        teachers = teaching.Teachers(source, self.parts, self._pooling, self._run, copier)
        result = calibration.calibrate(source, chunks, strata, self._seen, teachers)
        result = result._replace(watch=sample.watch(self._seen, result))
        return dataclasses.replace(self, _calibration=result)

    def _run(self, batch: tuple[Any, Any]) -> packing.Packed:
        return measuring.run(self.params, self._bank, self.parts, self._pooling, *batch)

    def _deferred(self, measures: Measures, shapes: Shapes) -> Measures:
        """`measures`, with a large vocabulary's logits ready to be asked for."""
        if not shapes.deferred:
            return measures
        head = deferring.Head(self._kind, self.parts)
        return measures._replace(
            output=deferring.Deferred(measures.output, head, shapes.output[1:])
        )


def load(
    path: str | os.PathLike[str], parts: Split, *, plugin: adapter.Plugin | None = None
) -> Fitted:
    """Open what `fitted.save(path)` wrote.

    Args:
        path: The folder.
        parts: The same model with the same weights, split at the same place.
        plugin: The module that was passed to `fit`, if it was your own. Code is never saved.

    Raises:
        OSError, ValueError: The folder is missing or damaged, or is for another model.
    """
    check_parts(parts)
    return Fitted(*fits.load(path, parts, plugin))
