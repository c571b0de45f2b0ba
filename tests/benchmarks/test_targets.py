"""The rivals and tables of `targets`."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.baselines import families
from benchmarks.baselines.boosters import Task
from benchmarks.targets import experiment, problems, rivals, simulated
from uq_jax import metrics


@pytest.mark.parametrize(
    ("family", "parameters", "truth"),
    [
        (families.StudentT(), [1, np.log(2), np.log(3)], stats.t(4, 1, 2)),
        (families.NegativeBinomial(), [np.log(3), np.log(2)], stats.nbinom(2, 0.4)),
        (families.ZeroOrGamma(), [30, np.log(6), np.log(2)], stats.gamma(2, scale=3)),
        (families.CensoredNormal(-50, 50), [1, np.log(2)], stats.norm(1, 2)),
    ],
)
def test_each_family_agrees_with_scipy(family, parameters, truth):
    rows, y = np.array([parameters] * 2, float), np.array([1.0, 4.0])
    log_prob = truth.logpmf if hasattr(truth, "logpmf") else truth.logpdf
    np.testing.assert_allclose(family.log_prob(rows, y), log_prob(y))
    np.testing.assert_allclose(family.quantile(rows, 0.9), truth.ppf(0.9))


@pytest.mark.parametrize("name", rivals.RIVALS)
def test_each_rival_comes_near_the_true_quantiles(name):
    pytest.importorskip("quantile_forest" if name == "quantile forest" else "lightgbm")
    x, y, mean, *_ = simulated.poisson(np.random.default_rng(0), 2500)
    columns = np.column_stack([x, mean])
    task = Task(columns[:1000], y[:1000].astype(float), columns[1000:])
    found = rivals.tidied(rivals.RIVALS[name](task, "count", 0), task.y)
    truth = stats.poisson.ppf(rivals.LEVELS[:, None], mean[1000:])
    ratio = rivals.pinball(y[1000:], found).mean() / rivals.pinball(y[1000:], truth).mean()
    assert 0.99 < ratio < 1.2


def test_the_interval_score_is_the_library_s():
    y = np.random.default_rng(0).normal(size=100)
    quantiles = np.repeat(stats.norm.ppf(rivals.LEVELS)[:, None], 100, axis=1)
    expected = metrics.interval_score(y, quantiles[0], quantiles[-1], 0.9)
    assert experiment._scores(y, quantiles)["interval score"] == pytest.approx(expected)


def test_the_best_rival_is_chosen_on_the_mean_over_seeds():
    seeds = [{"HetGP": 2, "a": 1, "b": 5}, {"HetGP": 2, "a": 9, "b": 3}]
    records = [{"methods": {name: {"loss": v} for name, v in seed.items()}} for seed in seeds]
    assert experiment.against_best(records, "loss") == (0.5, "b")


@pytest.mark.data("r/AER", "r/pscl", "r/mlmRev", "r/modeldata")
@pytest.mark.parametrize("table", problems.TABLES)
def test_each_table_is_read_with_a_target_that_is_never_negative(data_folder, table):
    pytest.importorskip("rdata")
    x, y = problems.read(data_folder, table)
    assert len(x) == len(y) > 500 and np.isfinite(x).all() and y.min() >= 0
