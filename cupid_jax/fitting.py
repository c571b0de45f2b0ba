"""`fit`: from a split model and its data to a trained plug-in and a bank."""

import dataclasses
import numbers
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cupid_jax.fitted import Fitted
from cupid_jax.novelty import bank as novelty
from cupid_jax.novelty.views import Pooling, Vectors
from cupid_jax.plugins.adapter import Plugin
from cupid_jax.pure import presets
from cupid_jax.pure import scales as scaling
from cupid_jax.pure import step as training
from cupid_jax.pure.step import State
from cupid_jax.rows import checks as inputs
from cupid_jax.rows.activations import Encoder, Sample
from cupid_jax.rows.sources import Source, validation_source
from cupid_jax.splitting import Split
from cupid_jax.storage import fingerprint
from cupid_jax.training import loop
from cupid_jax.training.batches import Feed
from cupid_jax.training.schedule import Schedule
from uq_jax import checks
from uq_jax.hardware.compiling import once_jit
from uq_jax.hardware.devices import Devices, on_its_own_mesh
from uq_jax.rows import batches, digests
from uq_jax.storage.resuming import Checkpoint
from uq_jax.warning import warn

_quick_init = once_jit(training.init, static_argnames=("task", "optimizer", "dtype"))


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
    extra_loss: training.ExtraLoss | None = None,
    preset: str | None = None,
    dtype: Any = None,
    bank_size: int = novelty.BANK_SIZE,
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
        y: Class numbers, one for each set of logits; or targets of the output's shape.
        task: "classification" or "regression".
        key: A random key or a seed. The same one gives the same fit.
        validation: `(x, y)`, `(x, y, mask)` or batches: rows that decide when to stop. By default
            15% of the rows, and at most 2,048, are held back for that.
        groups: (N,) rows with the same label are held back together.
        mask: True for what counts: rows (N,), positions of `y`, or tokens (N, T).
        batch_size: Rows in a training step. By default it follows the activation's size.
        max_steps: The steps to take unless the held-out losses stall, in place of the preset's.
        progress: Whether to show progress bars, on a terminal or in a notebook.
        plugin, optimizer, extra_loss, preset, dtype: As for `init`.
        bank_size: The most training rows kept for `novelty` and `risk`; 0 keeps none.
        cache_bytes: Host memory for activations. If they need more, `fit` warns, and runs the
            backbone on new random samples of that size as training goes on.
        mesh: Devices among which each batch is divided. If it spans processes, each makes this
            call with its own share of the rows, and all get the same fit.
        checkpoint: A folder for the state of training. The same call resumes from it.
        checkpoint_every: Steps between two checkpoints.
    """
    inputs.check_parts(parts)
    training.check_options(task, preset, plugin, optimizer, extra_loss, dtype)
    _check_bank_size(bank_size)
    sizes = {"bank_size": bank_size, "cache_bytes": checks.positive_int("cache_bytes", cache_bytes)}
    key, devices = checks.key(key), Devices.of(mesh)
    folder = Checkpoint(checkpoint, checkpoint_every, "cupid", devices)
    source = Source(parts, task, (x, y, mask))
    settings = _settings(preset, source, batch_size, max_steps)
    other = validation_source(parts, task, validation, source.columns)
    groups = source.labels("groups", groups)
    call = (
        jax.random.key_data(key),
        str((task, preset, dtype, settings, cache_bytes, source.columns)),
    )
    if devices.processes > 1:
        devices.check_agreed(digests.of(call, bank_size))
        devices.check_own_rows(source.digest)
    pooling = Pooling.of(parts, source.shapes.layout, source.first.x, source.first.mask)
    if other is not None:
        pooling.check_mask(other.first.mask, other.shapes.activation, "validation=(x, y, mask)")
    _warn_if_channels_lead(parts, source.shapes.activation)

    rng, encoder = batches.generator(key), Encoder(parts, pooling, devices.local, progress)
    size = devices.share(settings.batch_size)
    feed = Feed(encoder, source, other, groups, devices, rng, batch_size=size, **sizes)
    if other is not None:
        _warn_if_memorised(feed.known.errors, feed.unseen.errors)
    settings = dataclasses.replace(settings, batch_size=min(settings.batch_size, feed.rows))
    schedule = Schedule(settings, feed.rows, paper=preset == "paper")
    rows = _bank_rows(feed, task, devices, with_held=other is None)
    # NumPy builds the bank on one core while JAX compiles on another.
    with ThreadPoolExecutor(1) as pool:
        bank = pool.submit(novelty.build, *rows, pooling.channels(), bank_size)
        options = {"plugin": plugin, "optimizer": optimizer, "extra_loss": extra_loss}
        state = _start(key, parts, feed, task=task, preset=preset, dtype=dtype, **options)
        saved = {}
        if checkpoint is not None:
            sources = [each for each in (source, other) if each]
            labels = None if groups is None else np.unique(groups, return_inverse=True)[1]
            saved = folder.open(
                (call, [s.count for s in sources], labels, _identity(parts, state, source.first)),
                digests.of([np.uint64(s.digest) for s in sources]),
                lambda: any(s.reader.varies for s in sources),
            )
        params, history = loop.train(
            state,
            parts,
            feed,
            schedule,
            devices,
            folder,
            saved,
            anneal=optimizer is None,
            progress=progress,
        )
    probe = devices.first(fingerprint.probe(source.leading, rng))
    return Fitted(
        parts, params, history, jax.device_put(bank.result()), probe, None, pooling, source.columns
    )


def _start(key: jax.Array, parts: Split, feed: Feed, **options: Any) -> State:
    sample, ours = feed.leading(), options["preset"] is None
    whole = ours and options["plugin"] is None and options["extra_loss"] is None
    state = (_quick_init if whole else training.init)(key, parts, *sample, **options)
    if any(
        jnp.issubdtype(jnp.result_type(a), jax.dtypes.prng_key)
        for a in jax.tree.leaves(state.opt_state)
    ):
        raise TypeError(
            "fit cannot train with an optimizer that holds a random key. Pass another, or use "
            "cupid.init and cupid.train_step."
        )
    if not ours or options["task"] == "classification":
        return state
    share = inputs.counted(sample.mask, sample.y.shape).mean()
    positions = sample.y[0].size if state.params.layout.per_position else 1
    floor = np.float32(scaling.floor(share * positions * feed.rows))
    params = state.params.replace(scales=state.params.scales._replace(floor=floor))
    return dataclasses.replace(state, params=params)


def _identity(parts: Split, state: State, first: inputs.Rows) -> Any:
    """What tells another model, plug-in, loss or optimizer from these: weights, and the program."""
    held = jax.tree.leaves((parts, state.extra_loss))
    frozen = [np.asarray(a) for a in held if jnp.issubdtype(jnp.result_type(a), jnp.number)]
    outline = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(np.shape(a), jnp.result_type(a)), (state, parts, *first)
    )
    return frozen, np.bytes_(training.train_step.lower(*outline).as_text().encode())


def _bank_rows(
    feed: Feed, task: str, devices: Devices, with_held: bool
) -> tuple[Vectors, Vectors, np.ndarray]:
    """The training and the held-out views of all processes, and the labels of the bank's rows."""
    known, unseen = (devices.join((s.views, _labels(s, task))) for s in (feed.known, feed.unseen))
    if devices.processes > 1:
        known = batches.take(known, np.random.default_rng(0).permutation(len(known[1])))
    # Validation rows stay out of the bank, since users may go on to calibrate on them.
    return known[0], unseen[0], np.r_[known[1], unseen[1]] if with_held else known[1]


def _check_bank_size(size: Any) -> None:
    if not isinstance(size, numbers.Integral) or not 0 <= int(size) <= novelty.MAX_BANK_SIZE:
        raise ValueError(
            f"bank_size must be a whole number from 0 to {novelty.MAX_BANK_SIZE:,}, not {size!r}."
        )


def _settings(
    preset: str | None, source: Source, batch_size: int | None, max_steps: int | None
) -> presets.Settings:
    given = {"batch_size": batch_size, "max_steps": max_steps}
    changes = {name: checks.positive_int(name, v) for name, v in given.items() if v is not None}
    if max_steps is not None:
        changes["min_steps"] = changes["max_steps"]
    settings = presets.settings(preset, source.shapes.layout, source.shapes.activation)
    return dataclasses.replace(settings, **changes)


def _labels(sample: Sample, task: str) -> np.ndarray:
    rows, y = len(sample.views[0]), sample.cache.y
    return y[:rows] if task == "classification" and y.ndim == 1 else np.zeros(rows, np.int32)


def _warn_if_channels_lead(parts: Split, shape: tuple[int, ...]) -> None:
    if parts.at == "input" and len(shape) == 4 and shape[1] != shape[2] == shape[3]:
        warn(
            f"Activations of shape {shape[1:]} look channels-first, but are read as (H, W, C). If "
            "so, pass x.transpose(0, 2, 3, 1), and a head that takes that."
        )


def _warn_if_memorised(known: np.ndarray, unseen: np.ndarray) -> None:
    cap = np.quantile(np.r_[unseen, known], 0.99) or np.inf  # One wild row is no evidence.
    known, unseen = np.minimum(known, cap), np.minimum(unseen, cap)
    doubt = np.sqrt(unseen.var() / len(unseen) + known.var() / len(known))
    if unseen.mean() > max(2.5 * known.mean(), known.mean() + 3 * doubt):
        warn(
            f"The model's residuals on the training rows are too small: its mean error is "
            f"{known.mean():.3g} there and {unseen.mean():.3g} on the validation rows. It seems to "
            "have memorised them, so `aleatoric` will be too low. Fit on held-out rows that the "
            "model was not trained on, and `calibrate` on others."
        )
