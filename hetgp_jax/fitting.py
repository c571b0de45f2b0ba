"""`fit`: samples, scales, trains one HetGP for each output, and says when it has doubts."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from hetgp_jax.answers import doubts
from hetgp_jax.fitted import FittedGP
from hetgp_jax.pure import presets
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows import familiarity, sampling, sources
from hetgp_jax.rows.novelty import Novelty
from hetgp_jax.rows.precision import Precision
from hetgp_jax.rows.sampling import Sample
from hetgp_jax.rows.sources import Rows
from hetgp_jax.settings import Settings
from hetgp_jax.storage.notes import Notes
from hetgp_jax.supports.support import Support
from hetgp_jax.tracking.history import History
from hetgp_jax.training import correction, finishing
from hetgp_jax.training.loop import Model, Training
from uq_jax import checks
from uq_jax.frames.encoding import is_table
from uq_jax.hardware.devices import Devices, on_its_own_mesh
from uq_jax.hardware.threads import one_blas_thread
from uq_jax.rows import batches, seen
from uq_jax.storage.resuming import Checkpoint

_CHECKED_ROWS = 8192  # Enough to see whether the correction overshoots.


@on_its_own_mesh
def fit(
    x: Any,
    y: Any = None,
    prediction: Any = None,
    *,
    time: Any = None,
    support: Any = None,
    weights: Any = None,
    groups: Any = None,
    key: jax.Array | int | None = None,
    validation: Any = None,
    batch_size: int | None = None,
    max_steps: int | None = None,
    progress: bool = True,
    preset: str | Preset | None = None,
    cache_bytes: int = 2**30,
    mesh: jax.sharding.Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 100,
) -> FittedGP:
    """Model the residuals `y - prediction` of a black box.

    Args:
        x: (N, C) or (N,) inputs, in any units; or a pandas, Polars or Arrow table, which may also
            hold text, dates and empty cells; or, alone, anything that yields `(x, y, prediction)`
            batches of numbers each time it is iterated. Weights, and then groups, may follow in
            each batch.
        y: (N,) or (N, D) targets. Each output gets a model of its own, and may be NaN in rows
            where another is not.
        prediction: The black box's output at `x`, in the shape of `y`. Use rows that it was not
            trained on: on its own rows its errors are too small.
        time: For a series, each row's date or number. Rows of several series share their times.
            The latest rows are then held back, to learn how the errors drift, and the fit can
            `update`.
        support: The values that targets can take: "count", `(low, high)` with None for an open end,
            a `Support`, or a list with one of these for each output. By default it is found from
            `y`. `(None, None)` says that there are no limits.
        weights: (N,) how much each row counts beside the others. One of weight 0 does not count.
        groups: (N,) labels of rows that belong together, such as one patient's, if new rows will
            be of other groups. As far as a group's rows are alike, they count as one.
        key: A random key or a seed. The same one gives the same fit.
        validation: `(x, y, prediction)` or such batches, for other rows that the black box has not
            seen. They are not trained on. If the intervals cover too few of them, `fit` warns.
        batch_size, max_steps: In place of the preset's. `max_steps` does not count the 80 to 100
            steps that warm up and wind down.
        progress: Whether to show a progress bar, on a terminal or in a notebook.
        preset: None for the defaults, "paper", or a `Preset`.
        cache_bytes: The most host memory for the sample of rows that is trained on.
        mesh: Each batch is divided among its devices. If they belong to several processes, each
            passes its own share of the rows, and all get the same fit.
        checkpoint: A folder for the state of training. The same call resumes from it.
        checkpoint_every: Steps between checkpoints, rounded up to a multiple of 20.
    """
    devices = Devices.of(mesh)
    settings = Settings(
        preset=presets.choose(preset, batch_size=batch_size, max_steps=max_steps),
        seed=int(batches.generator(checks.key(key)).integers(2**63)),
        cache_bytes=checks.positive_int("cache_bytes", cache_bytes),
        devices=devices,
        checkpoint=Checkpoint(checkpoint, checkpoint_every, "hetgp", devices),
        progress=progress,
    )
    encoding = None
    # Several processes would each find other levels in their share of a table.
    if is_table(x) and y is not None and devices.processes == 1:
        from hetgp_jax.rows import tables  # It loads pandas.

        x, encoding = tables.chosen(x, weights, time, progress)
    given = sources.TrainingSource((x, y, prediction, weights, groups), support, encoding=encoding)
    history = None if time is None else History.of(given, time, devices)
    source = given if history is None else history.earlier(settings.preset.find_support)
    sample = sampling.draw(source, settings)
    settings = settings.sized(len(sample.rows.x), sample.layout.columns, sample.rows.y.shape[1])
    if validation is not None:
        validation = sources.validation_source(validation, sample.layout)
    doubts.warn_if_exact(sample.rows.y, sample.rows.prediction)
    if progress and devices.process == 0:
        _tell_of_found_supports(given.supports, sample.supports)

    training = Training(sample, settings, source)
    checked = np.unique(np.concatenate([each.order[:_CHECKED_ROWS] for each in training.outputs]))
    some_rows = batches.take(sample.rows, checked)
    # In this order: both import SciPy's BLAS, and two threads that do so at once can deadlock.
    with one_blas_thread(), _compiling_the_rest(training, sample):
        fitted = _fitted(training.run(), training, sample)
    hashes = seen.hashes((sample.rows.x, sample.rows.y))
    if history is not None:
        hashes = np.concatenate([hashes, history.held_back_hashes()])
    familiar = familiarity.ranges(training.outputs, fitted._scaling, sample.layout)
    fitted = dataclasses.replace(fitted, _familiar=familiar, _seen=seen.Seen(hashes))
    fitted = dataclasses.replace(fitted, _novelty=Novelty.of(training.outputs, sample.layout))

    if settings.preset.learned_noise_shape:
        fitted = _without_overshoot(fitted, some_rows, sample.weights[checked], devices)
    if history is not None:
        tracker = history.tracker(fitted._answer, fitted._scaling)
        fitted = dataclasses.replace(fitted, _tracker=tracker)
    if validation is not None:
        missed = [doubts.missed(fitted._answer(x, p), y) for x, y, p in validation]
        doubts.warn_if_narrow(np.concatenate(missed), "validation")
    return fitted


def _tell_of_found_supports(given: tuple[Support | None, ...], used: tuple[Support, ...]) -> None:
    found = [
        f"{support} in output {output}" if len(used) > 1 else str(support)
        for output, support in enumerate(used)
        if given[output] is None and support != Support()
    ]
    if found:
        print(
            f"HetGP takes y for {'; '.join(found)}. If that is wrong, pass support=(low, high), "
            "with None for an open end.",
            file=sys.stderr,
        )


def _fitted(model: Model, training: Training, sample: Sample) -> FittedGP:
    layout = sample.layout
    return FittedGP(
        params=model.params,
        _fading=model.fading,
        _scaling=model.scaling,
        _link=model.link,
        _correction_share=np.ones_like(training.scaling.unit),
        _calibration=None,
        _tracker=None,
        _familiar=None,
        _novelty=None,
        _reference=None,
        preset=training.settings.preset,
        output_shape=layout.output_shape,
        column_names=layout.names,
        _output_names=layout.output_names,
        _supports=sample.supports,
        _encoding=layout.encoding,
        _notes=Notes(),
        _precision=Precision.of(model.scaling),
    )


@contextlib.contextmanager
def _compiling_the_rest(training: Training, sample: Sample) -> Iterator[None]:
    """While one core compiles the training step, another compiles all that follows training."""
    untrained, params = (
        _fitted(training.as_it_stands(), training, sample),
        training.runs[0].state.params,
    )

    @jax.enable_x64(jax.enable_x64.value)  # A new thread would not inherit that from a `with`.
    def warm_up() -> None:
        finishing.warm_up(params, training.outputs[0])
        untrained._answer(sample.rows.x[:1], sample.rows.prediction[:1])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(warm_up)
        yield


def _without_overshoot(
    fitted: FittedGP, rows: Rows, weights: np.ndarray, devices: Devices
) -> FittedGP:
    corrected = fitted._answer(rows.x, rows.prediction).prediction.reshape(rows.y.shape)
    share = correction.share(rows.y, rows.prediction, corrected, weights, fitted._scaling.unit)
    return dataclasses.replace(fitted, _correction_share=devices.first(share))
