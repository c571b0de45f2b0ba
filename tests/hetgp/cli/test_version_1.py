"""Models that the command saved in format version 1."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hetgp_jax as hetgp

OLD = Path(__file__).parents[2] / "promises/version_1/hetgp-table"
ROW = {"guess": 1.0, "size": 0.3, "day": "2024-03-01"}


@pytest.fixture
def read(tmp_path, given):
    """The columns that the old model would give its GP."""

    def read(**columns):
        pd.DataFrame(ROW | columns).to_parquet(tmp_path / "new.parquet")
        return given(OLD, tmp_path / "new.parquet")[0]

    return read


def test_a_year_of_two_digits_is_still_last(read):
    assert read(day=["31/01/24"])["day"][0] == pd.Timestamp("2024-01-31")


def test_a_duration_is_counted_in_the_unit_of_the_fit(read):
    # The fit's median size is 0.3, so its counts were seconds.
    waits = pd.to_timedelta([250, 500], "ms")
    for unit in ("ms", "ns"):
        assert list(read(size=waits.as_unit(unit))["size"]) == [0.25, 0.5]


def test_python_opens_it_and_can_save_over_it(tmp_path):
    folder, frame = shutil.copytree(OLD, tmp_path / "model"), pd.DataFrame(ROW | {"size": [0, 50]})
    old = hetgp.load(folder)
    old.save(folder)
    assert '"format_version": 2' in (folder / "manifest.json").read_text()
    new = hetgp.load(folder)
    before, after = (gp.predict(frame, frame["guess"]) for gp in (old, new))
    np.testing.assert_array_equal(before.interval(), after.interval())
    assert list(after.unfamiliar_column) == ["", "size"] and new._notes == old._notes
