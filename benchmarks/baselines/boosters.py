"""Boosted trees for means, quantiles and whole distributions, on LightGBM (Ke et al. 2017).

Each picks its depth and its number of trees by cross-validation, and is then fitted on all rows.
`quantile` is conformalised quantile regression (Romano et al. 2019) with out-of-fold scores, and
`distribution` follows LightGBMLSS (März 2019).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from sklearn.model_selection import KFold

from benchmarks.baselines.families import Family

_DEPTHS, _FOLDS = (2, 5), 3
_RATE, _MAX_TREES, _PATIENCE = 0.08, 400, 15
_DIFFERENCE = 1e-4  # The step of numerical derivatives.


class Task(NamedTuple):
    """(N, C) columns and (N,) targets to fit on, and the (T, C) columns of the test rows."""

    columns: np.ndarray
    y: np.ndarray
    test_columns: np.ndarray


class _Search(NamedTuple):
    """The out-of-fold loss and outputs of one setting, and the way to its test outputs."""

    loss: float
    out_of_fold: np.ndarray
    refit: Callable[[], np.ndarray]


def _search(task: Task, settings: dict[str, Any], seed: int, loss: Any = None) -> _Search:
    import lightgbm

    settings = settings | {
        "learning_rate": _RATE,
        "min_data_in_leaf": int(np.clip(len(task.y) // 15, 5, 20)),
        "max_bin": 63,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "num_threads": 1,
        "verbosity": -1,
        "seed": seed,
    }
    folds = list(KFold(_FOLDS, shuffle=True, random_state=seed).split(task.y))
    found: Any = lightgbm.cv(
        settings,
        lightgbm.Dataset(task.columns, task.y),
        _MAX_TREES,
        folds,
        feval=loss,
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        return_cvbooster=True,
    )
    losses = next(values for name, values in found.items() if name.endswith("-mean"))
    outputs = [
        model.predict(task.columns[rows], num_iteration=len(losses))
        for model, (_, rows) in zip(found["cvbooster"].boosters, folds, strict=True)
    ]
    order = np.argsort(np.concatenate([rows for _, rows in folds]))

    def refit() -> np.ndarray:
        model = lightgbm.train(settings, lightgbm.Dataset(task.columns, task.y), len(losses))
        return np.asarray(model.predict(task.test_columns))

    return _Search(losses[-1], np.concatenate(outputs)[order], refit)


def _best(task: Task, settings: dict[str, Any], seed: int, loss: Any = None) -> _Search:
    each = (_search(task, settings | {"max_depth": depth}, seed, loss) for depth in _DEPTHS)
    return min(each, key=lambda search: search.loss)


def with_mean(task: Task, seed: int) -> Task:
    """`task` with the boosted mean as a last column: out of fold, in the rows to fit on."""
    search = _best(task, {"objective": "l2"}, seed)
    columns = np.column_stack([task.columns, search.out_of_fold])
    return Task(columns, task.y, np.column_stack([task.test_columns, search.refit()]))


def quantile(task: Task, level: float, seed: int, last_as_start: bool = False) -> np.ndarray:
    """(T,) one quantile, moved so that it holds out of fold.

    With `last_as_start`, the search also tries the targets less the last column.
    """
    tried = []
    for share in (0, 1) if last_as_start else (0,):
        rest = task._replace(y=task.y - share * task.columns[:, -1])
        search = _best(rest, {"objective": "quantile", "alpha": level}, seed)
        tried.append((search.loss, share, rest.y - search.out_of_fold, search.refit))
    _, share, misses, refit = min(tried, key=lambda each: each[:2])
    shift = np.quantile(misses, level, method="weibull")  # At rank (n + 1) level.
    return share * task.test_columns[:, -1] + refit() + shift


def distribution(
    task: Task, family: Family, first: list[float], seed: int, hint: Any = None
) -> np.ndarray:
    """(T, K) parameters of the `family`.

    The trees start from the constants that fit best, sought from `first`. `hint` may be a function
    from columns to one more number for each row, in which that start is then linear.
    """

    def terms(columns: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(columns)), *([hint(columns)] if hint else [])])

    fitted_terms = terms(task.columns)
    guess = np.outer(np.eye(fitted_terms.shape[1])[0], first)
    weights = optimize.minimize(
        lambda flat: -family.log_prob(fitted_terms @ flat.reshape(guess.shape), task.y).mean(),
        guess.ravel(),
    ).x.reshape(guess.shape)
    start = fitted_terms @ weights

    def at(outputs: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
        rows = data.get_label().astype(int)  # LightGBM would round targets, so it holds numbers.
        return start[rows] + outputs, task.y[rows]

    def objective(outputs: np.ndarray, data: Any) -> tuple[np.ndarray, np.ndarray]:
        parameters, y = at(outputs, data)
        here, steps = family.log_prob(parameters, y), _DIFFERENCE * np.eye(len(first))
        gradient = [(here - family.log_prob(parameters + step, y)) / _DIFFERENCE for step in steps]
        information = np.broadcast_arrays(*family.information(parameters, y))
        return np.transpose(gradient), np.transpose(information)

    def loss(outputs: np.ndarray, data: Any) -> tuple[str, float, bool]:
        return "NLPD", -family.log_prob(*at(outputs, data)).mean(), False

    settings = {"objective": objective, "num_class": len(first), "metric": "None", "lambda_l2": 1}
    numbered = task._replace(y=np.arange(len(task.y)))
    return terms(task.test_columns) @ weights + _best(numbered, settings, seed, loss).refit()
