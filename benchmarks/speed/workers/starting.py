"""From a process that has imported neither JAX nor NumPy to HetGP's first interval."""

import importlib
from collections.abc import Callable
from typing import Any

from benchmarks.common.timing.measuring import timed

PACKAGES = ("cupid-jax", "jax")


def fitted(table: str, folder: str) -> dict[str, float]:
    """By a fit, which it then saves to `folder`."""

    def fit(hetgp: Any, rows: Any) -> Any:
        return hetgp.fit(rows["x"], rows["y"], rows["prediction"], progress=False)

    figures, gp = _first_answer(table, fit)
    gp.save(folder)
    return figures


def loaded(table: str, folder: str) -> dict[str, float]:
    """By what `fitted` saved."""
    return _first_answer(table, lambda hetgp, _: hetgp.load(folder))[0]


def _first_answer(table: str, get: Callable[[Any, Any], Any]) -> tuple[dict[str, float], Any]:
    importing, hetgp = timed(importlib.import_module, "hetgp_jax")
    rows = dict(importlib.import_module("numpy").load(table))
    getting, gp = timed(get, hetgp, rows)
    answering, _ = timed(lambda: gp.predict(rows["x"][:1], rows["prediction"][:1]).interval())
    return {"import s": importing, "fit s": getting, "answer s": answering}, gp
