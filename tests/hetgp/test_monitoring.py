"""`gp.novelty` and `gp.monitor`."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import stats

import hetgp_jax as hetgp
from uq_jax import metrics


@pytest.fixture(scope="module")
def calibrated(gp, draw):
    return gp.calibrate(*draw(500, 2))


def six_columns(rows, seed):
    """Gaussian columns, each of which follows the one before it."""
    rng = np.random.default_rng(seed)
    covariance = 0.8 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    x = rng.multivariate_normal(np.zeros(6), covariance, rows)
    return x, np.sin(x[:, 0]) + x[:, 1] + 0.3 * rng.normal(size=rows), x[:, 1].copy()


@pytest.fixture(scope="module")
def wide():
    return hetgp.fit(*six_columns(1000, 0), max_steps=20).calibrate(*six_columns(300, 1))


def test_novelty_is_the_mahalanobis_distance_in_deviations(wide):
    x, _, prediction = six_columns(2000, 2)
    novelty = wide.novelty(x, prediction)
    exact = np.sum(x @ np.linalg.inv(np.cov(x.T)) * x, axis=1)
    assert stats.spearmanr(novelty, exact).statistic > 0.97
    assert (novelty.mean(), novelty.std()) == pytest.approx((0, 1), abs=0.15)


def test_cells_that_are_each_usual_but_do_not_go_together_are_found(wide):
    x, _, prediction = six_columns(500, 3)
    mixed = np.random.default_rng(0).permuted(x, axis=0)
    scores = np.r_[wide.novelty(x, prediction), wide.novelty(mixed, mixed[:, 1])]
    assert metrics.auroc(np.arange(1000) >= 500, scores) > 0.9
    found = wide.monitor().update(mixed, mixed[:, 1]).report()
    assert found.raised < 30 and found.changes[0].signal == "novelty" and found.moved == ()


@pytest.mark.parametrize("columns", [[0], [1], [2], [3], [4], [5], list(range(6))], ids=str)
def test_columns_moved_by_0_7_deviations_are_named_within_1000_rows(wide, columns):
    x, _, _ = six_columns(2000, 4)
    x[1000:, columns] += 0.7
    found = wide.monitor().update(x, x[:, 1]).report()
    assert 1000 <= found.raised < 1200 and abs(found.began - 1000) < 60
    assert sorted(found.moved) == [f"column {column}" for column in columns]


def test_a_clean_stream_is_quiet_and_its_squared_error_is_known(calibrated, new):
    monitor = calibrated.monitor().update(new.x, new.prediction)
    squared = (new.y - calibrated.predict(new.x, new.prediction).prediction) ** 2
    assert not monitor.alarm and monitor.error == pytest.approx(squared.mean(), rel=0.2)
    found = monitor.update(new.x, new.prediction, y=new.y, late=True).report()
    assert not found.alarm and (found.rows, found.labels) == (2000, 2000)
    assert found.observed_error == pytest.approx(squared[-512:].mean())
    assert found.coverage == pytest.approx(0.9, abs=0.04)


def test_the_error_tells_a_harmful_shift_from_a_harmless_one(calibrated, new):
    quiet, loud = (
        calibrated.monitor().update(new.x[rows], new.prediction[rows]).report()
        for rows in (np.abs(new.x[:, 0]) < 0.7, np.abs(new.x[:, 0]) > 1.5)
    )
    assert quiet.moved == loud.moved == ("column 0",)
    assert quiet.error < 0.5 * quiet.usual_error and loud.error > 1.7 * loud.usual_error


def test_noise_that_grows_breaks_the_coverage_once_some_targets_come(calibrated, new):
    y = new.y + np.random.default_rng(0).normal(0, 0.6, len(new.y))
    y[::2] = np.nan
    found = calibrated.monitor().update(new.x, new.prediction, y=y).report()
    assert found.labels == 1000 and found.raised < 300 and found.coverage < 0.8
    assert {change.kind for change in found.changes if change.found} == {"labels"}


def test_batches_and_a_save_of_the_fit_and_the_state_change_nothing(calibrated, new, tmp_path):
    calibrated.save(tmp_path / "gp")
    monitor = calibrated.monitor()
    for rows in (slice(1), slice(1, 9), slice(9, 10)):
        monitor = monitor.update(new.x[rows], new.prediction[rows], y=new.y[rows])
    monitor.save(tmp_path / "state")
    monitor = hetgp.load(tmp_path / "gp").monitor(resume=tmp_path / "state")
    monitor = monitor.update(new.x[10:99], new.prediction[10:99], y=new.y[10:99, None])
    whole = calibrated.monitor().update(new.x[:99], new.prediction[:99], y=new.y[:99])
    for pair in zip(jax.tree.leaves(monitor), jax.tree.leaves(whole), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-5)


def test_what_cannot_be_watched_is_refused(gp, calibrated, new):
    with pytest.raises(ValueError, match=r"First call `gp = gp\.calibrate"):
        gp.monitor()
    with pytest.raises(ValueError, match="Calibrate again"):
        dataclasses.replace(calibrated, _reference=None).monitor()
    with pytest.raises(ValueError, match="y has infinity in row 3"):
        calibrated.monitor().update(new.x[:4], new.prediction[:4], y=[np.nan, 0, 1, np.inf])
    with pytest.raises(ValueError, match="y has shape"):
        calibrated.monitor().update(new.x[:4], new.prediction[:4], y=[0, 1])
