"""CSV in and out, plain and compressed."""

import csv
import gzip
import io
import re

import numpy as np
from sales_table import CLEAN, SMALL, saved


def test_text_passes_through_and_formulas_stay_text(file, predict):
    kept = [
        "007",
        "1e5",
        "-1.50",
        "+44 20 7946",
        "-",
        " a ",
        'x "y", z',
        "a\rb",
        "a\nb",
        "科",
        "NA",
    ]
    formulas = ["=1+1", "-2+3", "@SUM(A1)", "\t+cmd|x"]
    notes = (kept + formulas) * 2 + [""] * 10
    table = file(SMALL.assign(**{"=note": notes}).to_csv(index=False, lineterminator="\r\n"))

    def column(text):
        return [row[6] for row in csv.reader(io.StringIO(text, newline=""))]

    out, err = predict(table)
    assert column(out)[:16] == ["'=note", *kept, *("'" + text for text in formulas)]
    assert "9 cells" in err and "--verbatim" in err
    out, err = predict(table, "--verbatim")
    assert column(out) == ["=note", *notes] and err == ""


def test_gzip_is_read_and_written(tmp_path, file, predict, refusal):
    packed = gzip.compress(CLEAN.encode())
    predict(file(packed, "in.csv.GZ"), "--out", tmp_path / "out.csv.gz")
    written = gzip.decompress((tmp_path / "out.csv.gz").read_bytes())
    assert written.decode() == predict(file(CLEAN)).out
    assert "cannot be read as gzip" in refusal(predict, file(packed[:-20], "cut.csv.gz"))


def test_rows_may_leave_off_their_empty_last_cells(file, training_rows, capsys):
    full = saved(SMALL[["price", "guess", "ref", "sold", "region", "area"]])
    short = re.sub(",+\n", "\n", full)
    np.testing.assert_array_equal(training_rows(file(short)), training_rows(file(full)))
    assert re.search("left off the end of 4 rows .* line 5", capsys.readouterr().err)
