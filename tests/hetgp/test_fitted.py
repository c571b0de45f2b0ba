"""A fitted object: under the user's transformations, and what it compiles."""

import dataclasses
import subprocess
import sys

import chex
import jax
import numpy as np
import pytest

import hetgp_jax as hetgp
from uq_jax.hardware.compiling import quick_jit


def test_apply_under_jit_equals_predict(gp, draw):
    x, y, prediction = draw(8, seed=3)
    calibrated = gp.calibrate(*draw(100, seed=2))

    def results(u):
        return u.prediction, u.aleatoric, u.epistemic, u.interval(0.9), u.log_prob(y)

    traced = quick_jit(lambda gp, x, p: results(gp.apply(x, p)))(calibrated, x, prediction)
    chex.assert_trees_all_close(traced, results(calibrated.predict(x, prediction)), atol=2e-3)


def test_gradient_of_an_interval_s_end_under_vmap_matches_differences(gp, draw):
    x, _, prediction = draw(8, seed=3)
    high = lambda row, p: gp.apply(row[None], p[None]).interval(0.9)[1][0]
    found = quick_jit(jax.vmap(jax.grad(high)))(x, prediction)[:, 1]
    above, below = (
        gp.predict(x + h * np.eye(3)[1], prediction).interval(0.9)[1] for h in (0.01, -0.01)
    )
    np.testing.assert_allclose(found, (above - below) / 0.02, atol=0.03)
    assert np.abs(found).max() > 1


def test_results_are_numpy_and_nothing_can_be_reassigned(gp, new):
    u = gp.predict(new.x, new.prediction)
    assert {type(leaf) for leaf in (*jax.tree.leaves(u), *u.interval(), u.log_prob(new.y))} == {
        np.ndarray
    }
    for frozen, field in [(u, "prediction"), (gp, "params")]:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(frozen, field, None)


def test_a_second_fit_and_calibrate_compile_nothing(gp, new, draw, compilations):
    gp.calibrate(*new)
    compilations.clear()
    x, y, prediction = draw(3000, seed=4)
    other = hetgp.fit(x[:, :2], y, prediction, key=5)
    other.calibrate(new.x[:, :2], new.y, new.prediction)
    assert not compilations


def test_every_batch_size_to_100_takes_a_handful_of_compilations(gp, new, compilations):
    whole = gp.predict(new.x, new.prediction).variance
    compilations.clear()
    for rows in range(1, 101):
        found = gp.predict(new.x[:rows], new.prediction[:rows]).variance
        np.testing.assert_allclose(found, whole[:rows], rtol=2e-3)
    assert len(compilations) <= 4


def test_importing_loads_no_heavy_library():
    heavy = {"pandas", "matplotlib", "sklearn", "flax"}
    code = f"import sys, hetgp_jax; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_report_sets_the_fit_beside_a_constant_variance(gp, new):
    report = gp.report(*new)
    assert report["HetGP", "NLPD"] == pytest.approx(
        -gp.predict(new.x, new.prediction).log_prob(new.y).mean()
    )
    assert report["constant variance", "RMSE"] == pytest.approx(
        np.mean((new.y - new.prediction) ** 2) ** 0.5
    )
    assert report["HetGP", "interval score"] < 0.7 * report["constant variance", "interval score"]


def test_report_names_rows_with_twice_the_noise_that_the_fit_saw(gp, new):
    x, y, prediction = new
    assert gp.report(*new).segments == ()
    planted, truth = x[:, 2] > 1.2, x[:, 0] + np.sin(2 * x[:, 1])
    (found,) = gp.report(x, np.where(planted, 2 * y - truth, y), prediction).segments
    assert np.mean(found.where == planted) > 0.97 and found.name.startswith("x[2] >= 1.2")
    by_hand = gp.report(*new, by=planted).estimate("HetGP", "coverage", segment=True)
    low, high = gp.predict(x, prediction)[planted].interval()
    assert by_hand.value == np.mean((low <= y[planted]) & (y[planted] <= high))


def test_any_rows_of_a_result_also_from_jit_and_as_a_frame(gp, new):
    calibrated, x, prediction = gp.calibrate(*new), new.x[:8], new.prediction[:8]
    u = calibrated.predict(x, prediction)
    traced = jax.jit(lambda gp: gp.apply(x, prediction))(calibrated)
    expected = np.transpose(u.interval(0.8))[3:7]
    for part in u[3:7], traced[3:7], traced[[3, 4, 5, 6]], jax.tree.map(lambda a: a[3:7], traced):
        frame = part.to_frame(0.8)
        np.testing.assert_allclose(frame[["low", "high"]], expected, atol=2e-3)
        assert frame.unfamiliar.dtype == bool and part.sample(0, 2).shape == (2, 4)
    assert u[2:][[1, 4]].to_frame().index.tolist() == [3, 6]
    assert u[[]].to_frame().columns.equals(frame.columns)
