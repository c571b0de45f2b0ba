"""What each row says of a trained model's two GPs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hetgp_jax.gp import sparse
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
    priors = model.priors(params, x)

    def expected(latent: tuple[Marginal, Marginal]) -> jax.Array:
        return model.expected(priors, residual, latent).sum()

    # As in the last round of training, what the inducing points miss does not count as noise.
    mean = sparse.marginal(priors.mean, params.mean.posterior, 0.0)
    noise = sparse.marginal(priors.noise, params.noise.posterior)
    pulls = jax.grad(expected)((mean, noise._replace(mean=noise.mean + params.noise_level)))
    return [
        Evidence(found.mean, jnp.maximum(-2 * pull.variance, 0), _slopes(gp, x))
        for gp, found, pull in zip((params.mean, params.noise), (mean, noise), pulls, strict=True)
    ]


@jax.default_matmul_precision("highest")
def _slopes(gp: sparse.SparseGP, x: jax.Array) -> jax.Array:
    weights = gp.posterior.mean @ sparse.root(gp)
    return jax.grad(lambda x: jnp.sum(weights @ gp.kernel(gp.inducing, x)))(x)
