"""CUPID on shifted inputs, given only clean rows."""

from typing import Any

from benchmarks.runner import Experiment
from benchmarks.shift.classification import measuring as classification
from benchmarks.shift.classification import pictures
from benchmarks.shift.classification import tables as classification_tables
from benchmarks.shift.regression import measuring as regression
from benchmarks.shift.regression import tables as regression_tables
from uq_jax.table import Table

_TABLES = {"classification": classification_tables.tables, "regression": regression_tables.tables}


def _tables(figures: dict[str, Any]) -> list[Table]:
    return [table for part in _TABLES if part in figures for table in _TABLES[part](figures[part])]


def _pictures(figures: dict[str, Any]) -> dict[str, Any]:
    if "classification" not in figures:
        return {}
    return {"error_rates": pictures.error_rates(figures["classification"])}


EXPERIMENT = Experiment(
    summary="CUPID on shifted inputs, when it was given only clean rows.",
    parts={"classification": classification.measure, "regression": regression.measure},
    tables=_tables,
    pictures=_pictures,
    method=f"\n\n{classification.METHOD}\n\n{regression.METHOD}",
)
