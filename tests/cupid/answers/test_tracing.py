"""A calibration under the user's own transformations."""

import jax
import numpy as np
import pytest
from problems import curve, curve_fit, digit_fit, digits


@pytest.mark.filterwarnings("ignore:.*as large as `aleatoric`")
def test_calibrating_again_does_not_retrace_and_gives_the_new_intervals():
    traces, new = [], curve(8, 0)[0]
    strata = np.where(new[:, 0] > 0, "quiet", "noisy")

    @jax.jit
    def answer(fitted, x):
        traces.append(None)
        u = jax.vmap(lambda row: jax.tree.map(lambda leaf: leaf[0], fitted.apply(row[None])))(x)
        return u, u.interval(0.9, strata=strata)

    for seed, spread in ((1, 0.0), (2, 3.0)):
        x, y, _ = curve(200, seed)
        y += spread * np.random.default_rng(0).normal(size=y.shape)
        fitted = curve_fit().calibrate(x, y, strata=np.where(x[:, 0] > 0, "quiet", "noisy"))
        (u, inside), expected = answer(fitted, new), fitted.predict(new)
        np.testing.assert_allclose(inside, expected.interval(0.9, strata=strata), atol=1e-3)
        part = jax.tree.map(lambda leaf: leaf[:3], u)
        np.testing.assert_allclose(part.interval(), np.array(expected.interval())[:, :3], atol=1e-3)
    assert len(traces) == 1


def test_sets_by_class_under_jit():
    fitted, x = digit_fit(), digits()[2][0][:100]
    found = jax.jit(lambda fitted, x: fitted.apply(x).label_set(0.95, by_class=True))(fitted, x)
    np.testing.assert_array_equal(found, fitted.predict(x).label_set(0.95, by_class=True))
