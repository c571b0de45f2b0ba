"""Excel's .xlsx in and out."""

import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
from sales_table import CLEAN, MARKS, RESULTS, SMALL, saved, with_cell

from hetgp_jax.cli.files import workbook

TYPED = SMALL.assign(
    sold=pd.to_datetime(SMALL["sold"]), **SMALL[["area", "price", "guess"]].apply(pd.to_numeric)
)


def book(path, **tables):
    with pd.ExcelWriter(path) as writer:
        for title, table in tables.items():
            table.to_excel(writer, sheet_name=title, index=False, startrow=2, startcol=1)
    return path


def columns_of(path):
    return {cells[0].value: cells[1:] for cells in openpyxl.load_workbook(path).active.columns}


def test_a_workbook_gives_the_clean_result_and_keeps_its_types(
    tmp_path, file, training_rows, predict, clean_results
):
    mixed = TYPED.assign(area=TYPED["area"].astype(object).fillna("#DIV/0!"))
    table = book(tmp_path / "in.xlsx", notes=pd.DataFrame({"price": ["in euros"]}), sales=mixed)
    np.testing.assert_array_equal(training_rows(table), training_rows(file(CLEAN)))
    predict(table, "--out", tmp_path / "out.XLSX")
    written = {
        n: [c.value for c in cells] for n, cells in columns_of(tmp_path / "out.XLSX").items()
    }
    assert list(written) == [*SMALL, *RESULTS, *MARKS]
    assert all(written[name] == list(mixed[name]) for name in ("ref", "sold", "area", "price"))
    np.testing.assert_allclose(written["low"], clean_results["low"].astype(float), rtol=1e-12)
    predict(table, "--out", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["price"].equals(TYPED["price"])


def test_real_numbers_among_typed_ones_keep_their_value(tmp_path, fit_quickly, given):
    table = book(tmp_path / "in.xlsx", sales=TYPED.assign(rate=[1.234, "2,5", "1.234,5", 7] * 10))
    frame, _ = given(fit_quickly(table, "--decimal", ","), table)
    assert list(frame["rate"][:4]) == [1.234, 2.5, 1234.5, 7]


def test_cells_shown_as_percentages_agree_with_a_csv_of_them(tmp_path, file, fit_quickly, given):
    shares = np.arange(40) / 400
    model = fit_quickly(file(saved(share=[f"{share:.2%}" for share in shares])))
    edited = openpyxl.load_workbook(book(tmp_path / "in.xlsx", sales=TYPED.assign(share=shares)))
    for cell in edited.active["H"]:
        cell.number_format = "0.0%"
    edited.save(tmp_path / "in.xlsx")
    frame, _ = given(model, tmp_path / "in.xlsx", "--out", tmp_path / "out.xlsx")
    np.testing.assert_allclose(frame["share"], shares)
    written = columns_of(tmp_path / "out.xlsx")["share"][5]
    assert (written.value, written.number_format) == (0.0125, "0.0%")


def test_text_stays_text_and_numbers_become_numbers(tmp_path, file, predict):
    notes = ["=1+1", "-2+3", "@SUM(A1)", "#N/A", "007", "1e5", "TRUE", "<b>&", " a\nb", "科"] * 4
    table = SMALL.assign(**{"=note": notes, "card": "4111111111111111", "rate": "1.50"})
    assert predict(file(saved(table)), "--out", tmp_path / "out.xlsx").err == ""
    written = columns_of(tmp_path / "out.xlsx")
    for name in ("=note", "card", "ref"):
        assert [(c.value, c.data_type) for c in written[name]] == [(t, "s") for t in table[name]]
    assert [cell.value for cell in written["price"]] == list(TYPED["price"])
    assert (written["rate"][0].value, written["rate"][0].number_format) == (1.5, "0.00")
    assert b"<f>" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


def test_of_two_sheets_with_the_columns_one_must_be_chosen(tmp_path, training_rows, refusal):
    table = book(tmp_path / "in.xlsx", May=TYPED[:10], June=TYPED[:15])
    assert re.search("'May', 'June'.*--sheet", refusal(training_rows, table))
    assert "no sheet 'July'" in refusal(training_rows, table, "--sheet", "July")
    assert len(training_rows(table, "--sheet", "June")) == 15


def test_what_a_workbook_cannot_be_or_hold_is_refused(
    tmp_path, file, predict, refusal, monkeypatch
):
    out = "--out", tmp_path / "out.xlsx"
    assert "cannot be read as a workbook" in refusal(predict, file(CLEAN, "renamed.xlsx"))
    assert ".xls files are not supported" in refusal(predict, file(CLEAN, "old.xls"))
    stray = book(tmp_path / "in.xlsx", sales=TYPED.assign(guess=[1, "soon"] * 20))
    assert "sheet 'sales', row 5: 'soon' in column 'guess'" in refusal(predict, stray)
    for note in ("\x1b[31m", "a" * 40_000):
        assert "Column 'ref' has a cell" in refusal(predict, file(with_cell("ref", note)), *out)
    monkeypatch.setattr(workbook, "MAX_ROWS", 40)
    assert "at most 40 rows" in refusal(predict, file(CLEAN), *out)
    assert not out[1].exists()
