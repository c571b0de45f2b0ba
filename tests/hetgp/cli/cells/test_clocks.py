"""Times of day and durations."""

import datetime

import numpy as np
import pytest


@pytest.mark.parametrize(
    ("cells", "kind", "seconds"),
    [
        (["18:36:40", "06:36 PM", "12:05 am", "7:00"], "time", [67_000, 66_960, 300, 25_200]),
        (["01:00+02:00", "01:00:00.5Z"], "time", [82_800, 3600.5]),
        ([datetime.time(18, 36, 40), None], "time", [67_000, np.nan]),
        (["1 days 03:55:00", "0 days 00:00:01.5"], "duration", [100_500, 1.5]),
        (["1 day, 3:55:00", "-1 day, 23:00:00", "0:10:00"], "duration", [100_500, -3600, 600]),
        (["27:10", "3:05", "-0:30"], "duration", [97_800, 11_100, -1800]),
        (["59:30", "1:02:10", "1:23.5"], "duration", [3570, 3730, 83.5]),
        (["1h 30m", "45 mins", "2 hrs", "1d 2h"], "duration", [5400, 2700, 7200, 93_600]),
        (["PT1H30M", "P1D"], "duration", [5400, 86_400]),
        (["UTC+5:30", "GMT-5", "UTC"], "duration", [19_800, -18_000, 0]),
    ],
)
def test_times_and_durations_are_amounts(cells, kind, seconds, column):
    found = column(cells)
    assert found.spelling.kind == kind
    np.testing.assert_array_equal(found.values.dt.total_seconds(), seconds)
    assert found.again(cells[:1]).dt.total_seconds()[0] == seconds[0]


def test_a_bare_number_is_no_duration_and_a_duration_no_number(column):
    with pytest.raises(ValueError, match="'90' in column 'x' is not a duration"):
        column(["1h 30m"]).again(["90"])
    with pytest.raises(ValueError, match="is not a number"):
        column(["90"]).again([datetime.timedelta(minutes=90)])
