"""CatBoost with its default settings for a mean and a variance, and early stopping."""

import functools

import numpy as np
from catboost import CatBoostRegressor

from benchmarks.speed.workers import boosting

PACKAGES = ("catboost",)
_LOSS = "RMSEWithUncertainty"


def _fit(train: boosting.Rows, stop: boosting.Rows, seed: int) -> boosting.Forecaster:
    model = CatBoostRegressor(
        loss_function=_LOSS, random_seed=seed, verbose=False, allow_writing_files=False
    ).fit(*train, eval_set=stop, early_stopping_rounds=boosting.PATIENCE)

    def forecast(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = model.predict(columns, prediction_type=_LOSS).T
        return mean, np.sqrt(variance)

    return forecast


fits = functools.partial(boosting.measure, _fit)
one_row = functools.partial(boosting.one_row, _fit)
