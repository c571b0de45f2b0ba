"""`hetgp-jax fit --time` and `hetgp-jax update`."""

import contextlib
import io
import re

import numpy as np
import pandas as pd
import pytest
from sales_table import CLEAN, OUTCOMES, RESULTS, as_table, run, saved

import hetgp_jax as hetgp


def shops(first, last, drift=0):
    """Days of two shops, newest first. Sundays sell 30 more, and Rye drifts."""
    rng = np.random.default_rng(first)
    days = np.repeat(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(first, last), "D"), 2)
    shop = np.resize(["Ely", "Rye"], len(days))
    sold = 100.5 + 30 * (days.weekday == 6) + drift * (shop == "Rye") + rng.normal(0, 3, len(days))
    columns = {"day": days.strftime("%d/%m/%Y"), "shop": shop, "price": sold, "guess": 100}
    return pd.DataFrame(columns)[::-1]


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """A model's folder, and what its fit printed."""
    folder = tmp_path_factory.mktemp("series")
    shops(0, 84).to_csv(folder / "past.csv", index=False)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        run("fit", folder / "past.csv", *OUTCOMES, "--time", "day", "--out", folder / "model")
    return folder / "model", printed.getvalue()


@pytest.fixture
def results(file, capsys):
    def results(model):
        capsys.readouterr()
        run("predict", model, file(saved(shops(200, 207)[::-1].drop(columns="price")), "next.csv"))
        return as_table(capsys.readouterr().out)[RESULTS].astype(float)

    return results


def test_fit_scores_the_latest_rows_and_keeps_only_the_cycles_that_it_saw(series):
    _, printed = series
    assert re.search("day +order in time, and place in the day, week\n", printed)
    assert "34 held-out rows" in printed and float(re.search(r"HetGP +(\S+)", printed)[1]) < 5


def test_update_follows_the_shop_that_drifts(series, file, results, tmp_path):
    run("update", series[0], file(saved(shops(84, 200, drift=50))), "--out", tmp_path / "new")
    found, expected = results(tmp_path / "new"), shops(200, 207, drift=50)["price"][::-1]
    np.testing.assert_allclose(found["corrected"], expected, atol=12)
    assert (found["high"] - found["low"]).mean() < 25


def test_a_growing_table_teaches_each_row_once(series, file, results, tmp_path, capsys):
    table, model = pd.concat([shops(84, 94, 20), shops(0, 84)]), tmp_path / "new"
    run("update", series[0], file(saved(table)), "--out", model)
    out, err = capsys.readouterr()
    assert "Learned 20 new rows" in out and re.search("168 of 188 rows .* line 22.*--late", err)
    once = results(model)
    run("update", model, file(saved(table)))
    assert "Learned 0 new rows" in capsys.readouterr().out and results(model).equals(once)
    run("update", model, file(saved(table[:2])), "--late")
    assert "Learned 2 new rows" in capsys.readouterr().out and not results(model).equals(once)


def test_rows_whose_truth_has_not_come_are_learned_later(series, file, tmp_path, capsys):
    table = shops(84, 94)
    run(
        "update",
        series[0],
        file(saved(table, price=table["price"].mask(table.index > 9))),
        "--out",
        tmp_path / "new",
    )
    assert "10 of 20 rows have no target" in capsys.readouterr().err
    run("update", tmp_path / "new", file(saved(table)))
    assert "Learned 10 new rows" in capsys.readouterr().out


def test_a_count_stays_one_until_a_later_row_is_not(file, results, tmp_path, capsys):
    past, model = shops(0, 84).round(), tmp_path / "counts"
    run("fit", file(saved(past)), *OUTCOMES, "--time", "day", "--out", model)
    run("update", model, file(saved(shops(84, 90).round())))
    assert not np.any(results(model)[["low", "high"]] % 1)
    run("update", model, file(saved(shops(90, 95))))
    assert "taken for whole numbers from 0 up. Some are not" in capsys.readouterr().err
    assert np.all(results(model)[["low", "high"]] % 1)


def test_a_row_outside_a_given_support_is_named(file, tmp_path, refusal):
    model, options = tmp_path / "counts", ["--time", "day", "--support", "count"]
    run("fit", file(saved(shops(0, 84).round())), *OUTCOMES, *options, "--out", model)
    table = file(saved(shops(84, 86), price=[100, -3, 100, 100]))
    assert "line 3: the target is -3, but --support" in refusal(run, "update", model, table)


def test_a_number_only_orders_the_rows(file, fit_quickly, capsys):
    table = shops(0, 30).drop(columns="day").assign(week_id=np.arange(60) // 2)
    model = hetgp.load(fit_quickly(file(saved(table)), "--time", "week_id"))
    assert list(model._encoding.spans) == ["shop"] and model._notes.latest == 29
    assert re.search("week_id +not used: it only puts the rows in order", capsys.readouterr().out)


def test_update_needs_a_model_of_a_series_and_time_must_order_rows(
    home, file, training_rows, refusal
):
    assert "Fit again with --time" in refusal(run, "update", home / "model", file(CLEAN))
    message = refusal(training_rows, file(CLEAN), "--time", "region")
    assert "in column 'region' is not a number" in message
