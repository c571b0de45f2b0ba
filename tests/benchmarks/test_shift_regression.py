"""The slab, the rivals and the tables of `shift`'s regression part."""

import numpy as np
import pytest

from benchmarks.data.regression import Rows
from benchmarks.shift.regression import problems, rivals, tables
from benchmarks.shift.regression.rivals import Errors, Task


def test_the_first_slab_is_the_top_of_the_telling_column_and_none_is_a_flags():
    x = np.random.default_rng(0).normal(size=(1000, 3))
    x[:, 0] = x[:, 0] > 1
    slabs = [problems.slab(Rows(x, 9 * x[:, 0] - x[:, 2]), seed) for seed in range(3)]
    for found, column in zip(slabs, (2, 1, 2), strict=True):
        np.testing.assert_array_equal(found, x[:, column] > np.quantile(x[:, column], 0.85))


@pytest.mark.parametrize("name", rivals.RIVALS)
def test_each_rival_covers_and_follows_what_it_reads(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (3, 1500, 2))
    errors = np.abs(rng.normal(0, np.where(x[..., 0] > 0, 1, 0.1)))
    asked = np.vstack([x[2], [[0.5, 9]]])
    *reach, far = rivals.RIVALS[name](Task(*map(Errors, x[:2], errors), asked, 0))
    reach, loud = np.array(reach), x[2, :, 0] > 0
    assert np.mean(errors[2] <= reach) == pytest.approx(0.9, abs=0.035)
    reads_errors = name not in ("constant", "neighbours' distance")
    assert (reach[loud].mean() > 1.3 * reach[~loud].mean()) == reads_errors
    assert (far > 5 * reach[loud].mean()) == ("distance" in name)


def test_a_ratio_is_a_geometric_mean_with_its_standard_error():
    assert tables.ratio(np.log([0.5, 2])) == f"1.000 ± {np.log(2):.3f}"
