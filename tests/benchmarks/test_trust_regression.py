"""The data, rivals and tables of `trust`'s regression part."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.data import regression as data
from benchmarks.trust.regression import tables as regression_tables
from benchmarks.trust.regression.problems import score_forecast
from benchmarks.trust.regression.rivals import RIVALS, Residuals, gaussian
from uq_jax import metrics

PACKAGES = {"CatBoost": "catboost", "NGBoost": "ngboost"}
PACKAGES |= {"Student-t booster": "lightgbm", "CQR": "lightgbm"}
PACKAGES |= {"split conformal": "crepes", "normalised conformal": "crepes"}


def test_a_split_shares_no_rows_and_is_scaled_by_its_training_part():
    split = data.shuffle_split(data.Rows(np.arange(300.0)[:, None], np.arange(300.0)), 0, 200)
    assert [len(part.y) for part in split] == [80, 70, 50]
    assert len(np.unique(np.concatenate([part.y for part in split]))) == 200
    assert (split.train.y.mean(), split.train.y.std()) == pytest.approx((0, 1))


@pytest.mark.parametrize("name", data.SIMULATIONS)
def test_a_simulation_depends_only_on_its_seed(name):
    first, again, other = (data.simulate(name, seed).held_out.y for seed in (0, 0, 1))
    assert len(first) == data.SIMULATIONS[name].held_out
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@pytest.mark.parametrize("name", RIVALS)
def test_each_rival_covers_and_uses_what_it_can(name):
    pytest.importorskip(PACKAGES.get(name, "scipy"))
    rng = np.random.default_rng(0)
    columns = rng.uniform(-2, 2, (1500, 2))
    residual = 100 * rng.normal(np.sin(2 * columns[:, 0]), 0.3)
    task = Residuals(columns[:500], residual[:500], columns[500:])
    scores = score_forecast(RIVALS[name](task, 0), residual[500:])
    assert 0.87 < scores["coverage"] < 0.99
    assert (scores["mse"] < 35**2) != (name == "constant variance" or "conformal" in name)


def test_scores_agree_with_the_library_s_metrics():
    y = np.random.default_rng(0).normal(size=200)
    forecast = gaussian(np.full(200, 0.3), np.full(200, 0.5))
    scores = score_forecast(forecast, y)
    expected = metrics.interval_score(y, forecast.low, forecast.high, 0.95)
    assert scores["interval_score"] == pytest.approx(expected)
    assert scores["coverage"] == metrics.coverage(y, forecast.low, forecast.high)
    assert scores["nlpd"] == pytest.approx(-stats.norm.logpdf(y, 0.3, 0.5**0.5).mean())


def test_the_best_rival_is_chosen_for_each_figure_and_is_never_cupid():
    def scores(nlpd, interval_score, mse=4.0):
        return {"nlpd": nlpd, "interval_score": interval_score, "coverage": 0.9, "mse": mse}

    methods = {"HetGP": scores(0.5, 2, 1), "constant variance": scores(0.7, 4)}
    record = {
        "table": "wine",
        "black_box": "MLP",
        "development": False,
        "methods": methods | {"split conformal": scores(None, 1)},
        "ablations": {"less": scores(0.6, 3)},
        "cupid": scores(-9, 0.1),
    }
    ours, *against = regression_tables.compare([record])
    assert against == [
        "constant variance",
        pytest.approx(-0.2),
        "split conformal",
        pytest.approx(2),
    ]
    assert ours.rmse == 0.5
    tables = regression_tables.tables({"problems": [record]})
    assert set(tables[0]["lower NLPD"]) == {"1 of 1"}
    assert any(t.title.endswith("never tuned on") and t["table"] == ["wine, MLP"] for t in tables)
