"""The guarantee of `calibrate`, where it is easily lost."""

import pickle

import chex
import numpy as np
import pytest

import hetgp_jax as hetgp
from uq_jax import UncertaintyWarning
from uq_jax.hardware.compiling import quick_jit


def six_kinds_of_row(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, rows)
    return x, 20.3 + 1.1 * x + rng.choice([-0.1, 0, 0.1], rows), 20.3 + 1.1 * x


@pytest.mark.parametrize("level", [0.5, 0.8, 0.95])
def test_tied_scores_are_covered_in_any_batch_and_under_jit(level):
    gp = hetgp.fit(*six_kinds_of_row(100, 0)).calibrate(*six_kinds_of_row(1000, 1))
    x, y, prediction = six_kinds_of_row(3000, 2)
    traced = quick_jit(lambda gp: gp.apply(x, prediction).interval(level))
    for low, high in (gp.predict(x, prediction, batch_size=512).interval(level), traced(gp)):
        assert np.mean((low <= y) & (y <= high)) >= level - 0.02


def test_each_of_two_outputs_is_covered_though_one_has_heavy_tails(draw):
    def rows(count, seed):
        x, y, prediction = draw(count, seed)
        heavy = prediction + np.random.default_rng(seed).standard_t(1.5, count)
        return x, np.column_stack([y, heavy]), np.column_stack([prediction, prediction])

    x, y, prediction = rows(4000, 2)
    gp = hetgp.fit(*rows(100, 0)).calibrate(*rows(2000, 1))
    low, high = gp.predict(x, prediction).interval(0.8)
    np.testing.assert_allclose(np.mean((low <= y) & (y <= high), axis=0), 0.8, atol=0.03)


def test_the_fitted_rows_are_refused(small_gp, draw):
    with pytest.raises(ValueError, match="all given to `fit`"):
        small_gp.calibrate(*draw(100))


def test_fitted_rows_among_fresh_ones_are_left_out(small_gp, draw):
    fresh = draw(100, seed=2)
    mixed = (np.concatenate(pair) for pair in zip(draw(100), fresh, strict=True))
    with pytest.warns(UncertaintyWarning, match="100 of the 200 calibration rows"):
        calibrated = small_gp.calibrate(*mixed)
    chex.assert_trees_all_close(calibrated, small_gp.calibrate(*fresh), rtol=1e-5)


def test_what_recognises_the_fitted_rows_is_neither_saved_nor_pickled(small_gp, draw, tmp_path):
    small_gp.save(tmp_path)
    for copy in (hetgp.load(tmp_path), pickle.loads(pickle.dumps(small_gp))):
        assert "calibrated=True" in repr(copy.calibrate(*draw(100)))
