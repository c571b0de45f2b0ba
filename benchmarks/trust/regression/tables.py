"""Tables from the records of `measuring.measure`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import gmean

from benchmarks.data.regression import UCI
from uq_jax.table import Table

Record = dict[str, Any]


class Summary(NamedTuple):
    """One method's figures, pooled over records. `rmse` is a ratio to the black box's."""

    nlpd: float | None
    interval_score: float
    coverage: float
    rmse: float


class Comparison(NamedTuple):
    """HetGP beside the best rival in NLPD, and the best in interval score."""

    ours: Summary
    nlpd_rival: str
    nlpd_gap: float
    interval_rival: str
    interval_ratio: float


def summarise(records: list[Record], scores: Iterable[Record]) -> Summary:
    """Means over black boxes and seeds. Interval scores differ in scale, so theirs is geometric."""
    scores = list(scores)
    column = {key: [each[key] for each in scores] for key in scores[0]}
    black_box = [record["methods"]["constant variance"]["mse"] for record in records]
    return Summary(
        None if None in column["nlpd"] else float(np.mean(column["nlpd"])),
        float(gmean(column["interval_score"])),
        float(np.mean(column["coverage"])),
        float(np.mean(np.sqrt(np.divide(column["mse"], black_box)))),
    )


def _by_method(records: list[Record]) -> dict[str, Summary]:
    names = records[0]["methods"]
    return {name: summarise(records, (r["methods"][name] for r in records)) for name in names}


def compare(records: list[Record]) -> Comparison:
    rivals = _by_method(records)
    ours = rivals.pop("HetGP")
    nlpd, nlpd_rival = min((s.nlpd, name) for name, s in rivals.items() if s.nlpd is not None)
    interval, interval_rival = min((s.interval_score, name) for name, s in rivals.items())
    assert ours.nlpd is not None
    return Comparison(
        ours, nlpd_rival, ours.nlpd - nlpd, interval_rival, ours.interval_score / interval
    )


def _grouped(records: list[Record], *fields: str) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(", ".join(record[field] for field in fields), []).append(record)
    return groups


def _headline(records: list[Record]) -> Table:
    subsets = {
        "UCI tables": [r for r in records if r["table"] in UCI],
        "simulated tables": [r for r in records if r["table"] not in UCI],
        "development tables": [r for r in records if r["development"]],
        "tables never tuned on": [r for r in records if not r["development"]],
        "all": records,
    }
    groups = {name: _grouped(subset, "table", "black_box") for name, subset in subsets.items()}
    rows = []
    for name, tables in groups.items():
        if not (each := [compare(group) for group in tables.values()]):
            continue
        gaps, ratios = np.array([(c.nlpd_gap, c.interval_ratio) for c in each]).T
        coverage, rmse = np.array([(c.ours.coverage, c.ours.rmse) for c in each]).T
        nlpd = [f"{np.sum(gaps < 0)} of {len(gaps)}", np.median(gaps), gaps.max()]
        covered = f"{coverage.min():.1%} to {coverage.max():.1%}"
        rows.append([name, *nlpd, gmean(ratios), ratios.max(), covered, rmse.mean(), rmse.max()])
    columns = ["over", "lower NLPD", "median NLPD gap", "worst gap", "interval score ratio"]
    columns += ["worst ratio", "95% coverage", "RMSE ratio", "worst RMSE ratio"]
    return Table(
        columns,
        rows,
        "HetGP against the best rival for each table and black box (RMSE: against the black box)",
    )


def _against_best(title: str, groups: dict[str, list[Record]]) -> Table:
    rows = []
    for name, group in groups.items():
        c = compare(group)
        rows.append([name, c.ours.nlpd, *c[1:], c.ours.coverage, c.ours.rmse])
    columns = ["table", "NLPD", "best rival", "NLPD gap", "best intervals", "interval score ratio"]
    return Table([*columns, "95% coverage", "RMSE ratio"], rows, title)


def _each_method(records: list[Record], figure: str, title: str) -> Table:
    summaries = {name: _by_method(group) for name, group in _grouped(records, "table").items()}
    first = next(iter(summaries.values()))
    methods = [name for name, summary in first.items() if getattr(summary, figure) is not None]
    rows = [[table, *(getattr(s[m], figure) for m in methods)] for table, s in summaries.items()]
    return Table(["table", *methods], rows, title)


def _ablation(records: list[Record]) -> Table:
    base = [record["methods"]["HetGP"] for record in records]
    variants = {"the defaults": base}
    variants |= {name: [r["ablations"][name] for r in records] for name in records[0]["ablations"]}
    rows = []
    for name, scores in variants.items():
        change = [s["nlpd"] - b["nlpd"] for s, b in zip(scores, base, strict=True)]
        summary = summarise(records, scores)
        ratio = summary.interval_score / summarise(records, base).interval_score
        lowest = min(s["coverage"] for s in scores)
        rows.append([name, np.mean(change), max(change), ratio, lowest, summary.rmse])
    columns = ["HetGP with", "mean NLPD change", "worst change", "interval score ratio"]
    title = f"What each default adds, on {len(records)} development problems with one seed"
    return Table([*columns, "lowest coverage", "RMSE ratio"], rows, title)


def _cupid(records: list[Record]) -> Table:
    rows = []
    for table, group in _grouped(records, "table").items():
        methods = _by_method(group)
        plug_in = summarise(group, (record["cupid"] for record in group))
        each = plug_in, methods["constant variance"], methods["HetGP"]
        rows.append([table, *(s.nlpd for s in each), *(s.coverage for s in each)])
    names = "CUPID", "constant", "HetGP"
    columns = [f"{name} {figure}" for figure in ("NLPD", "coverage") for name in names]
    return Table(["table", *columns], rows, "CUPID's regression variance on the MLP, uncalibrated")


def tables(figures: dict[str, Any]) -> list[Table]:
    records = figures["problems"]
    tuned = _grouped([r for r in records if r["development"]], "table", "black_box")
    untouched = _grouped([r for r in records if not r["development"]], "table", "black_box")
    ablated = [r for r in records if r["ablations"]]
    found = [
        _headline(records),
        _against_best("HetGP on the development tables", tuned),
        _against_best("HetGP on the tables never tuned on", untouched),
        _each_method(records, "nlpd", "NLPD of each regression method"),
        _each_method(records, "interval_score", "Interval score of each regression method"),
        _each_method(records, "coverage", "Coverage of each regression method's 95% intervals"),
        *([_ablation(ablated)] if ablated else []),
        _cupid([r for r in records if r["cupid"]]),
    ]
    return [table for table in found if table.rows]
