"""Second opinions: two small classifiers that have seen spoiled copies of the training rows.

One reads the first view, which is the input itself, and so errs in other places than the model.
The other reads every view, and so has seen what the backbone makes of a spoiled input. Where they
doubt the model's class, it is often wrong, on clean rows and far more on shifted ones.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cupid_jax.novelty.spaces import NEIGHBOUR_AXES, Space, standardised
from cupid_jax.novelty.views import Vectors
from uq_jax.hardware.compiling import quick_jit

LAYERS, STEPS = 3, 1500
_WIDTH, _BATCH, _RATE, _DECAY, _WARM_SHARE = 128, 192, 8e-3, 0.05, 0.05
_DROPOUT = 0.1, 0.25  # Of each. The second reads activations that fit the training rows too well.
_CLEAN_SHARE = 0.25  # Of a batch. The rest is drawn from the rows and the copies alike.
_MOST_PASSES, _SCALE_ROWS = 15, 2000
_SQUASH = 3  # Coordinates beyond this size grow only as a logarithm.
_SURE = 4  # So do log odds, since a small network's certainty is no proof.


class Opinion(NamedTuple):
    """A perceptron on coordinates along the views' axes, which are first divided by `scale`."""

    scale: Any
    kernels: tuple[Any, ...]
    biases: tuple[Any, ...]


class Lessons(NamedTuple):
    """The `views` and `labels` of some rows, and (N,) which of those are `spoiled` copies."""

    views: Vectors
    labels: np.ndarray
    spoiled: np.ndarray


def against(
    opinions: Sequence[Opinion], spaces: Sequence[Space], views: Vectors, predicted: Any
) -> jax.Array:
    """(N, 2) each one's log odds against the `predicted` classes; zeros if there are none."""
    if not opinions or predicted is None:
        return jnp.zeros((len(views[0]), 2), jnp.float32)
    coordinates, found = _coordinates(jnp, spaces, views), []
    for opinion in opinions:
        logits = _logits(opinion, coordinates)
        own = predicted[:, None] == jnp.arange(logits.shape[1])[None]
        others = jax.nn.logsumexp(logits, axis=1, where=~own)
        found.append(others - jnp.sum(logits, axis=1, where=own))
    return _SURE * jnp.arcsinh(jnp.stack(found, axis=1) / _SURE)


def taught(
    spaces: Sequence[Space], lessons: Lessons, classes: int, most_steps: int, seed: int
) -> tuple[Opinion, ...]:
    """Both opinions, as host arrays."""
    rng, coordinates = np.random.default_rng(seed), _coordinates(np, spaces, lessons.views)
    clean, rows = np.flatnonzero(~lessons.spoiled), len(coordinates)
    start = tuple(
        _untaught(coordinates[clean[:_SCALE_ROWS], :width], classes, rng)
        for width in (spaces[0].axes.shape[1], coordinates.shape[1])
    )
    shape = min(most_steps, STEPS, _MOST_PASSES * rows // _BATCH + 1), _BATCH
    is_clean = rng.random(shape) < _CLEAN_SHARE
    numbers = np.where(is_clean, rng.choice(clean, shape), rng.integers(rows, size=shape))
    data = coordinates.astype(np.float32), lessons.labels.astype(np.int32)
    key = np.int32(rng.integers(2**31))
    return jax.device_get(_trained(start, data, numbers.astype(np.int32), key))


def _coordinates(xp: Any, spaces: Sequence[Space], views: Vectors) -> Any:
    """Along all the axes of the first view, and the leading ones of each other."""
    first, *others = (standardised(xp, s, v) @ s.axes for s, v in zip(spaces, views, strict=True))
    return xp.concatenate([first, *(along[:, :NEIGHBOUR_AXES] for along in others)], axis=1)


def _untaught(coordinates: np.ndarray, classes: int, rng: np.random.Generator) -> Opinion:
    # Halfway to whitening: small axes count, but their noise does not drown the large ones.
    lengths = np.abs(coordinates).mean(axis=0) + 1e-3
    scale = np.sqrt(np.pi / 2 * lengths * lengths.mean())
    shapes = list(itertools.pairwise([len(scale), *[_WIDTH] * (LAYERS - 1), classes]))
    kernels = [rng.normal(0, (3 * shape[0]) ** -0.5, shape) for shape in shapes]
    opinion = Opinion(scale, tuple(kernels), tuple(np.zeros(shape[1]) for shape in shapes))
    return jax.tree.map(lambda array: array.astype(np.float32), opinion)


def _logits(
    opinion: Opinion, coordinates: jax.Array, gates: Any = (1,) * (LAYERS - 1)
) -> jax.Array:
    """`gates` multiply the hidden layers, for dropout."""
    scale = jax.lax.stop_gradient(opinion.scale)
    hidden = _SQUASH * jnp.arcsinh(coordinates[:, : len(scale)] / (_SQUASH * scale[None]))
    for kernel, bias, gate in zip(opinion.kernels, opinion.biases, gates, strict=False):
        hidden = gate * jax.nn.silu(hidden @ kernel + bias[None])
    return hidden @ opinion.kernels[-1] + opinion.biases[-1][None]


@quick_jit
def _trained(
    start: tuple[Opinion, ...], data: tuple[Any, Any], numbers: jax.Array, seed: jax.Array
) -> tuple[Opinion, ...]:
    """After a step on each batch of row `numbers`."""
    steps, (coordinates, labels) = len(numbers), data
    rate = optax.warmup_cosine_decay_schedule(0, _RATE, int(_WARM_SHARE * steps), steps)
    decayed = tuple(Opinion(False, True, True) for _ in start)  # type: ignore[arg-type]
    optimizer = optax.adamw(rate, weight_decay=_DECAY, mask=decayed)
    # Each step takes its dropout from this pool: drawing afresh would cost as much as the step.
    pool = jax.random.uniform(jax.random.key(seed), (LAYERS - 1, 8 * _BATCH, _WIDTH), jnp.float32)

    def loss(opinions: tuple[Opinion, ...], rows: jax.Array) -> jax.Array:
        draws = jax.lax.dynamic_slice_in_dim(pool, rows.sum() % (7 * _BATCH), _BATCH, axis=1)
        total = jnp.zeros((), jnp.float32)
        for opinion, share in zip(opinions, _DROPOUT, strict=True):
            gates = (draws > share).astype(jnp.float32) / (1 - share)
            logits = _logits(opinion, coordinates[rows], gates)
            total += optax.softmax_cross_entropy_with_integer_labels(logits, labels[rows]).mean()
        return total

    def step(state: tuple[Any, Any], rows: jax.Array) -> tuple[tuple[Any, Any], None]:
        opinions, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(opinions, rows), moments, opinions)
        return (optax.apply_updates(opinions, updates), moments), None

    return jax.lax.scan(step, (start, optimizer.init(start)), numbers)[0][0]
