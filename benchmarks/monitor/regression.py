"""HetGP's monitor: on columns that move, and on real tables in their order of time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hetgp_jax as hetgp
from benchmarks.data import r_packages
from benchmarks.monitor.rivals import PLAIN_LEVEL, PLAIN_WINDOW, Ranks
from benchmarks.runner import Run

MOVE, COLUMNS, ROWS = 0.7, 6, 1000
_STREAMS, _CLEAN_ROWS, _CALIBRATION_ROWS = 10, 2000, 300
_STRETCH = 250  # Rows, over which the error is compared with its estimate.

METHOD = f"""\
**HetGP** is fitted on {ROWS:,} simulated rows of {COLUMNS} independent columns. Each of {_STREAMS}
streams has its own {_CALIBRATION_ROWS} calibration rows and {_CLEAN_ROWS:,} clean rows, after which
one column or all move by {MOVE} deviations. On the real tables, the first half of the rows is dealt
at random to boosted trees, the GP, its calibration and a control stream. The second half is then
streamed in its order of time, with no targets. The miss is the median factor between the squared
error of each {_STRETCH} rows and its estimate."""


def _houses(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Sales in Ames from 2006 to 2010, and the logarithms of their prices."""
    frame = r_packages.read(folder, "modeldata", "ames")
    columns = ["Gr_Liv_Area", "Lot_Area", "Year_Built", "Total_Bsmt_SF", "Garage_Area", "Full_Bath"]
    # Only the month of a sale is known, so those of one month come in random order.
    frame = frame.sample(frac=1, random_state=0).sort_values(
        ["Year_Sold", "Mo_Sold"], kind="stable"
    )
    return frame[columns].astype(float), np.log(frame["Sale_Price"].to_numpy(float))


def _riders(folder: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Daily riders at one Chicago station from 2001 to 2016, by the weather and past counts."""
    frame = r_packages.read(folder, "modeldata", "Chicago").sort_values("date")
    columns = ["Austin", "Quincy_Wells", "Belmont", "Clark_Lake", "Harlem", "temp"]
    return frame[columns].astype(float), frame["ridership"].to_numpy(float)


_TABLES: dict[str, Callable[[Path], tuple[pd.DataFrame, np.ndarray]]] = {
    "house sales": _houses,
    "daily riders": _riders,
}


def measure(run: Run) -> dict[str, Any]:
    tables = {} if run.quick else _TABLES
    return {
        "moved": run.step("moved", partial(_moved, 2 if run.quick else _STREAMS)),
        "in order": {name: run.step(name, partial(_in_order, name, run.data)) for name in tables},
    }


def _simulated(rng: np.random.Generator, rows: int, move: Any = 0) -> tuple[np.ndarray, ...]:
    x = rng.normal(size=(rows, COLUMNS)) + move
    prediction = x[:, 0] + x[:, 1] * x[:, 2] / 2
    return x, rng.normal(prediction + np.sin(x[:, 3]), 0.2 * np.exp(x[:, 0] / 2)), prediction


def _moved(streams: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    gp = hetgp.fit(*_simulated(rng, ROWS), progress=False)
    moves = {"one column": np.eye(COLUMNS), "all columns": np.ones((1, COLUMNS))}
    found: dict[str, Any] = {name: [] for name in moves}
    for _ in range(streams):
        x, _, prediction = _simulated(rng, _CLEAN_ROWS)
        clean = gp.calibrate(*_simulated(rng, _CALIBRATION_ROWS)).monitor().update(x, prediction)
        for name, flags in ((name, flags) for name, each in moves.items() for flags in each):
            x, _, prediction = _simulated(rng, ROWS, MOVE * flags)
            report = clean.update(x, prediction).report()
            rows = {change.signal: change.found for change in report.changes}
            each = {
                "delay": _delay(report.raised),
                "by novelty": _delay(rows.get("novelty")),
                "named": set(report.moved) == {f"column {k}" for k in np.flatnonzero(flags)},
            }
            found[name].append(each)
    return {name: pd.DataFrame(each).to_dict("list") for name, each in found.items()}


def _delay(row: int | None) -> float:
    return np.inf if row is None or row < _CLEAN_ROWS else row + 1 - _CLEAN_ROWS


def _in_order(name: str, folder: Path) -> dict[str, Any]:
    from sklearn.ensemble import HistGradientBoostingRegressor

    x, y = _TABLES[name](folder)
    x.columns = x.columns.astype(str)
    half = len(y) // 2
    taught, fitted, usual, control = np.array_split(np.random.default_rng(0).permutation(half), 4)
    prediction = HistGradientBoostingRegressor().fit(x.iloc[taught], y[taught]).predict(x)
    gp = hetgp.fit(x.iloc[fitted], y[fitted], prediction[fitted], progress=False)
    gp = gp.calibrate(x.iloc[usual], y[usual], prediction[usual])
    ranks = Ranks(x.to_numpy(), x.to_numpy()[usual])

    def streamed(rows: np.ndarray) -> dict[str, Any]:
        report = gp.monitor().update(x.iloc[rows], prediction[rows]).report()
        distances = ranks.distances(PLAIN_WINDOW, PLAIN_WINDOW, rows[None])[0]
        over = np.flatnonzero(distances > ranks.critical(PLAIN_WINDOW, PLAIN_LEVEL))
        factors = []
        for stretch in np.array_split(rows, len(rows) // _STRETCH):
            some = x.iloc[stretch], prediction[stretch]
            error = np.mean((y[stretch] - gp.predict(*some).prediction) ** 2)
            factors.append([gp.monitor().update(*some).error / error, report.usual_error / error])
        estimate, unchanged = np.exp(np.median(np.abs(np.log(factors)), axis=0))
        return {
            "rows": len(rows),
            "raised": report.raised,
            "moved": report.moved,
            "Kolmogorov-Smirnov": over[0] if len(over) else None,
            "miss": estimate,
            "miss of calibration": unchanged,
        }

    return {"control": streamed(control), "later": streamed(np.arange(half, len(y)))}
