"""Warnings that the fitted residuals are too small."""

import warnings

import numpy as np
import pytest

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
