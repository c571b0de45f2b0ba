"""Waits that begin in a fresh process: each package's demo, and the table of first answers."""

from typing import Any

from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Run
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_STAGES = "import s", "fit s", "answer s"


def measure(run: Run) -> dict[str, Any]:
    folder = run.cache.resolve() / "speed" / "demos"
    return {
        package: repeated(run, package, "starting.demo", package=package, folder=folder)
        for package in ("hetgp_jax", "cupid_jax")[: 1 if run.quick else None]
    }


def tables(figures: dict[str, Any]) -> list[Table]:
    return []


def targets(figures: dict[str, Any]) -> list[Target]:
    return [
        Target(f"{package.replace('_', '-')} demo, seconds with imports", own["s"], "at most", 30)
        for package, own in figures.items()
    ]


def table(method: str, starts: dict[str, Any]) -> Table:
    """Of what the workers in `starting` measured."""
    rows = [
        [name, *(rounded(start[key]) for key in _STAGES), rounded(sum(map(start.get, _STAGES)))]
        for name, start in starts.items()
    ]
    heads = ["from", "imports", "fit or load", "first answer", "in all"]
    return Table(heads, rows, f"From a fresh process to {method}'s first answer, in seconds")
