"""Regression models whose residuals the methods are given. Each is a fit that returns a model."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV


class Regressor(Protocol):
    def predict(self, x: np.ndarray) -> np.ndarray: ...


class MLP(nn.Module):
    """Three hidden layers of 128 units: (N, C) to (N,)."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(3):
            x = nn.relu(nn.Dense(128)(x))
        return nn.Dense(1)(x)[..., 0]


class TrainedMLP(NamedTuple):
    variables: Any

    def predict(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(_forward(self.variables, x), float)


_forward = jax.jit(MLP().apply)


@jax.jit
def _train(key: jax.Array, x: jax.Array, y: jax.Array, steps: int) -> Any:
    schedule = optax.cosine_decay_schedule(2e-3, 1)
    optimizer = optax.adamw(lambda step: schedule(step / steps), weight_decay=0.1)

    def step(index: jax.Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        variables, state = carry
        rows = jax.random.randint(jax.random.fold_in(key, index), (64,), 0, len(y))
        gradient = jax.grad(lambda v: jnp.mean((_forward(v, x[rows]) - y[rows]) ** 2))(variables)
        updates, state = optimizer.update(gradient, state, variables)
        return optax.apply_updates(variables, updates), state

    variables = MLP().init(key, x[:1])
    return jax.lax.fori_loop(0, steps, step, (variables, optimizer.init(variables)))[0]


def mlp(x: np.ndarray, y: np.ndarray, seed: int, longer: int = 1) -> TrainedMLP:
    """AdamW on batches of 64, for 40 epochs but no fewer than 500 steps; or so much `longer`."""
    steps = longer * max(500, 40 * len(y) // 64)
    return TrainedMLP(jax.device_get(_train(jax.random.key(seed), x, y, steps)))


def ridge(x: np.ndarray, y: np.ndarray, seed: int) -> Regressor:
    return RidgeCV(np.logspace(-3, 3, 13)).fit(x, y)


def forest(x: np.ndarray, y: np.ndarray, seed: int) -> Regressor:
    columns = 1.0 if x.shape[1] <= 8 else 1 / 3
    return RandomForestRegressor(100, max_features=columns, random_state=seed).fit(x, y)


def boosted_trees(x: np.ndarray, y: np.ndarray, seed: int) -> Regressor:
    leaf = int(np.clip(len(y) // 50, 3, 20))
    return HistGradientBoostingRegressor(min_samples_leaf=leaf, random_state=seed).fit(x, y)


BLACK_BOXES: dict[str, Callable[[np.ndarray, np.ndarray, int], Regressor]] = {
    "ridge": ridge,
    "MLP": mlp,
    "forest": forest,
    "boosted trees": boosted_trees,
}
