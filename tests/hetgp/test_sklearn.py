"""The scikit-learn estimator. All fits but one use `TINY`, and so share one compiled program."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hetgp_jax as hetgp
from hetgp_jax.sklearn import ResidualGPRegressor

TINY = hetgp.Preset(
    inducing_points=4, noise_inducing_points=4, batch_size=8, warm_up=False, max_steps=20
)
NOISE = {"quiet": 0.2, "NA": 0.7, None: 2.0}


def houses(rows, seed):
    """The noise follows a column of text, whose empty cells are the noisiest."""
    rng = np.random.default_rng(seed)
    street = rng.choice(np.array(list(NOISE), object), rows)
    frame = pd.DataFrame(
        {
            "house_id": rng.permutation(10 * rows)[:rows],
            "size": rng.uniform(-2, 2, rows),
            "street": street,
            "roof": pd.Categorical(rng.choice(["flat", "tiled"], rows)),
            "rooms": pd.Series(rng.integers(1, 6, rows), dtype="Int64").mask(
                rng.random(rows) < 0.1
            ),
        },
        index=rng.permutation(rows),
    )
    noise = np.array([NOISE[name] for name in street])
    return frame, 3 * frame["size"] + (frame["roof"] == "flat") + rng.normal(0, noise), noise


def pipeline():
    """It picks a column by position, and never sees the roof."""
    text = OneHotEncoder(handle_unknown="ignore"), ["street"]
    return make_pipeline(make_column_transformer(text, ("passthrough", [1])), Ridge())


@pytest.fixture(scope="module")
def fitted():
    return ResidualGPRegressor(pipeline()).fit(*houses(1000, 0)[:2])


@pytest.fixture
def given(monkeypatch):
    """What `hetgp.fit` is given, in the place of a fit."""
    calls = []
    monkeypatch.setattr("hetgp_jax.fitting.fit", lambda *arrays, **_: calls.append(arrays))
    return calls


@pytest.mark.filterwarnings("ignore:.*saw rarely or never")
@parametrize_with_checks(
    [ResidualGPRegressor(Ridge(), cv=2, preset=TINY)],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Weights are relative, and not repeats."
    },
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_intervals_cover_and_follow_the_noise_of_each_level(fitted):
    frame, y, noise = houses(2000, 1)
    low, high = fitted.predict_interval(frame, 0.95)
    mean, deviation = fitted.predict(frame, return_std=True)
    for level in NOISE.values():
        rows = noise == level
        assert 0.92 < ((low <= y) & (y <= high))[rows].mean() < 0.98
        assert np.median(deviation[rows]) == pytest.approx(level, rel=0.2)
    quiet = noise == 0.2
    assert np.std((y - mean)[quiet]) < 0.25 < np.std((y - fitted.estimator_.predict(frame))[quiet])
    np.testing.assert_allclose(fitted.predict_uncertainty(frame).variance, deviation**2)


def test_it_tells_how_each_column_is_used(fitted):
    uses = dict(fitted.columns_.rows)
    assert uses["house_id"].startswith("not used: an identifier")
    assert (uses["size"], uses["street"]) == ("number", "text, 3 levels")
    assert uses["rooms"].endswith("% empty")


def test_columns_are_found_by_name(fitted):
    frame = houses(1000, 1)[0]
    other = frame[frame.columns[::-1]].assign(extra="x", rooms=frame["rooms"].astype(float))
    np.testing.assert_array_equal(fitted.predict(other), fitted.predict(frame))
    with pytest.raises(ValueError, match=r"lacks the columns \['size', 'roof'\]"):
        fitted.predict(frame.drop(columns=["roof", "size"]))
    with pytest.raises(ValueError, match="'rooms' held numbers in fit"):
        fitted.predict(frame.assign(rooms="many"))


def test_an_unseen_level_warns_and_is_no_surer_than_a_known_one(fitted):
    frame = houses(1000, 1)[0]
    with pytest.warns(UserWarning, match="1,000 of 1,000 rows .* 'Elm' in column 'street'"):
        unseen = fitted.predict_uncertainty(frame.assign(street="Elm"))
    known = fitted.predict_uncertainty(frame.assign(street="quiet"))
    assert np.all(unseen.variance > known.variance)


def test_joblib_keeps_the_fit_and_clone_forgets_it(fitted, tmp_path):
    frame = houses(1000, 1)[0]
    joblib.dump(fitted, tmp_path / "model.joblib")
    loaded = joblib.load(tmp_path / "model.joblib")
    np.testing.assert_array_equal(loaded.predict_interval(frame), fitted.predict_interval(frame))
    with pytest.raises(sklearn.exceptions.NotFittedError):
        clone(fitted).predict_interval(frame)


def test_grid_search_over_a_pipeline_routes_groups(draw):
    x, y, _ = draw(100)
    with sklearn.config_context(enable_metadata_routing=True):
        last = ResidualGPRegressor(Ridge(), cv=GroupKFold(2), preset=TINY)
        search = GridSearchCV(
            make_pipeline(StandardScaler(), last.set_fit_request(groups=True)),
            {"residualgpregressor__estimator__alpha": [1e9, 1]},
            cv=GroupKFold(2),
        ).fit(x, y + 100 * x.sum(1), groups=np.arange(100) % 10)
    assert search.best_params_ == {"residualgpregressor__estimator__alpha": 1}


def test_the_gp_gets_out_of_fold_predictions(draw, given):
    x, y, _ = draw(60)
    ResidualGPRegressor(Ridge(), cv=KFold(3)).fit(x, y)
    np.testing.assert_allclose(given[0][2], cross_val_predict(Ridge(), x, y, cv=KFold(3)))


def test_groups_keep_copies_of_a_row_in_one_fold(draw, given):
    x, y, _ = (np.repeat(array, 4, axis=0) for array in draw(30))
    model = ResidualGPRegressor(KNeighborsRegressor(1))
    model.fit(x, y).fit(x, y, groups=np.repeat(np.arange(30), 4))
    leaked, grouped = (np.mean(target == prediction) for _, target, prediction in given)
    assert leaked > 0.9 and grouped == 0


def test_the_folds_of_a_sorted_table_are_shuffled(given):
    x = np.linspace(0, 1, 200)[:, None]
    ResidualGPRegressor(KNeighborsRegressor(1)).fit(x, x[:, 0])
    assert np.abs(given[0][1] - given[0][2]).max() < 0.03


@pytest.mark.parametrize(("cv", "first"), [(TimeSeriesSplit(3), 15), (RepeatedKFold(), 0)])
def test_each_held_out_row_counts_once(draw, given, cv, first):
    x, y, _ = draw(60)
    ResidualGPRegressor(Ridge(), cv=cv).fit(x, y)
    np.testing.assert_array_equal(given[0][1], y[first:])


def test_a_long_table_is_sampled_in_whole_rows(given, monkeypatch):
    monkeypatch.setattr("hetgp_jax.table_model.MAX_FITTED_ROWS", 20)
    x = np.arange(100.0)[:, None]
    ResidualGPRegressor(LinearRegression()).fit(x, x[:, 0])
    sample, y, prediction = given[0]
    assert len(set(y)) == 20 and np.ptp(y) > 50
    np.testing.assert_allclose([sample[:, 0], prediction], [y, y], atol=1e-9)


def test_a_frozen_regressor_is_not_trained_again(draw, given):
    x, y, _ = draw(60)
    trained = LinearRegression().fit(x, 5 * y)
    expected = trained.predict(x)
    model = clone(ResidualGPRegressor(FrozenEstimator(trained))).fit(x, y)
    np.testing.assert_array_equal(given[0][2], expected)
    np.testing.assert_array_equal(model.estimator_.predict(x), expected)


def test_dates_give_the_same_inputs_in_any_type(given):
    times = pd.Series(pd.date_range("2024-01-01", periods=20, freq="D"))
    zoned = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for column in (times, times.astype("datetime64[s]"), times.dt.date, zoned):
        ResidualGPRegressor(DummyRegressor()).fit(pd.DataFrame({"day": column}), np.arange(20))
        np.testing.assert_array_equal(given[-1][0], given[0][0])
    x = given[0][0]
    np.testing.assert_array_equal(x[:, 0], 19_723 + np.arange(20))
    assert sum(np.array_equal(c[:7], c[7:14]) and np.ptp(c) > 1 for c in x.T) == 2  # The week.


@pytest.mark.parametrize(
    ("settings", "x", "error", "message"),
    [
        ({"estimator": LogisticRegression()}, np.eye(8), TypeError, "must be a regressor"),
        ({"cv": "prefit"}, np.eye(8), ValueError, "FrozenEstimator"),
        ({"preset": "papr"}, np.eye(8), ValueError, "Did you mean 'paper'"),
        ({}, sparse.eye_array(8), TypeError, "dense data is required"),
        ({}, np.where(np.eye(8, 1, -3), np.inf, 0), ValueError, "'x0' has infinity in row 3"),
        ({}, pd.DataFrame(np.eye(8, 2), columns=["a", "a"]), ValueError, "'a'"),
    ],
)
def test_bad_input_is_refused_before_any_training(given, settings, x, error, message):
    with pytest.raises(error, match=message):
        ResidualGPRegressor(**{"estimator": Ridge()} | settings).fit(x, np.arange(8))
    assert given == []


def test_an_arrow_table_is_the_frame_that_it_holds(fitted, given):
    frame, y, _ = houses(1000, 1)
    table = pa.Table.from_pandas(frame, preserve_index=False)
    np.testing.assert_array_equal(
        fitted.predict(table.select([4, 3, 2, 1, 0])), fitted.predict(frame)
    )
    models = [ResidualGPRegressor(pipeline()).fit(rows, y.to_numpy()) for rows in (frame, table)]
    for from_frame, from_table in zip(*given, strict=True):
        np.testing.assert_array_equal(from_table, from_frame)
    assert list(models[1].feature_names_in_) == list(frame)


def test_rows_whose_labels_are_at_odds_are_refused(fitted, given):
    frame, y, _ = houses(1000, 1)
    model = ResidualGPRegressor(pipeline())
    for call in (
        lambda: model.fit(frame, y.sort_values()),
        lambda: model.fit(frame, y, groups=frame["roof"].sort_index()),
        lambda: fitted.predict_uncertainty(frame).log_prob(y.sort_values()),
    ):
        with pytest.raises(ValueError, match="have different labels"):
            call()
    assert given == []


class Uncloneable(RegressorMixin, BaseEstimator):
    """Like `CatBoostRegressor(cat_features=["c"])`, it copies a setting."""

    def __init__(self, cat_features, warm_start=False):
        self.cat_features, self.warm_start = list(cat_features), warm_start

    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_a_regressor_that_cannot_be_cloned_is_copied(draw, given):
    (x, y, _), regressor = draw(60), Uncloneable(["c"])
    with pytest.raises(RuntimeError, match="Cannot clone"):
        clone(regressor)
    model = ResidualGPRegressor(regressor, cv=KFold(3)).fit(x, y)
    np.testing.assert_allclose(given[0][2], cross_val_predict(DummyRegressor(), x, y, cv=KFold(3)))
    assert model.estimator_.mean_ == y.mean() and not hasattr(regressor, "mean_")
    with pytest.raises(ValueError, match="Turn warm_start off"):
        ResidualGPRegressor(Uncloneable(["c"], warm_start=True)).fit(x, y)


def test_a_pickle_holds_no_rare_text(draw):
    x, y, _ = draw(101)
    mails = [f"person{row // 4}@example.org" for row in range(101)]
    frame = pd.DataFrame({"mail": mails, "town": ["Ely"] * 97 + ["Looe"] * 4, "pay": 1e4 + x[:, 0]})
    stored = pickle.dumps(ResidualGPRegressor(DummyRegressor(), preset=TINY).fit(frame, y))
    assert b"ely" in stored and not any(text in stored.lower() for text in (b"person", b"looe"))


def test_quantiles_keep_to_the_support(draw):
    x, y, _ = draw(100)
    model = ResidualGPRegressor(Ridge(), preset=TINY, support=(0, 2)).fit(x, y.clip(0, 2))
    quantiles = model.predict_quantile(x, [0.05, 0.95])
    np.testing.assert_allclose(quantiles, model.predict_interval(x, 0.9), atol=1e-6)
    assert (quantiles.min(), quantiles.max()) == (0, 2) == model.support_.ends
    with pytest.raises(ValueError, match="its support is numbers from 0 to 2"):
        model.fit(x, y)


def test_weights_reach_the_gp_and_a_pipeline_s_last_step(draw):
    x, y, _ = draw(100)
    weights, spoiled = np.arange(100) % 2, y + 1000 * (np.arange(100) % 2 == 0)
    model = ResidualGPRegressor(make_pipeline(StandardScaler(), Ridge()), preset=TINY)
    low, high = model.fit(x, spoiled, sample_weight=weights).predict_interval(x)
    assert np.abs([low, high]).max() < 20
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        model.set_params(estimator=KNeighborsRegressor()).fit(x, y, sample_weight=weights)
