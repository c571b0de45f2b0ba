"""Models of format version 1 read files as they did."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hetgp_jax import cli, table_model

OLD = Path(__file__).parents[1] / "promises/version_1/hetgp-table"


@pytest.fixture
def read(tmp_path, monkeypatch):
    """The columns that the old model would give its GP."""
    frames = []

    def results(_, frame, prediction, level, quantiles):
        frames.append(frame)
        return np.zeros((len(frame), 5))

    def read(**columns):
        table = pd.DataFrame({"guess": 1.0, "size": 0.3, "day": "2024-03-01"} | columns)
        table.to_parquet(tmp_path / "new.parquet")
        cli.main(["predict", str(OLD), str(tmp_path / "new.parquet")])
        return frames[-1]

    monkeypatch.setattr(table_model.TableModel, "results", results)
    return read


def test_a_year_of_two_digits_is_still_last(read):
    assert read(day=["31/01/24"])["day"][0] == pd.Timestamp("2024-01-31")


def test_a_duration_is_counted_in_the_unit_of_the_fit(read):
    # The fit's median size is 0.3, so its counts were seconds.
    waits = pd.to_timedelta([250, 500], "ms")
    for unit in ("ms", "ns"):
        assert list(read(size=waits.as_unit(unit))["size"]) == [0.25, 0.5]


def test_saving_again_writes_version_2_with_the_same_contents(tmp_path):
    old = table_model.load(OLD)
    old.save(tmp_path / "new")
    assert '"format_version": 2' in (tmp_path / "new/manifest.json").read_text()
    assert table_model.load(tmp_path / "new")[1:] == old[1:] and old.level == 0.95
