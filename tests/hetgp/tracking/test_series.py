"""Finding the series of a table."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hetgp_jax.tracking.series import Series

STEP, SHOP = np.divmod(np.arange(60 * 30), 30)
NAMES = {
    "a code": SHOP[:, None],
    "a long code": 900_000_000 + SHOP[:, None],
    "one column each": np.eye(30)[SHOP],
    "a town and a product": np.column_stack(np.divmod(SHOP, 5)),
    "a floor area": 0.37 * SHOP[:, None] ** 2,
}


def others():
    """A weekday, a promotion, yesterday's count and a price."""
    rng, rows = np.random.default_rng(0), len(STEP)
    return np.column_stack(
        [STEP % 7, rng.random(rows) < 0.3, rng.poisson(9, rows), rng.random(rows)]
    )


@pytest.mark.parametrize("names", NAMES)
def test_the_columns_that_name_a_series_are_found_among_others(names):
    x = np.column_stack([others(), NAMES[names]])
    open_ = np.random.default_rng(1).random(len(x)) < 0.9
    numbers = Series.of(x[open_], STEP[open_]).numbers(x)
    assert sorted(numbers[:30]) == list(range(30))
    np.testing.assert_array_equal(numbers, numbers[SHOP])


def test_jax_finds_the_same_series_and_a_new_one_is_none_of_them():
    x = np.column_stack([others(), NAMES["a floor area"]])
    series = Series.of(x, STEP)
    x[0, -1] = 1e4
    numbers = jax.jit(lambda series, x: series.numbers(x, jnp))(series, x)
    np.testing.assert_array_equal(numbers, series.numbers(x))
    assert numbers[0] == 30 and numbers[1:].max() == 29


def test_a_series_of_fewer_than_five_rows_is_not_kept():
    kept = (SHOP > 0) | (STEP < 4)
    assert len(Series.of(SHOP[kept, None] + 0.0, STEP[kept]).keys) == 29


def test_one_series_has_no_names():
    series = Series.of(others(), np.arange(len(STEP)))
    assert series.size == 1 and not series.numbers(others()).any()
