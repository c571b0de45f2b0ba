"""Plain classifiers with dropout, trained once and kept on disk."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import serialization
from jax.typing import ArrayLike

TrainState = tuple[Any, optax.OptState]


@dataclass(frozen=True)
class Recipe:
    """An architecture, and how to train it: AdamW on cross-entropy with a cosine schedule."""

    widths: tuple[int, ...] = (128, 128)  # dense hidden layers
    channels: tuple[int, ...] = ()  # 3x3 convolutions before them, each halving the image
    activation: str = "relu"  # the name of a function in jax.nn
    dropout: float = 0.1
    epochs: int = 50
    batch_size: int = 64
    learning_rate: float = 3e-3
    weight_decay: float = 1e-2


class Stage(nn.Module):
    """A convolution and 2x2 max pooling."""

    channels: int
    activation: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.Conv(self.channels, (3, 3))(x)
        rows, height, width, _ = x.shape
        # Pooling by a reshape, because the gradient of nn.max_pool is slow on a CPU.
        x = x.reshape(rows, height // 2, 2, width // 2, 2, self.channels).max(axis=(2, 4))
        return getattr(jax.nn, self.activation)(x)


class Hidden(nn.Module):
    """A dense layer with its activation, so that a cut at its name comes after both."""

    width: int
    activation: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return getattr(jax.nn, self.activation)(nn.Dense(self.width)(x))


class Network(nn.Module):
    """Layers `stage_1`, ..., `hidden_1`, ..., `head`. Returns logits and the head's input."""

    recipe: Recipe
    classes: int

    @nn.compact
    def __call__(self, x: jax.Array, dropout: bool = False) -> tuple[jax.Array, jax.Array]:
        for number, channels in enumerate(self.recipe.channels, 1):
            x = Stage(channels, self.recipe.activation, name=f"stage_{number}")(x)
        x = x.reshape(len(x), -1)
        for number, width in enumerate(self.recipe.widths, 1):
            x = Hidden(width, self.recipe.activation, name=f"hidden_{number}")(x)
            x = nn.Dropout(self.recipe.dropout, deterministic=not dropout)(x)
        return nn.Dense(self.classes, name="head")(x), x


@dataclass(frozen=True, eq=False)
class Classifier:
    """A trained network. Calling it gives logits, (N, classes), with dropout off."""

    network: Network
    params: Any

    def __call__(self, x: ArrayLike) -> jax.Array:
        return self._apply(x)[0]

    def features(self, x: ArrayLike) -> jax.Array:
        """The last hidden layer, (N, width): the logits are `features @ weight + bias`."""
        return self._apply(x)[1]

    def sample(self, x: ArrayLike, key: jax.Array) -> jax.Array:
        """Logits with dropout live."""
        return self._apply(x, dropout=True, rngs={"dropout": key})[0]

    @property
    def weight(self) -> jax.Array:
        return self.params["head"]["kernel"]

    @property
    def bias(self) -> jax.Array:
        return self.params["head"]["bias"]

    def _apply(self, x: ArrayLike, **options: Any) -> Any:
        return self.network.apply({"params": self.params}, jnp.asarray(x), **options)


def train(
    recipe: Recipe, x: np.ndarray, y: np.ndarray, *, seed: int = 0, cache: Path | None = None
) -> Classifier:
    """Train on labels 0 to K - 1, or load what the same recipe, rows and seed left in `cache`."""
    network = Network(recipe, classes=int(y.max()) + 1)
    if cache is None:
        return Classifier(network, _optimise(network, x, y, seed))

    digest = hashlib.sha256(repr(recipe).encode() + x.tobytes() + y.tobytes()).hexdigest()
    path = cache / "classifiers" / f"{digest[:16]}-{seed}.msgpack"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".partial")
        unfinished.write_bytes(serialization.to_bytes(_optimise(network, x, y, seed)))
        unfinished.replace(path)
    return Classifier(network, jax.device_put(serialization.msgpack_restore(path.read_bytes())))


def _optimise(network: Network, x: np.ndarray, y: np.ndarray, seed: int) -> Any:
    recipe = network.recipe
    batch_size = min(recipe.batch_size, len(x))
    batches = len(x) // batch_size
    steps = recipe.epochs * batches
    init_key, dropout_key = jax.random.split(jax.random.key(seed))
    state = _init(network, steps, init_key, x[:1])
    rng = np.random.default_rng(seed)
    for epoch in range(recipe.epochs):
        rows = rng.permutation(len(x))[: batches * batch_size].reshape(batches, batch_size)
        numbers = epoch * batches + np.arange(batches)
        if recipe.channels:  # convolutions inside a scan are several times slower on a CPU
            for batch in zip(x[rows], y[rows], numbers, strict=True):
                state = _step(network, steps, dropout_key, state, batch)
        else:
            state = _epoch(network, steps, dropout_key, state, (x[rows], y[rows], numbers))
    return state[0]


def _optimizer(recipe: Recipe, steps: int) -> optax.GradientTransformation:
    schedule = optax.cosine_decay_schedule(recipe.learning_rate, steps)
    return optax.adamw(schedule, weight_decay=recipe.weight_decay)


@partial(jax.jit, static_argnums=(0, 1))
def _init(network: Network, steps: int, key: jax.Array, x: jax.Array) -> TrainState:
    params = network.init(key, x)["params"]
    return params, _optimizer(network.recipe, steps).init(params)


@partial(jax.jit, static_argnums=(0, 1))
def _step(
    network: Network, steps: int, key: jax.Array, state: TrainState, batch: Any
) -> TrainState:
    x, y, number = batch

    def loss(params: Any) -> jax.Array:
        logits = Classifier(network, params).sample(x, jax.random.fold_in(key, number))
        return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()

    params, moments = state
    optimizer = _optimizer(network.recipe, steps)
    updates, moments = optimizer.update(jax.grad(loss)(params), moments, params)
    return optax.apply_updates(params, updates), moments


@partial(jax.jit, static_argnums=(0, 1))
def _epoch(
    network: Network, steps: int, key: jax.Array, state: TrainState, batches: Any
) -> TrainState:
    def body(state: TrainState, batch: Any) -> tuple[TrainState, None]:
        return _step(network, steps, key, state, batch), None

    return jax.lax.scan(body, state, batches)[0]
