"""Dense networks for regression, trained by Adam on any loss."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import optax

from uq_jax.rows import batches

_LOOKS = 50  # At the held-back rows, over the whole of training.


@dataclass(frozen=True)
class Recipe:
    """An architecture and its training. The defaults are the HetGP authors', with Keras's Adam."""

    widths: tuple[int, ...] = (500, 500, 500)
    activation: str = "relu"  # the name of a function in jax.nn
    epochs: int = 100
    min_steps: int = 0
    batch_size: int = 100
    learning_rate: float = 1e-3
    anneal: bool = False  # whether the rate falls along a cosine
    held_back: float = 0.0  # the share of rows that only pick the best weights along the way


class Head(NamedTuple):
    """How many numbers a network gives for a row, and from (N, outputs) and (N,) each loss."""

    outputs: int
    loss: Callable[[jax.Array, jax.Array], jax.Array]


def squared_error(outputs: jax.Array, y: jax.Array) -> jax.Array:
    return (outputs[:, 0] - y) ** 2


POINT = Head(1, squared_error)


class Network(nn.Module):
    """(N, C) to (N, outputs)."""

    widths: tuple[int, ...]
    activation: str
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths:
            x = getattr(jax.nn, self.activation)(nn.Dense(width)(x))
        return nn.Dense(self.outputs)(x)


class Regressor(NamedTuple):
    """A trained network. Calling it gives (N, outputs), in float64 on the host."""

    network: Network
    variables: Any

    def __call__(self, x: np.ndarray) -> np.ndarray:
        forward = partial(_forward, self.network, self.variables)
        return batches.map_rows(forward, x.astype(np.float32), 512).astype(float)


def train(recipe: Recipe, head: Head, x: np.ndarray, y: np.ndarray, seed: int) -> Regressor:
    """Train on (N, C) `x` and (N,) `y`, which the caller has scaled."""
    x, y, rng = x.astype(np.float32), y.astype(np.float32), np.random.default_rng(seed)
    held, rows = np.split(rng.permutation(len(y)), [int(recipe.held_back * len(y))])
    steps = max(recipe.epochs * math.ceil(len(rows) / recipe.batch_size), recipe.min_steps)
    fall = (1 + np.cos(np.linspace(0, np.pi, steps))) / 2 if recipe.anneal else np.ones(steps)
    network = Network(recipe.widths, recipe.activation, head.outputs)
    state = _start(network, x[:1], rng)
    stream = _minibatches(rows, recipe.batch_size, rng)
    best, least = None, np.inf
    for rates in np.array_split((recipe.learning_rate * fall).astype(np.float32), _LOOKS):
        for rate, batch in zip(rates, stream, strict=False):
            state = _step(network, head, state, x[batch], y[batch], rate)
        if len(held):
            losses = partial(_losses, network, head, state[0])
            if (loss := batches.map_rows(losses, (x[held], y[held]), 512).mean()) < least:
                best, least = jax.tree.map(np.array, state[0]), loss
    return Regressor(network, jax.block_until_ready(jax.device_put(best or state[0])))


def _start(network: Network, x: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    """Glorot's uniform weights, drawn on the host: compiling `init` outlasts a small table."""

    def draw(leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        limit = math.sqrt(6 / sum(leaf.shape)) if leaf.ndim == 2 else 0
        return rng.uniform(-limit, limit, leaf.shape).astype(leaf.dtype)

    shapes = jax.eval_shape(network.init, jax.random.key(0), x)
    moments = jax.tree.map(lambda m: np.zeros(m.shape, m.dtype), jax.eval_shape(_adam.init, shapes))
    return jax.device_put((jax.tree.map(draw, shapes), moments))


def _minibatches(rows: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For ever. The last batch of an epoch is filled up from its first, so all have one shape."""
    while True:
        yield from np.resize(rng.permutation(rows), (math.ceil(len(rows) / size), size))


_adam = optax.scale_by_adam(eps=1e-7)
_forward = jax.jit(Network.apply, static_argnums=0)


@partial(jax.jit, static_argnums=(0, 1))
def _losses(network: Network, head: Head, variables: Any, rows: Any) -> jax.Array:
    return head.loss(_forward(network, variables, rows[0]), rows[1])


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def _step(
    network: Network, head: Head, state: Any, x: jax.Array, y: jax.Array, rate: jax.Array
) -> tuple[Any, optax.OptState]:
    variables, moments = state
    gradient = jax.grad(lambda v: _losses(network, head, v, (x, y)).mean())(variables)
    direction, moments = _adam.update(gradient, moments)
    return optax.tree.add_scale(variables, -rate, direction), moments
