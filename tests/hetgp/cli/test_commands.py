"""`hetgp-jax fit` and `predict`."""

import re

import numpy as np
import pytest
from matplotlib import image
from sales_table import CLEAN, NOISE, RESULTS, SMALL, as_table, run, sales, saved, with_cell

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


@pytest.mark.parametrize("level", [0.95, 0.8])
def test_intervals_cover_and_follow_the_noise(predict, file, level):
    table = sales(3000, 2)
    out = as_table(predict(file(saved(table)), "--level", level).out)
    assert list(out) == [*table, *RESULTS] and out[list(table)].equals(table)
    price, corrected, low, high, aleatoric, _ = out[["price", *RESULTS]].astype(float).T.to_numpy()
    assert np.mean((low <= price) & (price <= high)) == pytest.approx(level, abs=0.03)
    assert abs(np.mean(price - corrected)) < 20
    for region, noise in NOISE.items():
        assert np.median(aleatoric[out["region"] == region]) ** 0.5 == pytest.approx(noise, rel=0.2)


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


def test_rows_that_lack_a_prediction_are_told_of(
    file, training_rows, predict, capsys, clean_results
):
    table = file(with_cell("guess", ""))
    assert len(training_rows(table)) == 39 - 39 // 5
    assert re.search("1 of 40 rows .* left out.* line 7", capsys.readouterr().err)
    out, err = predict(table)
    results = as_table(out)[RESULTS]
    assert results.drop(index=5).equals(clean_results.drop(index=5))
    assert set(results.loc[5]) == {""} and "get empty results" in err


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


def test_each_kind_of_saved_fit_says_what_opens_it(home, tmp_path, file, gp, refusal):
    with pytest.raises(ValueError, match="hetgp-jax predict"):
        hetgp.load(home / "model")
    gp.save(tmp_path / "python")
    assert "hetgp_jax.load" in refusal(run, "predict", tmp_path / "python", file(CLEAN))
    assert "no saved fit" in refusal(run, "predict", file(CLEAN), home / "model")


def test_too_few_rows_to_score_are_told_of(file, training_rows, capsys):
    assert len(training_rows(file(saved(SMALL[:19])))) == 19
    assert "fewer than 20 rows none are held out" in capsys.readouterr().err
