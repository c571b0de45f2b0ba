"""Noise whose shape follows the input."""

import numpy as np

import hetgp_jax as hetgp


def fitted(noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 3))
    gp = hetgp.fit(x, noise(rng, x[:, 1] > 0), np.zeros(2000))
    return gp.predict([[0, -1.5, 0], [0, 1.5, 0]], [0, 0])


def test_the_skew_changes_sign():
    u = fitted(lambda rng, right: np.where(right, 1, -1) * (rng.exponential(size=len(right)) - 1))
    low, median, high = u.quantile([0.05, 0.5, 0.95])
    lopsided = (high - median) / (median - low)  # For an exponential it is 3.6.
    assert lopsided[0] < 1 / 2 and lopsided[1] > 2
    np.testing.assert_allclose(u.prediction, 0, atol=0.15)


def test_the_tails_are_heavy_on_one_side_only():
    u = fitted(lambda rng, right: rng.standard_t(np.where(right, 2, 1000)))
    (low, high), (lower, higher) = u.interval(0.5), u.interval(0.98)
    light, heavy = (higher - lower) / (high - low)  # The truth is 3.4 and 8.5.
    assert light < 4.2 and heavy > 6
