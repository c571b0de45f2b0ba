"""Dates, their zones, their order and their century."""

import datetime

import pandas as pd
import pytest

READ = {
    "2022-08-09 12:00 UTC+5:30": "2022-08-09 06:30",
    "2022-08-09 12:00 GMT+0530": "2022-08-09 06:30",
    "2022-08-09 12:00 GMT-5": "2022-08-09 17:00",
    "2022-08-09T12:00:00.25-05:00": "2022-08-09 17:00:00.25",
    "2022-08-09T12:00Z": "2022-08-09 12:00",
    "2022-08-09 12:00 CEST": "2022-08-09 10:00",
    "2022-08-09 12:00 America/New_York": "2022-08-09 16:00",
    "2022-01-09 12:00 America/New_York": "2022-01-09 17:00",
    "Tue Aug 09 2022 12:00:00 GMT+0530 (India Standard Time)": "2022-08-09 06:30",
    "10/2018": "2018-10-01",
    "2018-10": "2018-10-01",
    "Oct-2018": "2018-10-01",
    "October-18": "2018-10-01",
    "Sept 2018": "2018-09-01",
    "Mon 02 Jan 2023": "2023-01-02",
    "Wednesday, August 2nd, 2023 at 12:05 AM": "2023-08-02 00:05",
    "2024-1-5 1:5:3": "2024-01-05 01:05:03",
    "02JAN2023": "2023-01-02",
    "31-Jan-24 3 pm": "2024-01-31 15:00",
    "31.01.2024 24:00": "2024-02-01",
    "1/31/2024 6:36 PM": "2024-01-31 18:36",
}


@pytest.mark.parametrize("cell", READ)
def test_dates_are_read_in_utc(cell, column):
    assert column([cell]).values[0] == pd.Timestamp(READ[cell])


def spelled(days, pattern):
    return list(days.strftime(pattern))


@pytest.mark.parametrize("pattern", ["%y/%m/%d", "%d/%m/%y", "%m/%d/%y"])
def test_many_days_show_where_a_year_of_two_digits_stands(pattern, column):
    days = pd.date_range("2019-01-01", "2021-12-31", freq="5D")
    found = column(spelled(days, pattern))
    assert list(found.values) == list(days)
    one = pd.DatetimeIndex(["2020-04-07"])
    assert list(found.again(spelled(one, pattern))) == list(one)


def test_a_few_such_dates_need_their_order(column):
    with pytest.raises(ValueError, match="Pass --dates day-first or --dates year-first"):
        column(["20/04/17", "21/05/18"])
    assert column(["20/04/17"], dates="year-first").values[0] == pd.Timestamp("2020-04-17")


@pytest.mark.parametrize(("first", "last"), [(-85, -18), (-68, -55), (-3, 25)])
def test_years_of_two_digits_get_the_century_that_keeps_them_together(first, last, column):
    now = datetime.date.today().year
    days = pd.date_range(f"{now + first}-01-01", f"{now + last}-12-31", freq="97D")
    found = column(spelled(days, "%d/%m/%y"))
    assert list(found.values) == list(days)
    assert list(found.again(spelled(days[:1], "%d/%m/%y"))) == list(days[:1])


def test_a_birth_in_68_is_in_the_century_of_the_fit(column):
    found = column(["1950-03-04", "1971-01-01", "1999-01-01"])
    assert found.again(["09/08/68"], dates="day-first")[0] == pd.Timestamp("1968-08-09")


@pytest.mark.parametrize(
    ("cells", "told", "message"),
    [
        (
            ["01/31/2024"],
            {"dates": "day-first"},
            "not day-first, as --dates says. Pass --dates mon",
        ),
        ([f"20/03/{day:02}" for day in range(1, 32)], {"dates": "day-first"}, "the day where"),
        (["13/01/2024", "14/01/2024", "01/13/2024"], {}, "line 4: .* as others there are"),
        (["2022-08-09 12:00 IST"], {}, "time zone that is unknown, or could be several"),
        (["2022-08-09 12:00 Mars/Gale"], {}, "time zone"),
        (["2022-08-09 12:00", "2022-08-09 25:00"], {}, "line 3: .* is not a date"),
        ([f"13/01/{year:02}" for year in range(0, 100, 3)], {}, "either of two centuries"),
        ([f"Oct-{day:02}" for day in range(1, 32)], {}, "the day where the year is expected"),
    ],
)
def test_doubtful_dates_are_refused(cells, told, message, column):
    with pytest.raises(ValueError, match=message):
        column(cells, **told)


def test_another_order_than_the_fits_is_refused(column):
    with pytest.raises(ValueError, match=r"is not day-first, as in the fit. Pass --dates month"):
        column(["31/01/2024"]).again(["01/02/2024", "01/31/2024"])


def test_a_spreadsheets_count_of_days_is_named(column):
    with pytest.raises(ValueError, match=r"'45326' .* count of days.* Format such cells as dates"):
        column(["2024-01-31"]).again(["45326"])
