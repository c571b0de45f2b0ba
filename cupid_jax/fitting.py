"""`fit`: from a split model and its data to a trained plug-in and a bank."""

import dataclasses
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax

from cupid_jax import encoding, fingerprint, inputs, loop, novelty, presets, scaling, training
from cupid_jax.encoding import Cache, Sample
from cupid_jax.fitted import Fitted
from cupid_jax.plugins.adapter import Plugin
from cupid_jax.sources import Source, hold_back, validation_source
from cupid_jax.splitting import Split
from cupid_jax.views import Pooling
from uq_jax import batches, checks, conformal

_HELD_SHARE, _MAX_HELD = 0.15, 2048
_VIEW_BYTES, _SCALE_BYTES = 2**28, 2**25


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
    bank_size: int = novelty.BANK_SIZE,
    cache_bytes: int = 2**30,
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
        max_steps: The most training steps, in place of the preset's limit.
        progress: Whether to show progress bars.
        plugin, optimizer, extra_loss, preset: As for `init`.
        bank_size: The most training rows kept for `novelty` and `risk`; 0 keeps none.
        cache_bytes: Host memory for activations. If they need more, each pass of training runs
            the backbone on a new random sample of that size.
    """
    inputs.check_parts(parts)
    training.check_options(task, preset, plugin, optimizer, extra_loss)
    _check_bank_size(bank_size)
    checks.positive_int("cache_bytes", cache_bytes)
    key = checks.key(key)
    rng = batches.generator(key)
    source = Source(parts, task, x, y, mask)
    settings = _settings(preset, source, batch_size, max_steps)
    other = validation_source(parts, task, validation)
    if groups is not None:
        if y is None:
            raise TypeError("groups needs arrays x and y. With batches, pass validation= instead.")
        groups = conformal.labels("groups", groups, source.count)

    pooling = Pooling.of(parts, source.shapes.layout, source.first.x, source.first.mask)
    if other is not None:
        pooling.check_mask(other.first.mask, other.shapes.activation, "validation=(x, y, mask)")
    _warn_if_channels_lead(parts, source.shapes.activation)
    cached, viewed = encoding.row_bytes(pooling, parts, source)
    capacity = max(cache_bytes // cached, 2 * settings.batch_size)
    room = min(_MAX_HELD, max(capacity // 4, 1), _VIEW_BYTES // viewed)
    if other is None:
        train, held = hold_back(source.usable, groups, _HELD_SHARE, room, rng)
    else:
        train, held = rng.permutation(source.usable), rng.permutation(other.usable)[:room]
    capacity -= len(held)
    views = max(min(bank_size, _VIEW_BYTES // viewed), min(4096, _VIEW_BYTES // viewed), 1)

    def draw(numbers: np.ndarray, views: int, source: Source = source) -> Sample:
        return encoding.sample(pooling, parts, source, numbers, views, progress)

    if other is None:  # One pass, so that a loader that shuffles cannot put a row on both sides.
        known, unseen = _parted(draw(np.r_[held, train[:capacity]], len(held) + views), len(held))
    else:
        known, unseen = draw(train[:capacity], views), draw(held, len(held), other)
        _warn_if_memorised(known.errors, unseen.errors)
    # Validation rows stay out of the bank, since users may go on to calibrate on them.
    labels = _labels(known, task) + ([] if other else _labels(unseen, task))
    channels = pooling.input_channels()
    bank = novelty.build(known.views, unseen.views, np.array(labels), channels, bank_size)

    settings = dataclasses.replace(settings, batch_size=min(settings.batch_size, len(train)))
    sample = batches.take(known.cache, slice(min(max(_SCALE_BYTES // cached, 8), 4096)))
    state = training.init(
        key,
        parts,
        *sample,
        task=task,
        plugin=plugin,
        optimizer=optimizer,
        extra_loss=extra_loss,
        preset=preset,
    )
    if task == "regression" and preset is None:
        share = inputs.counted(sample.mask, sample.y.shape).mean()
        positions = sample.y[0].size if source.shapes.layout.per_position else 1
        floor = np.float32(scaling.floor(share * positions * len(train)))
        params = state.params.replace(scales=state.params.scales._replace(floor=floor))
        state = dataclasses.replace(state, params=params)
    refill: Callable[[], Cache] | None = None
    if len(train) > capacity:
        refill = lambda: draw(rng.permutation(train)[:capacity], 0).cache  # noqa: E731
    stream = loop.minibatches(known.cache, refill, settings.batch_size, rng)
    held_out = jax.tree.map(np.copy, unseen.cache)
    del known, unseen, sample  # The stream frees the cache before it refills it.
    params, history = loop.train(
        state,
        parts,
        stream,
        held_out,
        settings,
        rows=len(train),
        schedule=optimizer is None,
        progress=progress,
    )
    probe = fingerprint.probe(source, rng)
    return Fitted(parts, params, history, jax.device_put(bank), probe, None, pooling)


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
    settings = presets.settings(preset, source.shapes.layout, source.shapes.activation)
    return dataclasses.replace(settings, **changes)


def _parted(sample: Sample, held: int) -> tuple[Sample, Sample]:
    return batches.take(sample, slice(held, None)), batches.take(sample, slice(held))


def _labels(sample: Sample, task: str) -> list[int]:
    rows, y = len(sample.views[0]), sample.cache.y
    return y[:rows].tolist() if task == "classification" and y.ndim == 1 else [0] * rows


def _warn_if_channels_lead(parts: Split, shape: tuple[int, ...]) -> None:
    if parts.at == "input" and len(shape) == 4 and shape[1] != shape[2] == shape[3]:
        warnings.warn(
            f"Activations of shape {shape[1:]} look channels-first, but are read as (H, W, C). If "
            "so, pass x.transpose(0, 2, 3, 1), and a head that takes that.",
            stacklevel=3,
        )


def _warn_if_memorised(known: np.ndarray, unseen: np.ndarray) -> None:
    cap = np.quantile(np.r_[unseen, known], 0.99) or np.inf  # One wild row is no evidence.
    known, unseen = np.minimum(known, cap), np.minimum(unseen, cap)
    doubt = np.sqrt(unseen.var() / len(unseen) + known.var() / len(known))
    if unseen.mean() > max(2.5 * known.mean(), known.mean() + 3 * doubt):
        warnings.warn(
            f"The model's residuals on the training rows are too small: its mean error is "
            f"{known.mean():.3g} there and {unseen.mean():.3g} on the validation rows. It seems to "
            "have memorised them, so `aleatoric` will be too low. Fit on held-out rows that the "
            "model was not trained on, and `calibrate` on others.",
            stacklevel=3,
        )
