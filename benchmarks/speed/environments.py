"""Each peer's own environment, and repeated calls to a worker in it."""

import math
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import jax

from benchmarks.common.timing import environments
from benchmarks.common.timing.processes import call
from benchmarks.runner import Run

_REPEATS, _REPEAT_SECONDS = 3, 10


def requirements(gpu: bool) -> dict[str, list[str]]:
    """What pip installs for each peer. GPJax gets the same JAX as we have."""
    return {
        "gpflow": [
            "gpflow==2.11.*",
            f"tensorflow{'[and-cuda]' * gpu}==2.18.*",
            "tf-keras==2.18.*",
        ],
        "gpjax": ["gpjax>=1.0,<1.4", f"jax{'[cuda13]' * gpu}=={jax.__version__}"],
        "ngboost": ["ngboost==0.6.*"],
        "catboost": ["catboost==1.2.*"],
        "faiss": ["faiss-cpu==1.16.*"],
        "torch": ["torch==2.13.0", "numpy"],
    }


def environment(cache: Path, peer: str) -> Path:
    """The Python of a peer's environment under `cache`, which is made if it is not there."""
    return environments.environment(cache, peer, requirements(jax.default_backend() == "gpu")[peer])


def repeated(run: Run, key: str, worker: str, peer: str = "", **arguments: Any) -> dict[str, Any]:
    """A step of `run`: `call` in a peer's environment or ours, with medians over its repeats.

    A full run makes three calls. A stored run makes up to three, while ten seconds are not spent.
    """
    python = environment(run.cache, peer) if peer else sys.executable
    target = f"speed.workers.{worker}"

    def measure() -> dict[str, Any]:
        end = time.monotonic() + (math.inf if run.full else 0 if run.quick else _REPEAT_SECONDS)
        found = [call(target, python, **arguments)]
        while len(found) < _REPEATS and time.monotonic() < end:
            found.append(call(target, python, **arguments))
        return middle(found) | {"processes": len(found)}

    return run.step(key, measure)


def middle(found: list[dict[str, Any]]) -> dict[str, Any]:
    """The median of each measured number, and the first repeat's value of all else."""
    medians = {
        key: statistics.median(figures[key] for figures in found)
        for key, value in found[0].items()
        if isinstance(value, float)
    }
    return found[0] | medians
