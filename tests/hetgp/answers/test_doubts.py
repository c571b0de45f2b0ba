"""Warnings that the fitted residuals are too small."""

import warnings

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor

import hetgp_jax as hetgp
from uq_jax import UncertaintyWarning


def test_zero_residuals_give_a_finite_fit_and_a_warning(draw):
    x, y, _ = draw(100)
    with pytest.warns(UncertaintyWarning, match="memorised") as caught:
        u = hetgp.fit(x, y, y).predict(x, y)
    np.testing.assert_allclose(u.interval(), [y, y], atol=1e-4)
    assert np.isfinite(u.log_prob(y)).all()
    assert caught[0].filename == __file__


def test_validation_rows_expose_memorised_residuals(draw, new):
    x, y, prediction = draw(100)
    with pytest.warns(UncertaintyWarning, match="too small.*out-of-fold"):
        hetgp.fit(x, y, y + 0.3 * (prediction - y), validation=new)
    with warnings.catch_warnings(action="error"):
        hetgp.fit(x, y, prediction, validation=new)


@pytest.mark.parametrize("call", ["calibrate", "report"])
def test_new_rows_expose_a_forest_s_predictions_for_its_own_rows(call, draw, new, gp):
    x, y, _ = draw(1000)
    forest = RandomForestRegressor(30, random_state=0).fit(x, y)
    memorised = hetgp.fit(x, y, forest.predict(x))
    with pytest.warns(UncertaintyWarning, match="cover only.*too small.*memorised.*out-of-fold"):
        getattr(memorised, call)(new.x, new.y, forest.predict(new.x))
    with warnings.catch_warnings(action="error"):
        getattr(gp, call)(*new)
