"""The natural-gradient step, against a conjugate posterior."""

import jax
import numpy as np
import optax
import pytest

import hetgp_jax as hetgp
from hetgp_jax.gp.gaussians import Posterior, kl_divergence
from uq_jax.hardware.compiling import quick_jit


def linear_model():
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(30, 4)), rng.normal(size=30)

    def loss(q, shift=0.0):
        squared = (y - shift - features @ q.mean) ** 2 + ((features @ q.covariance) * features).sum(
            1
        )
        return squared.sum() / (2 * 0.25) + kl_divergence(q)

    covariance = np.linalg.inv(np.eye(4) + features.T @ features / 0.25)
    start = Posterior(np.ones(4, np.float32), 0.5 * np.eye(4, dtype=np.float32) + 0.1)
    return loss, start, Posterior(covariance @ features.T @ y / 0.25, covariance)


def one_step(optimizer, loss, params):
    def step(params):
        updates, _ = optimizer.update(jax.grad(loss)(params), optimizer.init(params), params)
        return optax.apply_updates(params, updates)

    return quick_jit(step)(params)


def test_one_unit_natural_step_reaches_the_conjugate_posterior():
    loss, start, exact = linear_model()
    reached = one_step(hetgp.natural_gradient(1.0), loss, start)
    np.testing.assert_allclose(reached.mean, exact.mean, atol=1e-5)
    np.testing.assert_allclose(reached.covariance, exact.covariance, atol=1e-6)


def test_natural_step_pairs_with_adam_and_takes_a_schedule_and_a_radius():
    loss, start, exact = linear_model()
    natural = hetgp.natural_gradient(optax.constant_schedule(1.0), radius=0.5)
    both = optax.partition({"q": natural, "shift": optax.adam(0.1)}, {"q": "q", "shift": "shift"})
    moved = one_step(both, lambda p: loss(**p), {"q": start, "shift": 0.0})
    np.testing.assert_allclose(moved["q"].covariance, exact.covariance, atol=1e-6)
    assert np.linalg.norm(moved["q"].mean - start.mean) == pytest.approx(0.5, rel=1e-5)
    assert abs(moved["shift"]) == pytest.approx(0.1, rel=1e-3)


def test_natural_step_refuses_what_is_not_a_posterior():
    optimizer = hetgp.natural_gradient(1.0)
    with pytest.raises(TypeError, match="partition"):
        optimizer.update({"w": 1.0}, optimizer.init(None), {"w": 1.0})
    with pytest.raises(ValueError, match="needs the parameters"):
        optimizer.update({}, optimizer.init(None))
