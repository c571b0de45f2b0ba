"""What each row says of a trained model's two GPs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hetgp_jax.gp.gaussians import Marginal
from hetgp_jax.pure import model
from hetgp_jax.pure.model import Params


class Evidence(NamedTuple):
    """For one GP and N rows of C columns.

    Attributes:
        mean: (N,) the GP's mean at each row.
        precision: (N,) how tightly the row holds it there: one over a variance.
        slopes: (N, C) the mean's derivative in each of the row's columns.
    """

    mean: Any
    precision: Any
    slopes: Any


def of_rows(params: Params, x: jax.Array, residual: Any) -> list[Evidence]:
    """For the mean's GP and for the noise's, from (N, C) `x` and (N,) `residual`."""

    def expected(latent: tuple[Marginal, Marginal]) -> jax.Array:
        return model.expected(model.priors(params, x), residual, latent).sum()

    def slopes(place: int) -> jax.Array:
        return jax.grad(lambda x: model.marginals(params, x)[place].mean.sum())(x)

    # As in the last round of training, what the inducing points miss does not count as noise.
    latent = model.marginals(params, x, strictness=0.0)
    pulls = jax.grad(expected)(latent)
    means = latent[0].mean, latent[1].mean - params.noise_level
    return [Evidence(means[i], jnp.maximum(-2 * pulls[i].variance, 0), slopes(i)) for i in range(2)]
