"""Classification by a model that ends in a softmax, or in any other shares that add up to 1."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.outputs.classes import Classes

_LEAST = 1e-30  # A smaller probability counts as 0, since the gradient of its logarithm overflows.


@dataclasses.dataclass(frozen=True)
class Probabilities(Classes):
    """Their logarithms are logits, and a 0 is a class that is ruled out."""

    def read(self, raw: jax.Array) -> jax.Array:
        impossible = raw < _LEAST
        return super().read(jnp.where(impossible, -jnp.inf, jnp.log(jnp.where(impossible, 1, raw))))

    def check_sample(self, output: np.ndarray, y: np.ndarray) -> None:
        pass

    def prediction(self, raw: jax.Array) -> jax.Array:
        return raw
