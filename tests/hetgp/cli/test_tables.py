"""Rows that hold no data."""

import re

import numpy as np
import pytest
from sales_table import BODY, CLEAN, HEADER, RESULTS, SMALL, as_table, with_cell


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


SUM = f"{SMALL['guess'].astype(float).sum():.2f}"
OTHER_ROWS = {
    "line 2 looks like a row of units": (f"{HEADER}\n,date,,(m²),EUR,EUR\n{BODY}", 0),
    "line 42 looks like a row of totals": (CLEAN + ",Total:,,,1,2\n", 40),
    "line 42 looks like a row of totals, ": (CLEAN + f",Summe,,,1,{SUM}\n", 40),
    "1 of 41 rows have no .* line 42": (CLEAN + ",As of May,,see note 3,,\n", 40),
}


@pytest.mark.parametrize("message", OTHER_ROWS)
def test_units_totals_and_notes_are_passed_over_and_named(
    message, file, training_rows, predict, capsys, clean_results
):
    content, row = OTHER_ROWS[message]
    np.testing.assert_array_equal(training_rows(file(content)), training_rows(file(CLEAN)))
    assert re.search(message, capsys.readouterr().err)
    out, err = predict(file(content))
    results = as_table(out)[RESULTS]
    assert results.drop(index=row).reset_index(drop=True).equals(clean_results)
    assert set(results.loc[row]) == {""} and re.search(message, err)
