"""The pure layer under the user's own transformations."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tinygp

import hetgp_jax as hetgp
from hetgp_jax.hiding import gps
from hetgp_jax.likelihoods import Components
from hetgp_jax.training import loop
from uq_jax.hardware.compiling import quick_jit


class TwoScales(NamedTuple):
    """A user's own likelihood."""

    logits: jax.Array

    def components(self):
        return Components(jax.nn.log_softmax(self.logits), jnp.zeros(2), jnp.array([1.0, 25.0]))


@pytest.fixture(scope="module")
def params(gp):
    return jax.tree.map(lambda leaf: leaf[0], gp.params)


def test_an_ensemble_with_its_own_kernel_likelihood_and_optimizer_trains_under_vmap():
    rng = np.random.default_rng(0)
    x = np.float32(rng.uniform(-2, 2, (200, 1)))
    mean = np.sin(2 * x[:, 0])
    residual = mean + np.float32(rng.normal(0, 0.2, 200))
    kernel = tinygp.kernels.ExpSquared(1.0)

    def train(key):
        state = hetgp.init(
            key,
            x,
            inducing_points=12,
            noise_inducing_points=4,
            kernel=kernel,
            noise_kernel=kernel,
            likelihood=TwoScales(jnp.zeros(2)),
            optimizer=optax.flatten(optax.rmsprop(0.02)),
        )
        step = lambda state, _: hetgp.train_step(state, x, residual)
        state, info = jax.lax.scan(step, state, length=80)
        return hetgp.apply(state.params, x), info.loss, state.params.likelihood.logits

    u, losses, logits = quick_jit(jax.vmap(train))(jax.random.split(jax.random.key(0), 2))
    assert np.all(losses[:, -1] < losses[:, 0] - 100)
    assert np.sqrt(np.mean((u.prediction - mean[None]) ** 2)) < 0.06
    assert np.all(logits[:, 0] > logits[:, 1] + 1)


def test_minibatch_losses_average_to_the_full_one_with_a_short_last_batch(params):
    rng = np.random.default_rng(0)
    x, residual = np.float32(rng.normal(size=(50, 16))), np.float32(rng.normal(size=50))
    loss = quick_jit(hetgp.loss)
    total = 0.0
    for rows in np.split(np.arange(50), [20, 40]):
        weight = np.isin(np.arange(50), rows) * np.float32(50 / len(rows))
        total += len(rows) / 50 * loss(params, x, residual, weight)
    np.testing.assert_allclose(total, loss(params, x, residual, np.ones(50, np.float32)), 1e-5)


def test_init_and_train_step_train_the_model_that_fit_does(draw, monkeypatch):
    calls, train = [], loop.train

    def watched(state, batch, step, *settings):
        calls.append((jax.tree.map(np.array, state), batch, step))
        return train(state, batch, step, *settings)

    monkeypatch.setattr(loop, "train", watched)
    monkeypatch.setattr(gps, "hidden", lambda gp, *_: gp)  # `fit` does that after training.
    preset = hetgp.Preset(warm_up=False, wind_down=False, max_steps=20)
    fitted = hetgp.fit(*draw(100), preset=preset)
    first, batch, _ = calls[0]

    # `init` draws an order of its own for the inducing points, so it is given that of `fit`.
    state = hetgp.init(jax.random.key(0), first.params.mean.inducing)
    reordered = {
        name: getattr(state.params, name)._replace(inducing=getattr(first.params, name).inducing)
        for name in ("mean", "noise")
    }
    state = dataclasses.replace(state, params=state.params._replace(**reordered))
    chex.assert_trees_all_close(state, first, rtol=1e-5)
    step = quick_jit(hetgp.train_step)
    for _ in range(20):
        state, _ = step(state, *batch, step_size=preset.step_size)
    theirs = jax.tree.map(lambda leaf: leaf[0], fitted.params)
    chex.assert_trees_all_close(state.params, theirs, atol=0.01)
    assert np.abs(theirs.mean.posterior.mean).max() > 0.5


def test_loss_refuses_to_broadcast(params):
    with pytest.raises(AssertionError, match="shape"):
        hetgp.loss(params, np.zeros((5, 16)), np.zeros((5, 1)))
