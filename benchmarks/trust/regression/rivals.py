"""What a practitioner would try first on a black box's held-out residuals.

Every rival sees the same rows, with the black box's prediction as one more column, and forecasts
the residual of each test row.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist

from benchmarks.baselines import boosters, families

LEVEL = 0.95


class Residuals(NamedTuple):
    """Held-out columns (N, C + 1) and residuals (N,), and the test rows' columns (T, C + 1)."""

    columns: np.ndarray
    residual: np.ndarray
    test_columns: np.ndarray


class Forecast(NamedTuple):
    """Mean and central interval of each test residual, and its distribution if it has one.

    That is Student's t with this `scale` and these degrees of `freedom`: by default a Gaussian.
    """

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    scale: np.ndarray | None = None
    freedom: np.ndarray | float = np.inf


def gaussian(mean: np.ndarray, variance: np.ndarray) -> Forecast:
    deviation = np.sqrt(variance)
    low, high = stats.norm.interval(LEVEL, mean, deviation)
    return Forecast(mean, low, high, deviation)


def constant_variance(task: Residuals, seed: int) -> Forecast:
    zeros = np.zeros(len(task.test_columns))
    return gaussian(zeros, zeros + np.mean(task.residual**2))


def split_conformal(task: Residuals, seed: int) -> Forecast:
    from crepes import ConformalRegressor

    zeros = np.zeros(len(task.test_columns))
    bounds = ConformalRegressor().fit(task.residual).predict_int(zeros, confidence=LEVEL)
    return Forecast(zeros, *bounds.T)


def normalised_conformal(task: Residuals, seed: int) -> Forecast:
    """Half of the rows estimate difficulty from their neighbours' errors, and half calibrate."""
    from crepes import ConformalRegressor
    from crepes.extras import DifficultyEstimator

    first, second = np.array_split(np.random.default_rng(seed).permutation(len(task.residual)), 2)
    difficulty = DifficultyEstimator().fit(
        task.columns[first], residuals=task.residual[first], k=min(25, len(first) // 3)
    )
    regressor = ConformalRegressor().fit(
        task.residual[second], sigmas=difficulty.apply(task.columns[second])
    )
    zeros = np.zeros(len(task.test_columns))
    sigmas = difficulty.apply(task.test_columns)
    return Forecast(zeros, *regressor.predict_int(zeros, sigmas=sigmas, confidence=LEVEL).T)


def rio(task: Residuals, seed: int) -> Forecast:
    """RIO (Qiu et al. 2020): one RBF kernel on the inputs plus one on the prediction.

    The posterior is exact, where RIO's is sparse. The five hyperparameters maximise the marginal
    likelihood of up to 600 rows.
    """
    unit = task.residual.std()
    residual = task.residual / unit

    def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        inputs = cdist(a[:, :-1], b[:, :-1], "sqeuclidean") / (a.shape[1] - 1)
        return np.stack([inputs, cdist(a[:, -1:], b[:, -1:], "sqeuclidean")])

    def terms(logs: np.ndarray, squared: np.ndarray) -> np.ndarray:
        return np.exp(logs[:2, None, None] - 0.5 * squared * np.exp(-logs[2:4, None, None]))

    rows = np.random.default_rng(seed).permutation(len(residual))[:600]
    squared, eye = distances(task.columns[rows], task.columns[rows]), np.eye(len(rows))

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        kernels = terms(logs, squared)
        factor = linalg.cho_factor(kernels.sum(0) + np.exp(logs[4]) * eye)
        inverse = linalg.cho_solve(factor, eye)
        weights = inverse @ residual[rows]
        slope = 0.5 * (inverse - np.outer(weights, weights))
        by_length = 0.5 * (slope * kernels * squared).sum((1, 2)) * np.exp(-logs[2:4])
        gradient = np.r_[(slope * kernels).sum((1, 2)), by_length, np.exp(logs[4]) * slope.trace()]
        return 0.5 * residual[rows] @ weights + np.log(np.diag(factor[0])).sum(), gradient

    start = np.log([0.3, 0.3, 1.0, 1.0, 0.5])
    logs = optimize.minimize(objective, start, jac=True, bounds=[(-9, 7)] * 5, tol=1e-5).x
    gram = terms(logs, distances(task.columns, task.columns)).sum(0)
    root = linalg.cholesky(gram + np.exp(logs[4]) * np.eye(len(gram)), lower=True)
    cross = terms(logs, distances(task.columns, task.test_columns)).sum(0)
    projected = linalg.solve_triangular(root, cross, lower=True)
    mean = projected.T @ linalg.solve_triangular(root, residual, lower=True)
    variance = np.exp(logs[[0, 1, 4]]).sum() - (projected**2).sum(0)
    return gaussian(unit * mean, unit**2 * variance)


def _searched(
    task: Residuals, seed: int, settings: list[dict[str, Any]], trial: Any, refit: Any
) -> Forecast:
    """A Gaussian booster on all rows, with the setting and the trees that did best on a fifth.

    Args:
        trial: From a setting, and rows to fit and to stop on, to the loss and the number of trees.
        refit: From a setting, that number and all rows to the test rows' mean and variance.
    """
    unit = float(task.residual.std())
    order = np.random.default_rng(seed).permutation(len(task.residual))
    stop, fit = (
        (task.columns[i], task.residual[i] / unit) for i in np.split(order, [len(order) // 5])
    )
    trials: list[Any] = [(*trial(setting, fit, stop), setting) for setting in settings]
    _, trees, best = min(trials, key=lambda each: each[0])
    mean, variance = refit(best, trees, (task.columns, task.residual / unit))
    return gaussian(unit * mean, unit**2 * variance)


def catboost(task: Residuals, seed: int) -> Forecast:
    from catboost import CatBoostRegressor

    def model(setting: dict[str, Any], trees: int) -> Any:
        return CatBoostRegressor(
            loss_function="RMSEWithUncertainty",
            iterations=trees,
            border_count=64,
            random_seed=seed,
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
            **setting,
        )

    def trial(setting: dict[str, Any], fit: Any, stop: Any) -> tuple[float, int]:
        fitted = model(setting, 2000).fit(*fit, eval_set=stop, early_stopping_rounds=50)
        return fitted.best_score_["validation"]["RMSEWithUncertainty"], fitted.tree_count_

    def refit(setting: dict[str, Any], trees: int, rows: Any) -> np.ndarray:
        fitted = model(setting, trees).fit(*rows)
        return fitted.predict(task.test_columns, prediction_type="RMSEWithUncertainty").T

    settings = [{"depth": 6, "learning_rate": 0.04}, {"depth": 3, "learning_rate": 0.06}]
    return _searched(task, seed, settings, trial, refit)


def ngboost(task: Residuals, seed: int) -> Forecast:
    from ngboost import NGBRegressor
    from sklearn.tree import DecisionTreeRegressor

    def model(setting: dict[str, Any], trees: int) -> Any:
        tree = DecisionTreeRegressor(random_state=seed, **setting["tree"])
        rate = setting["rate"]
        return NGBRegressor(
            Base=tree, n_estimators=trees, learning_rate=rate, random_state=seed, verbose=False
        )

    def trial(setting: dict[str, Any], fit: Any, stop: Any) -> tuple[float, int]:
        fitted = model(setting, 600).fit(*fit, *stop, early_stopping_rounds=25)
        trees = fitted.best_val_loss_itr + 1
        return -fitted.pred_dist(stop[0], max_iter=trees).logpdf(stop[1]).mean(), trees

    def refit(setting: dict[str, Any], trees: int, rows: Any) -> tuple[np.ndarray, np.ndarray]:
        normal = model(setting, trees).fit(*rows).pred_dist(task.test_columns).params
        return normal["loc"], normal["scale"] ** 2

    deeper = {"max_depth": 5, "min_samples_leaf": 15, "max_features": 1 / 3}
    settings = [{"tree": {"max_depth": 3}, "rate": 0.03}, {"tree": deeper, "rate": 0.06}]
    return _searched(task, seed, settings, trial, refit)


def student_booster(task: Residuals, seed: int) -> Forecast:
    """Boosted trees for the location, the scale and the degrees of freedom of Student's t."""
    unit, family = task.residual.std(), families.StudentT()
    scaled = boosters.Task(task.columns, task.residual / unit, task.test_columns)
    freedom, mean, scale = family.arguments(boosters.distribution(scaled, family, [0, 0, 1], seed))
    low, high = stats.t.interval(LEVEL, freedom, unit * mean, unit * scale)
    return Forecast(unit * mean, low, high, unit * scale, freedom)


def conformalised_quantiles(task: Residuals, seed: int) -> Forecast:
    """Boosted trees for the mean and for each end of the interval, which is then conformalised."""
    rows, tail = boosters.with_mean(boosters.Task(*task), seed), (1 - LEVEL) / 2
    ends = [boosters.quantile(rows, level, seed, last_as_start=True) for level in (tail, 1 - tail)]
    return Forecast(rows.test_columns[:, -1], *np.sort(ends, axis=0))


RIVALS: dict[str, Callable[[Residuals, int], Forecast]] = {
    "constant variance": constant_variance,
    "split conformal": split_conformal,
    "normalised conformal": normalised_conformal,
    "RIO": rio,
    "CatBoost": catboost,
    "NGBoost": ngboost,
    "Student-t booster": student_booster,
    "CQR": conformalised_quantiles,
}
