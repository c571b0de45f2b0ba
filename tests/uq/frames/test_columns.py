"""From a data frame's columns to the GP's inputs."""

import datetime

import numpy as np
import pandas as pd
import pytest

from uq_jax.frames import choosing, reading


def inputs(fitted, later=None):
    encoding = choosing.encoding(pd.DataFrame({"x": fitted}))
    frame = pd.DataFrame({"x": fitted if later is None else later})
    return encoding.inputs(reading.cells(encoding, frame))


def test_a_time_of_day_is_its_place_on_the_clock():
    times = [datetime.time(hour) for hour in range(0, 24, 3)]
    np.testing.assert_allclose(inputs(times)[[2, 4]], [[0.25, 1, 0], [0.5, 0, -1]], atol=1e-12)


def test_durations_are_days_in_any_unit_and_never_bare_numbers():
    waits = pd.Series(pd.to_timedelta(np.arange(8) * 6, "h"))
    found = inputs(waits.astype("timedelta64[ms]"), waits.astype("timedelta64[ns]"))
    np.testing.assert_array_equal(found[:, 0], np.arange(8) / 4)
    for fitted, later in ((waits, np.arange(8)), (np.arange(8), waits)):
        with pytest.raises(ValueError, match="in fit, and now does not"):
            inputs(fitted, later)


def test_long_codes_that_differ_in_the_last_digit_are_levels():
    codes = 9 * 10**17 + np.arange(20) % 4
    np.testing.assert_array_equal(inputs(codes), np.tile(np.eye(4), (5, 1)))


def test_a_level_may_be_typed_in_another_way():
    found = inputs(["Ely"] * 6 + ["Ely."] + ["Rye"] * 5, ["ELY ", "rye.", "Looe"])
    np.testing.assert_array_equal(found, [[1, 0], [0, 1], [0, 0]])


def test_an_empty_cell_counts_as_a_value_that_several_rows_make():
    assert inputs([1.0, 2, 3, 10, 20, 30, 1e6], [np.nan])[0, 0] == 13
    assert inputs([7.0] * 5 + [1, 2, 90], [np.nan])[0, 0] == 7


def test_serial_numbers_and_nearly_empty_columns_are_not_used():
    frame = pd.DataFrame(
        {"InvoiceNo": range(20), "floor no": [1, 2] * 10, "bonus": [1, 2, 3, 4] + [None] * 16}
    )
    encoding = choosing.encoding(frame)
    assert [column.name for column in encoding.columns] == ["floor no"]
    assert dict(encoding.unused) == {
        "InvoiceNo": "a serial number",
        "bonus": "fewer than 5 rows have a value",
    }


def test_text_is_a_date_only_if_all_of_it_is_one_in_iso_form():
    days = pd.Series(pd.date_range("2024-01-01", periods=20))
    np.testing.assert_array_equal(inputs(days.astype(str)), inputs(days))
    for texts in (["2024-01-31", "2024-13-45"], ["01/02/2024", "01/03/2024"]):
        np.testing.assert_array_equal(inputs(texts * 5), np.tile(np.eye(2), (5, 1)))
