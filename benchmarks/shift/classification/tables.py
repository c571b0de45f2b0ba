"""`risk` and its rivals on clean and shifted rows: the tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common.classification.rivals import PLAIN
from benchmarks.common.classification.shifted import DEVELOPMENT, NEVER_TUNED
from uq_jax.table import Table

_HEADS = {
    "all AUROC": "pooled AUROC",
    "all Brier": "pooled Brier",
    "all miss": "miss of a shifted batch",
    "clean miss": "miss on clean rows",
    "clean AUROC": "clean AUROC",
    "clean Brier": "clean Brier",
    "unseen AURC": "AURC with unseen classes",
}
_ENSEMBLES = "ensemble", "ensemble, unscaled"


class _Group(NamedTuple):
    """The runs of some `problems`, and the `pool` of shifts on which they are scored."""

    problems: Sequence[Any]
    pool: str = "all"

    def values(self, method: str, figure: str) -> np.ndarray:
        """For each problem, the mean over its seeds; NaN if the method has no such figure."""
        figure = figure.replace("all ", f"{self.pool} ")
        seeds = [[run["methods"][method].get(figure, np.nan) for run in p] for p in self.problems]
        return np.mean(seeds, axis=1)

    def best(self, methods: Sequence[str], figure: str) -> str:
        """The one of `methods` with the best mean."""
        means = np.array([self.values(method, figure).mean() for method in methods])
        return methods[int(np.nanargmax(means if "AUROC" in figure else -means))]

    def lead(self, methods: Sequence[str], figure: str) -> str:
        """`risk` less the best of `methods`, for an AUROC, and else the ratio of their means."""
        ours, theirs = (self.values(m, figure) for m in ("risk", self.best(methods, figure)))
        if "AUROC" in figure:
            return f"{np.mean(ours - theirs):+.3f}{_error(ours - theirs, 3)}"
        ratio = ours.mean() / theirs.mean()
        return f"{ratio:.2f}{_error((ours - ratio * theirs) / theirs.mean(), 2)}"


def _error(values: np.ndarray, digits: int) -> str:
    return f" ± {values.std(ddof=1) / len(values) ** 0.5:.{digits}f}" if len(values) > 1 else ""


def tables(figures: dict[str, Any]) -> list[Table]:
    """From the seeds' figures for each problem."""
    whole = _Group(list(figures.values()))
    tuned, fresh = (
        [figures[n] for n in names if n in figures] for names in (DEVELOPMENT, NEVER_TUNED)
    )
    groups = {
        "all": whole,
        "development problems": _Group(tuned),
        "other problems": _Group(fresh),
        "unknown shifts": whole._replace(pool="unknown"),
        "other problems, unknown shifts": _Group(fresh, "unknown"),
    }
    groups = {title: group for title, group in groups.items() if group.problems}
    methods = list(whole.problems[0][0]["methods"])
    steps = [name for name in methods if name.startswith("risk: ")]
    rivals = [name for name in methods if not name.startswith("risk")]
    single = [name for name in rivals if name not in _ENSEMBLES]
    by_problem = {name: _Group([runs]) for name, runs in figures.items()}
    return [
        _leads(
            groups,
            PLAIN,
            "`risk` beside calibrated max softmax: AUROC as a lead, the rest as ratios",
        ),
        _leads(groups, single, "`risk` beside the best rival with one network"),
        _leads(groups, _ENSEMBLES, "`risk` beside the ensemble of five networks"),
        _means(whole, ["risk", *rivals], "Means over all problems"),
        _leads(
            by_problem, rivals, "`risk` beside each problem's best rival, the ensemble included"
        ),
        _means(whole, steps, "What each part of `risk` adds"),
        _real(figures),
    ]


def _leads(groups: dict[str, _Group], methods: Sequence[str], title: str) -> Table:
    figures = [figure for figure in _HEADS if figure != "clean miss"]
    rows = [[name, *(group.lead(methods, f) for f in figures)] for name, group in groups.items()]
    return Table(["", *(_HEADS[figure] for figure in figures)], rows, title)


def _means(group: _Group, methods: Sequence[str], title: str) -> Table:
    rows = []
    for method in methods:
        means = (group.values(method, figure).mean() for figure in _HEADS)
        rows.append([method.removeprefix("risk: "), *(None if np.isnan(m) else m for m in means)])
    return Table(["", *_HEADS.values()], rows, title)


def _real(figures: dict[str, Any]) -> Table:
    columns = "true", "risk", "ATC, entropy"
    rows = [
        [name, shift, *(np.mean([run["batches"][shift][c] for run in runs]) for c in columns)]
        for name, runs in figures.items()
        for shift, batch in runs[0]["batches"].items()
        if batch["family"] == "real"
    ]
    return Table(["problem", "shift", *columns], rows, "Real shifts: the error rate, and estimates")
