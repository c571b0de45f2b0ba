"""Second opinions: two small classifiers that have seen spoiled copies of the training rows.

One reads the first view, which is the input itself, and so errs in other places than the model.
The other reads every view, and so has seen what the backbone makes of a spoiled input. Where they
doubt the model's class, it is often wrong, on clean rows and far more on shifted ones.

A network that has memorised its rows gives them away. So each is trained again, on the leading
axes alone and for ever fewer steps, until it is hardly surer of those rows than of held-out ones.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from cupid_jax.novelty import spaces, units
from cupid_jax.novelty.spaces import Placed, Space
from cupid_jax.novelty.views import Vectors
from cupid_jax.squashing import squashed
from uq_jax import metrics
from uq_jax.hardware.compiling import quick_jit

LAYERS, STEPS = 3, 1500
_WIDTH, _BATCH, _RATE, _DECAY, _WARM_SHARE = 128, 192, 8e-3, 0.05, 0.05
_DROPOUT = 0.1, 0.25  # Of each. The second reads activations that fit the training rows too well.
_CLEAN_SHARE = 0.25  # Of a batch. The rest is drawn from the rows and the copies alike.
_MOST_PASSES = 15  # Over all the rows and copies.
_SCALE_ROWS = 2000  # The training rows that are scaled on, and tested.
FEWEST_HELD = 20  # With fewer held-out rows they could not be tested, and there are none.
# An opinion that has told too much is trained this many times shorter, on so many axes of a view.
_SHORTENING, _NARROW_AXES = 3, 32
_SURE = 4  # Larger log odds grow only as a logarithm: a small network's certainty is no proof.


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


class _Course(NamedTuple):
    """Labelled coordinates: the `rows`, in batches of these `numbers`, and those to be `tested`."""

    rows: tuple[Any, Any]
    numbers: Any
    tested: tuple[Any, Any]
    seed: Any


def against(opinions: Sequence[Opinion], placed: Sequence[Placed], predicted: Any) -> jax.Array:
    """(N, 2) each one's log odds against the `predicted` classes; zeros if there are none."""
    if not opinions or predicted is None:
        return jnp.zeros((*placed[0].beside.shape, 2), jnp.float32)
    return _against(opinions, _coordinates(jnp, placed), predicted)


def taught(
    filled: Sequence[Space],
    lessons: Lessons,
    held: Lessons,
    classes: int,
    most_steps: int,
    seed: int,
) -> tuple[Opinion, ...]:
    """Both opinions, as host arrays. The `held` rows test them."""
    rng, placed = np.random.default_rng(seed), spaces.placed(np, filled, lessons.views)
    coordinates = _coordinates(np, placed)
    clean, rows = np.flatnonzero(~lessons.spoiled), len(coordinates)
    own = clean[:_SCALE_ROWS]
    start = tuple(
        _untaught(coordinates[own, :width], classes, rng)
        for width in (filled[0].axes.shape[1], coordinates.shape[1])
    )
    shape = min(most_steps, STEPS, _MOST_PASSES * rows // _BATCH + 1), _BATCH
    is_clean = rng.random(shape) < _CLEAN_SHARE
    numbers = np.where(is_clean, rng.choice(clean, shape), rng.integers(rows, size=shape))
    tested = np.r_[coordinates[own], _coordinates(np, spaces.placed(np, filled, held.views))]
    course = _Course(
        rows=(coordinates.astype(np.float32), lessons.labels.astype(np.int32)),
        numbers=numbers.astype(np.int32),
        tested=(
            tested.astype(np.float32),
            np.r_[lessons.labels[own], held.labels].astype(np.int32),
        ),
        seed=np.int32(rng.integers(2**31)),
    )
    is_new, most = np.arange(len(tested)) >= len(own), units.most_auroc(len(held.labels))
    quiet: dict[int, Opinion] = {}
    steps = len(numbers)
    while len(quiet) < len(start):
        opinions, doubts = jax.device_get(_trained(start, course, np.int32(steps)))
        for number, opinion in enumerate(opinions):
            if not steps or metrics.auroc(is_new, doubts[:, number]) <= most:
                quiet.setdefault(number, opinion)
        steps //= _SHORTENING
        start = tuple(_narrowed(opinion, filled) for opinion in start)
    return tuple(quiet[number] for number in range(len(start)))


def _against(opinions: Sequence[Opinion], coordinates: jax.Array, classes: jax.Array) -> jax.Array:
    logits = jnp.stack([_logits(opinion, coordinates) for opinion in opinions], axis=1)
    own = classes[:, None, None] == jnp.arange(logits.shape[2])[None, None]
    against = jax.nn.logsumexp(logits, axis=2, where=~own) - jnp.sum(logits, axis=2, where=own)
    return _SURE * jnp.arcsinh(against / _SURE)


def _coordinates(xp: Any, placed: Sequence[Placed]) -> Any:
    return xp.concatenate([rows.along for rows in placed], axis=1)


def _narrowed(opinion: Opinion, filled: Sequence[Space]) -> Opinion:
    """Blind to the small axes, in which a row is easiest to tell and its class hardest."""
    places = np.concatenate([np.arange(space.axes.shape[1]) for space in filled])
    seen = places[: len(opinion.scale)] < _NARROW_AXES
    return opinion._replace(scale=np.where(seen, opinion.scale, np.float32(np.inf)))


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
    hidden = squashed(coordinates[:, : len(scale)] / scale[None])
    for kernel, bias, gate in zip(opinion.kernels, opinion.biases, gates, strict=False):
        hidden = gate * jax.nn.silu(hidden @ kernel + bias[None])
    return hidden @ opinion.kernels[-1] + opinion.biases[-1][None]


@quick_jit
def _trained(
    start: tuple[Opinion, ...], course: _Course, steps: jax.Array
) -> tuple[tuple[Opinion, ...], jax.Array]:
    """After so many `steps`; and their log odds against the labels of the tested rows."""
    (coordinates, labels), seed = course.rows, course.seed

    def rate(step: Any) -> jax.Array:  # A warm-up and a cosine, for a length that is traced.
        done = (step + 0.5) / steps
        factor = jnp.minimum(done / _WARM_SHARE, 1) * jnp.cos(jnp.pi / 2 * done) ** 2
        return (_RATE * factor).astype(jnp.float32)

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

    def step(number: jax.Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        opinions, moments = state
        gradient = jax.grad(loss)(opinions, course.numbers[number])
        updates, moments = optimizer.update(gradient, moments, opinions)
        return optax.apply_updates(opinions, updates), moments

    opinions, _ = jax.lax.fori_loop(np.int32(0), steps, step, (start, optimizer.init(start)))
    return opinions, _against(opinions, *course.tested)
