"""What a user of a fitted HetGP waits for, beside its own `predict` and the two boosters."""

from typing import Any

from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Run
from benchmarks.speed import gp_fits, starts
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_TABLE = "mean left over"
_PEERS = {"NGBoost": "ngboost", "CatBoost": "catboost"}
_SIZES = "bulk", "one row"


def measure(run: Run) -> dict[str, Any]:
    file, _ = gp_fits.written(run, _TABLE)
    folder, repeats = file.with_name("saved"), 3 if run.quick else 9
    figures = repeated(run, "answers", "answering.calls", table=file, repeats=repeats)
    figures["starts"] = {
        name: repeated(run, name, "starting.hetgp", table=file, folder=folder, saved=saved)
        for name, saved in {"a first fit": False, "a saved fit": True}.items()
    }
    figures["peers"] = {
        name: repeated(run, f"one row, {name}", f"with_{peer}.one_row", peer, table=file)
        for name, peer in ({} if run.quick else _PEERS).items()
    }
    return figures


def tables(figures: dict[str, Any]) -> list[Table]:
    calls = [
        [kind, call, *(cell for size in _SIZES for cell in _beside_predict(own[size], call))]
        for kind, own in figures["fits"].items()
        for call in own["bulk"]
    ]
    ours = figures["fits"]["plain"]["one row"]["predict and interval"]
    sides = {"HetGP": ours} | {name: peer["s"] for name, peer in figures["peers"].items()}
    return [
        Table(
            ["fit", "call", "bulk, ms", "bulk, predicts", "one row, ms", "one row, predicts"],
            calls,
            f"HetGP's answers for {figures['rows']:,} rows and for one",
        ),
        Table(
            ["", "ms", "times ours"],
            [[name, rounded(1e3 * each), rounded(each / ours)] for name, each in sides.items()],
            "A 95% interval for one row",
        ),
        starts.table("HetGP", figures["starts"]),
    ]


def targets(figures: dict[str, Any]) -> list[Target]:
    return [
        Target(
            f"{kind} HetGP, {size}: predict and interval, in predicts",
            own[size]["predict and interval"] / own[size]["predict"],
            "at most",
            2,
        )
        for kind, own in figures["fits"].items()
        for size in _SIZES
    ]


def _beside_predict(seconds: dict[str, float], call: str) -> list[str | None]:
    return [rounded(1e3 * seconds[call]), rounded(seconds[call] / seconds["predict"])]
