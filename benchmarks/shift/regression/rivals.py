"""Normalised conformal intervals: each rival is a scale, which calibration rows then size.

Every rival sees the training and calibration rows, with the network's prediction as one more
column. A scale gets a multiple of its own median added. Those multiples, and whether a scale learns
from training or calibration errors, were chosen on the development tables, like CUPID's settings.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from uq_jax import conformal

LEVEL = 0.9
Scale = Callable[[np.ndarray], np.ndarray]
_NEVER_ZERO = 1e-9


class Errors(NamedTuple):
    """Columns (N, C + 1), and the (N,) absolute errors of the network."""

    columns: np.ndarray
    errors: np.ndarray


class Task(NamedTuple):
    """All that a rival may see, and the columns of the rows that it is asked about."""

    train: Errors
    calibration: Errors
    asked: np.ndarray
    seed: int

    def halves(self) -> tuple[Errors, Errors]:
        """The calibration rows that teach a scale, and those that size it."""
        order = np.random.default_rng(self.seed).permutation(len(self.calibration.errors))
        columns, errors = self.calibration
        first, second = np.array_split(order, 2)
        return Errors(columns[first], errors[first]), Errors(columns[second], errors[second])


def constant(task: Task) -> np.ndarray:
    return _reach(task, task.calibration, lambda columns: np.ones(len(columns)))


def neighbours_errors(task: Task) -> np.ndarray:
    teach, size = task.halves()
    model = KNeighborsRegressor(min(25, len(teach.errors) // 3)).fit(*teach)
    return _reach(task, size, _raised(model.predict, 0.25, teach))


def neighbours_distance(task: Task) -> np.ndarray:
    return _reach(task, task.calibration, _raised(_distance(task), 1, task.calibration))


def forest(task: Task) -> np.ndarray:
    teach, size = task.halves()
    return _reach(task, size, _raised(_forest(teach, task.seed), 0.25, teach))


def forest_of_training_errors(task: Task) -> np.ndarray:
    return _reach(task, task.calibration, _raised(_forest(task.train, task.seed), 3, task.train))


def boosted_trees(task: Task) -> np.ndarray:
    teach, size = task.halves()
    model = HistGradientBoostingRegressor(
        loss="gamma",
        learning_rate=0.05,
        max_iter=50,
        max_leaf_nodes=8,
        min_samples_leaf=int(np.clip(len(teach.errors) // 10, 5, 20)),
        max_features=0.5,
        max_bins=63,
        random_state=task.seed,
    ).fit(teach.columns, teach.errors + _NEVER_ZERO)
    return _reach(task, size, _raised(model.predict, 0.25, teach))


def forest_times_distance(task: Task) -> np.ndarray:
    """The two best scales together: one follows the noise, and the other widens off the data."""
    teach, size = task.halves()
    noise, far = _raised(_forest(teach, task.seed), 0.25, teach), _raised(_distance(task), 2, teach)
    return _reach(task, size, lambda columns: noise(columns) * far(columns))


def _forest(rows: Errors, seed: int) -> Scale:
    columns = 1 / 3 if rows.columns.shape[1] < 40 else "sqrt"
    model = RandomForestRegressor(60, min_samples_leaf=5, max_features=columns, random_state=seed)
    return model.fit(*rows).predict


def _distance(task: Task) -> Scale:
    """The mean to the ten nearest training rows."""
    search = NearestNeighbors(n_neighbors=10).fit(task.train.columns)
    return lambda columns: search.kneighbors(columns)[0].mean(axis=1)


def _raised(scale: Scale, multiple: float, usual: Errors) -> Scale:
    offset = multiple * np.median(scale(usual.columns)) + _NEVER_ZERO
    return lambda columns: scale(columns) + offset


def _reach(task: Task, rows: Errors, scale: Scale) -> np.ndarray:
    """Half the width of each asked row's interval."""
    return conformal.quantile(rows.errors / scale(rows.columns), LEVEL) * scale(task.asked)


CONSTANT, COMBINED = "constant", "forest times distance"
RIVALS: dict[str, Callable[[Task], np.ndarray]] = {
    CONSTANT: constant,
    "neighbours' errors": neighbours_errors,
    "neighbours' distance": neighbours_distance,
    "forest": forest,
    "forest of training errors": forest_of_training_errors,
    "boosted trees": boosted_trees,
    COMBINED: forest_times_distance,
}
