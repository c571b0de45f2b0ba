"""Rows of a result, and the result as a data frame."""

import jax
import numpy as np
import pandas as pd
import pytest
from problems import curve, curve_fit, digit_fit, digits

X = curve(8, 0)[0]
PICKS = [slice(3, 5), slice(None, None, -2), [6, 1], X[:, 0] > 0, -2]
apply = jax.jit(lambda fitted, x: fitted.apply(x))


@pytest.mark.parametrize("rows", PICKS, ids=str)
@pytest.mark.parametrize("answer", [lambda fitted, x: fitted.predict(x), apply])
def test_any_rows_keep_their_intervals(answer, rows):
    u, places = answer(curve_fit(), X), np.arange(8)[rows].reshape(-1)
    expected = np.array(u.interval())[:, places]
    for part in u[rows], jax.tree.map(lambda leaf: leaf[places], u):
        np.testing.assert_allclose(part.interval(), expected, rtol=1e-6)
        assert len(part) == len(places)


def test_rows_can_be_picked_under_jit():
    found = jax.jit(lambda fitted, x, rows: fitted.apply(x)[2:][rows])(
        curve_fit(), X, np.array([4])
    )
    np.testing.assert_allclose(found.interval(), curve_fit().predict(X[6:7]).interval(), atol=1e-3)


def test_only_rows_that_are_there_can_be_picked():
    u = apply(curve_fit(), X)
    assert len(list(u)) == 8 and len(u[[]]) == 0
    for rows, error in (8, IndexError), ([True], IndexError), ((0, 1), TypeError), ("x", TypeError):
        with pytest.raises(error):
            u[rows]


def test_a_frame_keeps_the_labels_of_its_rows():
    u = curve_fit().predict(pd.DataFrame(X, index=list("abcdefgh")))
    frame = u[2:5].to_frame(0.8)
    assert frame.index.tolist() == ["c", "d", "e"]
    np.testing.assert_allclose(frame[["low", "high"]], np.hstack(u.interval(0.8))[2:5])
    with pytest.raises(ValueError, match="different labels"):
        u[pd.Series(True, index=list("hgfedcba"))]


def test_a_classifiers_frame():
    u = digit_fit().predict(digits()[2][0])
    frame = u.to_frame()
    np.testing.assert_array_equal(frame.prediction, u.prediction.argmax(axis=1))
    np.testing.assert_allclose(frame.probability, u.prediction.max(axis=1), rtol=1e-5)
    np.testing.assert_array_equal(frame[["risk", "novelty"]], np.c_[u.risk, u.novelty])
