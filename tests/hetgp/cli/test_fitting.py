"""`hetgp-jax fit`."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import image
from sales_table import (
    CLEAN,
    OUTCOMES,
    SMALL,
    run,
    sales,
    saved,
)

import hetgp_jax as hetgp


def test_fit_prints_columns_and_held_out_scores_and_draws(home):
    printed = (home / "printed").read_text(encoding="utf-8")
    uses = ("ref +not used: an identifier", "sold +date", "region +text, 4 levels", "10.0% empty")
    assert all(re.search(use, printed) for use in uses)
    assert "200 held-out rows" in printed and "Fitted on 1,000 rows" in printed
    ours, constant = (
        [float(figure) for figure in re.search(f"{method}(.*)", printed)[1].split()[:4]]
        for method in ("HetGP", "constant variance")
    )
    assert 0.9 < ours[2] <= 0.99 and ours[3] < 0.8 * constant[3]
    assert image.imread(home / "plot.png").std() > 0.05


def test_the_whole_report_is_written_as_a_page(home, tmp_path):
    files = "--out", tmp_path / "model", "--plot", tmp_path / "report.html", "--missing", "-1"
    run("fit", home / "train.csv", *OUTCOMES, *files)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.startswith("<!doctype html>") and "200 held-out rows" in page and "<img" in page


def test_the_order_of_rows_does_not_change_the_fit(file, training_rows):
    np.testing.assert_array_equal(
        training_rows(file(saved(SMALL[::-1]))), training_rows(file(CLEAN))
    )


def test_columns_can_be_chosen_dropped_and_taken_as_text(file, training_rows, capsys):
    table = file(
        saved(doors=["2", "4", "4", "5more"] * 10, shop_id=[7, 8] * 20, zone=["01", "2"] * 20)
    )
    training_rows(table, "--text", "Doors", "--drop", "sold", "--drop", "ref")
    printed = capsys.readouterr().out
    assert re.search("doors +text, 3 levels\n.*\nshop_id +text, 2 levels\nzone +text", printed)
    assert "sold" not in printed and "ref" not in printed
    # The area, whether it is empty, the target and the prediction.
    assert training_rows(table, "--columns", "area").shape == (32, 4)
    assert training_rows(table, "--columns", "ref").shape == (32, 3)
    assert "prediction alone" in capsys.readouterr().err


def test_too_few_rows_to_score_are_told_of(file, training_rows, capsys):
    assert len(training_rows(file(saved(SMALL[:19])))) == 19
    assert "fewer than 20 rows none are held out" in capsys.readouterr().err


def test_a_code_for_empty_is_told_of(file, training_rows, capsys):
    coded = file(saved(area=SMALL["area"].replace("", "-99.99")), "coded.csv")
    np.testing.assert_array_equal(training_rows(coded), training_rows(file(CLEAN)))
    assert re.search("-99.99 in column 'area'. Pass --missing", capsys.readouterr().err)
    training_rows(coded, "--missing", -99.99)
    assert capsys.readouterr().err == ""


def test_target_and_prediction_must_be_in_one_unit(file, training_rows, refusal):
    clean = training_rows(file(CLEAN))[:, -2:]
    dollars, shares = "$" + SMALL["price"], SMALL["price"] + "%"
    np.testing.assert_array_equal(training_rows(file(saved(price=dollars)))[:, -2:], clean)
    fractions = SMALL["guess"].astype(float) / 100
    found = training_rows(file(saved(price=shares, guess=fractions)))
    np.testing.assert_allclose(found[:, -2:], clean / 100)
    for table in (saved(price=shares), saved(price=dollars, guess="€" + SMALL["guess"])):
        assert "Write both in one unit" in refusal(training_rows, file(table))


def test_a_target_of_durations_is_in_seconds(file, training_rows):
    rows = training_rows(file(saved(price="1:00:30", guess="0 days 00:50:00")))
    assert list(rows[0, -2:]) == [3630, 3000]


def test_the_model_keeps_no_rare_text_and_no_rows_own_number(file, fit_quickly):
    table = sales(61, 3)[["area", "price", "guess", "sold"]].assign(
        mail=[f"person{row // 4}@example.org" for row in range(61)],
        town=["Ely"] * 52 + ["Rye"] * 5 + ["Looe"] * 4,
        bonus=["1234.5"] + [""] * 60,
    )
    manifest = (fit_quickly(file(saved(table))) / "manifest.json").read_text(encoding="utf-8")
    assert not re.search("person|example|looe|1234.5", manifest, re.IGNORECASE)
    area, sold, town = json.loads(manifest)["settings"]["table"]["columns"]
    assert town["levels"] == ["ely", "rye"]
    assert area["fill"] not in set(pd.to_numeric(table["area"]))
    assert pd.Timestamp(sold["fill"], unit="D") not in set(pd.to_datetime(table["sold"]))


COUNTS = "price,guess,size\n" + "".join(f"{row % 7},{row % 5}.5,{row}\n" for row in range(40))


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ([], hetgp.Support(0, None, whole=True)),
        (["none"], hetgp.Support()),
        (["-1", "none"], hetgp.Support(-1)),
        (["0", "6"], hetgp.Support(0, 6)),
    ],
)
def test_the_support_is_found_and_told_of_or_else_given(file, monkeypatch, capsys, words, expected):
    def stop(*_, support, **__):
        raise StopIteration(support)

    monkeypatch.setattr("hetgp_jax.fitting.fit", stop)
    table, options = file(COUNTS), ["--support", *words] if words else []
    with pytest.raises(StopIteration) as stopped:
        run("fit", table, *OUTCOMES, "--out", table.with_name("model"), *options)
    assert stopped.value.value == expected
    assert ("taken for whole numbers from 0 up" in capsys.readouterr().out) == (not words)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["0", "5"], "'price' has 6"), (["5", "0"], "lower first"), (["x"], "not x")],
)
def test_a_wrong_support_is_refused(file, capsys, words, message):
    table = file(COUNTS)
    with pytest.raises(SystemExit):
        run("fit", table, *OUTCOMES, "--out", table.with_name("model"), "--support", *words)
    assert message in capsys.readouterr().err
