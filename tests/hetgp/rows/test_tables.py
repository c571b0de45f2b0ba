"""`fit` on a table, and the marks of unfamiliar rows."""

import chex
import jax
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import hetgp_jax as hetgp

pytestmark = pytest.mark.filterwarnings("ignore:.*saw rarely or never")
NOISE = {"Ely": 0.2, "Rye": 1.0}


def houses(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "ref": [f"{seed}-{row}" for row in range(rows)],
            "town": rng.choice(list(NOISE), rows),
            "area": rng.lognormal(4, 0.5, rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0, 90, rows)),
            "sold": pd.Timestamp("2023") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        }
    )
    prediction = np.log(frame["area"].to_numpy())
    y = rng.normal(prediction + frame["age"].isna(), frame["town"].map(NOISE))
    return frame, y, prediction


@pytest.fixture(scope="module")
def on_table():
    return hetgp.fit(*houses(1000, 0))


def test_the_noise_follows_text_and_the_correction_an_empty_cell(on_table):
    frame, y, prediction = houses(2000, 1)
    u = on_table.predict(frame, prediction)
    for town, noise in NOISE.items():
        rows = frame["town"] == town
        assert np.std((y - u.prediction)[rows]) == pytest.approx(noise, rel=0.15)
        assert np.median(u.aleatoric[rows]) ** 0.5 == pytest.approx(noise, rel=0.15)
    effects = on_table.explain(frame, prediction).table
    assert list(effects.index) == list(frame) and list(effects.idxmax()) == ["age", "town"]
    assert not effects.loc["ref"].any() and u.unfamiliar.mean() < 0.03


def test_polars_and_arrow_give_the_fit_and_the_answers_of_pandas(on_table):
    polars = pytest.importorskip("polars")
    (frame, y, prediction), (new, _, guess) = houses(1000, 0), houses(50, 1)
    expected = on_table.predict(new, guess).interval()
    for convert in (pa.table, polars.from_pandas):
        gp = hetgp.fit(convert(frame), y, prediction)
        other = convert(new.iloc[:, :0:-1].assign(extra=1, sold=new["sold"].dt.date))
        np.testing.assert_array_equal(gp.predict(other, guess).interval(), expected)


def test_each_odd_row_is_marked_with_its_column(on_table):
    frame, _, prediction = houses(7, 1)
    frame.loc[0, "town"], frame.loc[1, "area"], frame.loc[2, "age"] = "Looe", np.nan, -999
    frame.loc[3, "sold"], prediction[[4, 5]] = pd.Timestamp("1970"), 100
    frame.loc[5, "area"] = 1e6
    with pytest.warns(UserWarning, match="'Looe' in column 'town'"):
        u = on_table.predict(frame, prediction)
    assert list(u.unfamiliar_column) == ["town", "area", "age", "sold", "(prediction)", "area", ""]
    assert list(u.unfamiliar) == [True] * 6 + [False]


@pytest.mark.parametrize("rows", [100, 1000])
def test_few_ordinary_rows_are_marked_among_many_awkward_columns(rows):
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        draws = (
            rng.standard_t(3, (rows, 4)),
            rng.lognormal(size=(rows, 3)),
            rng.poisson(0.3, (rows, 4)),
        )
        frame = pd.DataFrame(np.column_stack(draws)).assign(word=rng.zipf(2.5, rows).astype(str))
        return frame, rng.normal(size=rows), np.zeros(rows)

    gp, (frame, _, prediction) = hetgp.fit(*table(rows, 0), max_steps=20), table(5000, 1)
    assert gp.predict(frame, prediction).unfamiliar.mean() < 0.03
    frame[0] = -999.0
    assert gp.predict(frame, prediction).unfamiliar.all()


def test_a_level_too_rare_for_an_input_is_still_known():
    towns = pd.DataFrame({"town": [f"town {row % 60}" for row in range(300)]})
    gp = hetgp.fit(towns, np.sin(np.arange(300)), np.zeros(300), max_steps=20)
    towns.loc[7, "town"] = "Looe"
    assert list(np.flatnonzero(gp.predict(towns, np.zeros(300)).unfamiliar)) == [7]


def test_a_frame_of_numbers_gives_the_fit_of_its_array(small_gp, draw):
    x, y, prediction = draw(100)
    gp = hetgp.fit(pd.DataFrame(x, columns=list("cab")), y, prediction)
    chex.assert_trees_all_equal(jax.tree.leaves(gp), jax.tree.leaves(small_gp))


def test_a_fit_on_codes_and_truths_takes_arrays_also_under_jit(draw):
    x, y, prediction = draw(100)
    frame = pd.DataFrame({"one": 1, "a": x[:, 0], "shop_id": np.arange(100) % 3, "b": x[:, 1] > 0})
    gp = hetgp.fit(frame, y, prediction)
    frame.loc[0, "shop_id"], frame.loc[1, "a"] = 9, 50
    expected, array = gp.predict(frame, prediction), frame.to_numpy(float)
    assert list(expected.unfamiliar_column[:3]) == ["shop_id", "a", ""]
    for u in (gp.predict(array, prediction), jax.jit(hetgp.FittedGP.apply)(gp, array, prediction)):
        np.testing.assert_allclose(u.variance, expected.variance, rtol=1e-3)
        np.testing.assert_array_equal(u.unfamiliar_column, expected.unfamiliar_column)


def test_rows_of_no_weight_leave_no_level():
    frame, y, prediction = houses(100, 0)
    frame.loc[:9, "town"] = "Looe"
    gp = hetgp.fit(frame, y, prediction, weights=frame["town"] != "Looe", max_steps=20)
    assert dict(gp.columns.rows)["town"] == "text, 2 levels"


def test_bad_tables_are_refused(on_table):
    frame, y, prediction = houses(20, 1)
    for x, error, message in [
        (frame.drop(columns="town"), ValueError, r"lacks the columns \['town'\]"),
        (frame.assign(sold="01/02/2024"), ValueError, "'sold' held dates"),
        (frame.assign(area=np.inf), ValueError, "'area' has infinity in row 0"),
        (frame[:5], ValueError, "rows differ"),
        (frame.to_numpy(), TypeError, "array of numbers"),
        (np.zeros((20, 5)), TypeError, "'town' .* Pass a data frame"),
        (np.full((20, 5), np.nan), ValueError, "NaN in row 0"),
    ]:
        with pytest.raises(error, match=message):
            on_table.predict(x, prediction)
    with pytest.raises(ValueError, match="more than one column called"):
        hetgp.fit(frame[["age", "age"]], y, prediction)
    with pytest.raises(ValueError, match="all given to `fit`"):
        on_table.calibrate(*houses(1000, 0))
