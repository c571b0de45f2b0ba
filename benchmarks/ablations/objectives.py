"""Eq. 16 with other weights, as an `extra_loss`, so that all variants share one compiled step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

import cupid_jax as cupid
from cupid_jax import losses


class Weights(NamedTuple):
    """Of each term. The defaults are Table 11's.

    Attributes:
        frozen: Of Eq. 10 about the frozen output, which is all there is without a reconstruction.
    """

    consistency: float = 1.0
    lambda_1: float = 0.01
    lambda_2: float = 0.009
    frozen: float = 0.0


JOINT, NO_DEVIATION = "lambda_1 = 0.01", "lambda_1 = 0"
OBJECTIVES = {
    "lambda_1 = 0.02": Weights(lambda_1=0.02),
    JOINT: Weights(),
    "lambda_1 = 0.001": Weights(lambda_1=0.001),
    NO_DEVIATION: Weights(lambda_1=0.0),
    "aleatoric alone": Weights(consistency=0.0, lambda_1=0.0, lambda_2=0.0, frozen=0.009),
    "epistemic alone": Weights(lambda_2=0.0),
}


def extra_loss(name: str) -> jax.tree_util.Partial:
    """What turns the paper preset's loss for a classifier's map into one of `OBJECTIVES`."""
    change = jnp.array(OBJECTIVES[name]) - jnp.array(Weights())
    return jax.tree_util.Partial(_weighted, change)


def _weighted(weights: jax.Array, forward: cupid.Forward, y: jax.Array) -> jax.Array:
    def aleatoric(logits: jax.Array) -> jax.Array:
        return losses.aleatoric_loss(losses.brier_error(logits, y), forward.log_variance).mean()

    perturbed = forward.perturbed[:, 0]
    consistency = jnp.abs(perturbed - forward.output).mean()
    deviation = jnp.abs(forward.reconstruction[:, 0] - forward.activation).mean()
    terms = [consistency, -deviation, aleatoric(perturbed), aleatoric(forward.output)]
    return jnp.sum(weights * jnp.stack(terms))
