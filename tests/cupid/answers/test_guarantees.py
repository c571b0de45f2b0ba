"""Coverage where it is easily lost: ties, masks, pixels, and rows that were also fitted."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from problems import curve, curve_fit, curve_parts, linear

import cupid_jax as cupid
from uq_jax import UncertaintyWarning

QUICK = {"task": "regression", "max_steps": 50, "progress": False}


def covered(u, y, level):
    low, high = u.interval(level)
    return (low <= y) & (y <= high)


def test_scores_that_tie():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(3000, 1)).astype(float)
    y = 20.3 + 1.1 * x + rng.choice([-0.1, 0, 0.1], x.shape)
    parts = cupid.split(lambda x: x @ jnp.full((1, 1), 1.1) + 20.3, x[:2])
    fitted = cupid.fit(parts, x[:500], y[:500], **QUICK).calibrate(x[500:1500], y[500:1500])
    for size in (7, 1500):
        assert covered(fitted.predict(x[1500:], batch_size=size), y[1500:], 0.95).mean() >= 0.95


@pytest.mark.parametrize("share", [1.0, 0.6])
def test_a_mask_does_not_pool_outputs_with_other_tails(share):
    rng, (model, _) = np.random.default_rng(0), linear(2)
    x = rng.normal(size=(6000, 3)).astype("f")
    y = np.asarray(model(x)) + np.c_[rng.uniform(-1, 1, 6000), rng.standard_t(1.5, 6000)]
    mask = rng.random(y.shape) < share
    fitted = cupid.fit(cupid.split(model, x[:2]), x[:500], y[:500], **QUICK)
    held = np.where(mask, y, np.nan)[500:3000]
    u = fitted.calibrate(x[500:3000], held, mask=mask[500:3000]).predict(x[3000:])
    np.testing.assert_allclose(covered(u, y[3000:], 0.8).mean(axis=0), 0.8, atol=0.035)


def images(rows, rng):
    """Each has a scale of noise of its own, which its pixels do not show."""
    x = rng.normal(size=(rows, 6, 6, 1)).astype("f")
    return x, 2 * np.tanh(x) + rng.normal(size=x.shape) * rng.lognormal(0, 0.7, (rows, 1, 1, 1))


@functools.cache
def image_fit():
    x, y = images(100, np.random.default_rng(0))
    parts = cupid.split(lambda x: jnp.tanh(x) @ jnp.full((1, 1), 2.0), x[:2])
    return cupid.fit(parts, x, y, **QUICK)


def test_pixels_are_covered_on_average_over_small_sets_of_images():
    rng = np.random.default_rng(1)
    x, y = images(256, rng)
    fits = (image_fit().calibrate(*images(12, rng)) for _ in range(40))
    assert 0.895 < np.mean([covered(fitted.predict(x), y, 0.9) for fitted in fits]) < 0.99


def test_five_images_are_too_few_however_many_pixels_they_have():
    x, y = images(5, np.random.default_rng(1))
    with pytest.warns(UncertaintyWarning, match="at least 19 .* count as 5"):
        assert np.isinf(image_fit().calibrate(x, y).predict(x).interval(0.95)).all()


def test_calibration_rows_that_were_fitted_are_left_out():
    (x, y, _), (x_new, y_new, _) = curve(1000, 0), curve(200, 5)
    with pytest.warns(UncertaintyWarning, match="200 of the 400 .* left out"):
        mixed = curve_fit().calibrate(np.r_[x[:200], x_new], np.r_[y[:200], y_new]).predict(x)
    clean = curve_fit().calibrate(x_new, y_new).predict(x)
    np.testing.assert_allclose(mixed.interval(0.9), clean.interval(0.9), atol=1e-4)
    np.testing.assert_allclose(mixed.novelty_p_value, clean.novelty_p_value, atol=0.006)


def test_residuals_that_were_too_small_show_on_new_rows():
    (x, y, _), new = curve(300, 0), curve(300, 1)[:2]
    prediction = curve_fit().predict(x).prediction
    fitted = cupid.fit(curve_parts(), x, prediction + 0.2 * (y - prediction), **QUICK)
    for ask in (fitted.calibrate, fitted.report):
        with pytest.warns(UncertaintyWarning, match="too small.*memorised"):
            ask(*new)


@pytest.mark.filterwarnings("error")
def test_sound_residuals_get_no_warning():
    assert curve_fit().calibrate(*curve(30, 2)[:2]).report(*curve(30, 3)[:2])["CUPID", "RMSE"] < 1
