import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure

from uq_jax import metrics, plots, report
from uq_jax.rows import alignment

DAYS = pd.date_range("2024-01-01", periods=4)
FRESH = pd.RangeIndex(4)


def check_rows(one, other):
    alignment.check(x={"a": pd.DataFrame({"c": 0.0}, one)}, y=pd.Series(0.0, other))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (FRESH, [0, 1, 3, 2]),
        ([7, 9, 3, 5], [7, 9, 5, 3]),
        ([7, 9, 3, 5], [7, 9, 4, 5]),
        ([7.0, 9.0, 3.0, 5.0], [7, 9, 5, 3]),
        (pd.array([None, 9, 3, 5]), pd.array([None, 9, 5, 3])),
        (pd.array([7, 9, None, 5]), pd.array([7, 9, 5, None])),
        (list("abcd"), list("abdc")),
        (DAYS, DAYS[[0, 1, 3, 2]]),
        (pd.MultiIndex.from_arrays([DAYS, FRESH]), pd.MultiIndex.from_arrays([DAYS, [0, 1, 3, 2]])),
    ],
    ids=[
        "sorted",
        "reordered",
        "other rows",
        "floats",
        "NA",
        "NA moved",
        "text",
        "dates",
        "two levels",
    ],
)
def test_rows_whose_labels_are_at_odds_are_refused(one, other):
    with pytest.raises(ValueError, match=r"rows of x\['a'\] and y .* row 2 is .*to_numpy"):
        check_rows(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ([7, 9, 3, 5], FRESH),
        ([1, 0, 3, 5], FRESH),
        (DAYS, FRESH),
        (DAYS, [7, 9, 3, 5]),
        ([3, 3, 1, 0], [3, 3, 1, 0]),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        ([1, np.nan, 3, 2], [1, np.nan, 3, 2]),
    ],
    ids=["subset", "overlap", "dates", "two kinds", "repeats", "zones", "missing"],
)
def test_labels_that_agree_or_say_nothing_pass(one, other):
    assert len(alignment.check(x=pd.Series(0, one), y=pd.Series(0, other))) == 2


def test_a_fresh_index_does_not_hide_two_others_that_are_at_odds():
    with pytest.raises(ValueError, match="rows of y and prediction"):
        alignment.check(
            x=pd.Series([0, 0]), y=pd.Series(0, [7, 9]), prediction=pd.Series(0, [9, 7])
        )


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table])
def test_columns_are_refused_only_if_a_name_has_two_places(table):
    def having(*names):
        return table({name: [0.0] for name in names})

    y = having("low", "high")
    for prediction in (having("high", "low"), having("high", "other")):
        with pytest.raises(ValueError, match=r"y has the columns \['low', 'high'\], but predi"):
            alignment.check(y=y, prediction=prediction)
    alignment.check(x=having("high", "low"), y=y, prediction=having("0", "1"), mask=y)


Y = pd.Series([1.0, 0.0, 1.0, 0.0])
SCORE = pd.Series([0.9, 0.2, 0.6, 0.4])


@pytest.mark.parametrize(
    "call",
    [
        *(
            lambda s, metric=metric: metric(Y, s)
            for metric in (metrics.auroc, metrics.aupr, metrics.fpr95, metrics.aurc, metrics.ause)
        ),
        *(
            lambda s, metric=metric: metric(Y, s)
            for metric in (
                metrics.spearman,
                metrics.pearson,
                metrics.brier,
                metrics.ece,
                metrics.uce,
            )
        ),
        *(
            lambda s, metric=metric: metric(Y, SCORE, s + 1)
            for metric in (metrics.nlpd, metrics.crps, metrics.calibration_error, metrics.coverage)
        ),
        lambda s: metrics.interval_score(Y, SCORE, s + 1),
        lambda s: report.classification(Y, {"mine": s}),
        lambda s: report.gaussian(Y, s),
        lambda s: report.regression(Y, {"mine": report.Forecast(SCORE, SCORE, (s, s), SCORE)}),
        lambda s: plots.risk_coverage(Y, {"mine": s}, ax=Figure().add_subplot()),
        lambda s: plots.sparsification(Y, s, ax=Figure().add_subplot()),
        lambda s: plots.reliability(Y, s, ax=Figure().add_subplot()),
        lambda s: plots.residuals(Y, s, SCORE, ax=Figure().add_subplot()),
        lambda s: plots.conditional_coverage(Y, (s, s), SCORE, ax=Figure().add_subplot()),
        lambda s: plots.interval_band(Y, s, Y, Y, ax=Figure().add_subplot()),
        lambda s: plots.interval_band(Y, Y, Y, Y, data=(Y, s), ax=Figure().add_subplot()),
    ],
)
def test_every_metric_report_and_plot_compares_labels(call):
    call(SCORE)
    with pytest.raises(ValueError, match="have different labels"):
        call(SCORE.sort_values())
