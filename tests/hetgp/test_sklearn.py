"""The scikit-learn estimator. All fits but one use `TINY`, and so share one compiled program."""

import pickle

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
from sales_table import encoded
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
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
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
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

    def fit(x, *arrays, **_):
        calls.append((encoded(*x), *arrays))

    monkeypatch.setattr("hetgp_jax.fitting.fit", fit)
    return calls


@pytest.mark.filterwarnings("ignore:.*saw rarely or never")
@parametrize_with_checks(
    [ResidualGPRegressor(Ridge(), cv=2, preset=TINY)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Weights are relative, and not repeats."
        for kind in ("dense", "sparse")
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
            make_pipeline(StandardScaler(), last),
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


def noise_of_each_kind(model, X, y, loud):
    """The usual deviation of the quiet and of the loud rows among the last third."""
    fitted, new = slice(200), slice(200, None)
    deviation = model.fit(X[fitted], y[fitted]).predict(X[new], return_std=True)[1]
    return [np.median(deviation[loud[new] == kind]) for kind in (False, True)]


def test_the_noise_follows_a_word_of_a_text_or_a_column_of_a_sparse_matrix(tmp_path):
    rng = np.random.default_rng(0)
    loud, good = rng.random((2, 300)) < 0.5
    y = rng.normal(3 * good, np.where(loud, 2, 0.3))
    words = zip(np.where(loud, "maybe", "truly"), np.where(good, "good", "poor"), strict=True)
    texts = [f"{how} {what} ref{row}" for row, (how, what) in enumerate(words)]
    on_texts = ResidualGPRegressor(make_pipeline(CountVectorizer(), Ridge()))
    matrix = CountVectorizer().fit_transform(texts)
    for model, X in ((on_texts, texts), (ResidualGPRegressor(Ridge()), matrix)):
        np.testing.assert_allclose(noise_of_each_kind(model, X, y, loud), [0.3, 2], rtol=0.3)
    with pytest.raises(TypeError, match=r"joblib\.dump"):
        on_texts.save(tmp_path)


def test_a_precomputed_kernel_is_cut_on_both_axes(draw, given):
    x, y, _ = draw(60)
    ResidualGPRegressor(KernelRidge(kernel="precomputed"), cv=KFold(3)).fit(rbf_kernel(x), y)
    expected = cross_val_predict(KernelRidge(kernel="rbf"), x, y, cv=KFold(3))
    np.testing.assert_allclose(given[0][2], expected)


@pytest.mark.parametrize("kind", ["kernel", "dicts", "images"])
def test_other_kinds_of_row_get_intervals(draw, kind):
    x, y, _ = draw(100)
    flatten = FunctionTransformer(lambda images: images.reshape(len(images), -1))
    regressor, X = {
        "kernel": (KernelRidge(kernel="precomputed"), rbf_kernel(x, x[:70])),
        "dicts": (make_pipeline(DictVectorizer(), Ridge()), [{"a": a} for a in x[:, 0]]),
        "images": (make_pipeline(flatten, Ridge()), x[:, :, None]),
    }[kind]
    model = ResidualGPRegressor(regressor, preset=TINY).fit(X[:70], y[:70])
    low, high = model.predict_interval(X[70:], 0.9)
    assert np.mean((low < y[70:]) & (y[70:] < high)) > 0.7 and np.median(high - low) < 8


class Shifted(RegressorMixin, BaseEstimator):
    """It predicts the mean of what `fit` is told of each row, times a factor."""

    def fit(self, X, y, told=None, factor=1, groups=None):
        assert len(told) == len(X) and (groups is None or len(groups) == len(X))
        self.mean_, self.grouped_ = factor * np.mean(told), groups is not None
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_further_arguments_reach_the_regressor_fold_by_fold(draw, given):
    (x, y, _), told = draw(60), np.repeat([0.0, 1.0], 30)
    ResidualGPRegressor(Shifted(), cv=KFold(2)).fit(x, y, told=told, factor=3)
    with sklearn.config_context(enable_metadata_routing=True):
        regressor = Shifted().set_fit_request(told="label", factor=True, groups=True)
        model = ResidualGPRegressor(make_pipeline(StandardScaler(), regressor), cv=GroupKFold(2))
        make_pipeline(model).fit(x, y, label=told, factor=3, groups=told)
        assert model.estimator_[-1].grouped_
        with pytest.raises(TypeError, match="colour"):
            model.fit(x, y, label=told, groups=told, colour=1)
    for _, _, prediction in given:
        np.testing.assert_array_equal(prediction, 3 * (1 - told))
