"""Each call of a fitted HetGP, once it is compiled. All give their answers on the host."""

from collections.abc import Callable
from typing import Any

import numpy as np

import hetgp_jax as hetgp
from benchmarks.common.timing.measuring import medians

PACKAGES = ("cupid-jax", "jax")
_DRAWS = 100
_MORE_REPEATS = 10  # For one row, whose calls are brief.


def calls(table: str, repeats: int) -> dict[str, Any]:
    """For four kinds of fit, the seconds of each call on the test rows and on one of them."""
    rows = dict(np.load(table))
    x, y, prediction = (rows[name] for name in ("x", "y", "prediction"))
    new = [rows[f"test_{name}"] for name in ("x", "y", "prediction")]
    half = len(y) // 2
    earlier, later = ([array[at] for array in (x, y, prediction)] for at in np.s_[:half, half:])
    counts = np.random.default_rng(0).poisson(np.exp(y))
    fits = {
        "plain": hetgp.fit(x, y, prediction, progress=False),
        "calibrated": hetgp.fit(*earlier, progress=False).calibrate(*later),
        "count": hetgp.fit(x, counts, np.exp(prediction), support="count", progress=False),
        "series": hetgp.fit(x, y, prediction, time=np.arange(len(y)), progress=False),
    }
    found = {}
    for kind, gp in fits.items():
        asked = [*new[:2], np.exp(new[2])] if kind == "count" else new
        found[kind] = {
            "bulk": _warm(_calls(kind, gp, *asked), repeats),
            "one row": _warm(_calls(kind, gp, *(a[:1] for a in asked)), _MORE_REPEATS * repeats),
        }
    return {"rows": len(new[0]), "fits": found}


def _calls(
    kind: str, gp: hetgp.FittedGP, x: np.ndarray, y: np.ndarray, prediction: np.ndarray
) -> dict[str, Callable[[], Any]]:
    u = gp.predict(x, prediction)
    each: dict[str, Callable[[], Any]] = {
        "predict": lambda: gp.predict(x, prediction),
        "predict and interval": lambda: gp.predict(x, prediction).interval(),
        "quantile": lambda: u.quantile(0.9),
        f"sample, {_DRAWS} draws": lambda: u.sample(0, _DRAWS),
    }
    if kind == "series":
        each["update"] = lambda: gp.update(x, y, prediction)
    if kind == "calibrated":
        monitor = gp.monitor()
        each["a monitor's update"] = lambda: monitor.update(x, prediction).alarm
    return each


def _warm(calls: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    for call in calls.values():
        call()
    return medians(calls, repeats)
