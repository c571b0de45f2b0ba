"""A segment that was planted is named, and where none was, hardly any is."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from uq_jax import report


def table(rows, rng):
    return pd.DataFrame(
        {
            "area": rng.lognormal(7, 0.4, rows),
            "rooms": rng.integers(1, 7, rows),
            "age": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0, 90, rows)),
            "town": rng.choice(["Ely", "Rye", "Wye", "<b>", *"ABCDEF"], rows),
            "sold": pd.Timestamp("2024") + pd.to_timedelta(rng.uniform(0, 365, rows), "D"),
            "id": [f"row {row}" for row in range(rows)],
        }
    )


def regressed(x, factor, rng, **options):
    """The stated noise differs from row to row, and is right where `factor` is 1."""
    told, zero = x.area.to_numpy() / 1000, np.zeros(len(x))
    y = rng.normal(0, told * factor)
    return report.regression(y, {"m": report.gaussian(y, zero, told**2)}, **{"x": x} | options)


PLANTED = {
    "town = <b>": lambda x: x.town == "<b>",
    "rooms >= 6": lambda x: x.rooms == 6,
    "age = (empty)": lambda x: x.age.isna(),
    "<= age <": lambda x: x.age.between(30, 50),
    "sold >= 2024-1": lambda x: x.sold > "2024-10-20",
    " and ": lambda x: (x.rooms < 3) & (x.age > 45),
}


@pytest.mark.parametrize("name", PLANTED)
def test_twice_the_noise_is_named(name):
    rng = np.random.default_rng(0)
    planted = PLANTED[name](x := table(2000, rng)).to_numpy()
    result = regressed(x, 1 + planted, rng)
    found = result.segments[0]
    assert name in found.name and found.name in str(result)
    assert (found.where & planted).sum() > 0.7 * (found.where | planted).sum()
    assert found.here.high < 0.8 < found.elsewhere.low


def test_without_one_at_most_a_tenth_of_reports_name_one():
    rng = np.random.default_rng(1)
    results = [regressed(table(500, rng), 1, rng) for _ in range(50)]
    assert np.mean([bool(result.segments) for result in results]) <= 0.1
    # The errors do follow the area, and the intervals allow for that.
    assert np.mean(["area" in getattr(result.hardest, "name", "") for result in results]) > 0.7


def test_intervals_that_are_too_narrow_everywhere_blame_no_segment():
    rng = np.random.default_rng(2)
    result = regressed(table(2000, rng), 2, rng)
    assert not result.segments and "clearly under" in result.findings[0]


def test_given_segments_are_the_only_ones_searched():
    rng = np.random.default_rng(3)
    x = table(2000, rng)
    factor = 1 + (x.town == "Ely").to_numpy()
    assert not regressed(x, factor, rng, by="rooms").segments
    assert [s.name for s in regressed(x, factor, rng, by=x.town).segments] == ["town = Ely"]


def test_a_name_picks_exactly_its_rows_in_any_kind_of_table():
    x = table(2000, np.random.default_rng(4))[["area", "rooms"]]
    factor = 1 + (x.area.to_numpy() < 800)
    for given in x, pa.Table.from_pandas(x), x.to_numpy():
        found = report_on(x, given, factor).segments[0]
        np.testing.assert_array_equal(found.where, x.eval(found.name.replace("x[0]", "area")))


def report_on(x, given, factor):
    y = np.random.default_rng(0).normal(0, factor)
    return report.regression(y, {"m": report.interval(0 * y - 1.96, 0 * y + 1.96)}, x=given)


def test_a_classifier_that_errs_more_often_than_it_says():
    rng = np.random.default_rng(5)
    x = table(4000, rng)
    risk = 0.03 * x.rooms.to_numpy()
    sound, planted = (
        report.classification(rng.random(4000) < chance, {"r": risk}, probabilities="r", x=x)
        for chance in (risk, risk * np.where(x.town == "Rye", 2.5, 1))
    )
    assert not sound.segments and sound.hardest.name.startswith("rooms >=")
    assert [found.name for found in planted.segments] == ["town = Rye"]


@pytest.mark.parametrize(
    "column",
    [
        np.ones(40),
        np.full(40, np.nan),
        np.resize([np.inf, -np.inf, 0, 1], 40),
        np.resize([True, False], 40),
        [[1], [2]] * 20,
        ["a", 1, None, 2.5] * 10,
        pd.array([1, 2, 3, None] * 10, "Int64"),
        pd.Categorical(["a", "b"] * 20),
        pd.date_range("2024", periods=40, freq="min", tz="Asia/Tokyo"),
        pd.to_timedelta(np.arange(40), "h"),
        1e-30 * np.arange(40),
    ],
    ids=lambda column: str(pd.Series(column).dtype),
)
def test_any_column_can_be_searched_or_given(column):
    x, y = pd.DataFrame({"c": column}), np.sin(np.arange(40))
    for by in None, "c":
        found = report.regression(y, {"m": report.interval(y - 1, y + 1)}, x=x, by=by).to_frame()
        assert found.groupby("segment").rows.first().sum() == (80 if by else 40)
