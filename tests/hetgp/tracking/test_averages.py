"""Running averages, against pandas and scikit-learn."""

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

from hetgp_jax.tracking.averages import Averages, Regression


def test_each_series_has_its_own_exponential_average():
    rng = np.random.default_rng(0)
    series, values, lives = rng.integers(0, 3, 40), rng.normal(size=40), np.array([2, 10])
    averages = Averages.of(np.array([5.0, 6, 7, 8]), 2)
    for block in np.split(np.arange(40), [1, 17]):
        averages = averages.added(series[block], values[block], lives)
    for own, first in enumerate([5, 6, 7, 8]):
        history = pd.Series([first, *values[series == own]])
        expected = [history.ewm(halflife=life).mean().iloc[-1] for life in lives]
        np.testing.assert_allclose(averages.values[own], expected)


def test_a_regression_is_ridge_with_older_blocks_weighed_less():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(30, 4)), rng.normal(size=(30, 2)), rng.uniform(size=30)
    line = Regression.empty(4, 2)
    for block in np.split(np.arange(30), 3):
        line = line.added(x[block], y[block], weights[block], kept=0.5, ridge=2.0)
    weights *= np.repeat([0.25, 0.5, 1], 10)
    ridge = Ridge(2.0, fit_intercept=False).fit(x, y, weights)
    np.testing.assert_allclose(line.coefficients, ridge.coef_.T)
    covariance = np.linalg.inv((x.T * weights) @ x + 2 * np.eye(4))
    np.testing.assert_allclose(line.whitening @ line.whitening.T, covariance, atol=1e-12)
