"""The scores of the series, and two of them drawn."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from benchmarks.series.problems import SERIES
from benchmarks.series.rivals import RIVALS
from uq_jax.table import Table

OURS, STILL = "HetGP", "HetGP, never updated"
_BLUE, _RED = "#0072B2", "#D55E00"


class Case(NamedTuple):
    """One series under one black box, with each method's coverage and interval score."""

    series: str
    forecaster: str
    rows: int
    scores: dict[str, dict[str, float]]

    @property
    def best_rival(self) -> str:
        return min(RIVALS, key=lambda rival: self.scores[rival]["interval score"])

    def coverage(self, method: str) -> float:
        return self.scores[method]["coverage"]

    def ratio(self, method: str) -> float:
        """Its interval score over the best rival's."""
        return (
            self.scores[method]["interval score"] / self.scores[self.best_rival]["interval score"]
        )


def tables(figures: dict[str, Any]) -> list[Table]:
    cases = [
        Case(series, forecaster, found["rows"], found["scores"])
        for series, forecaster, found in _each(figures)
    ]
    tuned = [case for case in cases if SERIES[case.series].tuned_on]
    groups = {"tuned on": tuned, "never tuned on": [case for case in cases if case not in tuned]}
    summary = [_summary(method, "all", cases) for method in (OURS, STILL, *RIVALS)]
    summary[1:1] = [_summary(OURS, name, group) for name, group in groups.items()]
    columns = ["method", "series", "geometric mean", "worst", "least coverage", "most coverage"]
    found = [Table(columns, summary, "Interval score over the best rival's, and coverage")]
    columns = ["series", "kind", "black box", "rows", "coverage", "score over best", "best rival"]
    for name, group in groups.items():
        found.append(
            Table(columns, list(map(_row, group)), f"HetGP on the series that were {name}")
        )
    return found


def pictures(figures: dict[str, Any]) -> dict[str, Any]:
    from matplotlib.figure import Figure

    drawn = [case for case in _each(figures) if "drawn" in case[2]]
    figure = Figure(figsize=(10, 3 * len(drawn)), layout="constrained")
    axes = figure.subplots(len(drawn), squeeze=False)[:, 0]
    for ax, (series, forecaster, found) in zip(axes, drawn, strict=True):
        y, prediction, low, high = np.array(found["drawn"])
        steps, missed = np.arange(len(y)), (y < low) | (y > high)
        ax.fill_between(steps, low, high, color=_BLUE, alpha=0.3, linewidth=0, label="90% interval")
        ax.plot(steps, prediction, color="0.4", linewidth=1, label="black box")
        ax.scatter(steps[~missed], y[~missed], 5, color="black", label="inside")
        ax.scatter(steps[missed], y[missed], 12, color=_RED, label="outside")
        ax.set(title=f"{series} ({forecaster})", xlabel="step")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].legend(fontsize="small", edgecolor="none", loc="upper left", ncols=4)
    return {"intervals": figure}


def _each(figures: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for series, forecasters in figures["series"].items():
        for forecaster, found in forecasters.items():
            yield series, forecaster, found


def _summary(method: str, group: str, cases: list[Case]) -> list[Any]:
    ratios = np.array([case.ratio(method) for case in cases])
    covered = [case.coverage(method) for case in cases]
    return [method, group, np.exp(np.log(ratios).mean()), ratios.max(), min(covered), max(covered)]


def _row(case: Case) -> list[Any]:
    about = [case.series, SERIES[case.series].kind, case.forecaster, case.rows]
    return [*about, case.coverage(OURS), case.ratio(OURS), case.best_rival]
