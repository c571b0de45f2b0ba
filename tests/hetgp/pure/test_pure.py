"""The pure layer, and fitted objects, under the user's own transformations."""

import dataclasses
import subprocess
import sys
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import tinygp

import hetgp_jax as hetgp
from hetgp_jax.likelihoods import Components
from hetgp_jax.training import loop
from uq_jax.hardware.compiling import quick_jit
from uq_jax.hardware.devices import Devices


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


@pytest.mark.parametrize("rows", [100, 2500])
def test_fit_s_batches_weigh_every_row_alike(rows):
    batch = loop.batcher(lambda index: (index, index), rows, 1024, 0, Devices())
    seen = np.zeros(rows)
    for step in range(200):
        _, taken, weight = jax.device_get(batch(step))
        np.testing.assert_allclose(weight.sum(), rows, rtol=1e-5)
        np.add.at(seen, taken, weight / 200)
    np.testing.assert_allclose(seen, 1, atol=0.015)


def test_loss_refuses_to_broadcast(params):
    with pytest.raises(AssertionError, match="shape"):
        hetgp.loss(params, np.zeros((5, 16)), np.zeros((5, 1)))


def test_apply_under_jit_equals_predict(gp, draw):
    x, y, prediction = draw(8, seed=3)
    calibrated = gp.calibrate(*draw(100, seed=2))

    def results(u):
        return u.prediction, u.aleatoric, u.epistemic, u.interval(0.9), u.log_prob(y)

    traced = quick_jit(lambda gp, x, p: results(gp.apply(x, p)))(calibrated, x, prediction)
    chex.assert_trees_all_close(traced, results(calibrated.predict(x, prediction)), atol=2e-3)


def test_gradient_of_an_interval_s_end_under_vmap_matches_differences(gp, draw):
    x, _, prediction = draw(8, seed=3)
    high = lambda row, p: gp.apply(row[None], p[None]).interval(0.9)[1][0]
    found = quick_jit(jax.vmap(jax.grad(high)))(x, prediction)[:, 1]
    above, below = (
        gp.predict(x + h * np.eye(3)[1], prediction).interval(0.9)[1] for h in (0.01, -0.01)
    )
    np.testing.assert_allclose(found, (above - below) / 0.02, atol=0.03)
    assert np.abs(found).max() > 1


def test_results_are_numpy_and_nothing_can_be_reassigned(gp, new):
    u = gp.predict(new.x, new.prediction)
    assert {type(leaf) for leaf in (*jax.tree.leaves(u), *u.interval(), u.log_prob(new.y))} == {
        np.ndarray
    }
    for frozen, field in [(u, "prediction"), (gp, "params")]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(frozen, field, None)


def test_a_second_fit_and_calibrate_compile_nothing(gp, new, draw, compilations):
    gp.calibrate(*new)
    compilations.clear()
    x, y, prediction = draw(3000, seed=4)
    other = hetgp.fit(x[:, :2], y, prediction, key=5)
    other.calibrate(new.x[:, :2], new.y, new.prediction)
    assert not compilations


def test_every_batch_size_to_100_takes_a_handful_of_compilations(gp, new, compilations):
    whole = gp.predict(new.x, new.prediction).variance
    compilations.clear()
    for rows in range(1, 101):
        found = gp.predict(new.x[:rows], new.prediction[:rows]).variance
        np.testing.assert_allclose(found, whole[:rows], rtol=2e-3)
    assert len(compilations) <= 4


def test_importing_loads_no_heavy_library():
    heavy = {"pandas", "matplotlib", "sklearn", "flax"}
    code = f"import sys, hetgp_jax; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
