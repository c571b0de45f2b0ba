"""The series benchmark: its rivals, and that no method sees what it is scored on."""

import numpy as np
import pytest

from benchmarks.series import experiment, problems, rivals
from uq_jax import metrics


def drifting(steps=3000):
    rng = np.random.default_rng(0)
    later = np.arange(steps)[:, None] > steps // 2
    y = rng.normal(size=(steps, 2)) * np.where(later, [4, 1], 1) + later * np.array([0, 10])
    return problems.Forecasts(np.zeros((steps, 2, 1)), y, np.zeros_like(y), steps // 3)


def test_plain_adaptive_conformal_is_the_textbook_recursion():
    residuals, miss_rate, expected = drifting(300).y[:, :1], 0.1, []
    for start in range(100, 300, 10):
        scores = np.sort(np.abs(residuals[start - 99 : start, 0]))
        expected += [scores[min(int(np.ceil(100 * (1 - miss_rate) - 1e-9)), 99) - 1]] * 10
        miss_rate += 0.0037 * np.sum(0.1 - (np.abs(residuals[start : start + 10]) > expected[-1]))
    _, high = rivals.walk(residuals, 100, rivals.Setting(0.0037, 99, None, None), 0.9)
    np.testing.assert_allclose(high[:, 0], expected)


def test_every_rival_covers_and_a_moving_mean_follows_a_jump():
    problem = drifting()
    y, widths = problem.y[problem.known :], {}
    for rival in rivals.RIVALS:
        low, high = rivals.intervals(problem, rival, 0.9)
        assert metrics.coverage(y, low, high) == pytest.approx(0.9, abs=0.015)
        widths[rival] = (high - low)[-300:, 1].mean()
    assert widths["moving mean"] < 4 and widths["plain"] > 20


def test_a_rival_does_not_see_its_block():
    problem = drifting(600)
    changed = problem._replace(y=np.where(np.arange(600)[:, None] >= 400, 99, problem.y))
    before, after = (rivals.intervals(each, "both", 0.9) for each in (problem, changed))
    np.testing.assert_array_equal(before[:, :210], after[:, :210])


def test_no_input_is_newer_than_the_lead():
    series = problems.Series("trend", lambda _: np.arange(500.0), (7,))
    found = problems.forecasts(None, series, problems.FORECASTERS["trees, 10 ahead"], 0)
    assert set((found.y[..., None] - found.x[..., :4]).ravel()) == {10, 11, 12, 14}


@pytest.mark.data("r/forecast")
def test_hetgp_covers_gas_production_far_beyond_what_the_trees_saw(data_folder):
    pytest.importorskip("rdata")
    series, trees = problems.SERIES["gas production"], problems.FORECASTERS["trees, next step"]
    problem = problems.forecasts(data_folder, series, trees, 0)
    y = problem.y[problem.known :]
    assert y[-1, 0] == 60054  # August 1995, as published.
    assert 0.87 <= metrics.coverage(y, *experiment.walked(problem, 0)["HetGP"]) <= 0.935
