"""What `fit` returns."""

from __future__ import annotations

import dataclasses
import os
from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax import explaining, monitoring
from hetgp_jax.answers import calibration, doubts, fading, linked, sharing
from hetgp_jax.answers.fading import Fading
from hetgp_jax.answers.latent import Latent
from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.pure import answering, model
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows import familiarity, novelty
from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.novelty import Novelty
from hetgp_jax.rows.precision import Precision
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.rows.sources import Source, TrainingSource
from hetgp_jax.storage import fits
from hetgp_jax.storage.notes import Notes
from hetgp_jax.supports.link import Link
from hetgp_jax.supports.support import Support, allowing
from hetgp_jax.tracking.asked import Asked
from hetgp_jax.tracking.tracker import Tracker
from uq_jax import checks, conformal
from uq_jax.carrying import carried
from uq_jax.frames.encoding import Encoding
from uq_jax.monitoring import reference
from uq_jax.monitoring.reference import Reference
from uq_jax.rows import alignment, batches, seen
from uq_jax.storage.formats import Contents
from uq_jax.table import Table
from uq_jax.warning import warn

if TYPE_CHECKING:
    from uq_jax.report import Report

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FittedGP:
    """A fitted HetGP: an immutable pytree.

    Attributes:
        params: The pure layer's parameters, in scaled units, with a first axis over the D outputs.
        preset: The choices it was fitted with.
        output_shape: `y.shape[1:]`.
        column_names: Of `x`, if it was a data frame.
    """

    params: model.Params
    _fading: Fading
    _scaling: Scaling
    _link: Link | None
    _correction_share: Any  # (D,) how much of the residual mean is added to the prediction.
    _calibration: conformal.Scores | None
    _tracker: Tracker | None
    _familiar: Any  # The range of each cell and prediction, as in `familiarity`.
    _novelty: Novelty | None
    _reference: Reference | None  # What `calibrate` keeps for `monitor`.
    preset: Preset = dataclasses.field(metadata=_STATIC)
    output_shape: tuple[int, ...] = dataclasses.field(metadata=_STATIC)
    column_names: tuple[str, ...] = dataclasses.field(metadata=_STATIC)
    _output_names: tuple[str, ...] = dataclasses.field(metadata=_STATIC)
    _supports: tuple[Support, ...] = dataclasses.field(metadata=_STATIC)
    _encoding: Encoding | None = dataclasses.field(metadata=_STATIC)
    _notes: Notes = dataclasses.field(metadata=_STATIC)
    _precision: Precision = dataclasses.field(metadata=_STATIC)
    _seen: seen.Seen = dataclasses.field(default_factory=seen.Seen, metadata=_STATIC)

    @property
    def support(self) -> Support | tuple[Support, ...]:
        """The values that the target can take, as given or found; for (N, D) targets, a tuple."""
        return self._supports if self.output_shape else self._supports[0]

    @property
    def columns(self) -> Table:
        """How each column of `x` is used, to print."""
        return self._layout.table.summary()

    def predict(self, x: Any, prediction: Any, *, batch_size: int | None = None) -> Uncertainty:
        """The predictive distribution at `x`, where the black box gave `prediction`.

        `x` is (N, C), or a table, whose columns are found by name. The input is checked, and the
        arrays are NumPy's. Any number of rows is taken. On an accelerator they go 256 at a time,
        and a larger `batch_size` can be quicker.
        """
        labels = alignment.check(x=x, prediction=prediction)
        size = 0 if batch_size is None else checks.positive_int("batch_size", batch_size)
        cells, prediction = self._layout.read(x, prediction, warning=True)
        return alignment.remembering(labels, self._predicted(cells, prediction, size))

    def apply(self, x: Any, prediction: Any) -> Uncertainty:
        """`predict` for use under `jit`, `grad` and `vmap`. Only shapes are checked.

        A fit whose values need more than JAX's 32 bits, as time stamps can, is refused.
        """
        layout, x = self._layout, jnp.asarray(x)
        cells, prediction = layout.shaped(x, jnp.asarray(prediction), jnp)
        self._precision.check(x)
        x = layout.inputs(cells, jnp)
        scaled = self._scaling.inputs(x, prediction, jnp)
        found = answering.residuals(self._answerer, *scaled)
        u = self._tracked(self._in_target_units(scaled, *found, prediction, jnp), x, prediction)
        return familiarity.marked(u, self._familiar, layout, cells, prediction, jnp)

    def update(self, x: Any, y: Any = None, prediction: Any = None) -> Self:
        """A copy that has learned from the next rows of a series, given oldest first.

        Its `predict` answers for the rows that follow these: it has followed the drift in the bias
        and the noise, and keeps its long-run coverage. The fit must have been given `time=`. Pass
        each row once, and together all those that were predicted together. As in `fit`, `x` alone
        can be batches.
        """
        if (tracker := self._tracker) is None:
            raise ValueError(
                "update needs a fit that follows a series. Fit again with time=, which may be "
                "np.arange(len(y)) if the rows are in order."
            )
        plain = dataclasses.replace(self, _calibration=None, _reference=None, _tracker=None)
        firm = [s if given else None for s, given in zip(self._supports, tracker.firm, strict=True)]
        for rows in TrainingSource((x, y, prediction, None, None), firm, self._layout):
            plain = plain._allowing(rows.y)
            asked = Asked.of(rows.x, rows.prediction, plain._answer(rows.x, rows.prediction))
            tracker = tracker.updated(asked, rows.y, self._scaling)
        if self._calibration is not None:
            warn("update drops the scores of calibrate: from now on it keeps the coverage itself.")
        notes = self._notes._replace(latest=None)  # These rows came with no times.
        return dataclasses.replace(plain, _tracker=tracker, _notes=notes)

    def calibrate(
        self, x: Any, y: Any = None, prediction: Any = None, *, strata: Any = None
    ) -> Self:
        """A copy whose intervals are conformal, from rows that neither it nor the black box saw.

        They then cover at least their level, on average over rows like these, whatever the quality
        of the fit. With (N,) labels `strata` they can do so within each label. As in `fit`, `x`
        alone can be batches. Rows that were given to `fit` are left out, with a warning.
        """
        source = Source(x, y, prediction, self._layout)
        source.reader.check_aligned(strata=strata)
        if source.reader.streamed and strata is not None:
            raise TypeError("strata needs arrays x and y: a loader may change their order.")
        plain, found = dataclasses.replace(self, _calibration=None), []
        sample = reference.Sample()
        for x, y, prediction in source:
            u = plain._answer(x, prediction)
            sample.add(monitoring.read_from(self, x, prediction, u), monitoring.outcomes(u, y))
            doubts.warn_if_impossible(self._supports, y)
            scores = u._nonconformity(y.reshape(u.prediction.shape))
            found.append((scores, doubts.missed(u, y), seen.hashes((x, y))))
        scores, missed, hashes = batches.join(found)
        if strata is not None:
            strata = conformal.labels("strata", strata, len(scores))
        fresh = self._seen.fresh(hashes)
        scores, missed, strata = batches.take((scores, missed, strata), fresh)
        doubts.warn_if_narrow(missed, "calibration")
        usual = sample.reference(fresh, rescale=True)
        return dataclasses.replace(
            self, _calibration=calibration.of(scores, strata), _reference=usual
        )

    def novelty(self, x: Any, prediction: Any) -> np.ndarray:
        """(N,) how unlike the fitted rows each is, in deviations: about 0 for a typical one.

        It reads all columns together, so it also finds usual cells that do not go with each other.
        """
        alignment.check(x=x, prediction=prediction)
        layout = self._layout
        return novelty.scores(self._novelty, self._scaling, layout, *layout.checked(x, prediction))

    def monitor(
        self, false_alarm: float | None = None, *, resume: str | os.PathLike[str] | None = None
    ) -> monitoring.Monitor:
        """Watches new rows for a change, and estimates the squared error. Needs `calibrate`.

        Args:
            false_alarm: The most that the chance may be of an alarm, ever, on a stream of rows like
                those of `calibrate`. By default 0.05.
            resume: A file that `monitor.save` wrote, from which to go on.
        """
        if self._calibration is None:
            raise ValueError(
                "`monitor` needs rows that neither the black box nor the GP was fitted on. First "
                "call `gp = gp.calibrate(x_held_out, y_held_out, prediction_held_out)`."
            )
        return monitoring.Monitor._started(self, self._reference, false_alarm, resume)

    def report(
        self, x: Any, y: Any, prediction: Any, *, level: float = 0.95, by: Any = None
    ) -> Report:
        """Scores on held-out rows, beside the black box with their best constant variance.

        `by` is a label for each row, or the name of a column of `x`: each figure is then given for
        each. Without it, the columns are searched for segments that are covered too seldom.
        """
        from uq_jax import report  # It is slow to import, and few programs need it.

        alignment.check(x=x, y=y, prediction=prediction, by=by)
        self._layout.check_outputs(y=y)
        u = self.predict(x, prediction)
        y = checks.like("y", checks.numeric("y", y), u.prediction.shape)
        doubts.warn_if_impossible(self._supports, y.reshape(len(y), -1))
        ours = report.Forecast(u.prediction, u.variance, u.interval(level), u.log_prob(y), level)
        constant = report.gaussian(y, np.asarray(prediction).reshape(y.shape), level=level)
        found = report.regression(y, {"HetGP": ours, "constant variance": constant}, by=by, x=x)
        if self._calibration is None:  # Misses in one segment are no sign of a memorised fit.
            doubts.warn_if_narrow(doubts.missed(u, y)[found._outside_segments(len(y))], "reported")
        return found

    def explain(self, x: Any, prediction: Any) -> explaining.Explanation:
        """Which columns drive the correction, and which the noise, among these rows."""
        alignment.check(x=x, prediction=prediction)
        rows = self._layout.checked(x, prediction)
        # A row with one cell from another is an odd one, but it must not fade.
        never = Fading.never(*np.shape(self._fading.rates))._replace(loudest=self._fading.loudest)
        plain = dataclasses.replace(self, _fading=never, _tracker=None)
        line = self._fading.line
        return explaining.explain(plain._answer, rows, self._scaling, line, self._layout)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit to the folder `path`. If that fails, an older save there stays whole."""
        fits.FORMAT.save(path, contents(self))

    def __repr__(self) -> str:
        return (
            f"FittedGP(columns={len(self._layout.table.names)}, "
            f"output_shape={self.output_shape}, "
            f"inducing_points={np.shape(self.params.mean.inducing)[-2]}, "
            f"support={'; '.join(map(str, self._supports))!r}, "
            f"calibrated={self._calibration is not None})"
        )

    @property
    def _layout(self) -> Layout:
        encoding = self._encoding and self._notes.with_blanks(self._encoding)
        names = self.column_names, self._output_names
        return Layout(len(self._scaling.x.centre), self.output_shape, *names, encoding)

    @property
    def _answerer(self) -> answering.Answerer:
        return answering.Answerer(self.params, self._fading, self._scaling.seen)

    def _predicted(self, cells: np.ndarray, prediction: np.ndarray, size: int = 0) -> Uncertainty:
        """`predict` for what `Layout.read` gave."""
        layout = self._layout
        u = self._answer(layout.inputs(cells), prediction, size)
        return familiarity.marked(u, self._familiar, layout, cells, prediction, np)

    def _answer(self, x: np.ndarray, prediction: np.ndarray, size: int = 0) -> Uncertainty:
        """For the GP's checked (N, C) inputs and (N, D) predictions, with no `unfamiliar`."""
        scaled = self._scaling.inputs(x, prediction)
        residual, oddness = answering.on_host(self._answerer, *scaled, size)
        result = self._in_target_units(scaled, residual, oddness, prediction, np)
        return self._tracked(result, x, prediction)

    def _tracked(self, u: Uncertainty, x: Any, prediction: Any) -> Uncertainty:
        if self._tracker is None:
            return u
        latent, bends = self._tracker.answer(Asked.of(x, prediction, u), self._scaling)
        moments = (
            linked.Moments(*latent[:3]) if u._link is None else linked.moments(latent, u._link)
        )
        return dataclasses.replace(
            u, prediction=moments.centre, **moments._asdict(), _latent=latent, _bends=bends
        )

    def _allowing(self, y: np.ndarray) -> Self:
        """A copy without those limits of its supports that the (N, D) targets have broken."""
        supports = tuple(map(allowing, self._supports, y.T))
        if self._link is None or supports == self._supports:
            return self
        before, after = ("; ".join(map(str, each)) for each in (self._supports, supports))
        warn(f"The targets were taken for {before}. Some are not, so from now on they are {after}.")
        low, high = np.array([support.ends for support in supports]).T
        half = np.array([support.whole / 2 for support in supports])
        link = self._link._replace(
            low=low,
            high=high,
            half=half,
            trusted=np.where(np.isinf([low, high]).T, [-np.inf, np.inf], self._link.trusted),
        )
        return dataclasses.replace(self, _supports=supports, _link=link)

    def _in_target_units(
        self, scaled: tuple[Any, Any], residual: Latent, oddness: Any, prediction: Any, xp: Any
    ) -> Uncertainty:
        """From the GPs' `scaled` inputs, and (N, D) what `answering` gave for them."""
        scaling, link = self._scaling, self._link
        correction = scaling.offset[None] + scaling.unit[None] * residual.centre
        anchor, checked = prediction, scaling.nearest_checked(prediction, xp)
        if link is not None:
            link = jax.tree.map(lambda a: xp.broadcast_to(a, (len(prediction), *a.shape)), link)
            anchor, checked = link.anchor(anchor, xp), link.anchor(checked, xp)
            correction += link.lean(prediction, xp)
        squared_unit = (scaling.inflation * scaling.unit**2)[None]
        uncorrected = (self._fading.variance * scaling.unit**2)[None]
        off_the_data = fading.added_variance(oddness, correction, uncorrected)
        off_the_data += fading.unchecked_variance(anchor - checked)
        latent = residual._replace(
            centre=anchor + (1 - oddness) * correction,
            aleatoric=squared_unit * residual.aleatoric,
            epistemic=squared_unit * residual.epistemic + off_the_data,
        )
        shares = [(part / latent.epistemic) ** 0.5 for part in (squared_unit, off_the_data)]
        share = self._correction_share[None]
        if link is None:
            moments = linked.Moments(*latent[:3])
        else:
            moments, share = linked.moments(latent, link), share * (1 - oddness)
            prediction = xp.clip(prediction, link.low, link.high)
        corrected = prediction + share * (moments.centre - prediction)

        latent, link, moments, corrected, shares = jax.tree.map(
            self._shaped, (latent, link, moments, corrected, shares)
        )
        shared: sharing.Shared
        if xp is np:
            shared = sharing.Deferred(carried(self.params.mean), *scaled, *shares)
        else:
            shared = sharing.Known(sharing.loadings(self.params.mean, *scaled, *shares))
        return Uncertainty(
            prediction=corrected,
            **moments._asdict(),
            _latent=latent,
            _shared=shared,
            _link=link,
            _calibration=None if self._calibration is None else carried(self._calibration),
        )

    def _shaped(self, array: Any) -> Any:
        """(N, D, ...) with the axes of `y` in place of the first two."""
        return array.reshape(len(array), *self.output_shape, *array.shape[2:])


def load(path: str | os.PathLike[str]) -> FittedGP:
    """The fit that `save`, the estimator or the command wrote to the folder `path`."""
    return restore(fits.FORMAT.load(path))


def contents(gp: FittedGP) -> Contents:
    """`gp` as it is saved."""
    saved = dataclasses.fields(gp)[: len(fits.Record._fields)]
    return fits.contents(fits.Record(*(getattr(gp, field.name) for field in saved)))


def restore(contents: Contents) -> FittedGP:
    """The inverse of `contents`."""
    record = fits.record(contents)
    return FittedGP(*record, _precision=Precision.of(record.scaling))
