"""From a process that has imported neither JAX nor NumPy to a first answer."""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.common.timing.measuring import timed

PACKAGES = ("cupid-jax", "jax")


def hetgp(table: str, folder: str, saved: bool) -> dict[str, float]:
    """To an interval: by what is `saved` in `folder`, or by a fit that it then saves there."""
    importing, library = timed(importlib.import_module, "hetgp_jax")
    rows = dict(importlib.import_module("numpy").load(table))
    x, y, prediction = rows["x"], rows["y"], rows["prediction"]
    fit = functools.partial(library.fit, x, y, prediction, progress=False)
    getting, gp = timed(functools.partial(library.load, folder) if saved else fit)
    answering, _ = timed(lambda: gp.predict(x[:1], prediction[:1]).interval())
    gp.save(folder)
    return {"import s": importing, "fit s": getting, "answer s": answering}


def cupid(table: str, folder: str, way: str) -> dict[str, float]:
    """To the perceptron's `risk`: by a "fit" that it saves in `folder`, a "save" or an "export"."""
    importing, library = timed(importlib.import_module, "cupid_jax")
    perceptron = importlib.import_module("benchmarks.speed.workers.perceptron")
    weights, rows = perceptron.read(table)

    def split() -> Any:
        on_device = importlib.import_module("jax").device_put(weights)
        return library.split(functools.partial(perceptron.forward, on_device), rows["x"][:2])

    def fit() -> Any:
        fitted = library.fit(split(), rows["x"], rows["y"], task="classification", progress=False)
        return fitted.calibrate(rows["held_x"], rows["held_y"])

    ways: dict[str, Callable[[], Any]] = {
        "fit": fit,
        "save": lambda: library.load(Path(folder) / "fit", split()),
        "export": lambda: library.load_exported(Path(folder) / "export"),
    }
    getting, fitted = timed(ways[way])
    answering, _ = timed(lambda: fitted.predict(rows["new_x"][:1]).risk)
    if way == "fit":
        fitted.save(Path(folder) / "fit")
    return {"import s": importing, "fit s": getting, "answer s": answering}


def demo(package: str, folder: str) -> dict[str, float]:
    """A package's whole demo."""
    importing, cli = timed(importlib.import_module, f"{package}.cli")
    return {"s": importing + timed(cli.main, ["demo", "--out", folder])[0]}
