"""A trained plug-in with its frozen model."""

import dataclasses
import os
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from cupid_jax.answers import calibration, uncertainty
from cupid_jax.answers.calibration import Calibration, Measures
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.novelty import bank as novelty
from cupid_jax.novelty.bank import Bank
from cupid_jax.novelty.views import Pooling
from cupid_jax.pure import model
from cupid_jax.pure.model import Params
from cupid_jax.rows import activations as encoding
from cupid_jax.rows import checks as inputs
from cupid_jax.rows.activations import Encoded
from cupid_jax.rows.sources import Source
from cupid_jax.splitting import Split
from cupid_jax.training.schedule import History
from uq_jax import checks
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches
from uq_jax.warning import warn

if TYPE_CHECKING:
    from uq_jax.report import Report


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
    _calibration: Calibration | None = dataclasses.field(metadata={"static": True})
    _pooling: Pooling = dataclasses.field(metadata={"static": True})
    _columns: tuple[str, ...] = dataclasses.field(metadata={"static": True})

    @property
    def task(self) -> str:
        """Either "classification" or "regression"."""
        return "classification" if self.params.layout.classification else "regression"

    def predict(self, x: Any, *, mask: Any = None, batch_size: int | None = None) -> Uncertainty:
        """The model's prediction and its uncertainty, as NumPy arrays.

        Args:
            x: Any number of rows, as an array or a pytree of arrays.
            mask: (N, T), true for the tokens that are not padding.
            batch_size: The most rows on the device at once. By default it follows their size.
        """
        checks.column_names(x, self._columns)
        x = inputs.check_x("x", x)
        shapes = inputs.shapes_of(self.parts, self.task, x)
        mask = inputs.check_mask("mask", mask, shapes)
        self._pooling.check_mask(mask, shapes.activation, "predict(x, mask=)")
        size = encoding.chunk_size(shapes, x)
        size = size if batch_size is None else checks.positive_int("batch_size", batch_size)
        measures = batches.map_rows(self._run, (x, mask), size)
        inputs.check_output("x", measures.output, np.arange(len(measures.output)))
        return self._uncertainty(measures)

    def apply(self, x: Any, *, mask: Any = None) -> Uncertainty:
        """`predict` without its checks and batching, for use under `jit`, `grad` and `vmap`."""
        inputs.check_structure(self.parts, x)
        encoded = encoding.encode(self.params.layout, self._pooling, self.parts, x, mask)
        return self._uncertainty(_measure(self.params, self._bank, self.parts, encoded, mask))

    def calibrate(self, x: Any, y: Any = None, *, mask: Any = None, strata: Any = None) -> "Fitted":
        """A copy that also gives `risk`, `label_set`, `interval` and `novelty_p_value`.

        Args:
            x, y, mask: As for `fit`, but rows that neither the model nor the plug-in has seen.
            strata: (N,) a group for each row, so that sets and intervals can hold in each group.
        """
        source = Source(self.parts, self.task, (x, y, mask), columns=self._columns)
        self._pooling.check_mask(source.first.mask, source.shapes.activation, "calibrate(mask=)")
        if strata is not None:
            strata = source.labels("strata", strata)[source.usable]
        chunks = encoding.over(self._run, source, source.usable, Devices())
        result = calibration.calibrate(source, chunks, strata)
        if len(result.novelties) >= 20 and np.quantile(result.novelties, 0.9) < self._bank.low:
            warn(
                "These rows are closer to the training rows than unseen ones are. If `fit` saw "
                "them, no guarantee holds and new rows will look novel: calibrate on other rows."
            )
        return dataclasses.replace(self, _calibration=result)

    def threshold(self, max_error: float = 0.05, confidence: float = 0.9) -> float:
        """Accept the predictions whose `risk` is at most this, to err on at most `max_error`.

        The promise holds with probability `confidence` over the draw of the calibration rows. If
        they cannot vouch for any threshold, it is minus infinity, with a warning.
        """
        return uncertainty.threshold(self._calibration, self.task, max_error, confidence)

    def report(self, x: Any, y: Any, *, mask: Any = None, level: float = 0.95) -> "Report":
        """How good the uncertainty is on unseen rows, beside max softmax or a constant variance."""
        from cupid_jax.answers import report as reporting

        checks.level(level)
        rows = Source(
            self.parts, self.task, (x, checks.array("y", y), mask), columns=self._columns
        ).whole
        result = self.predict(rows.x, mask=rows.mask)
        return reporting.report(result, rows, level)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything but the model to the folder `path`. An older save there is replaced."""
        from cupid_jax.storage import fits as saving

        saving.save(self, path)

    def export(self, path: str | os.PathLike[str], *examples: Any) -> None:
        """Write the model, plug-in, bank and calibration to the folder `path`, for `load_exported`.

        Args:
            path: An older export there is replaced.
            examples: A batch of each image size or length to serve. By default, that of `fit`.
        """
        from cupid_jax.storage import exports as exporting

        exporting.export(self, path, *examples)

    def __repr__(self) -> str:
        return (
            f"Fitted(task={self.task!r}, at={self.parts.at!r}, "
            f"calibrated={self._calibration is not None})"
        )

    def _run(self, batch: tuple[Any, Any]) -> Measures:
        encoded = encoding.run(self.params.layout, self._pooling, self.parts, *batch)
        return _measure(self.params, self._bank, self.parts, encoded, batch[1])

    def _uncertainty(self, measures: Measures) -> Uncertainty:
        output, *scores, doubt = measures
        logits = output if self.params.layout.classification else None
        return Uncertainty(*scores, logits, doubt, self._calibration)  # type: ignore[call-arg]


@jax.jit
def _measure(params: Params, bank: Bank, parts: Split, encoded: Encoded, mask: Any) -> Measures:
    scores = model.apply(params, parts, model.Frozen(encoded.features, encoded.output), mask)
    one_class = params.layout.classification and encoded.output.ndim == 2
    predicted = encoded.output.argmax(axis=-1) if one_class else None
    return Measures(encoded.output, *scores, *novelty.score(bank, encoded.views, predicted))
