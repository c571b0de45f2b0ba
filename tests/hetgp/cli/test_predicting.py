"""`hetgp-jax predict`, and what it remembers of `fit`."""

import re

import numpy as np
import pandas as pd
import pytest
from sales_table import (
    BODY,
    CLEAN,
    HEADER,
    MARKS,
    NOISE,
    RESULTS,
    SMALL,
    as_table,
    encoded,
    german,
    run,
    sales,
    saved,
    with_dates,
    with_numbers,
)

import hetgp_jax as hetgp


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_intervals_cover_and_follow_the_noise(predict, file, level):
    table = sales(3000, 2)
    out = as_table(predict(file(saved(table)), "--level", level).out)
    assert list(out) == [*table, *RESULTS, *MARKS] and out[list(table)].equals(table)
    price, corrected, low, high, aleatoric, _ = out[["price", *RESULTS]].astype(float).T.to_numpy()
    assert np.mean((low <= price) & (price <= high)) == pytest.approx(level, abs=0.03)
    assert abs(np.mean(price - corrected)) < 20
    for region, noise in NOISE.items():
        assert np.median(aleatoric[out["region"] == region]) ** 0.5 == pytest.approx(noise, rel=0.2)


def test_unseen_levels_and_new_empty_cells_are_told_of(file, predict):
    out, err = predict(file(saved(region="Paris", sold="")))
    assert np.isfinite(as_table(out)[RESULTS].astype(float)).all(axis=None)
    assert "'Paris' in column 'region', an empty cell in column 'sold'" in err


def test_a_clash_of_names_needs_a_prefix(file, predict, refusal):
    table = file(saved(low="1"))
    assert re.search("already has the column 'low'.*--prefix", refusal(predict, table))
    assert list(as_table(predict(table, "--prefix", "gp_").out))[6:9] == [
        "low",
        "gp_corrected",
        "gp_low",
    ]


def test_a_table_in_the_place_of_the_model_is_refused(home, file, refusal):
    assert "no saved fit" in refusal(run, "predict", file(CLEAN), home / "model")


def test_output_has_commas_and_decimal_points(file, predict):
    assert predict(file(with_numbers(german, ";")), "--decimal", ",") == predict(file(CLEAN))
    table = as_table(CLEAN.replace(".", "")).assign(ref="100.200", share="0,5")
    out = as_table(predict(file(saved(table)), "--decimal", ",").out)
    assert (out["ref"][0], out["share"][0]) == ("100.200", "0.5")


def test_the_model_remembers_the_words_for_empty(file, predict, clean_results):
    table = file(saved(area=SMALL["area"].replace("", "-1")))
    assert as_table(predict(table).out)[RESULTS].equals(clean_results)


def test_the_level_and_the_order_of_dates_are_those_of_the_fit(file, fit_quickly, given):
    model = fit_quickly(file(with_dates("01/%m/%Y")), "--level", 0.8, "--dates", "day-first")
    new = file(saved(SMALL[:1], sold="02/03/2024"))
    frame, level = given(model, new)
    assert (frame["sold"][0], level) == (pd.Timestamp("2024-03-02"), 0.8)
    frame, level = given(model, new, "--level", 0.5, "--dates", "month-first")
    assert (frame["sold"][0], level) == (pd.Timestamp("2024-02-03"), 0.5)


def test_the_decimal_mark_is_the_fits_unless_the_file_shows_another(file, fit_quickly, given):
    model = fit_quickly(file(with_numbers(german, ";")))
    assert (
        given(model, file(saved(SMALL[:1], ";", area="1.234", price="", guess="5")))[0]["area"][0]
        == 1234
    )
    assert given(model, file(saved(SMALL[:1], area="12.5")))[0]["area"][0] == 12.5


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encoding_is_the_fits_unless_another_is_given(encoding, file, fit_quickly, given):
    model = fit_quickly(file(CLEAN.encode(encoding)), "--encoding", encoding)
    for content, *options in ([CLEAN.encode(encoding)], [CLEAN, "--encoding", "utf-8"]):
        assert list(given(model, file(content), *options)[0]["region"]) == list(SMALL["region"])


def test_a_code_for_empty_that_the_fit_found_is_empty_later(file, fit_quickly, given):
    model = fit_quickly(file(saved(area=SMALL["area"].replace("", "-9999"))))
    new = file(saved(SMALL[:1], area="-9999.0"))
    assert np.isnan(given(model, new)[0]["area"][0])
    assert given(model, new, "--not-missing", -9999)[0]["area"][0] == -9999


def test_another_unit_than_the_fits_is_refused(file, fit_quickly, given, refusal):
    def in_unit(unit):
        return file(saved(area=SMALL["area"].map(lambda cell: cell and f"{cell} {unit}")))

    def under_unit(unit):
        return file(f"{HEADER}\n,,,{unit},EUR,EUR\n{BODY}")

    for fitted in (in_unit, under_unit):
        model = fit_quickly(fitted("m²"))
        for later in (in_unit, under_unit):
            assert given(model, later("m2"))[0]["area"].iloc[0] == float(SMALL["area"][0])
            assert re.search("'area' .* 'm2'", refusal(given, model, later("ft2")))


def test_durations_are_the_same_in_any_unit_or_spelling(tmp_path, file, fit_quickly, given):
    waits = pd.Series(pd.to_timedelta(np.arange(40) * 100 + 235, "min"))
    SMALL.assign(wait=waits.astype("timedelta64[ms]")).to_parquet(tmp_path / "ms.parquet")
    SMALL.assign(wait=waits.astype("timedelta64[ns]")).to_parquet(tmp_path / "ns.parquet")
    model = fit_quickly(tmp_path / "ms.parquet")
    assert "1 days 03:15:00" in saved(wait=waits)
    for table in (tmp_path / "ms.parquet", tmp_path / "ns.parquet", file(saved(wait=waits))):
        assert list(given(model, table)[0]["wait"]) == list(waits)


@pytest.mark.parametrize("digits", [17, 18])
def test_long_codes_that_differ_in_the_last_digit_are_levels(digits, file, fit_quickly, given):
    codes = [str(9 * 10 ** (digits - 1) + last) for last in range(4)]
    table = file(saved(store=codes * 10, store_id=codes * 10))
    model = fit_quickly(table)
    frame, encoding = given(model, table)[0], hetgp.load(model)._encoding
    assert [column.levels for column in encoding.columns[-2:]] == [tuple(codes)] * 2
    np.testing.assert_array_equal(encoded(frame, encoding)[:, -8:], np.tile(np.eye(4), (10, 2)))


def test_a_table_with_no_prediction_at_all_gets_empty_results(file, predict):
    out, err = predict(file(saved(guess="")))
    assert as_table(out)[RESULTS].eq("").all(axis=None) and "40 of 40 rows" in err


def test_quantiles_follow_the_other_results(predict, file):
    out = as_table(predict(file(saved(sales(20, 2))), "--quantiles", "0.025", "0.5").out)
    assert list(out)[-10:] == [*RESULTS, *MARKS, "q0.025", "q0.5"]
    low, high, first, median = out[["low", "high", "q0.025", "q0.5"]].astype(float).T.to_numpy()
    np.testing.assert_allclose(first, low, rtol=1e-5)
    assert np.all((low < median) & (median < high))
