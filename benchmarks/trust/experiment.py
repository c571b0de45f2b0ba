"""Both methods with one set of defaults, beside what a practitioner would try first."""

from typing import Any

from benchmarks.runner import Experiment
from benchmarks.trust.classification import meaning
from benchmarks.trust.classification import measuring as classification
from benchmarks.trust.classification import tables as classification_tables
from benchmarks.trust.regression import measuring as regression
from benchmarks.trust.regression import tables as regression_tables
from uq_jax.table import Table

_TABLES = {
    "classification": classification_tables.tables,
    "meaning": classification_tables.of_meaning,
    "regression": regression_tables.tables,
}


def _tables(figures: dict[str, Any]) -> list[Table]:
    return [table for part in _TABLES if part in figures for table in _TABLES[part](figures[part])]


EXPERIMENT = Experiment(
    summary="Both methods, with their defaults, beside the strongest simple rivals.",
    parts={
        "classification": classification.measure,
        "meaning": meaning.measure,
        "regression": regression.measure,
    },
    tables=_tables,
    method=f"\n\n{classification.METHOD}\n\n{regression.METHOD}",
)
