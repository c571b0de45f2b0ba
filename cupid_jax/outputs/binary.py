"""Classification of two classes by one number, which is about class 1."""

import dataclasses
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.outputs.classes import MASKED_BELOW, MASKED_GAP, Classes
from cupid_jax.outputs.probabilities import Probabilities
from cupid_jax.outputs.protocol import Shape

Given = Literal["logit", "probability", "log probability"]


@dataclasses.dataclass(frozen=True)
class Binary(Classes):
    """The number is `given` in one of three forms, and is read as the logits of both classes."""

    given: Given

    def score_shape(self, output: Shape) -> Shape:
        return output[:-1] or output

    def read(self, raw: jax.Array) -> jax.Array:
        if self.given != "logit":
            return Probabilities().read(self._both(raw))
        logit = raw.reshape(self.score_shape(raw.shape))
        logit = jnp.where(jnp.abs(logit) > MASKED_BELOW, jnp.sign(logit) * MASKED_GAP, logit)
        return jnp.stack([jnp.zeros_like(logit), logit], axis=-1)

    def check_sample(self, output: np.ndarray, y: np.ndarray) -> None:
        if self.given == "logit":
            super().check_sample(output[..., 1], y)

    def prediction(self, raw: jax.Array) -> jax.Array:
        return self._both(raw)

    def check_targets(
        self, name: str, y: np.ndarray, counted: np.ndarray, output: Shape, offset: int
    ) -> np.ndarray:
        return super().check_targets(name, y, counted, (*self.score_shape(output), 2), offset)

    def classes(self, output: Shape, positions: Shape) -> Shape:
        return (2,)

    def _both(self, raw: jax.Array) -> jax.Array:
        """(N, ..., 2) the probabilities of both classes."""
        raw = raw.reshape(self.score_shape(raw.shape))
        if self.given == "logit":
            return jax.nn.sigmoid(jnp.stack([-raw, raw], axis=-1))
        if self.given == "log probability":
            return jnp.stack([-jnp.expm1(raw), jnp.exp(raw)], axis=-1)
        return jnp.stack([1 - raw, raw], axis=-1)
