"""Files as people save them give the clean result, or one line with the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from sales_table import (
    BODY,
    CLEAN,
    HEADER,
    RESULTS,
    SMALL,
    as_table,
    german,
    saved,
    with_cell,
    with_dates,
    with_numbers,
)

ALIKE = {
    "byte order mark and CRLF": ["\ufeff" + CLEAN.replace("\n", "\r\n")],
    "CR": [CLEAN.replace("\n", "\r")],
    "semicolons": [saved(sep=";")],
    "tabs in UTF-16": [saved(sep="\t").encode("utf-16"), "--encoding", "utf-16"],
    "cp1252": [CLEAN.encode("cp1252"), "--encoding", "cp1252"],
    "empty rows": [f"\n{HEADER}\n,,,,,\n  \n{BODY},,,,,\n\n"],
    "title": [f'"Sales, 2024" report\ntarget,price\n\n{CLEAN}'],
    "100 lines above": ["note\n" * 100 + CLEAN],
    "code fence": [f"```csv\n{CLEAN}```\n"],
    "spaces and quotes": [re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", ")],
    "names": [f"{HEADER.upper().replace(',', ' ,')}\n{BODY}"],
    "levels": [CLEAN.replace("Köln", " KO\u0308LN ")],
    "padding of fixed width": [CLEAN.replace("Köln", "Köln\0\0")],
    "separator at the end": [CLEAN.replace("\n", ",\n")],
    "separator at the end of rows only": [HEADER + "\n" + BODY.replace("\n", ",\n")],
    "reversed columns": [saved(SMALL[SMALL.columns[::-1]])],
    "row labels": [SMALL.to_csv()],
    "words for empty": [saved(area=SMALL["area"].replace("", "#N/A"))],
    "own code with decimals": [saved(area=SMALL["area"].replace("", "-999.00")), "--missing=-999"],
    "own word for empty": [saved(area=SMALL["area"].replace("", "-999")), "--missing", "-999"],
    "exponents": [with_numbers("{:+.8E}".format)],
    "thousands commas": [with_numbers("{:,.2f}".format)],
    "thousands spaces": [with_numbers(lambda value: f"{value:,.2f}".replace(",", "\u202f"))],
    "decimal commas": [with_numbers(german, ";")],
    "day first": [with_dates("%d.%m.%Y")],
    "month first": [with_dates("%m/%d/%y %I:%M %p")],
    "month names": [with_dates("%d-%b-%y")],
    "time zones": [with_dates("%Y-%m-%dT02:00:00+02:00")],
}


@pytest.mark.parametrize("form", ALIKE)
def test_a_file_as_people_save_it_gives_the_clean_result(
    form, file, training_rows, predict, clean_results
):
    content, *options = ALIKE[form]
    np.testing.assert_array_equal(
        training_rows(file(content), *options), training_rows(file(CLEAN, "clean.csv"))
    )
    out, err = predict(file(content), *options)
    assert as_table(out)[RESULTS].equals(clean_results) and err == ""


REFUSED = {
    r"line 7: 'about 5' in column 'area' is not a number.*--missing": with_cell("area", "about 5"),
    "line 7: 'inf' in column 'guess' .* if that means empty.$": with_cell("guess", "inf"),
    "line 7: '2023-02-30' in column 'sold' is not a date": with_cell("sold", "2023-02-30"),
    "more than one order. Pass --dates day-first or": with_dates("01/%m/%Y"),
    "101 lines above its header, and the limit is 100": "note\n" * 101 + CLEAN,
    "has no header: it starts with numbers": "1,2,3\n4,5,6\n",
    "not utf-8 text.*--encoding": CLEAN.encode("cp1252"),
    "no column 'guess'.* are 'gues'": CLEAN.replace("guess", "gues"),
    "2 columns called 'area'": CLEAN.replace("ref", "area"),
    "line 42: the header has 6 cells, but this row has 7": CLEAN + "a,2024-01-01,NA,1,5,2,\n",
    "line 3: .*Close each quoted cell": CLEAN.replace("00001", '"00001'),
    "has a header but no rows": HEADER,
    "is empty": "\n,,\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_doubtful_file_gets_one_line_with_the_cause(
    message, file, training_rows, predict, refusal
):
    for command in (training_rows, predict):
        assert re.search(message, refusal(command, file(REFUSED[message])))


def test_the_order_of_day_and_month_is_the_one_given(file, training_rows):
    expected = training_rows(file(with_dates("%Y-%m-01")))
    for pattern, order in {"01/%m/%Y": "day-first", "%m/01/%Y": "month-first"}.items():
        found = training_rows(file(with_dates(pattern)), "--dates", order)
        np.testing.assert_array_equal(found, expected)


def test_one_message_names_every_ambiguous_column_and_its_option(file, training_rows, refusal):
    numbers = {name: [f"{row + 1}.500" for row in range(40)] for name in ("area", "price", "guess")}
    table = file(saved(sep=";", sold="01/02/2024", listed="03/04/2024", **numbers))
    assert re.search(
        r"column 'sold' .*; likewise in 'listed'. Pass --dates day-first or --dates month-first"
        r".* column 'area' .*; likewise in 'price', 'guess'. Pass --decimal , .* --decimal \. ",
        refusal(training_rows, table),
    )
    rows = training_rows(table, "--dates", "day-first", "--decimal", ",")
    assert set(rows[:, 0]) < {1000 * row + 500 for row in range(1, 41)}


def test_one_column_settles_the_others(file, fit_quickly, given):
    days = {"sold": pd.to_datetime(SMALL["sold"]).dt.strftime("%d/%m/%Y")}
    table = as_table(with_numbers(german)).assign(
        listed=["01/02/2024", "03/04/2024"] * 20, miles=["1.500", "2.500"] * 20, **days
    )
    path = file(saved(table, ";"))
    frame, _ = given(fit_quickly(path), path)
    assert (frame["listed"][0], frame["miles"][0]) == (pd.Timestamp("2024-02-01"), 1500)


def test_a_wrong_decimal_mark_is_named(file, training_rows, refusal):
    message = refusal(training_rows, file(CLEAN), "--decimal", ",")
    assert "does not fit --decimal ,; likewise in 'price', 'guess'. Pass --decimal ." in message
