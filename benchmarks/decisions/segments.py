"""How often the report of a real fit names a segment, where one was planted and where none was."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np

import cupid_jax as cupid
import hetgp_jax as hetgp
from benchmarks.runner import Run
from uq_jax.report import Report
from uq_jax.table import Table

_COLUMNS, _FITTED_ROWS, _REPORTS = 8, 1000, 20
_REPORTED_ROWS = (500, 2000)
_EDGE = 1.28  # A tenth of a normal column lies beyond it.
_SAME = 0.5  # A segment is the planted one if they share this much of their union.
_WEIGHT = np.cos(np.arange(_COLUMNS, dtype=np.float32))[:, None]


def measure(run: Run) -> dict[str, Any]:
    """For each method and seed, and each number of rows, the two rates."""
    return {
        name: [run.step(f"{name} {seed}", partial(_rates, method, seed)) for seed in run.seeds]
        for name, method in {"HetGP": _hetgp, "CUPID": _cupid}.items()
    }


def table(figures: dict[str, Any]) -> Table:
    """A row for each method and number of rows."""
    rows = [
        [name, count, *rates]
        for name, seeds in figures.items()
        for count, rates in zip(_REPORTED_ROWS, np.mean(seeds, axis=0), strict=True)
    ]
    columns = ["method", "rows", "none planted: names one", "planted: names it first"]
    count = _REPORTS * len(next(iter(figures.values())))
    return Table(columns, rows, f"Segments named, as a share of {count} reports")


def _draw(rows: int, rng: np.random.Generator, planted: bool = False) -> tuple[Any, Any]:
    """The noise follows column 0, the model misses a curve in 1, and a segment is planted in 2."""
    x = rng.normal(size=(rows, _COLUMNS)).astype(np.float32)
    deviation = 0.5 * np.exp(0.4 * np.tanh(x[:, :1])) * (1 + planted * (x[:, 2:3] > _EDGE))
    return x, rng.normal(x @ _WEIGHT + 0.3 * np.sin(2 * x[:, 1:2]), deviation)


def _hetgp(rng: np.random.Generator) -> Callable[..., Report]:
    (x, y), (x_held, y_held) = _draw(_FITTED_ROWS, rng), _draw(_FITTED_ROWS, rng)
    gp = hetgp.fit(x, y, x @ _WEIGHT).calibrate(x_held, y_held, x_held @ _WEIGHT)
    return lambda x, y: gp.report(x, y, x @ _WEIGHT)


def _cupid(rng: np.random.Generator) -> Callable[..., Report]:
    x, y = _draw(_FITTED_ROWS, rng)
    parts = cupid.split(lambda x: x @ jnp.asarray(_WEIGHT), x[:2])
    fitted = cupid.fit(parts, x, y, task="regression", progress=False)
    return fitted.calibrate(*_draw(_FITTED_ROWS, rng)).report


def _rates(method: Callable[..., Callable[..., Report]], seed: int) -> list[tuple[Any, Any]]:
    report = method(rng := np.random.default_rng(seed))

    def names_it(rows: int) -> bool:
        x, y = _draw(rows, rng, planted=True)
        planted, named = x[:, 2] > _EDGE, report(x, y).segments[:1]
        return any((s.where & planted).sum() > _SAME * (s.where | planted).sum() for s in named)

    return [
        (
            np.mean([bool(report(*_draw(rows, rng)).segments) for _ in range(_REPORTS)]),
            np.mean([names_it(rows) for _ in range(_REPORTS)]),
        )
        for rows in _REPORTED_ROWS
    ]
