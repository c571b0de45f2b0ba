"""Small trained models with known answers, shared by the tests."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.datasets import load_digits

import cupid_jax as cupid


def trained(net, loss, x, y, steps=600, rate=1e-2):
    optimizer = optax.adam(rate)

    def step(state, _):
        gradient = jax.grad(lambda params: loss(net.apply(params, x), y).mean())(state[0])
        updates, moments = optimizer.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    @jax.jit
    def run():
        params = net.init(jax.random.key(0), x[:1])
        return jax.lax.scan(step, (params, optimizer.init(params)), length=steps)[0][0]

    return net.bind(run())


def curve(rows, seed):
    """Noise of deviation 0.7 on [-2, 0] and 0.2 on [1, 2], with a gap between."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 1, (rows, 1))
    x += x > 0
    deviation = np.where(x < 0, 0.7, 0.2)
    return x, rng.normal(3 * np.sin(1.6 * x) + np.sin(4 * x), deviation), deviation


@functools.cache
def curve_parts():
    x, y, _ = curve(1000, 100)
    net = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(32), nn.tanh, nn.Dense(1)])
    return cupid.split(trained(net, optax.squared_error, x, y, 1500), x[:2])


@functools.cache
def curve_fit(seed=0):
    fitted = cupid.fit(curve_parts(), *curve(1000, seed)[:2], task="regression", key=seed)
    return fitted.calibrate(*curve(1500, seed + 10)[:2])


@functools.cache
def digits():
    """Training, calibration and test rows of noisy 8x8 images."""
    x, y = load_digits(return_X_y=True)
    rng = np.random.default_rng(0)
    x = (x / 16 + rng.normal(0, 0.1, x.shape)).astype(np.float32).reshape(-1, 8, 8, 1)
    return [(x[rows], y[rows]) for rows in np.split(rng.permutation(len(y)), [400, 1000])]


class DigitNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.tanh(nn.Dense(48, name="first")(x.reshape(len(x), -1)))
        return nn.Dense(10, name="last")(nn.relu(nn.Dense(32, name="second")(x)))


@functools.cache
def digit_model():
    loss = optax.softmax_cross_entropy_with_integer_labels
    return trained(DigitNet(), loss, *digits()[0], steps=150)


@functools.cache
def digit_parts():
    return cupid.split(digit_model(), digits()[0][0][:2])


@functools.cache
def digit_fit():
    fitted = cupid.fit(digit_parts(), *digits()[0], task="classification", progress=False)
    return fitted.calibrate(*digits()[1])


def linear(outputs, width=3, seed=0):
    """A model that needs no training, and rows for it."""
    rng = np.random.default_rng(seed)
    weight = jnp.asarray(rng.normal(size=(width, outputs)), jnp.float32)
    return lambda x: jnp.tanh(x) @ weight, rng.normal(size=(200, width)).astype(np.float32)


def assert_same(a, b, tolerance=0.0):
    for name in ("prediction", "aleatoric", "epistemic", "novelty"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), tolerance, tolerance / 10)
