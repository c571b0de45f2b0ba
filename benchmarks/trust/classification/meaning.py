"""Whether the two scores mean what they say, when the network stays the same and the data changes.

Max softmax cannot respond to either change, since it never sees the plug-in's rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

import cupid_jax as cupid
from benchmarks.common.classification.networks import networks
from benchmarks.common.classification.problems import PROBLEMS, Problem
from benchmarks.runner import Run
from benchmarks.trust.classification import measuring
from uq_jax import metrics

_REGION, _KEPT = 0.2, 0.02


def measure(run: Run) -> dict[str, Any]:
    """For each problem and seed, the responses; and for the first seed, the paper's two scores."""
    return measuring.for_each(run, _one)


def _one(run: Run, name: str, seed: int) -> dict[str, Any]:
    problem = PROBLEMS[name](run.data)
    (network,), (x, y) = networks(name, problem, run.cache, [seed]), problem.test
    parts = cupid.split(network, x[:2])
    fit = partial(cupid.fit, parts, task="classification", key=seed, progress=False, bank_size=0)
    u = fit(*problem.train).predict(x)
    found: dict[str, Any] = {"meaning": _responses(fit, problem, u.epistemic, seed), "scores": {}}
    if seed == run.seeds[0]:
        every = np.concatenate([x, problem.withheld, problem.foreign])
        paper, wrong = (
            fit(*problem.train, preset="paper").predict(every),
            u.prediction.argmax(1) != y,
        )
        for score in ("aleatoric", "epistemic"):
            figures = measuring.figures(problem, wrong, getattr(paper, score))
            found["scores"][f"paper's {score}"] = figures
    return found


def _responses(
    fit: Callable[..., cupid.Fitted], problem: Problem, epistemic: np.ndarray, seed: int
) -> dict[str, float]:
    """How the scores respond in a region whose labels were spoiled, or whose rows were thinned.

    The region is the fifth of the rows nearest one random row. `epistemic` is that of the test
    rows when nothing is thinned.
    """
    rng, (x, y), x_test = np.random.default_rng(seed), problem.train, problem.test[0]
    centre = x[rng.integers(len(x))]
    near, near_test = (
        np.linalg.norm((a - centre).reshape(len(a), -1), axis=1) for a in (x, x_test)
    )
    radius = np.quantile(near, _REGION)
    inside, region = near <= radius, near_test <= radius

    spoiled = np.where(inside, rng.integers(problem.classes, size=len(y)), y)
    noisy = fit(x, spoiled)
    kept = ~inside | (rng.random(len(y)) < _KEPT)
    rise = _ratio(fit(x[kept], y[kept]).predict(x_test).epistemic, epistemic)

    def untrained(x: np.ndarray, y: np.ndarray) -> cupid.Scores:
        state = cupid.init(jax.random.key(seed), noisy.parts, x[:4096], y[:4096], task=noisy.task)
        return jax.device_get(jax.jit(cupid.apply)(state.params, noisy.parts, x_test))

    before = untrained(x, spoiled)
    untrained_rise = _ratio(untrained(x[kept], y[kept]).epistemic, before.epistemic)
    return {
        "spoiled, AUROC": metrics.auroc(region, noisy.predict(x_test).aleatoric),
        "spoiled, untrained": metrics.auroc(region, before.aleatoric),
        "thinned, rise": np.median(rise[region]) / np.median(rise[~region]),
        "rise, untrained": np.median(untrained_rise[region]) / np.median(untrained_rise[~region]),
        "thinned, AUROC of the rise": metrics.auroc(region, rise),
        "AUROC, untrained": metrics.auroc(region, untrained_rise),
    }


def _ratio(after: ArrayLike, before: ArrayLike) -> np.ndarray:
    return (np.asarray(after, np.float64) + 1e-30) / (np.asarray(before, np.float64) + 1e-30)
