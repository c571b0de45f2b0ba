"""A GP on a table's encoded columns: fitting one, and the form that `hetgp-jax fit` saves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from hetgp_jax import fitted, fitting
from hetgp_jax.storage import fits
from hetgp_jax.supports.support import Support
from uq_jax.frames.columns import Column, Encoding, Kind
from uq_jax.storage.formats import Contents, Format

RESULTS = ("corrected", "low", "high", "aleatoric", "epistemic")
DATE_ORDERS = ("day-first", "month-first", "year-first")
DEFAULT_LEVEL = 0.95
# Encoded rows can be far wider than the table's, so only so many are encoded at once.
MAX_FITTED_ROWS, _CHUNK_ROWS = 200_000, 16_384
# The rows are in memory already, so `fit` need not bound them again.
_UNBOUNDED_BYTES = 2**40


def train(
    encoding: Encoding,
    frame: pd.DataFrame,
    y: np.ndarray,
    prediction: Any,
    time: np.ndarray | None = None,
    **settings: Any,
) -> fitted.FittedGP:
    """`hetgp.fit` on the encoded rows, or as many as its steps can use: of a series, the last."""
    if len(y) > MAX_FITTED_ROWS:
        if time is None:
            rows = np.random.default_rng(0).choice(len(y), MAX_FITTED_ROWS, replace=False)
        else:
            rows = np.argsort(time, kind="stable")[-MAX_FITTED_ROWS:]
            time = time[rows]
        frame, y, prediction = frame.iloc[rows], y[rows], np.asarray(prediction)[rows]
        for name in ("weights", "groups"):
            if settings.get(name) is not None:
                settings[name] = settings[name][rows]
    x = encoding.inputs(frame)
    return fitting.fit(x, y, prediction, time=time, cache_bytes=_UNBOUNDED_BYTES, **settings)


class Spelling(NamedTuple):
    """How a file writes one column, as far as `fit` was told or worked out.

    Attributes:
        kind: What the cells are.
        decimal: The decimal mark of numbers.
        unit: That numbers share, or "". For durations, how 45:30 is meant. None if not recorded.
        stated_unit: In a row of units under the header, or "".
        abbreviated: Whether K and M are thousands and millions.
        codes: Numbers that mean empty, such as -999.
        orders: Of day, month and year, those that the dates may be in.
        middle_year: A year of two digits is the one nearest to this.
    """

    kind: Kind
    decimal: str | None = None
    unit: str | None = None
    stated_unit: str = ""
    abbreviated: bool = False
    codes: tuple[float, ...] = ()
    orders: tuple[str, ...] = DATE_ORDERS
    middle_year: int | None = None


class Timing(NamedTuple):
    """What `hetgp-jax update` needs as well, of a model that was fitted with --time.

    Attributes:
        target, time: The names of those columns.
        spellings: Of both, by name.
        latest: The time of the last row that was learned. A date is in seconds since 1970.
    """

    target: str
    time: str
    spellings: Mapping[str, Spelling]
    latest: float


class TableModel(NamedTuple):
    """All that `hetgp-jax predict` needs.

    Attributes:
        gp: Fitted on the encoded columns.
        encoding: Of those columns.
        prediction: The name of the black box's column.
        spellings: Of that column and the encoded ones, by name.
        missing, level, text_encoding: The options --missing, --level and --encoding.
        timing: None unless it was fitted with --time.
    """

    gp: fitted.FittedGP
    encoding: Encoding
    prediction: str
    spellings: Mapping[str, Spelling]
    missing: tuple[str, ...]
    level: float
    text_encoding: str | None
    timing: Timing | None = None

    def results(
        self,
        frame: pd.DataFrame,
        prediction: np.ndarray,
        level: float,
        quantiles: Sequence[float] = (),
    ) -> np.ndarray:
        """For each row, those of `RESULTS` and then the `quantiles`."""
        results = np.empty((len(frame), len(RESULTS) + len(quantiles)))
        for start in range(0, len(frame), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            u = self.gp.predict(self.encoding.inputs(frame.iloc[rows]), prediction[rows])
            columns = u.prediction, *u.interval(level), u.aleatoric, u.epistemic
            results[rows] = np.column_stack([*columns, *map(u.quantile, quantiles)])
        return results

    @property
    def given_support(self) -> Support | None:
        """Of a series, the support that --support named. One that was found yields to new rows."""
        tracker = self.gp._tracker
        return self.gp._supports[0] if tracker is not None and tracker.firm[0] else None

    def updated(self, frame: pd.DataFrame, y: np.ndarray, prediction: np.ndarray) -> Self:
        """With the next rows, oldest first."""
        gp = self.gp
        for start in range(0, len(frame), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            gp = gp.update(self.encoding.inputs(frame.iloc[rows]), y[rows], prediction[rows])
        return self._replace(gp=gp)

    def save(self, path: Path) -> None:
        arrays, gp = fitted.contents(self.gp)
        columns = [
            {"name": c.name, "kind": c.kind, "levels": c.levels, "fill": c.fill, "other": c.other}
            | {"cycles": c.cycles}
            for c in self.encoding.columns
        ]
        settings = {
            "gp": gp,
            "gp_version": fits.FORMAT.version,
            "columns": columns,
            "prediction": self.prediction,
            "spellings": {name: _stored(spelling) for name, spelling in self.spellings.items()},
            "missing": self.missing,
            "level": self.level,
            "encoding": self.text_encoding,
            "timing": self.timing and _stored_timing(self.timing),
        }
        FORMAT.save(path, Contents(arrays, settings))


def load(path: Path) -> TableModel:
    arrays, settings = FORMAT.load(path)
    if settings["gp_version"] > fits.FORMAT.version:
        raise ValueError(f"{path} was saved by a newer release. Upgrade cupid-jax to open it.")
    gp = fits.FORMAT.upgraded(Contents(arrays, settings["gp"]), settings["gp_version"])
    columns = tuple(
        Column(c["name"], c["kind"], tuple(c["levels"]), c["fill"], c["other"], tuple(c["cycles"]))
        for c in settings["columns"]
    )
    return TableModel(
        gp=fitted.restore(gp),
        encoding=Encoding(columns, {}),
        prediction=settings["prediction"],
        spellings={name: _spelling(stored) for name, stored in settings["spellings"].items()},
        missing=tuple(settings["missing"]),
        level=settings["level"],
        text_encoding=settings["encoding"],
        timing=settings["timing"] and _timing(settings["timing"]),
    )


def _stored_timing(timing: Timing) -> dict[str, Any]:
    spellings = {name: _stored(spelling) for name, spelling in timing.spellings.items()}
    names = {"target": timing.target, "time": timing.time}
    return names | {"spellings": spellings, "latest": timing.latest}


def _timing(stored: Mapping[str, Any]) -> Timing:
    spellings = {name: _spelling(each) for name, each in stored["spellings"].items()}
    return Timing(stored["target"], stored["time"], spellings, stored["latest"])


def _stored(spelling: Spelling) -> dict[str, Any]:
    return {
        "kind": spelling.kind,
        "decimal": spelling.decimal,
        "unit": spelling.unit,
        "stated_unit": spelling.stated_unit,
        "abbreviated": spelling.abbreviated,
        "codes": spelling.codes,
        "orders": spelling.orders,
        "middle_year": spelling.middle_year,
    }


def _spelling(stored: Mapping[str, Any]) -> Spelling:
    return Spelling(
        kind=stored["kind"],
        decimal=stored["decimal"],
        unit=stored["unit"],
        stated_unit=stored["stated_unit"],
        abbreviated=stored["abbreviated"],
        codes=tuple(stored["codes"]),
        orders=tuple(stored["orders"]),
        middle_year=stored["middle_year"],
    )


def _to_version_2(contents: Contents) -> Contents:
    """Version 1 kept no spellings, and read no date with a year of two digits first."""
    arrays, settings = contents
    unknown: dict[str, Any] = {"decimal": None, "unit": None, "stated_unit": "", "codes": []}
    unknown |= {"abbreviated": False, "orders": ["day-first", "month-first"], "middle_year": None}
    spellings = {settings["prediction"]: unknown | {"kind": "number"}}
    for column in settings["columns"]:
        spellings[column["name"]] = unknown | {"kind": column["kind"]}
        if column["kind"] == "date":
            spellings[column["name"]]["middle_year"] = 1970 + int(column["fill"] // 365.2425)
    added = {"gp_version": 1, "spellings": spellings, "level": 0.95, "encoding": None}
    added |= {"columns": [c | {"cycles": []} for c in settings["columns"]], "timing": None}
    return Contents(arrays, settings | added)


FORMAT = Format("hetgp-table", upgrades=(_to_version_2,))
