"""Values and settings that need more than 32 bits."""

import jax
import numpy as np
import pytest

import hetgp_jax as hetgp


def interval(gp, x, prediction):
    return np.array(gp.predict(x, prediction).interval())


def test_a_fit_works_inside_and_outside_64_bits_wherever_it_was_made(small_gp, draw, new):
    with jax.enable_x64():
        wide = hetgp.fit(*draw(100))
        inside = [interval(gp, new.x, new.prediction) for gp in (wide, small_gp)]
    outside = [interval(gp, new.x, new.prediction) for gp in (wide, hetgp.fit(*draw(100)))]
    np.testing.assert_allclose(inside, outside, atol=0.01)
    assert np.median(np.abs(inside[0] - inside[1])) < 0.05


@pytest.mark.parametrize("unit", [1e-16, 1e20])
def test_targets_in_extreme_units(small_gp, draw, new, unit):
    x, y, prediction = draw(100)
    gp = hetgp.fit(x, unit * y, unit * prediction)
    found = interval(gp, new.x, unit * new.prediction) / unit
    np.testing.assert_allclose(found, interval(small_gp, new.x, new.prediction), atol=0.05)
    with pytest.raises(ValueError, match="cannot hold the targets"):
        gp.apply(new.x, unit * new.prediction)


def test_a_variance_beyond_64_bits_is_refused(draw):
    x, y, prediction = draw(100)
    with pytest.raises(ValueError, match="another unit"):
        hetgp.fit(x, 1e200 * y, 1e200 * prediction)


def test_apply_refuses_time_stamps_that_predict_takes(small_gp, draw, new):
    stamped = lambda x: np.int64(x * 1e6) + np.array([0, 1_700_000_000_000_000, 0])
    x, y, prediction = draw(100)
    gp = hetgp.fit(stamped(x), y, prediction)
    found = interval(gp, stamped(new.x), new.prediction)
    np.testing.assert_allclose(found, interval(small_gp, new.x, new.prediction), atol=0.1)
    with pytest.raises(ValueError, match=r"cannot hold column 1.*Call `predict`"):
        gp.apply(stamped(new.x), new.prediction)
