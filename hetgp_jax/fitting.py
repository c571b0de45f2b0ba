"""`fit`: samples, scales, trains one HetGP for each output, and says when it has doubts."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from hetgp_jax.answers import correction, doubts
from hetgp_jax.fitted import FittedGP
from hetgp_jax.pure import presets
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows import sampling, sources
from hetgp_jax.rows.precision import Precision
from hetgp_jax.rows.sampling import Sample
from hetgp_jax.rows.sources import Rows
from hetgp_jax.settings import Settings
from hetgp_jax.tracking.history import History
from hetgp_jax.training.loop import Model, Training
from uq_jax import checks
from uq_jax.hardware.devices import Devices, on_its_own_mesh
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
        x: (N, C) or (N,) inputs, in any units; or, alone, anything that yields
            `(x, y, prediction)` batches each time it is iterated.
        y: (N,) or (N, D) targets. Each output gets a model of its own.
        prediction: The black box's output at `x`, in the shape of `y`. Use rows that it was not
            trained on: on its own rows its errors are too small.
        time: For a series, each row's date or number. Rows of several series share their times.
            The latest rows are then held back, to learn how the errors drift, and the fit can
            `update`.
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
    source = sources.Source(x, y, prediction)
    history = None if time is None else History.of(source, time, devices)
    source = source if history is None else history.earlier()
    sample = sampling.draw(source, settings)
    settings = settings.sized(len(sample.rows.x), sample.layout.columns, sample.rows.y.shape[1])
    if validation is not None:
        validation = sources.validation_source(validation, sample.layout)
    doubts.warn_if_exact(sample.rows.y, sample.rows.prediction)

    training = Training(sample, settings, source)
    some_rows = batches.take(sample.rows, training.scaled.orders[0, :_CHECKED_ROWS])
    with _compiling_predict(_fitted(training.as_it_stands(), training, sample), some_rows):
        fitted = _fitted(training.run(), training, sample)
    hashes = seen.hashes((sample.rows.x, sample.rows.y))
    if history is not None:
        hashes = np.concatenate([hashes, history.held_back_hashes()])
    fitted = dataclasses.replace(fitted, _seen=seen.Seen(hashes))

    if settings.preset.learned_noise_shape:
        fitted = _without_overshoot(fitted, some_rows, devices)
    if history is not None:
        tracker = history.tracker(fitted.predict, fitted._scaling)
        fitted = dataclasses.replace(fitted, _tracker=tracker)
    if validation is not None:
        missed = [doubts.missed(fitted.predict(x, p), y) for x, y, p in validation]
        doubts.warn_if_narrow(np.concatenate(missed), "validation")
    return fitted


def _fitted(model: Model, training: Training, sample: Sample) -> FittedGP:
    layout = sample.layout
    return FittedGP(
        params=model.params,
        _fading=model.fading,
        _scaling=training.scaling,
        _correction_share=np.ones_like(training.scaling.unit),
        _calibration=None,
        _tracker=None,
        preset=training.settings.preset,
        output_shape=layout.output_shape,
        column_names=layout.names,
        _output_names=layout.output_names,
        _precision=Precision.of(training.scaling),
    )


@contextlib.contextmanager
def _compiling_predict(untrained: FittedGP, rows: Rows) -> Iterator[None]:
    """One core compiles `predict` while another compiles the training step."""

    @jax.enable_x64(jax.enable_x64.value)  # A new thread would not inherit that from a `with`.
    def predict() -> None:
        untrained.predict(rows.x[:1], rows.prediction[:1])

    with ThreadPoolExecutor(1) as pool:
        pool.submit(predict)
        yield


def _without_overshoot(fitted: FittedGP, rows: Rows, devices: Devices) -> FittedGP:
    corrected = fitted.predict(rows.x, rows.prediction).prediction.reshape(rows.y.shape)
    share = correction.share(rows.y, rows.prediction, corrected, fitted._scaling.unit)
    return dataclasses.replace(fitted, _correction_share=devices.first(share))
