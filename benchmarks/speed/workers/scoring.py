"""CUPID's `risk` and `novelty` for the perceptron, beside its forward pass. All reach the host."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.common.timing.measuring import medians
from benchmarks.speed.workers import perceptron
from cupid_jax.novelty import spaces
from cupid_jax.rows import activations

PACKAGES = ("cupid-jax", "jax")
_BATCH = 1024
_CALLS_A_TURN = 50  # For one row. A service repeats one call, and so finds its caches warm.


def calls(table: str, folder: str, repeats: int) -> dict[str, Any]:
    """The seconds of each call, for the fit saved in `folder`. It also writes what faiss needs."""
    weights, rows = perceptron.read(table)
    model, x = functools.partial(perceptron.forward, jax.device_put(weights)), rows["new_x"]
    fitted = cupid.load(Path(folder) / "fit", cupid.split(model, x[:2]))
    fitted.export(Path(folder) / "export")
    served, monitor = cupid.load_exported(Path(folder) / "export"), fitted.monitor()
    _write_points(fitted, x, Path(folder) / "points.npz")
    forward, scores = jax.jit(model), jax.jit(lambda x: _scores(fitted.apply(x)))
    each: dict[str, Callable[[np.ndarray], Any]] = {
        "forward": lambda x: np.asarray(forward(x)),
        "forward, in batches": lambda x: [np.asarray(a) for a in _in_batches(forward, x)],
        "predict": lambda x: _scores(fitted.predict(x)),
        "served": lambda x: _scores(served.predict(x)),
        "apply under jit": lambda x: [[*map(np.asarray, a)] for a in _in_batches(scores, x)],
        "a monitor's update": lambda x: monitor.update(x).alarm,
    }
    return {
        "rows": len(x),
        "points": [space.points.shape for space in fitted._bank.spaces],
        "keys": [space.keys.shape for space in fitted._bank.spaces],
        "bulk": _warm(each, x, 1, repeats),
        "one row": _warm(each, x[:1], _CALLS_A_TURN, repeats),
    }


def _scores(u: cupid.Uncertainty) -> tuple[Any, Any]:
    return u.risk, u.novelty


def _in_batches(fn: Callable[[Any], Any], x: np.ndarray) -> list[Any]:
    return [fn(x[start : start + _BATCH]) for start in range(0, len(x), _BATCH)]


def _warm(
    each: dict[str, Callable[[np.ndarray], Any]], x: np.ndarray, count: int, repeats: int
) -> dict[str, float]:
    def turn(call: Callable[[np.ndarray], Any]) -> None:
        for _ in range(count):
            call(x)

    for call in each.values():
        call(x)
    found = medians({name: functools.partial(turn, call) for name, call in each.items()}, repeats)
    return {name: seconds / count for name, seconds in found.items()}


def _write_points(fitted: cupid.Fitted, x: np.ndarray, file: Path) -> None:
    """Each view's reference points, and the rows in the same coordinates."""
    views = activations.encode(fitted.params.layout, fitted._pooling, fitted.parts, x, None).views
    arrays = []
    for space, view in zip(jax.device_get(fitted._bank.spaces), views, strict=True):
        along = spaces.along_axes(space, np.asarray(view))
        arrays += [space.points.astype(np.float32), along[:, : space.points.shape[1]]]
    np.savez(file, *arrays)
