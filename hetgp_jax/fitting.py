"""`fit`: samples, scales, trains one HetGP for each output, and says when it has doubts."""

import dataclasses
import functools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from hetgp_jax.answers import doubts
from hetgp_jax.fitted import FittedGP
from hetgp_jax.pure import presets
from hetgp_jax.pure.model import Params
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows import sampling
from hetgp_jax.rows import sources as inputs
from hetgp_jax.rows.scaled import Scaled
from hetgp_jax.rows.scaling import Scaling
from hetgp_jax.training import loop
from uq_jax import checks
from uq_jax.hardware.devices import Devices, on_its_own_mesh
from uq_jax.rows import batches
from uq_jax.storage import folders
from uq_jax.storage.resuming import Checkpoint


@on_its_own_mesh
def fit(
    x: Any,
    y: Any = None,
    prediction: Any = None,
    *,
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
    preset = presets.choose(preset, batch_size=batch_size, max_steps=max_steps)
    seed = int(batches.generator(checks.key(key)).integers(2**63))
    cache_bytes, devices = checks.positive_int("cache_bytes", cache_bytes), Devices.of(mesh)
    folder = Checkpoint(checkpoint, checkpoint_every, "hetgp", devices)
    source = inputs.Source(x, y, prediction)
    sample = sampling.draw(source, seed, preset, cache_bytes, devices)
    layout, rows = source.layout, sample.rows
    preset = presets.sized(preset, len(rows.x), layout.columns, outputs=rows.y.shape[1])
    if validation is not None:
        validation = inputs.validation_source(validation, layout)
    doubts.warn_if_exact(rows)

    call = sample.total, len(rows.x), seed, repr((preset, layout))
    saved = folder.open(call, sample.digest, lambda: sampling.varies(source))
    scaling = Scaling.of(*rows, preset)
    if saved:  # A loader that shuffles may have given another sample this time.
        scaling = folders.fill(scaling, saved, "scaling")
    scaled = Scaled.of(rows, scaling, seed)
    bar = tqdm(desc="HetGP", unit=" steps", leave=False, disable=None if progress else True)
    plan = loop.Plan.of(preset, len(rows.x))
    runs = [loop.begin(points, preset, plan) for points in scaled.inducing_points(preset)]
    runs = folders.fill(runs, saved, "runs") if saved else runs
    fitted = FittedGP(_stacked(runs), scaling, np.ones(len(runs)), None, preset, *layout[1:])
    some = batches.take(rows, scaled.orders[0, :8192])
    with bar, _one_blas_thread(), ThreadPoolExecutor(1) as pool:
        # One core compiles `predict` while another compiles the step.
        pool.submit(fitted.predict, some.x[:512], some.prediction[:512])
        for before, now in _train(runs, scaled, plan, preset.batch_size, seed, devices):
            if folder.due(before, now):
                folder.save({"scaling": scaling, "runs": runs})
            bar.update(now - before)
    fitted = dataclasses.replace(fitted, params=_stacked(runs))
    if preset.learned_noise_shape:
        share = devices.first(doubts.correction_share(fitted, some))
        fitted = dataclasses.replace(fitted, _correction_share=share)
    if validation is not None:
        doubts.warn_if_narrow(fitted, validation)
    return fitted


def _train(
    runs: list[loop.Progress],
    scaled: Scaled,
    plan: loop.Plan,
    batch_size: int,
    seed: int,
    devices: Devices,
) -> Iterator[tuple[int, int]]:
    """Advance each output's run in place, giving the steps of all before and after each round."""
    rows, steps = len(scaled.x), sum(int(run.steps) for run in runs)
    for output, run in enumerate(runs):
        rows_at = functools.partial(scaled.rows_at, output)
        batch = loop.batcher(rows_at, rows, batch_size, seed, devices)
        for progress in loop.rounds(run, plan, batch, rows, devices):
            runs[output], steps = progress, steps + loop.ROUND
            yield steps - loop.ROUND, steps


def _stacked(runs: list[loop.Progress]) -> Params:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *(run.state.params for run in runs))


def _one_blas_thread() -> AbstractContextManager[Any]:
    """A CPU's Cholesky factors come from SciPy's BLAS, whose idle threads spin against XLA's."""
    return _thread_pools().limit(limits=1, user_api="blas")


@functools.cache
def _thread_pools() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Only a library that is loaded can be found.

    return ThreadpoolController()
