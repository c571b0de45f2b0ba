"""HetGP's quantiles for counts, amounts that are often zero, and bounded scores."""

from functools import partial
from typing import Any

import numpy as np
from joblib import Memory
from scipy.stats import gmean

import hetgp_jax as hetgp
from benchmarks.runner import Experiment, Run
from benchmarks.targets import problems
from benchmarks.targets.problems import DEVELOPMENT, NEVER_TUNED_ON, TABLES
from benchmarks.targets.rivals import LEVELS, RIVALS, pinball, tidied
from benchmarks.targets.simulated import SIMULATIONS
from uq_jax.table import Table

_QUICK = "card spending", "articles"
_FITTED_ROWS, _TEST_ROWS = 2000, 4000
_FIGURES = "pinball loss", "interval score"
_METHOD = f"""\
For each seed a table's rows are shuffled and cut to {problems.MAX_ROWS:,}: 40% train the black box
(by seed: {", ".join(problems.SEEDS_BLACK_BOX)}), 35% are held out for every method, and 25% are
scored. HetGP has its defaults, and is not told the support. The rivals get the black box's
prediction as a column, tune their depth or size of leaf on the held-out rows, and are then fitted
on all of them; their quantiles are sorted, clipped to the range seen, and rounded if the targets
are whole. CQR is conformalised quantile regression on boosted trees. The distributional booster is
told the family: negative binomial, zero or gamma, or a clipped Gaussian. The pinball loss is the
mean over the levels {", ".join(map(str, LEVELS))}, and the interval is the 90% one. Figures are
means over the seeds, and the best rival is chosen afresh for each table and figure. The defaults
were chosen on the development tables alone. The simulations have {_FITTED_ROWS:,} rows to fit."""


def _scores(y: np.ndarray, quantiles: np.ndarray) -> dict[str, float]:
    losses = pinball(y, quantiles)
    return {
        "pinball loss": losses.mean(),
        "interval score": (losses[0] + losses[-1]) / LEVELS[0],
        "below": np.mean(y < quantiles[0]),
        "above": np.mean(y > quantiles[-1]),
    }


def _on_table(run: Run, table: str, seed: int) -> dict[str, Any]:
    memory, kind = Memory(run.cache / "targets", verbose=0), TABLES[table].kind
    task, y = memory.cache(problems.prepare)(run.data, table, seed)
    gp = hetgp.fit(task.columns[:, :-1], task.y, task.columns[:, -1], key=seed, progress=False)
    u = gp.predict(task.test_columns[:, :-1], task.test_columns[:, -1])
    quantiles, everything = u.quantile(LEVELS), problems.read(run.data, table)[1]
    highest = everything.max() if kind == "score" else np.inf
    answers = np.vstack([quantiles, u.prediction])
    methods = {"HetGP": _scores(y, quantiles)}
    for name, rival in RIVALS.items():
        methods[name] = _scores(y, tidied(memory.cache(rival)(task, kind, seed), task.y))
    return {
        "methods": methods,
        "support": str(gp.support),
        "rows": len(task.y),
        "predicted total": u.prediction.sum(),
        "total": y.sum(),
        "outside": np.mean(np.any((answers < 0) | (answers > highest), axis=0)),
    }


def _real(run: Run) -> dict[str, Any]:
    return {
        table: [run.step(f"{table}, {s}", partial(_on_table, run, table, s)) for s in run.seeds]
        for table in (_QUICK if run.quick else TABLES)
    }


def _on_simulation(name: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    fitted, new = (SIMULATIONS[name](rng, rows) for rows in (_FITTED_ROWS, _TEST_ROWS))
    u = hetgp.fit(*fitted[:3], key=seed, progress=False).predict(new.x, new.prediction)
    return {
        "mean error in the chance of 0": np.mean(np.abs(u.cdf(0) - new.chance_of_zero)),
        "nats short of the truth": np.mean(new.log_prob - u.log_prob(new.y)),
    }


def _simulated(run: Run) -> dict[str, Any]:
    return {
        name: [run.step(f"{name}, {s}", partial(_on_simulation, name, s)) for s in run.seeds]
        for name in SIMULATIONS
    }


def _means(records: list[Any], figure: str) -> dict[str, float]:
    names = records[0]["methods"]
    return {name: np.mean([each["methods"][name][figure] for each in records]) for name in names}


def against_best(records: list[Any], figure: str) -> tuple[float, str]:
    """HetGP's `figure` over that of the best rival, and the rival's name."""
    means = _means(records, figure)
    ours = means.pop("HetGP")
    best = min(means, key=means.__getitem__)
    return ours / means[best], best


def _headline(real: dict[str, Any]) -> Table:
    groups = {"all": TABLES, "development": DEVELOPMENT, "never tuned on": NEVER_TUNED_ON}
    rows = []
    for name, group in groups.items():
        tables = [records for table, records in real.items() if table in group]
        row: list[Any] = [name, len(tables)]
        for figure in _FIGURES:
            ratios = [against_best(records, figure)[0] for records in tables]
            row += [gmean(ratios), max(ratios)]
        rows.append(row)
    columns = ["tables", "count", "pinball ratio", "worst", "interval score ratio", "worst ratio"]
    return Table(columns, rows, "HetGP against the best rival on each table (geometric means)")


def _against_each(real: dict[str, Any]) -> Table:
    rows = []
    for rival in RIVALS:
        means = [[_means(records, figure) for records in real.values()] for figure in _FIGURES]
        rows.append([rival, *(gmean([m["HetGP"] / m[rival] for m in each]) for each in means)])
    return Table(["rival", "pinball ratio", "interval score ratio"], rows, "Against each rival")


def _each_table(real: dict[str, Any]) -> list[Table]:
    ratios, checks = [], []
    for table, records in real.items():
        best = [cell for figure in _FIGURES for cell in against_best(records, figure)]
        tuned_on = "yes" if table in DEVELOPMENT else "no"
        ratios.append([table, TABLES[table].kind, records[0]["rows"], tuned_on, *best])
        predicted, total, outside = (
            np.mean([each[key] for each in records])
            for key in ("predicted total", "total", "outside")
        )
        tails = [_means(records, side)["HetGP"] for side in ("below", "above")]
        checks.append([table, records[0]["support"], *tails, predicted / total, outside])
    first = ["table", "kind", "rows", "tuned on", "pinball ratio", "best", "interval score ratio"]
    second = ["table", "support found", "under the 5% quantile", "over the 95%"]
    return [
        Table([*first, "best intervals"], ratios, "Each table"),
        Table(
            [*second, "predicted over true total", "rows with an impossible answer"],
            checks,
            "HetGP's tails, totals and support",
        ),
    ]


def _tables(figures: dict[str, Any]) -> list[Table]:
    tables = []
    if real := figures.get("real"):
        tables += [_headline(real), _against_each(real), *_each_table(real)]
    if simulated := figures.get("simulated"):
        names = list(next(iter(simulated.values()))[0])
        rows = [
            [name, *(np.mean([each[figure] for each in records]) for figure in names)]
            for name, records in simulated.items()
        ]
        tables.append(Table(["target", *names], rows, "HetGP where the truth is known"))
    return tables


EXPERIMENT = Experiment(
    summary="HetGP's quantiles for counts, amounts that are often zero, and bounded scores.",
    parts={"real": _real, "simulated": _simulated},
    tables=_tables,
    method=_METHOD,
)
