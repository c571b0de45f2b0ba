"""Data frames' labels and names, at every call that takes several arrays."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hetgp_jax as hetgp


@pytest.fixture
def frames(draw):
    x, y, prediction = draw(100, seed=3)
    return pd.DataFrame(x, columns=list("abc")), pd.Series(y), pd.Series(prediction)


def test_rows_in_another_order_are_refused(small_gp, frames):
    x, y, prediction = frames
    moved, strata = y.sort_values(), (y > 0).sort_values()
    calibrated = small_gp.calibrate(x, y, prediction, strata=y > 0)
    for call in (
        lambda: hetgp.fit(x, moved, prediction),
        lambda: hetgp.fit([(x, y, prediction), (x, moved, prediction)]),
        lambda: hetgp.fit(x, y, prediction, validation=(x, y, moved)),
        lambda: small_gp.predict(x, moved),
        lambda: small_gp.predict(x, prediction).log_prob(moved),
        lambda: small_gp.calibrate(x, moved, prediction),
        lambda: small_gp.calibrate(x, y, prediction, strata=strata),
        lambda: small_gp.report(x, moved, prediction),
        lambda: calibrated.predict(x, prediction).interval(strata=strata),
    ):
        with pytest.raises(ValueError, match="have different labels"):
            call()


def test_fresh_predictions_for_a_subset_are_paired_by_place(small_gp, frames):
    x, y, prediction = (each.iloc[::-2] for each in frames)
    found = small_gp.predict(x, pd.Series(prediction.to_numpy())).log_prob(y)
    expected = small_gp.predict(x.to_numpy(), prediction.to_numpy()).log_prob(y.to_numpy())
    np.testing.assert_array_equal(found, expected)


def test_outputs_in_another_order_are_refused_even_after_a_save(frames, tmp_path):
    x, y, prediction = frames
    y, prediction = (pd.DataFrame({"low": each, "high": each + 5}) for each in (y, prediction))
    table = pa.table(x)
    hetgp.fit(table, y, prediction, max_steps=20).save(tmp_path)
    gp, swapped = hetgp.load(tmp_path), ["high", "low"]
    assert gp.column_names == ("a", "b", "c")
    u = gp.predict(table.slice(10), prediction[10:])
    for call in (
        lambda: hetgp.fit(x, y, prediction[swapped]),
        lambda: gp.predict(x, prediction[swapped]),
        lambda: gp.calibrate(x, y[swapped], prediction.to_numpy()),
        lambda: gp.report(x, y[swapped], prediction.to_numpy()),
        lambda: u.log_prob(y[swapped][10:]),
    ):
        with pytest.raises(ValueError, match=r"columns \['low', 'high'\], but"):
            call()
