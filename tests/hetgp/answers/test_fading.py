"""Odd rows: one cell is wrong, and the black box's prediction is still good."""

import numpy as np
import pytest

import hetgp_jax as hetgp


def houses(rows, seed):
    """Area in square feet, year built and rooms; the price; and a prediction that is a bit off."""
    rng = np.random.default_rng(seed)
    area, year = rng.lognormal(7.4, 0.3, rows), rng.integers(1920, 2020, rows)
    x = np.column_stack([area, year, np.round(area / 500 + rng.normal(0, 0.7, rows))])
    worth = 150 * area + 900 * (year - 1920)
    return x, worth * rng.lognormal(0, 0.06, rows), 135 * area + 600 * (year - 1920) + 30_000


@pytest.fixture(scope="module")
def gp():
    return hetgp.fit(*houses(1000, 0))


@pytest.mark.parametrize(
    ("column", "spoil"),
    [(0, lambda area: -999), (0, lambda area: area / 10.76), (1, lambda year: 20005)],
    ids=["a code for empty", "square metres", "a mistyped year"],
)
@pytest.mark.parametrize("calibrated", [False, True])
def test_the_correction_fades_and_the_interval_widens(gp, column, spoil, calibrated):
    gp = gp.calibrate(*houses(500, 2)) if calibrated else gp
    x, y, prediction = houses(1000, 1)
    usual = gp.predict(x, prediction)
    x[:, column] = spoil(x[:, column])
    odd = gp.predict(x, prediction)
    (low, high), (usual_low, usual_high) = odd.interval(0.9), usual.interval(0.9)
    assert np.mean((low <= y) & (y <= high)) > 0.88
    assert np.mean(high - low >= usual_high - usual_low) > 0.99
    assert np.median(high - low) < 10 * np.median(usual_high - usual_low)
    assert np.mean((y - odd.prediction) ** 2) < 1.05 * np.mean((y - prediction) ** 2)


def test_far_off_the_data_nothing_is_corrected(gp):
    x, _, prediction = houses(10, 1)
    u = gp.predict(x * [1, 10, 1], prediction)
    np.testing.assert_allclose(u.prediction, prediction)


def test_ordinary_new_rows_keep_their_correction(gp):
    x, y, prediction = houses(4000, 1)
    u = gp.predict(x, prediction)
    assert np.mean(u.epistemic > u.aleatoric) < 0.01
    assert np.mean((y - u.prediction) ** 2) < 0.6 * np.mean((y - prediction) ** 2)
