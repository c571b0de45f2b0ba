"""Walks each series forward with HetGP and the rivals, and scores their 90% intervals."""

from functools import partial
from typing import Any

import numpy as np

import hetgp_jax as hetgp
from benchmarks.runner import Experiment, Run
from benchmarks.series import problems, rivals, tables
from benchmarks.series.problems import BLOCK, FORECASTERS, SERIES, Forecasts
from uq_jax import metrics

LEVEL = 0.9
_QUICK = ("gas production", "infections")
_DRAWN = {"gas production": "trees, next step", "mark-pound returns": "ridge, next step"}
_DRAWN_STEPS = 400

METHOD = f"""\
Each series has up to 4,000 steps. A black box trains once, on the first 30%, from three recent
values, those a season ago, and the place in each season. It is a ridge regression or boosted trees
that forecast the next step, or trees whose latest input is {BLOCK} steps old. Intervals are fitted
to its residuals on the next 30%. The last 40% are walked through: each method gives {LEVEL:.0%}
intervals for {BLOCK} steps, and is then told their truth. HetGP has its defaults, `time=` and
`update`. The rivals are adaptive conformal inference on the absolute residuals: plain, over a
moving scale, less a moving mean, or both. Each searches its step, window and half-lives on each
series' fitted rows, and treats each station apart; HetGP gets the stations as one table. "Best
rival" is the best on the scored steps, with hindsight. HetGP's constants were chosen on the series
marked as tuned on, and on simulations."""


def walked(problem: Forecasts, seed: int) -> dict[str, np.ndarray]:
    """(2, T, S) HetGP's intervals for the scored steps, with `update` and without."""
    time = np.repeat(np.arange(problem.known), problem.y.shape[1])
    first = gp = hetgp.fit(*problem.rows(slice(problem.known)), time=time, key=seed, progress=False)
    ends = []
    for block in problem.blocks():
        x, y, prediction = problem.rows(block)
        ends.append(gp.predict(x, prediction).interval(LEVEL))
        gp = gp.update(x, y, prediction)
    x, _, prediction = problem.rows(slice(problem.known, None))
    found: dict[str, Any] = {
        tables.OURS: np.hstack(ends),
        tables.STILL: first.predict(x, prediction).interval(LEVEL),
    }
    return {name: np.reshape(each, (2, -1, problem.y.shape[1])) for name, each in found.items()}


def _case(run: Run, series: str, forecaster: str) -> dict[str, Any]:
    seed = run.seeds[0]
    problem = problems.forecasts(run.data, SERIES[series], FORECASTERS[forecaster], seed)
    intervals = walked(problem, seed)
    intervals |= {rival: rivals.intervals(problem, rival, LEVEL) for rival in rivals.RIVALS}
    y, prediction = problem.y[problem.known :], problem.prediction[problem.known :]
    scores = {
        method: {
            "coverage": metrics.coverage(y, low, high),
            "interval score": metrics.interval_score(y, low, high, LEVEL),
        }
        for method, (low, high) in intervals.items()
    }
    figures: dict[str, Any] = {"rows": y.size, "scores": scores}
    if _DRAWN.get(series) == forecaster:
        curves = np.array([y, prediction, *intervals[tables.OURS]])
        figures["drawn"] = curves[:, -_DRAWN_STEPS:, 0]
    return figures


def _measure(run: Run) -> dict[str, Any]:
    return {
        series: {
            forecaster: run.step(f"{series}; {forecaster}", partial(_case, run, series, forecaster))
            for forecaster in FORECASTERS
        }
        for series in (_QUICK if run.quick else SERIES)
    }


EXPERIMENT = Experiment(
    summary="HetGP's `update` on real series, beside adaptive conformal intervals.",
    parts={"series": _measure},
    tables=tables.tables,
    seeds=(0,),
    method=METHOD,
    pictures=tables.pictures,
)
