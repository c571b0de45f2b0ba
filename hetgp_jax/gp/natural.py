"""Natural-gradient descent on Gaussian posteriors, as an optax transformation."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from hetgp_jax.gp.gaussians import Posterior, inverse


class NaturalGradientState(NamedTuple):
    """The number of steps taken, for a schedule."""

    steps: jax.Array


def natural_gradient(
    step_size: optax.ScalarOrSchedule, radius: float = math.inf
) -> optax.GradientTransformation:
    """Natural-gradient descent for every `Posterior` in a pytree (Salimbeni et al. 2018).

    With g and G the loss's gradients in the mean m and covariance S, a step of size s is

        S' = (S^-1 + 2 s G)^-1,    m' = m - s S' g.

    The loss must be the negative bound summed over rows, not averaged, and its gradients must not
    be clipped or rescaled: they carry the posterior's precision. Pair this with another optimizer
    for the other parameters by `optax.partition`.

    Args:
        step_size: At most 1. With a conjugate likelihood, 1 reaches the posterior in one step.
        radius: The longest move of a whitened mean in one step. It stops the overshoot that a
            likelihood far from quadratic can cause.
    """

    def init(params: Any) -> NaturalGradientState:
        return NaturalGradientState(jnp.zeros((), jnp.int32))

    def update(gradients: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        if params is None:
            raise ValueError("natural_gradient needs the parameters: pass them to `update`.")
        size = step_size(state.steps) if callable(step_size) else step_size
        updates = jax.tree.map(
            lambda posterior, gradient: _step(posterior, gradient, size, radius),
            params,
            gradients,
            is_leaf=lambda node: isinstance(node, Posterior),
        )
        return updates, NaturalGradientState(optax.safe_increment(state.steps))

    return optax.GradientTransformation(init, update)


def _step(posterior: Posterior, gradient: Posterior, size: Any, radius: float) -> Posterior:
    if not isinstance(posterior, Posterior):
        raise TypeError(
            "natural_gradient updates only Posterior nodes. "
            "Give the other parameters to another optimizer with optax.partition."
        )
    if not isinstance(posterior.mean, jax.Array):  # Masked out by optax.partition.
        return gradient
    curvature = gradient.covariance + gradient.covariance.T
    covariance = inverse(inverse(posterior.covariance) + size * curvature)
    move = -size * jnp.matmul(covariance, gradient.mean, precision="highest")
    if radius < math.inf:
        move /= jnp.maximum(1, jnp.linalg.norm(move) / radius)
    return Posterior(move, covariance - posterior.covariance)
