"""A GP on a table's encoded columns: fitting one, and the form that `hetgp-jax fit` saves."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hetgp_jax import fitted, fitting
from hetgp_jax.rows.columns import Column, Encoding
from uq_jax.storage.formats import Contents, Format

FORMAT = Format("hetgp-table")
RESULTS = ("corrected", "low", "high", "aleatoric", "epistemic")
# Encoded rows can be far wider than the table's, so only so many are encoded at once.
MAX_FITTED_ROWS, _CHUNK = 200_000, 16_384


def train(
    encoding: Encoding, frame: pd.DataFrame, y: np.ndarray, prediction: Any, **settings: Any
) -> fitted.FittedGP:
    """`hetgp.fit` on the encoded rows, or on a sample as large as its steps can use."""
    if len(y) > MAX_FITTED_ROWS:
        rows = np.random.default_rng(0).choice(len(y), MAX_FITTED_ROWS, replace=False)
        frame, y, prediction = frame.iloc[rows], y[rows], np.asarray(prediction)[rows]
    # The rows are in memory already, so `fit` need not bound them again.
    return fitting.fit(encoding.inputs(frame), y, prediction, cache_bytes=2**40, **settings)


class TableModel(NamedTuple):
    """`prediction` names the black box's column, and `missing` are the words of --missing."""

    gp: fitted.FittedGP
    encoding: Encoding
    prediction: str
    missing: tuple[str, ...]

    def results(self, frame: pd.DataFrame, prediction: np.ndarray, level: float) -> np.ndarray:
        """(N, 5) in the order of `RESULTS`. Rows with no prediction are NaN."""
        results = np.full((len(frame), len(RESULTS)), np.nan)
        known = np.flatnonzero(~np.isnan(prediction))
        for start in range(0, len(known), _CHUNK):
            rows = known[start : start + _CHUNK]
            u = self.gp.predict(self.encoding.inputs(frame.iloc[rows]), prediction[rows])
            columns = u.prediction, *u.interval(level), u.aleatoric, u.epistemic
            results[rows] = np.column_stack(columns)
        return results

    def save(self, path: Path) -> None:
        arrays, gp = fitted.contents(self.gp)
        columns = [
            {"name": c.name, "kind": c.kind, "levels": c.levels, "fill": c.fill, "other": c.other}
            for c in self.encoding.columns
        ]
        settings = {
            "gp": gp,
            "columns": columns,
            "prediction": self.prediction,
            "missing": self.missing,
        }
        FORMAT.save(path, Contents(arrays, settings))


def load(path: Path) -> TableModel:
    arrays, settings = FORMAT.load(path)
    columns = tuple(
        Column(c["name"], c["kind"], tuple(c["levels"]), c["fill"], c["other"])
        for c in settings["columns"]
    )
    gp = fitted.restore(Contents(arrays, settings["gp"]))
    return TableModel(gp, Encoding(columns, {}), settings["prediction"], tuple(settings["missing"]))
