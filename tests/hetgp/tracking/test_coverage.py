"""The long-run coverage, with nothing else following the series."""

import numpy as np
import pytest

from hetgp_jax.answers.bending import LEVELS
from hetgp_jax.tracking.blocks import Between, Span
from hetgp_jax.tracking.coverage import Coverage

rng = np.random.default_rng(0)
SERIES = {
    "too wide": lambda block: 5 * rng.normal(size=10),
    "far to one side": lambda block: 5 + rng.normal(size=10),
    "skewed": lambda block: rng.exponential(size=10) ** 2,
    "switching": lambda block: rng.normal(size=10) * (0.3 if block // 20 % 2 else 4),
}


@pytest.mark.parametrize("series", SERIES)
def test_each_quantile_holds_its_share_in_the_long_run_and_none_cross(series):
    coverage, below = Coverage.first(), []
    for block in range(4000):
        targets = SERIES[series](block)
        below.append(np.mean(targets[:, None] <= coverage.scores, axis=0))
        ranks = np.interp(targets, coverage.scores, LEVELS, 0, 1)
        coverage = coverage.learned(Between(ranks, ranks), Span(10, 1))
        assert np.all(np.diff(coverage.scores) > 0)
    np.testing.assert_allclose(np.mean(below, axis=0), LEVELS, atol=0.02)
