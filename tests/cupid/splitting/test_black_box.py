"""Classifiers that JAX cannot trace."""

import functools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from problems import assert_same
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import cupid_jax as cupid

ORDER = np.random.default_rng(0).permutation(1797)
X, Y = (array[ORDER] for array in load_digits(return_X_y=True))
FIT, HELD, TEST = slice(500), slice(500, 1100), slice(1100, None)
QUICK = {"task": "classification", "max_steps": 50}


@functools.cache
def forest(seed=0):
    return RandomForestClassifier(30, random_state=seed).fit(X[FIT], Y[FIT])


@functools.cache
def fitted():
    parts = cupid.split(forest().predict_proba, X[:2], "output")
    return cupid.fit(parts, X[FIT], Y[FIT], **QUICK).calibrate(X[HELD], Y[HELD])


def test_a_forest_gets_a_better_risk_than_its_votes_and_a_novelty():
    u, own = fitted().predict(X[TEST]), forest().predict_proba(X[TEST])
    np.testing.assert_array_equal(u.prediction, own.astype("f"))
    wrong = own.argmax(axis=1) != Y[TEST]
    assert roc_auc_score(wrong, u.risk) > roc_auc_score(wrong, -own.max(axis=1)) + 0.005
    assert abs(u.risk.mean() - wrong.mean()) < 0.02
    assert u.label_set(0.97)[np.arange(len(own)), Y[TEST]].mean() > 0.95
    shuffled = fitted().predict(np.random.default_rng(0).permuted(X[TEST], axis=0))
    assert roc_auc_score(np.repeat([0, 1], len(own)), np.r_[u.novelty, shuffled.novelty]) > 0.95


def test_it_is_called_on_the_users_own_rows_in_any_units():
    table, calls = X + np.random.default_rng(0).normal(size=X.shape), []

    def result(units):
        def model(x):
            calls.append(x)
            return forest().predict_proba(np.round(x / units))

        x = table * units
        found = cupid.fit(cupid.split(model, x[:2], "output"), x[FIT], Y[FIT], **QUICK)
        return found.calibrate(x[HELD], Y[HELD]).predict(x[TEST])

    plain, other = result(1), result(np.geomspace(1e-3, 1e9, 64)[None])
    assert all(type(x) is np.ndarray and x.dtype == float for x in calls)
    assert sum(map(len, calls)) < 2 * (len(X) + 4 * len(X[HELD]) + 20)  # With the spoiled copies.
    np.testing.assert_allclose(other.aleatoric, plain.aleatoric, rtol=0.02)
    np.testing.assert_allclose(other.risk, plain.risk, atol=0.01)


def test_saved_beside_the_model_and_pickled(tmp_path):
    fitted().save(tmp_path / "fit")
    loaded = cupid.load(tmp_path / "fit", cupid.split(forest().predict_proba, X[:2], "output"))
    for other in (loaded, pickle.loads(pickle.dumps(fitted()))):
        np.testing.assert_array_equal(other.predict(X[TEST]).risk, fitted().predict(X[TEST]).risk)
    with pytest.raises(ValueError, match="another base model"):
        cupid.load(tmp_path / "fit", cupid.split(forest(1).predict_proba, X[:2], "output"))


@pytest.mark.filterwarnings("error")
def test_a_pipeline_on_a_frame_gets_frames_and_only_codes_that_it_knows(tmp_path):
    frame = pd.DataFrame({"code": 10 * (Y % 3), "ink": X.sum(axis=1), "dark": X[:, 20] > 8})
    coded = make_column_transformer((OneHotEncoder(), ["code"]))
    trained = make_pipeline(coded, LogisticRegression()).fit(frame, Y > 4)
    parts = cupid.split(lambda x: trained.predict_proba(x)[:, 1], frame, "output")
    result = cupid.fit(parts, frame, Y > 4, **QUICK)
    result.save(tmp_path)
    u = cupid.load(tmp_path, parts).predict(frame)
    np.testing.assert_allclose(u.prediction, trained.predict_proba(frame), atol=1e-6)
    assert_same(u, result.predict(frame.to_numpy(float)))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: x[:, :3] - 4, "must return probabilities.* row 0"),
        (lambda x: np.full((len(x), 2), np.nan), "output for x has NaN in row 0"),
        (lambda x: np.full((len(x), 2), -np.inf), "np.exp around log probabilities"),
        (lambda x: np.full(3, 0.5), "numbers of rows differ"),
        (lambda x: [forest().predict_proba(x)] * 2, "list of arrays"),
        (lambda x: np.full(len(x), "cat"), "must hold real numbers"),
        (lambda x: np.full(len(x), 1 / len(x)), "mixes rows"),
    ],
)
def test_what_is_no_classifier_is_refused(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        cupid.split(model, X[:2], "output")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.export("nowhere"), "cannot be exported"),
        (lambda f: jax.jit(f.apply)(X[:2]), "cannot run under jit"),
        (lambda f: f.predict(X[:, 1:]), r"\[63\].*\[64\]"),
        (lambda f: cupid.theory.decompose(f, X[:2]), "black box"),
        (lambda f: cupid.fit(f.parts, X, Y, task="regression"), "hetgp_jax"),
        (lambda f: cupid.split(forest().predict_proba, X[:2]), "at='output'"),
    ],
)
def test_what_needs_a_traced_model_says_so(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(fitted())


def test_a_network_is_still_cut_at_a_layer_called_output():
    model = lambda x: cupid.tag(jax.numpy.sin(x[:, :5]) - 3, "output")[:, :2]
    assert cupid.split(model, X[:2], "output").backbone(X[:2]).activation.shape == (2, 5)


def test_a_function_of_whole_numbers_gets_whole_numbers_when_it_is_saved(tmp_path):
    shares, x = np.linspace(0.1, 0.9, 17), X.astype(int)
    parts = cupid.split(lambda x: shares[x].mean(axis=1), x[:2], "output")
    cupid.fit(parts, x[FIT], Y[FIT] % 2, task="classification", max_steps=1).save(tmp_path)
    found = cupid.load(tmp_path, parts).predict(x[:5]).prediction[:, 1]
    np.testing.assert_allclose(found, shares[x[:5]].mean(axis=1), rtol=1e-6)
