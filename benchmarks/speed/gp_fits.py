"""Whole default HetGP fits, beside NGBoost's and CatBoost's on the same residuals."""

import functools
import sys
from pathlib import Path
from typing import Any

from benchmarks.common.timing.processes import call
from benchmarks.common.timing.targets import Target, rounded
from benchmarks.data import MissingDataError, locate
from benchmarks.data.regression import UCI
from benchmarks.runner import Run
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_ROWS = {"mean left over": 2000, "heavy tails": 4000, "gas": 2000, "parkinsons": 4500}
_ROWS |= {"protein": 6000}


def _at_hand(run: Run, name: str) -> bool:
    try:
        return name not in UCI or bool(locate(run.data, f"uci/{name}.csv.gz"))
    except MissingDataError as error:
        print(f"Leaving out {name}. {error}", file=sys.stderr)
        return False


def written(run: Run, name: str) -> tuple[Path, dict[str, Any]]:
    """The file of a table for the workers, and its description."""
    file = run.cache.resolve() / "speed" / f"{name}.npz"
    file.parent.mkdir(exist_ok=True)
    described = call(
        "speed.workers.tables.write", name=name, rows=_ROWS[name], folder=run.data, file=file
    )
    return file, described


def _one_table(run: Run, name: str) -> dict[str, Any]:
    file, described = written(run, name)
    seeds = [0, 1] if run.quick else list(run.seeds)
    fits = functools.partial(repeated, run, table=file)
    figures = {key: described[key] for key in ("rows", "columns", "black box")}
    figures["HetGP"] = fits(f"{name}, HetGP", "with_hetgp.fits", seeds=seeds)
    if not run.quick:
        few = seeds if run.full else seeds[:1]  # NGBoost takes most of the experiment's time.
        figures["NGBoost"] = fits(f"{name}, NGBoost", "with_ngboost.fits", "ngboost", seeds=few)
        figures["CatBoost"] = fits(
            f"{name}, CatBoost", "with_catboost.fits", "catboost", seeds=seeds
        )
    return figures


def measure(run: Run) -> dict[str, Any]:
    names = list(_ROWS)[: 1 if run.quick else None]
    return {name: _one_table(run, name) for name in names if _at_hand(run, name)}


def tables(figures: dict[str, Any]) -> list[Table]:
    times, scores = [], []
    for name, table in figures.items():
        sides = ours, *boosters = [table.get(s, {}) for s in ("HetGP", "NGBoost", "CatBoost")]
        seconds = [ours[key] for key in ("first s", "compile s", "later s")]
        seconds += [side.get("fit s") for side in boosters]
        described = f"{table['rows']:,} x {table['columns']}", table["black box"]
        times.append([name, *described, *map(rounded, seconds)])
        memory = [rounded(side.get("peak MB")) for side in sides]
        scores.append([name, *(side.get("NLPD") for side in sides), *memory])
    heads = ["table", "size", "black box", "HetGP, first", "of which XLA", "HetGP, later"]
    names = "HetGP", "NGBoost", "CatBoost"
    return [
        Table([*heads, "NGBoost", "CatBoost"], times, "Whole fits, in seconds"),
        Table(
            ["table", *(f"{what}, {name}" for what in ("NLPD", "MB") for name in names)],
            scores,
            "Their test NLPD, for a target of unit deviation, and peak memory",
        ),
    ]


def targets(figures: dict[str, Any]) -> list[Target]:
    later = sum(sum(table["HetGP"]["compilations"][1:]) for table in figures.values())
    found = [Target("compilations in later HetGP fits", later, "at most", 0)]
    raced = {name: table for name, table in figures.items() if "NGBoost" in table}
    for name, table in raced.items():
        ours, ngboost, catboost = table["HetGP"], table["NGBoost"], table["CatBoost"]
        first, second = ours["first s"] / ngboost["fit s"], ours["later s"] / catboost["fit s"]
        excess = ours["NLPD"] - min(ngboost["NLPD"], catboost["NLPD"])
        found += [
            Target(f"{name}: first HetGP fit, over NGBoost's", first, "at most", 1),
            Target(f"{name}: later HetGP fit, over CatBoost's", second, "at most", 4),
            Target(f"{name}: HetGP's NLPD, less the better booster's", excess, "below", 0),
        ]
    return found
