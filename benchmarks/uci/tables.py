"""The tables of `uci`. A protocol's figures hold a record for each UCI table."""

from typing import Any, NamedTuple

from benchmarks.common.regression.methods import DEFAULTS, PAPER
from benchmarks.common.regression.scoring import Records, mean, means
from benchmarks.models.regressors import Recipe
from benchmarks.summaries import spread
from benchmarks.uci import table_1
from uq_jax.table import Table

RIVALS = ("NN", "GP(r)", "EDL")
METHODS = (*RIVALS, PAPER, DEFAULTS)
AS_PRINTED = {"NN": "NN", "GP(r)": "GP", "EDL": "EDL", PAPER: "HetGP"}
_PROTOCOLS = {"authors": "The authors' protocol", "sound": "The sound protocol"}


class Tally(NamedTuple):
    """The UCI tables on which a loss is lower than a rival's, and on which p < 0.05 either way."""

    lower: set[str]
    surely_lower: set[str]
    surely_higher: set[str]


def tally(records: Records, ours: str, rival: str, figure: str) -> Tally:
    tests = {name: record["tests"][ours][rival][figure] for name, record in records.items()}
    tests = {name: test for name, test in tests.items() if None not in test.values()}
    lower = {name for name, test in tests.items() if test["difference"] < 0}
    significant = {name for name, test in tests.items() if test["p"] < 0.05}
    return Tally(lower, significant & lower, significant - lower)


def misses(records: Records, method: str) -> list[str]:
    """The UCI tables where the RMSE is more than two printed deviations above the printed one."""
    printed = AS_PRINTED.get(method, "HetGP")
    return [
        name
        for name, rmse in zip(records, means(records, method, "RMSE"), strict=True)
        if not rmse <= table_1.RMSE[printed][name] + 2 * table_1.RMSE_DEVIATION[printed][name]
    ]


def reduced(record: dict[str, Any]) -> bool:
    return record["epochs"] < Recipe().epochs


def _label(name: str, record: dict[str, Any]) -> str:
    return f"{name}, {record['epochs']} epochs" if reduced(record) else name


def _by_table(records: Records, figure: str, title: str) -> Table:
    rows = [
        [_label(name, record), *(spread(record["scores"][m][figure]) for m in METHODS)]
        for name, record in records.items()
    ]
    return Table(["table", *METHODS], rows, title)


def _tests(records: Records, title: str) -> Table:
    rows = [
        [ours, rival, *(len(s) for f in ("RMSE", "NLPD") for s in tally(records, ours, rival, f))]
        for ours in (PAPER, DEFAULTS)
        for rival in RIVALS
    ]
    counts = ("lower", "significantly lower", "significantly higher")
    columns = ["method", "against", *(f"{f} {c}" for f in ("RMSE", "NLPD") for c in counts)]
    return Table(columns, rows, f"{title}: paired tests at 5%, as counts of {len(records)} tables")


def _times(records: Records, title: str) -> Table:
    def cell(record: dict[str, Any], method: str) -> str:
        training, test = (mean(record["scores"], method, f"{t} time") for t in ("training", "test"))
        return f"{training:.1f} / {test:.2f}"

    rows = [[_label(name, r), *(cell(r, m) for m in METHODS)] for name, r in records.items()]
    return Table(["table", *METHODS], rows, f"{title}: processor seconds to train / to test")


def _printed(records: Records) -> list[Table]:
    def rmse(name: str, method: str) -> str:
        return f"{table_1.RMSE[method][name]:.3f} ± {table_1.RMSE_DEVIATION[method][name]:g}"

    def status(name: str) -> str:
        found = "missed" if name in misses(records, PAPER) else "reproduced"
        return f"{found}, at reduced size" if reduced(records[name]) else found

    def beside(figure: str, printed: dict[str, dict[str, float]], title: str) -> Table:
        methods = {ours: theirs for ours, theirs in AS_PRINTED.items() if theirs in printed}
        rows = [
            [
                _label(name, record),
                *(
                    f"{mean(record['scores'], ours, figure):.3f} / {printed[theirs][name]:.3f}"
                    for ours, theirs in methods.items()
                ),
            ]
            for name, record in records.items()
        ]
        return Table(["table", *methods], rows, title)

    rows = [[name, *(rmse(name, m) for m in AS_PRINTED.values()), status(name)] for name in records]
    return [
        Table(
            ["table", *RIVALS, "HetGP(r)", "paper preset, within two deviations or better"],
            rows,
            "RMSE as printed in Table 1",
        ),
        beside("ECE", table_1.ECE, "The authors' ECE, a bias of the means: ours / as printed"),
        beside("NLPD", table_1.NLPD, "Not comparable: our NLPD / their log density, as printed"),
    ]


def tables(figures: dict[str, Records]) -> list[Table]:
    found = []
    for protocol, records in figures.items():
        title = _PROTOCOLS[protocol]
        found.append(_by_table(records, "RMSE", f"{title}: RMSE"))
        if protocol == "authors":
            found += _printed(records)
        for figure in ("NLPD", "calibration error", "95% coverage"):
            found.append(_by_table(records, figure, f"{title}: {figure}"))
        found += [_tests(records, title), _times(records, title)]
    return found
