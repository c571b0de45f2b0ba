"""What a user of CUPID waits for on a small network, beside its forward pass and faiss."""

from typing import Any

from benchmarks.common.timing.processes import call
from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Run
from benchmarks.speed import starts
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_LIMITS = {"bulk": 10, "one row": 12}
_FAISS = "faiss, the search alone"


def measure(run: Run) -> dict[str, Any]:
    folder = run.cache.resolve() / "speed" / "perceptron"
    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, Any] = {"table": folder / "table.npz", "folder": folder}
    fitted_on, repeats = (2000, 3) if run.quick else (16_000, 31)
    call("speed.workers.perceptron.write", file=files["table"], rows=fitted_on)

    def start(way: str) -> dict[str, Any]:
        return repeated(run, f"from {way}", "starting.cupid", way=way, **files)

    first = start("fit")  # It saves what the others load.
    figures = repeated(run, "scores", "scoring.calls", repeats=repeats, **files)
    figures["fitted on"] = fitted_on
    figures["starts"] = {"a first fit": first, "a saved fit": start("save")}
    figures["starts"]["an export"] = start("export")
    if not run.quick:
        points = folder / "points.npz"
        figures["faiss"] = repeated(
            run, "faiss", "with_faiss.calls", "faiss", points=points, repeats=repeats
        )
    return figures


def tables(figures: dict[str, Any]) -> list[Table]:
    bulk, one = (_seconds(figures, size) for size in _LIMITS)
    rows = [
        [
            name,
            *map(rounded, (1e6 * bulk[name] / figures["rows"], bulk[name] / _unit(bulk))),
            *map(rounded, (1e6 * one[name], one[name] / _unit(one))),
        ]
        for name in bulk
    ]
    title = (
        f"`risk` and `novelty` of a perceptron, for {figures['rows']:,} rows and for one. The bank "
        f"has {figures['points'][0][0]:,} points in each of {len(figures['points'])} views"
    )
    heads = ["call", "bulk, µs a row", "bulk, passes", "one row, µs", "one row, passes"]
    return [Table(heads, rows, title), starts.table("CUPID", figures["starts"])]


def targets(figures: dict[str, Any]) -> list[Target]:
    return [
        Target(
            f"perceptron, {size}: risk and novelty by {name}, in forward passes",
            figures[size][key] / _unit(figures[size]),
            "at most",
            limit,
        )
        for size, limit in _LIMITS.items()
        for key, name in {"predict": "predict", "served": "an export"}.items()
    ]


def _seconds(figures: dict[str, Any], size: str) -> dict[str, float]:
    return figures[size] | ({_FAISS: figures["faiss"][size]} if "faiss" in figures else {})


def _unit(seconds: dict[str, float]) -> float:
    """The faster plain pass, so that a slow one cannot flatter us."""
    return min(seconds["forward"], seconds["forward, in batches"])
