"""`fit` and `from_params`: from a split model and its data to a trained plug-in and a bank."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax
from flax.errors import FlaxError

from cupid_jax import outputs
from cupid_jax.fitted import Fitted
from cupid_jax.novelty import building, opinions
from cupid_jax.novelty.bank import Bank
from cupid_jax.plugins.adapter import Plugin
from cupid_jax.pure import model, presets, step
from cupid_jax.pure.model import Params
from cupid_jax.pure.presets import Preset, Settings
from cupid_jax.pure.step import ExtraLoss, Options
from cupid_jax.rows.activations import Encoder
from cupid_jax.rows.checks import Shapes, check_parts
from cupid_jax.splitting import Split
from cupid_jax.storage import fingerprint
from cupid_jax.training import loop, windows
from cupid_jax.training.batches import Budget, Feed
from cupid_jax.training.data import Data
from cupid_jax.training.resuming import Call
from cupid_jax.training.schedule import History, Schedule
from uq_jax import checks
from uq_jax.hardware.devices import Devices, on_its_own_mesh
from uq_jax.hardware.threads import one_blas_thread
from uq_jax.rows import batches
from uq_jax.rows.seen import Seen
from uq_jax.storage.resuming import Checkpoint


@on_its_own_mesh
def fit(
    parts: Split,
    x: Any,
    y: Any = None,
    *,
    task: str,
    key: jax.Array | int | None = None,
    validation: Any = None,
    groups: Any = None,
    mask: Any = None,
    batch_size: int | None = None,
    max_steps: int | None = None,
    progress: bool = True,
    plugin: Plugin | None = None,
    optimizer: optax.GradientTransformation | None = None,
    extra_loss: ExtraLoss | None = None,
    preset: str | None = None,
    dtype: Any = None,
    terms: Mapping[str, ExtraLoss] | None = None,
    lambda_1: float | None = None,
    lambda_2: float | None = None,
    bank_size: int = building.SIZE,
    cache_bytes: int = 2**30,
    mesh: jax.sharding.Mesh | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    checkpoint_every: int = 200,
) -> Fitted:
    """Train a plug-in between the halves of a frozen model.

    Args:
        parts: From `split`.
        x: Inputs, as an array or a pytree of arrays; or, without `y`, anything that yields
            `(x, y)` or `(x, y, mask)` batches each time it is iterated.
        y: A class number for each set of classes; or, in the output's shape, 0 or 1 for each
            label, or targets.
        task: "classification", "multilabel" or "regression". Whether a classifier gives logits or
            probabilities is found from the model.
        key: A random key or a seed. The same one gives the same fit.
        validation: `(x, y)`, `(x, y, mask)` or batches: rows that decide when to stop. By default
            15% of the rows, and at most 2,048, are held back for that.
        groups: (N,) rows with the same label are held back together.
        mask: True for what counts: rows (N,), positions of `y`, or tokens (N, T).
        batch_size: Rows in a training step. By default it follows the activation's size.
        max_steps: The steps to take unless the held-out losses stall, in place of the preset's.
        progress: Whether to show progress bars, on a terminal or in a notebook.
        plugin, optimizer, extra_loss, preset, dtype, terms, lambda_1, lambda_2: As for `init`.
        bank_size: The most averages of training rows kept for `novelty` and `risk`; 0 keeps none.
        cache_bytes: Host memory for activations. If they need more, `fit` warns, and runs the
            backbone on new random samples of that size as training goes on.
        mesh: Devices among which each batch is divided. If it spans processes, each makes this
            call with its own share of the rows, and all get the same fit.
        checkpoint: A folder for the state of training. The same call resumes from it.
        checkpoint_every: Steps between two checkpoints.
    """
    check_parts(parts)
    options = Options(task, plugin, optimizer, extra_loss, preset, dtype, terms)
    lambdas = step.lambdas(lambda_1=lambda_1, lambda_2=lambda_2)
    budget = Budget(building.check_size(bank_size), checks.positive_int("cache_bytes", cache_bytes))
    key, devices = checks.key(key), Devices.of(mesh)
    folder = Checkpoint(checkpoint, checkpoint_every, "cupid", devices)

    data = Data.read(parts, outputs.of(task, parts), (x, y, mask), validation, groups)
    settings = _settings(presets.of(preset), data.source.shapes, batch_size, max_steps)
    settings = dataclasses.replace(settings, **lambdas)
    call = Call(key, data, options, settings, budget)
    call.check_processes(devices)

    rng, encoder = batches.generator(key), Encoder(parts, data.pooling, devices.local, progress)
    feed = Feed(encoder, data, budget, settings.batch_size, devices, rng)
    schedule = Schedule(presets.of(preset), settings, feed.rows, annealed=optimizer is None)

    def train() -> tuple[Params, History]:
        state = loop.start(key, parts, feed, options, settings)
        saved = call.resume(folder, parts, state)
        return loop.train(state, parts, feed, schedule, folder, saved, progress)

    return _assembled(parts, train, data, feed, budget, rng, max_steps)


@on_its_own_mesh
def from_params(
    params: Params,
    parts: Split,
    x: Any,
    y: Any = None,
    *,
    key: jax.Array | int | None = None,
    validation: Any = None,
    groups: Any = None,
    mask: Any = None,
    progress: bool = True,
    bank_size: int = building.SIZE,
    cache_bytes: int = 2**30,
) -> Fitted:
    """A fit around a plug-in that you trained with `train_step`, to calibrate, save or export.

    It takes no step: it builds the bank from the rows, and its `history` is empty.

    Args:
        params: One run's `state.params`.
        parts: The frozen model that they were trained on.
        x, y: The rows that they were trained on, which `calibrate` then knows to leave out.
        key, validation, groups, mask, progress, bank_size, cache_bytes: As for `fit`.
    """
    check_parts(parts)
    _check_one_run(params)
    budget = Budget(building.check_size(bank_size), checks.positive_int("cache_bytes", cache_bytes))
    rng, devices = batches.generator(checks.key(key)), Devices.of(None)
    kind = outputs.of(params.layout.kind.task, parts)
    data = Data.read(parts, kind, (x, y, mask), validation, groups)
    _check_same_cut(params, parts, data)
    settings = _settings(presets.of(params.preset), data.source.shapes, None, None)
    encoder = Encoder(parts, data.pooling, devices.local, progress)
    feed = Feed(encoder, data, budget, settings.batch_size, devices, rng)
    return _assembled(parts, lambda: (params, History.empty()), data, feed, budget, rng)


def _assembled(
    parts: Split,
    train: Callable[[], tuple[Params, History]],
    data: Data,
    feed: Feed,
    budget: Budget,
    rng: np.random.Generator,
    max_steps: int | None = None,
) -> Fitted:
    """The plug-in that `train` returns, with all else that a fit keeps of the rows."""
    rows, lessons, seed = feed.bank_rows(), feed.lessons(), int(rng.integers(2**63))

    def build() -> Bank:
        bank = building.build(*rows, data.pooling.channels(), budget.bank_size)
        if lessons is None:
            return bank
        (classes,) = data.source.shapes.classes
        taught = opinions.taught(bank.spaces, *lessons, classes, max_steps or opinions.STEPS, seed)
        return bank._replace(opinions=taught)

    # The bank is built on one core while JAX compiles the plug-in on another.
    with one_blas_thread(), ThreadPoolExecutor(1) as pool:
        built = pool.submit(build)
        params, history = train()

    return Fitted(
        parts,
        # A fit must not hold on to a user's loss, which may be large or impossible to pickle.
        params.replace(_extra_loss=None, _terms=None),
        history,
        _bank=jax.device_put(built.result()),
        _probe=feed.devices.first(fingerprint.probe(data.source.leading, rng)),
        _calibration=None,
        _pooling=data.pooling,
        _columns=data.source.columns,
        _seen=Seen(feed.devices.join(data.source.hashes)),
    )


def _check_one_run(params: Any) -> None:
    if not isinstance(params, Params):
        raise TypeError(f"params must be a state's `params`, not {type(params).__name__}.")
    if runs := np.shape(params.scales.floor):
        raise ValueError(
            f"params holds {np.prod(runs)} runs, as `vmap` stacks them. Take one with "
            "jax.tree.map(lambda leaf: leaf[0], params)."
        )
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(params.weights)):
        raise ValueError(
            "params holds NaN or infinity: training diverged. Lower the learning rate."
        )


def _check_same_cut(params: Params, parts: Split, data: Data) -> None:
    refusal = ValueError(
        f"params was trained on another model, or at another cut than {parts.at!r}. Pass the "
        "`parts` that `init` was given."
    )
    shapes = data.source.shapes
    channels = np.shape(params.scales.centre)[-1:]  # The paper's preset measures none.
    if shapes.layout != params.layout or channels not in ((), shapes.activation[-1:]):
        raise refusal
    try:
        jax.eval_shape(model.apply, params, parts, data.source.first.x, data.source.first.mask)
    except (TypeError, ValueError, FlaxError) as cause:
        raise refusal from cause


def _settings(
    preset: Preset, shapes: Shapes, batch_size: int | None, max_steps: int | None
) -> Settings:
    given = {"batch_size": batch_size, "max_steps": max_steps}
    changes = {name: checks.positive_int(name, v) for name, v in given.items() if v is not None}
    if max_steps is not None:
        changes["min_steps"] = changes["max_steps"]
    settings = preset.settings(shapes.layout, shapes.activation)
    if batch_size is None and shapes.deferred:
        changes["batch_size"] = min(settings.batch_size, windows.batch_size(shapes))
    return dataclasses.replace(settings, **changes)
