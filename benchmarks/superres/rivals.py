"""Rivals that give a variance for each pixel of a frozen image-to-image model.

Three perturb the model as it runs (Mi et al. 2022), as the CUPID paper's Appendix D.4 describes
them. BayesCap (Upadhyay et al. 2022) trains a network on the model's output. Its loss was written
from general knowledge of that paper, whose abstract and released code were at hand.
"""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln

import cupid_jax as cupid
from benchmarks.common.superres.maps import backbone
from benchmarks.data.superres import SCALE
from benchmarks.models.generator import Schedule, leaky, minimise
from cupid_jax.plugins.standard import to_positions

PASSES = 10
_TYPICAL_ERROR = 0.03  # Of a pixel that runs from 0 to 1.

Perturbation = Callable[[jax.Array, jax.Array, float], jax.Array]


def rotation_variance(model: Callable[[Any], Any], x: np.ndarray) -> np.ndarray:
    """The variance over the four quarter turns of images (N, H, W, C), and their mirror images."""
    outputs = [
        np.rot90(np.asarray(model(np.rot90(x[:, ::way], turns, (1, 2)))), -turns, (1, 2))[:, ::way]
        for turns, way in itertools.product(range(4), (1, -1))
    ]
    return np.var(outputs, axis=0)


def noise(key: jax.Array, values: jax.Array, deviation: float) -> jax.Array:
    """`values` with Gaussian noise added."""
    return values + deviation * jax.random.normal(key, values.shape)


def dropout(key: jax.Array, values: jax.Array, rate: float) -> jax.Array:
    """`values` with a share set to zero, and the rest scaled up to keep their mean."""
    return jnp.where(jax.random.bernoulli(key, 1 - rate, values.shape), values / (1 - rate), 0)


def perturbed_variance(
    perturb: Perturbation, parts: cupid.Split, strength: float, x: Any, key: jax.Array
) -> np.ndarray:
    """The output's variance when the activation at the cut, which may be the input, is changed."""
    features = backbone(parts, x)
    keys = jax.random.split(key, PASSES)
    outputs = [_perturbed_pass(perturb, parts, strength, features, each) for each in keys]
    return np.var(outputs, axis=0, ddof=1)


@jax.jit(static_argnums=0)
def _perturbed_pass(
    perturb: Perturbation,
    parts: cupid.Split,
    strength: float,
    features: cupid.Features,
    key: jax.Array,
) -> jax.Array:
    return parts.head(features.replace(activation=perturb(key, features.activation, strength)))


class BayesCap(nn.Module):
    """From an image to the mean, log scale and shape of a generalised Gaussian at each pixel.

    It works on squares of 4x4 pixels, which sees further at a sixteenth of the cost. It is told
    each square's mean and detail apart, and starts as the identity.
    """

    width: int
    blocks: int

    @nn.compact
    def __call__(self, image: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        rows, height, width, colours = image.shape
        squares = image.reshape(rows, height // SCALE, SCALE, width // SCALE, SCALE, colours)
        squares = squares.swapaxes(2, 3).reshape(rows, height // SCALE, width // SCALE, -1, colours)
        level = squares.mean(axis=3, keepdims=True)
        told = jnp.concatenate([2 * level - 1, (squares - level) / (3 * _TYPICAL_ERROR)], axis=3)
        hidden = nn.Conv(self.width, (3, 3))(told.reshape(*told.shape[:3], -1))
        for _ in range(self.blocks):
            hidden += nn.Conv(self.width, (3, 3))(leaky(nn.Conv(self.width, (3, 3))(hidden)))
        last = nn.Dense(SCALE**2 * (colours + 2), kernel_init=nn.initializers.zeros)
        found = to_positions(last(leaky(hidden)), (SCALE, SCALE))
        change, log_scale, shape = jnp.split(found, [colours, colours + 1], axis=-1)
        # Below a shape of a half, the variance is set by a tail that no batch has seen.
        shape = 0.5 + 2 * nn.sigmoid(shape)
        return image + _TYPICAL_ERROR * change, log_scale + np.log(_TYPICAL_ERROR), shape


def generalised_gaussian_loss(
    error: jax.Array, log_scale: jax.Array, shape: jax.Array
) -> jax.Array:
    """The negative log density."""
    distance = (jnp.abs(error) * jnp.exp(-log_scale) + 1e-6) ** shape
    return distance + log_scale + gammaln(1 / shape) - jnp.log(shape / 2)


def train_bayescap(
    cap: BayesCap, batches: Iterable[tuple[Any, Any]], schedule: Schedule, key: jax.Array
) -> Any:
    """The variables, from batches of the frozen model's outputs and their targets."""

    def loss(variables: Any, output: jax.Array, target: jax.Array) -> jax.Array:
        mean, log_scale, shape = cap.apply(variables, output)  # type: ignore[misc]
        identity = ((mean - output) / _TYPICAL_ERROR) ** 2
        return (identity + generalised_gaussian_loss(target - mean, log_scale, shape)).mean()

    return minimise(
        loss, jax.jit(cap.init)(key, jnp.zeros((1, SCALE, SCALE, 3))), batches, schedule
    )


@jax.jit(static_argnums=0)
def bayescap_variance(cap: BayesCap, variables: Any, output: jax.Array) -> jax.Array:
    """The generalised Gaussian's variance (N, H, W, 1), for the frozen model's `output`."""
    _, log_scale, shape = cap.apply(variables, output)  # type: ignore[misc]
    return jnp.exp(2 * log_scale + gammaln(3 / shape) - gammaln(1 / shape))
