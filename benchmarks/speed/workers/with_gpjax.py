"""GPJax's heteroscedastic sparse GP. It has no natural step for this model, so Adam moves all."""

from typing import Any

import equinox as eqx
import gpjax as gpx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from gpjax import variational_families as families
from scipy.spatial.distance import cdist

from benchmarks.speed.workers import racing
from uq_jax.hardware.compiling import quick_jit

PACKAGES = ("gpjax", "jax", "equinox", "optax")


def _family(problem: racing.Problem, whitened: bool) -> Any:
    def prior(mean: Any) -> Any:
        kernel = gpx.kernels.RBF(lengthscale=racing.LENGTH, variance=racing.VARIANCE)
        return gpx.gps.Prior(kernel, mean, racing.JITTER)

    level = gpx.mean_functions.Constant(gpx.parameters.Real(jnp.asarray(racing.NOISE_LEVEL)))
    likelihood = gpx.likelihoods.HeteroscedasticGaussian(gpx.likelihoods.LogNormalTransform())
    model = gpx.gps.HeteroscedasticModel(prior(gpx.mean_functions.Zero()), likelihood, prior(level))
    means, roots = problem.means[..., None], problem.roots
    kind = families.WhitenedVariationalGaussian if whitened else families.VariationalGaussian
    if not whitened:
        squared = cdist(problem.inducing, problem.inducing, "sqeuclidean")
        gram = racing.VARIANCE * np.exp(-0.5 * squared / racing.LENGTH**2)
        root = np.linalg.cholesky(gram + racing.JITTER * np.eye(len(gram)))
        means, roots = root @ means + [[[0]], [[racing.NOISE_LEVEL]]], root @ roots
    points = jnp.asarray(problem.inducing)
    starts = zip((model, model.noise_model), jnp.asarray(means), jnp.asarray(roots), strict=True)
    return eqx.tree_at(
        lambda family: [family.signal_variational, family.noise_variational],
        families.HeteroscedasticVariationalFamily(model, points),
        [kind(part, points, mean, root) for part, mean, root in starts],
    )


def _marginals(family: Any, x: Any) -> list[jax.Array]:
    parts = family.signal_variational, family.noise_variational
    latents = [part.condition(None)(x, covariance="diagonal") for part in parts]
    return [moment[:, None] for latent in latents for moment in (latent.mean, latent.variance)]


def _diagonal_bound(family: Any, rows: Any) -> jax.Array:
    """What an expert would write in place of GPJax's bound: from the marginals alone."""
    expected = family.model.likelihood.expected_log_likelihood(rows.y, *_marginals(family, rows.X))
    return expected.sum() - family.prior_kl()


def steps(
    shape: list[int],
    dtype: str,
    rewritten: bool,
    rate: float,
    scan: int,
    tuned: bool,
    **limits: Any,
) -> dict[str, Any]:
    """`racing.race` with `scan` steps in each call, compiled with our options if `tuned`.

    The loop is that of `gpjax.fit`, which itself would compile again at each call.
    """
    jax.config.update("jax_enable_x64", dtype == "float64")
    problem = racing.Problem.draw(shape, dtype)
    rows = gpx.Dataset(jnp.asarray(problem.x), jnp.asarray(problem.y[:, None]))
    bound = _diagonal_bound if rewritten else gpx.objectives.heteroscedastic_elbo
    moving, fixed = eqx.partition(_family(problem, whitened=rewritten), eqx.is_array)
    adam = optax.adam(rate)
    state = jax.tree.map(lambda leaf: jnp.array(np.asarray(leaf)), (moving, adam.init(moving)))

    def loss(moving: Any, rows: Any) -> jax.Array:
        return -bound(eqx.combine(moving, fixed), rows)

    @(quick_jit if tuned else jax.jit)
    def several(state: Any, rows: Any) -> Any:
        def step(state: Any, _: None) -> tuple[Any, None]:
            updates, moments = adam.update(jax.grad(loss)(state[0], rows), state[1])
            return (optax.apply_updates(state[0], updates), moments), None

        return jax.lax.scan(step, state, length=scan)[0]

    def advance() -> int:
        nonlocal state
        state = jax.block_until_ready(several(state, rows))
        return scan

    predict = jax.jit(lambda moving, x: _marginals(eqx.combine(moving, fixed), x))
    trainer = racing.Trainer(
        lambda: -jax.jit(loss)(state[0], rows), advance, lambda: predict(state[0], problem.test_x)
    )
    return racing.race(trainer, problem, **limits) | {"device": jax.default_backend()}
