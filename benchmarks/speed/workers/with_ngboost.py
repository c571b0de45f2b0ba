"""NGBoost with its default settings, and early stopping."""

import functools

import numpy as np
from ngboost import NGBRegressor

from benchmarks.speed.workers import boosting

PACKAGES = ("ngboost", "scikit-learn")


def _fit(train: boosting.Rows, stop: boosting.Rows, seed: int) -> boosting.Forecaster:
    model = NGBRegressor(random_state=seed, verbose=False)
    model.fit(*train, *stop, early_stopping_rounds=boosting.PATIENCE)

    def forecast(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        normal = model.pred_dist(columns, max_iter=model.best_val_loss_itr + 1).params
        return normal["loc"], normal["scale"]

    return forecast


fits = functools.partial(boosting.measure, _fit)
one_row = functools.partial(boosting.one_row, _fit)
