"""Which rows a fit with `time=` holds back."""

import datetime

import numpy as np
import pandas as pd
import pytest

import hetgp_jax as hetgp
from hetgp_jax.tracking.timeline import Timeline

DAYS = pd.date_range("2024-01-01", periods=40)
TIMES = {
    "numbers": np.arange(40) / 7,
    "nanoseconds": 1_700_000_000 * 10**9 + np.arange(40),
    "dates": DAYS,
    "with a zone": DAYS.tz_localize("Europe/Paris"),
    "periods": DAYS.to_period(),
    "Python's dates": np.array([day.date() for day in DAYS]),
}


@pytest.mark.parametrize("kind", TIMES)
def test_the_latest_quarter_is_held_back(kind):
    shuffled = np.random.default_rng(0).permutation(40)
    order, _, held_back = Timeline.of(TIMES[kind][shuffled], np.ones(40, bool))
    assert held_back == 30 and list(shuffled[order]) == list(range(40))


def test_rows_of_one_time_stay_together():
    timeline = Timeline.of(np.repeat(np.arange(10), 7), np.ones(70, bool))
    assert timeline.held_back % 7 == 0 and 14 <= 70 - timeline.held_back <= 21
    assert all(block.start % 7 == 0 for block in timeline.blocks())


def test_of_a_long_series_a_bounded_part_is_replayed():
    timeline = Timeline.of(np.arange(100_000), np.ones(100_000, bool)).replayed()
    assert list(timeline.order) == list(range(97_000, 100_000)) and timeline.held_back == 2_000


@pytest.mark.parametrize(
    ("time", "message"),
    [
        (np.arange(9), r"time has shape \(9,\)"),
        (np.zeros(10), "fewer than 4 rows before the latest time"),
        ([0, 1, 2, np.nan, *range(6)], "time is empty or infinite in row 3"),
        (DAYS[:10].where(np.arange(10) != 2), "in row 2"),
        ([datetime.date(2024, 1, 1), pd.NA] * 5, "in row 1"),
        (["01/02/2024"] * 10, "text, such as '01/02/2024' in row 0.*to_datetime"),
    ],
)
def test_bad_times_are_refused(time, message, draw):
    with pytest.raises((TypeError, ValueError), match=message):
        hetgp.fit(*draw(10), time=time)


def test_times_need_arrays_with_the_same_labels(draw):
    x, y, prediction = draw(10)
    with pytest.raises(TypeError, match="time needs arrays"):
        hetgp.fit([(x, y, prediction)], time=np.arange(10))
    with pytest.raises(ValueError, match="time"):
        hetgp.fit(pd.DataFrame(x), y, prediction, time=pd.Series(range(10))[::-1])
