"""The limits of size."""

import gzip
import re

import pytest
from sales_table import BODY, CLEAN, SMALL

from hetgp_jax.cli.files import sheet, workbook


@pytest.mark.parametrize(("limit", "named"), [("MAX_BYTES", "GB"), ("MAX_CELLS", "200 cells")])
def test_a_table_past_a_limit_is_refused(
    limit, named, tmp_path, file, training_rows, refusal, monkeypatch
):
    monkeypatch.setattr(sheet, limit, 200)
    SMALL.to_parquet(tmp_path / "table.parquet")
    for table in (file(CLEAN), tmp_path / "table.parquet"):
        assert re.search(f"past the limit of .*{named}", refusal(training_rows, table))


def test_too_many_cells_are_refused_before_rows_are_split(
    file, training_rows, refusal, monkeypatch
):
    monkeypatch.setattr(sheet, "MAX_CELLS", 1_000)
    assert "1,000 cells" in refusal(training_rows, file(f"{CLEAN}{',1' * 9}\n{BODY * 5}"))


def test_packed_files_are_measured_unpacked(tmp_path, file, training_rows, refusal, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_BYTES", 10_000)
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 10_000)
    SMALL.to_excel(tmp_path / "table.xlsx")
    for table in (
        file(gzip.compress(CLEAN.encode() * 20), "table.csv.gz"),
        tmp_path / "table.xlsx",
    ):
        assert table.stat().st_size < 10_000 and "past the limit" in refusal(training_rows, table)
