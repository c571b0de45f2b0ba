"""Which support is found, and which is refused."""

import numpy as np
import pytest

import hetgp_jax as hetgp
from hetgp_jax import Support

rng = np.random.default_rng(0)
NORMAL = rng.normal(size=1000)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (NORMAL, Support()),
        (NORMAL + 5, Support()),
        (np.round(3 * NORMAL), Support()),
        (np.round(NORMAL, 1), Support()),
        (np.zeros(1000), Support()),
        (np.arange(8.0), Support()),
        (rng.poisson(0.3, 1000), Support(0, None, whole=True)),
        (rng.poisson(40, 1000), Support(0, None, whole=True)),
        (rng.integers(1, 6, 1000), Support(1, 5, whole=True)),
        (NORMAL.clip(0), Support(0)),
        (NORMAL.clip(-1, 1.5), Support(-1, 1.5)),
        (np.exp(NORMAL), Support(0)),
        (rng.beta(0.6, 0.6, 1000), Support(0, 1)),
        (np.r_[50 + NORMAL, 100, 100], Support(None, 100)),
    ],
)
def test_what_is_found(y, expected):
    assert Support.found_in(y) == expected


@pytest.mark.parametrize(
    ("support", "message"),
    [
        ("count", "y has 0.5 in row 3, but its support is whole numbers from 0 up"),
        ((1, None), "y has 0.5 in row 3, but its support is numbers from 1 up"),
        ((None, 10), "y has 11 in row 10"),
        ("counts", "support cannot be 'counts'"),
        ((3, 1), "low must be under its high"),
        (["count", "count"], "2 entries, and y has 1 outputs"),
    ],
)
def test_a_support_that_is_wrong_is_refused(support, message):
    y = np.arange(1.0, 21)
    y[3] = 0.5
    with pytest.raises(ValueError, match=message):
        hetgp.fit(np.arange(20), y, y + 1, support=support)
