"""Tables from the records of `measuring.measure`."""

from typing import Any

import numpy as np

from benchmarks.shift.regression.problems import DEVELOPMENT
from benchmarks.shift.regression.rivals import COMBINED, CONSTANT
from uq_jax.table import Table

Record = dict[str, Any]
_ROWS = ("familiar", "slab")


def by_table(records: list[Record], method: str, rows: str, figure: str) -> np.ndarray:
    """The mean over each table's splits of a "coverage", or of the logarithm of a "score"."""
    found: dict[str, list[float]] = {}
    for record in records:
        value = (record | record["rivals"] | record["ablations"])[method][rows][figure]
        found.setdefault(record["table"], []).append(np.log(value) if figure == "score" else value)
    return np.array([np.mean(values) for values in found.values()])


def ratio(log_ratios: np.ndarray) -> str:
    """Their geometric mean, with its standard error."""
    mean = np.exp(log_ratios.mean())
    if len(log_ratios) == 1:
        return f"{mean:.3f}"
    return f"{mean:.3f} ± {mean * log_ratios.std(ddof=1) / np.sqrt(len(log_ratios)):.3f}"


def _logs(records: list[Record], method: str, rows: str, over: str = CONSTANT) -> np.ndarray:
    return by_table(records, method, rows, "score") - by_table(records, over, rows, "score")


def _standard(records: list[Record]) -> list[str]:
    return [name for name in records[0]["rivals"] if name != COMBINED]


def _best(records: list[Record], rows: str) -> str:
    return min(_standard(records), key=lambda name: _logs(records, name, rows).mean())


def _headline(subsets: dict[str, list[Record]]) -> Table:
    lines = []
    for rows in _ROWS:
        for name, records in subsets.items():
            covered, best = by_table(records, "CUPID", rows, "coverage"), _best(records, rows)
            each = [_logs(records, "CUPID", rows, rival) for rival in _standard(records)]
            lines.append(
                [
                    f"{rows}, {name}",
                    f"{covered.mean():.1%} ({covered.min():.0%} to {covered.max():.0%})",
                    best,
                    ratio(_logs(records, "CUPID", rows, best)),
                    ratio(np.max(each, axis=0)),
                    ratio(_logs(records, "CUPID", rows, COMBINED)),
                    np.exp(_logs(records, "CUPID", rows).max()),
                ]
            )
    columns = [
        "rows",
        "coverage (by table)",
        "best rival",
        "score over its",
        "over each table's best",
    ]
    columns += [f"over {COMBINED}", "worst table over a constant"]
    return Table(columns, lines, "CUPID's 90% regression intervals against the rivals")


def _methods(records: list[Record], methods: list[str], over: str, title: str) -> Table:
    lines = []
    for method in methods:
        scores = [ratio(_logs(records, method, rows, over)) for rows in _ROWS]
        covered = [f"{by_table(records, method, rows, 'coverage').mean():.1%}" for rows in _ROWS]
        lines.append([method, *scores, *covered])
    columns = [f"{rows} {figure}" for figure in ("score", "coverage") for rows in _ROWS]
    return Table(["method", *columns], lines, title)


def _each_table(records: list[Record]) -> Table:
    lines = []
    for table in dict.fromkeys(record["table"] for record in records):
        own = [record for record in records if record["table"] == table]
        line = [table, "yes" if table in DEVELOPMENT else "no"]
        for rows in _ROWS:
            best = _best(own, rows)
            ours, theirs = (np.exp(_logs(own, name, rows)[0]) for name in ("CUPID", best))
            covered = by_table(own, "CUPID", rows, "coverage")[0]
            line += [f"{covered:.0%}", f"{ours:.2f}", f"{theirs:.2f}, {best}"]
        lines.append(line)
    columns = [f"{rows} {name}" for rows in _ROWS for name in ("coverage", "score", "best rival")]
    return Table(["table", "tuned on", *columns], lines, "CUPID's intervals on each table")


def _two_noises(runs: dict[str, list[Record]]) -> Table:
    lines = []
    for columns, each in runs.items():
        for side in ("quiet", "loud"):
            found, error = (np.array([r[side][k] for r in each]) for k in ("found", "error"))
            extremes = f"{found.min():.2f} to {found.max():.2f}"
            lines.append([int(columns), side, ratio(np.log(found)), extremes, ratio(np.log(error))])
    names = ["input columns", "side", "aleatoric deviation", "range over seeds", "network's error"]
    return Table(names, lines, "From 300 rows with noise of 0.05 and 0.5, over the true deviation")


def tables(figures: dict[str, Any]) -> list[Table]:
    records = figures["problems"]
    untouched = [record for record in records if record["table"] not in DEVELOPMENT]
    methods = ["CUPID", *records[0]["rivals"], "HetGP"]
    ablations = list(records[0]["ablations"])
    return [
        _headline({"all tables": records, "never tuned on": untouched}),
        _methods(records, methods, CONSTANT, "Each regression method, on all tables"),
        _methods(untouched, methods, CONSTANT, "The same on the tables never tuned on"),
        _methods(
            records, ablations, "CUPID", "What each part of the width adds, over CUPID's score"
        ),
        _each_table(records),
        _two_noises(figures["two noises"]),
    ]
