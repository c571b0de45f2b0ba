"""The report on a regression."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks, metrics, plots
from uq_jax.metrics import inputs
from uq_jax.metrics.regression import interval_scores, widths
from uq_jax.report import drawing
from uq_jax.report.blocks import Methods
from uq_jax.report.estimates import Arrays, Entries, Figure
from uq_jax.report.finding.segments import Segment, Trials
from uq_jax.report.forecasts import Forecast, checked
from uq_jax.report.result import Report
from uq_jax.report.study import Study
from uq_jax.rows import alignment
from uq_jax.table import readable

_RMSE = Figure("RMSE", ("residual",), lambda r: float(np.sqrt(np.mean(r**2))), "positive", -1)
_COVERAGE = Figure("coverage", ("covered",))
_FIGURES = (
    _RMSE,
    Figure("NLPD", ("log_prob",), lambda log_prob: float(-log_prob.mean()), "any", -1),
    _COVERAGE,
    Figure("width", ("width",), scale="positive"),
    Figure("interval score", ("score",), scale="positive", better=-1),
    Figure("Spearman", ("error", "spread"), metrics.spearman, "any", 1),
)
_LARGE = 0.8  # An error is large if it is beyond this quantile of them all.


def regression(
    y: ArrayLike,
    forecasts: Mapping[str, Forecast],
    *,
    by: Any = None,
    x: Any = None,
    mask: ArrayLike | None = None,
) -> Report:
    """Accuracy, density, intervals and ranking of errors for each named forecast of `y`.

    Figures are in target units and pool all outputs. The first forecast is compared with each
    other, and is the one that the plots and the search for segments examine.

    Args:
        by: A label for each row, or the name of a column of `x`: each figure is given for each.
        x: The rows' inputs, as a data frame or (N, C). Without `by`, its columns are searched.
        mask: True for the rows, or the entries, that count.
    """
    labels, y = alignment.check(y=y, x=x, by=by, mask=mask), inputs.real("y", y)
    inputs.methods("forecasts", forecasts)
    said = {name: checked(name, forecast, y) for name, forecast in forecasts.items()}
    alignment.check(*labels, forecasts={name: vars(f) for name, f in forecasts.items()})
    levels = {name: checks.level(forecast.level) for name, forecast in forecasts.items()}
    if np.ptp(list(levels.values())) > 1e-6:
        raise ValueError(f"The forecasts' intervals claim different levels: {levels}. Use one.")
    (name, level), *_ = levels.items()

    entries = Entries.where(mask, y.shape)
    y = entries.of(y)
    methods = {
        method: [_scored(y, {k: entries.of(v) for k, v in seed.items()}, level) for seed in each]
        for method, each in said.items()
    }
    first = methods[name][0]
    centre = first.get("prediction", inputs.middle(first["low"], first["high"]))
    study = Study(entries, {"y": y, "centre": centre}, by, x, {"prediction": centre})
    title = f"{study.size}, {100 * level:.6g}% intervals"
    tables, lines, verdicts = study.compare(_FIGURES, methods, title)
    named, hardest, findings = _searched(study, methods[name], level)

    panels = _panels(y, methods, level)
    if study.by is not None:
        own = [line for line in lines if line.segment is not None and line.against is None]
        panels.append(partial(drawing.by_segment, own, "coverage", f"by {study.by.name}", level))
    overall = tables[0].lines[0].figures["coverage"]
    assert overall is not None
    if overall.high < level:
        short = f"{name} covers {overall.value:.1%}, clearly under the {level:.1%} that it claims."
        findings.insert(0, short)
    return Report(named, hardest, (*findings, *verdicts), tables, lines, panels)


def _scored(y: np.ndarray, said: Arrays, level: float) -> Arrays:
    """`said`, with what the figures need. What it lacks is taken from its interval."""
    low, high = said["low"], said["high"]
    found = {
        "covered": ((low <= y) & (y <= high)).astype(float),
        "width": widths(low, high),
        "score": interval_scores(y, low, high, level),
        "error": np.abs(y - said.get("prediction", inputs.middle(low, high))),
        "spread": said.get("variance", widths(low, high).clip(max=np.finfo(float).max)),
    }
    if "prediction" in said:
        found["residual"] = y - said["prediction"]
    return {**said, **found}


def _searched(
    study: Study, seeds: Sequence[Arrays], level: float
) -> tuple[tuple[Segment, ...], Segment | None, list[str]]:
    """Where intervals cover too little, where errors are largest, and both in words."""

    def of_coverage(found: Segment, _: np.ndarray) -> str:
        here, elsewhere = found.here.value, found.elsewhere.value
        return f"intervals cover only {here:.1%}, against {elsewhere:.1%} elsewhere"

    def of_errors(found: Segment, inside: np.ndarray) -> str:
        here, elsewhere = readable(found.here.value), readable(found.elsewhere.value)
        cover = 1 - missed[inside].mean()
        return f"errors are largest: RMSE {here}, against {elsewhere}. Intervals cover {cover:.1%}"

    missed = np.mean([1 - seed["covered"] for seed in seeds], axis=0)
    trials = Trials(missed, np.full(len(missed), 1 - level))
    named = list(study.search(trials, _COVERAGE, seeds, of_coverage))
    findings = [words for _, words in named] or study.nothing_found("is covered too seldom")
    hardest = []
    if "residual" in seeds[0]:
        error = np.mean([seed["error"] for seed in seeds], axis=0)
        large = Trials(error > np.quantile(error, _LARGE))
        hardest = list(study.search(large, _RMSE, seeds, of_errors, most=1))
    findings += [words for _, words in hardest]
    return tuple(found for found, _ in named), hardest[0][0] if hardest else None, findings


def _panels(y: np.ndarray, methods: Methods, level: float) -> list[drawing.Panel]:
    (name, (first, *_)), *_ = methods.items()
    ends = {
        method: (drawing.stacked(each, "low"), drawing.stacked(each, "high"))
        for method, each in methods.items()
    }
    spreads = {method: drawing.stacked(each, "spread") for method, each in methods.items()}
    stated = f"{'deviation' if 'variance' in first else 'width'} stated by {name}"
    values = partial(plots.intervals, y, first["low"], first["high"])
    coverage = partial(plots.conditional_coverage, y, ends, first["spread"], level)
    panels: list[drawing.Panel] = [
        partial(values, prediction=first.get("prediction")),
        partial(drawing.labelled, coverage, xlabel=f"percentile of the {stated}"),
        partial(plots.sparsification, first["error"], spreads),
    ]
    if {"prediction", "variance"} <= set(first):
        residuals = partial(plots.residuals, y, first["prediction"], first["variance"])
        panels.insert(1, partial(drawing.labelled, residuals, xlabel=stated))
    return panels
