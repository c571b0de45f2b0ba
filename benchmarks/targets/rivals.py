"""What a practitioner would try for the quantiles of such a target, on the same rows as HetGP."""

from collections.abc import Callable

import numpy as np

from benchmarks.baselines import boosters, families
from benchmarks.baselines.boosters import Task
from benchmarks.targets.problems import Kind

LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
_LEAF_SIZES = 5, 15, 40


def pinball(y: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """(Q,) the mean loss of (Q, N) `quantiles` at `LEVELS`."""
    miss = y - quantiles
    return np.mean(miss * (LEVELS[:, None] - (miss < 0)), axis=1)


def constant_quantiles(task: Task, kind: Kind, seed: int) -> np.ndarray:
    return task.test_columns[:, -1] + np.quantile(task.y - task.columns[:, -1], LEVELS)[:, None]


def quantile_forest(task: Task, kind: Kind, seed: int) -> np.ndarray:
    """Meinshausen (2006), with the size of leaf that does best out of bag."""
    from quantile_forest import RandomForestQuantileRegressor

    settings = {"max_features": 1 / 3, "max_samples_leaf": None, "random_state": seed}
    forests = [
        RandomForestQuantileRegressor(100, min_samples_leaf=size, **settings).fit(*task[:2])
        for size in _LEAF_SIZES
    ]
    asked = {"quantiles": LEVELS.tolist(), "weighted_leaves": True}
    out_of_bag = [forest.predict(task.columns, oob_score=True, **asked).T for forest in forests]
    best = np.argmin([pinball(task.y, quantiles).mean() for quantiles in out_of_bag])
    return forests[best].predict(task.test_columns, **asked).T


def conformalised(task: Task, kind: Kind, seed: int) -> np.ndarray:
    return np.array([boosters.quantile(task, level, seed, last_as_start=True) for level in LEVELS])


def distributional(task: Task, kind: Kind, seed: int) -> np.ndarray:
    """A booster that is told the right family, and starts from a line in the prediction."""
    size, unit = task.y.mean(), 1 if kind == "count" else task.y.std()
    scaled = task._replace(y=task.y / unit)
    choices: dict[Kind, tuple[families.Family, list[float]]] = {
        "count": (families.NegativeBinomial(), [np.log(size), 0]),
        "amount": (families.ZeroOrGamma(), [0, 0, 0]),
        "score": (families.CensoredNormal(scaled.y.min(), scaled.y.max()), [size / unit, 0]),
    }

    def hint(columns: np.ndarray) -> np.ndarray:
        ratio = columns[:, -1] / size
        return ratio - 1 if kind == "score" else np.log(np.maximum(ratio, 0) + 0.1)

    family, first = choices[kind]
    parameters = boosters.distribution(scaled, family, first, seed, hint)
    return unit * np.array([family.quantile(parameters, level) for level in LEVELS])


RIVALS: dict[str, Callable[[Task, Kind, int], np.ndarray]] = {
    "constant quantiles": constant_quantiles,
    "quantile forest": quantile_forest,
    "CQR": conformalised,
    "distributional booster": distributional,
}


def tidied(quantiles: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Sorted, clipped to the range of the targets `seen`, and whole if those are."""
    quantiles = np.sort(quantiles, axis=0).clip(seen.min(), seen.max())
    return quantiles if np.any(seen % 1) else np.round(quantiles)
