"""The scikit-learn classifier, on a table with text, empty cells and class names."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

from cupid_jax.sklearn import CupidClassifier


def table(rows, seed):
    rng = np.random.default_rng(seed)
    size, town = rng.normal(size=rows), rng.choice(["Ely", "Rye", "Wye"], rows)
    price = np.where(rng.random(rows) < 0.05, np.nan, 1e5 * size + 2e4 * rng.normal(size=rows))
    merit = size + (town == "Ely") + 0.4 * rng.normal(size=rows)
    frame = pd.DataFrame({"size": size, "town": town, "price": price}, index=np.arange(rows) + 7)
    return frame, np.array(["poor", "fair", "good"])[np.digitize(merit, [-0.3, 1])]


def forest():
    text = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    return make_pipeline(text, RandomForestClassifier(20, random_state=0))


@functools.cache
def model():
    return CupidClassifier(forest()).fit(*table(1500, 0))


def test_risks_sets_and_novelty_from_out_of_fold_votes():
    (x, y), own = table(3000, 1), forest().fit(*table(1500, 0))
    np.testing.assert_array_equal(model().predict(x), own.predict(x))
    np.testing.assert_array_equal(model().predict_proba(x[x.columns[::-1]]), own.predict_proba(x))
    risk, wrong = model().predict_risk(x), own.predict(x) != y
    assert abs(risk.mean() - wrong.mean()) < 0.05
    assert wrong[risk <= model().threshold(0.2)].mean() < 0.2
    sets = model().predict_set(x, 0.9)
    assert list(sets.columns) == ["fair", "good", "poor"] and sets.index.equals(x.index)
    assert 0.87 < np.mean([sets[name].iloc[row] for row, name in enumerate(y)]) < 0.95
    assert (
        np.median(model().predict_uncertainty(x.assign(size=x["size"] + 4)).novelty_p_value) < 0.02
    )
    result = model().report(x, y)
    assert result["risk", "Brier"] < result["max softmax", "Brier"]


def test_a_deferral_rule_names_classes_as_y_does():
    (x, y), rule = table(3000, 1), model().deferral(None, {"good": 0.1})
    accepted = rule.accepts(model().predict_uncertainty(x))
    assert (accepted & (model().predict(x) != y))[y == "good"].mean() <= 0.1 < accepted.mean()
    with pytest.warns(UserWarning, match="rows of class 'good'"):
        model().deferral(max_miss={"good": 0.001})
    with pytest.raises(ValueError, match="names 'Good', but the classes are"):
        model().deferral(max_miss={"Good": 0.1})


def test_it_can_be_cloned_pickled_and_calibrated_on_new_rows_only():
    (x, y), copy = table(600, 2), pickle.loads(pickle.dumps(model()))
    np.testing.assert_array_equal(copy.predict_risk(x), model().predict_risk(x))
    assert not np.array_equal(copy.calibrate(x, y).predict_risk(x), model().predict_risk(x))
    with pytest.raises(ValueError, match="all given to `fit`"):
        model().calibrate(*table(1500, 0))
    with pytest.raises(NotFittedError):
        clone(model()).predict_risk(x)


@pytest.mark.filterwarnings("ignore:The least populated")
def test_a_fitted_classifier_groups_and_a_class_of_one_row():
    x, y = table(1500, 3)
    frozen = CupidClassifier(FrozenEstimator(model().estimator_)).fit(x, y)
    np.testing.assert_array_equal(frozen.predict_proba(x), model().predict_proba(x))
    y[5] = "odd"
    rare = CupidClassifier(forest(), cv=2).fit(x, y, groups=np.arange(1500) // 4)
    assert list(rare.predict_set(x[:3]).columns) == ["fair", "good", "odd", "poor"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: CupidClassifier(LinearSVC()).fit(x, y), "CalibratedClassifierCV"),
        (lambda x, y: CupidClassifier(forest(), cv="prefit").fit(x, y), "FrozenEstimator"),
        (lambda x, y: clone(model()).fit(x, np.full(50, "good")), "only one class"),
        (lambda x, y: clone(model()).fit(x[:5], y[:5]), "at least 8"),
        (lambda x, y: clone(model()).fit(x, [None, *y[1:]]), "empty .* row 0"),
        (lambda x, y: model().report(x, ["Good", *y[1:]]), "'Good' in row 0"),
        (lambda x, y: model().predict(x.drop(columns="town")), r"lacks .*'town'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*table(50, 4))
