"""Data frames' labels and 64-bit rows, at every call that takes rows."""

import pickle

import cloudpickle
import flax.linen as nn
import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from problems import assert_same

import cupid_jax as cupid

RNG = np.random.default_rng(0)
# Multiples of 128 are all that float32 holds of such stamps.
X = pd.DataFrame({"t": 1.7e9 + 128 * RNG.integers(9, size=120), "size": RNG.normal(3e5, 1e3, 120)})
Y = pd.Series(RNG.normal(size=120))
OPTIONS = {"task": "regression", "max_steps": 10, "progress": False}


@pytest.fixture(scope="module")
def model():
    net = nn.Sequential([nn.Dense(4), nn.tanh, nn.Dense(1)])
    variables = net.init(jax.random.key(0), np.ones((1, 2)))
    return lambda x: net.apply(variables, (x - np.array([[1.7e9, 3e5]])) / 1000)


@pytest.fixture(scope="module")
def fitted(model):
    fitted = cupid.fit(cupid.split(model, X), pa.table(X[:60]), Y[:60], **OPTIONS)
    return fitted.calibrate(X[60:], Y[60:], strata=Y[60:] > 0)


@pytest.fixture(scope="module")
def served(fitted, tmp_path_factory):
    fitted.export(folder := tmp_path_factory.mktemp("export"))
    return cupid.load_exported(folder)


def test_an_arrow_table_gives_its_names(fitted):
    assert_same(fitted.predict(pa.table(X)), fitted.predict(X))
    with pytest.raises(ValueError, match=r"but the fit had \['t', 'size'\]"):
        fitted.predict(pa.table(X[["size", "t"]]))


def test_rows_in_another_order_are_refused(model, fitted, served):
    moved, flags, parts = Y.sort_values(), (Y > 0).sort_values(), fitted.parts
    for call in (
        lambda: cupid.fit(parts, X, moved, **OPTIONS),
        lambda: cupid.fit(parts, [(X, Y), (X, moved)], **OPTIONS),
        lambda: cupid.fit(parts, X, Y, validation=(X, moved), **OPTIONS),
        lambda: cupid.fit(parts, X, Y, groups=flags, **OPTIONS),
        lambda: cupid.fit(parts, X, Y, mask=flags, **OPTIONS),
        lambda: cupid.sweep(model, X, moved, **OPTIONS),
        lambda: fitted.calibrate(X, Y, strata=flags),
        lambda: fitted.report(X, moved),
        lambda: fitted.predict(X, mask=flags),
        lambda: fitted.predict(X).interval(strata=flags),
        lambda: served.predict(X).interval(strata=flags),
    ):
        with pytest.raises(ValueError, match="have different labels"):
            call()


def test_later_stamps_give_the_models_own_prediction_or_are_refused(model, fitted, served):
    for each in (fitted, served):
        np.testing.assert_allclose(each.predict(X).prediction, model(X.to_numpy()), atol=1e-4)
    finer = X.assign(t=X.t + 60 * (X.index == 41))
    for call in (
        lambda: cupid.fit(fitted.parts, finer, Y, **OPTIONS),
        lambda: fitted.calibrate([(X[:20], Y[:20]), (finer[20:], Y[20:])]),
        lambda: fitted.predict(finer),
        lambda: served.predict(finer),
    ):
        with pytest.raises(ValueError, match="more than 32 bits for row 41 of x"):
            call()
    with pytest.raises(ValueError, match="in row 0, and JAX would wrap"):
        fitted.predict((1000 * X).astype(np.int64))


def test_a_fit_goes_through_cloudpickle(fitted):
    copied = pickle.loads(cloudpickle.dumps(fitted))
    assert_same(copied.predict(X), fitted.predict(X))
    np.testing.assert_array_equal(copied.predict(X).interval(), fitted.predict(X).interval())
