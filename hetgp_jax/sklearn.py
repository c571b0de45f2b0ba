"""HetGP as a scikit-learn estimator, which gives any regressor or pipeline intervals."""

import numbers
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
    validate_data,
)

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.pure import presets
from hetgp_jax.rows import sources
from hetgp_jax.rows.sampling import MIN_ROWS
from hetgp_jax.supports import support
from hetgp_jax.table_model import train
from uq_jax import checks
from uq_jax.frames import estimators
from uq_jax.frames.columns import Encoding
from uq_jax.rows import alignment
from uq_jax.warning import warn

__all__ = ["ResidualGPRegressor"]


class ResidualGPRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """A regressor whose out-of-fold residuals are modelled by HetGP.

    `X` is an array or a data frame. The regressor gets its columns as they are, and the GP encodes
    numbers, dates, times, text and empty cells for itself.

    Args:
        estimator: Any regressor or pipeline. Wrap one that is already fitted in
            `sklearn.frozen.FrozenEstimator`, and give `fit` rows that it was not trained on.
        cv: The number of shuffled folds, or any splitter or list of splits.
        preset: None for the defaults, "paper", or a `hetgp_jax.Preset`.
        n_jobs: How many folds to fit at once.
        random_state: Decides the folds and the GP's fit.
        support: The values that targets can take, as for `hetgp_jax.fit`. By default it is found.

    Attributes:
        estimator_: The regressor, fitted on all rows.
        columns_: A table of how the GP uses each column, to print.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a data frame with names of text.
    """

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        preset: str | presets.Preset | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        support: Any = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.preset = preset
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.support = support

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Fit the regressor and the GP.

        Rows with the same label in `groups` share a fold. `sample_weight` goes to the GP, and to
        the regressor or a pipeline's last step.
        """
        self._check_settings()
        alignment.check(x=X, y=y, groups=groups, sample_weight=sample_weight)
        X = estimators.table(X)
        validate_data(self, X, y, skip_check_array=True)
        y = check_array(
            y, ensure_2d=False, dtype=float, ensure_min_samples=MIN_ROWS, input_name="y"
        )
        if y.shape[1:] == (1,) and not get_tags(self).target_tags.multi_output:
            y = column_or_1d(y, warn=True)
        check_consistent_length(X, y, groups)
        weights = sources.checked_weights(sample_weight, len(y), name="sample_weight")
        if not weights.any():
            raise ValueError("All of sample_weight is zero. Give the rows that are to count more.")
        weighted = {} if sample_weight is None else _weight_argument(self.estimator, weights)
        columns = y.reshape(len(y), -1)
        counted = np.where(weights[:, None] > 0, columns, np.nan)
        support.check(support.for_outputs(self.support, columns.shape[1]), counted, 0)
        self._labels = list(X.columns) if hasattr(X, "columns") else None
        frame = estimators.frame(X, self._labels)
        encoding = Encoding.of(frame)
        seed = check_random_state(self.random_state).randint(2**31 - 1)

        if isinstance(self.estimator, FrozenEstimator):
            rows, prediction = np.arange(len(y)), self.estimator.predict(X)
        else:
            rows, prediction = self._out_of_fold(X, y, groups, weighted, seed)
        settings: dict[str, Any] = {
            "key": seed,
            "preset": self.preset,
            "progress": False,
            "support": self.support,
        }
        settings |= {
            "weights": weights[rows],
            "groups": None if groups is None else np.asarray(groups)[rows],
        }
        self._gp = train(encoding, frame.iloc[rows], y[rows], prediction, **settings)
        self._encoding, self.columns_ = encoding, encoding.summary()
        self.estimator_ = estimators.untrained(self.estimator).fit(X, y, **weighted)
        return self

    @property
    def support_(self) -> Any:
        """The support that was given or found."""
        return self._gp.support

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The regressor's prediction plus the residual mean, and if asked its deviation."""
        u = self.predict_uncertainty(X)
        return (u.prediction, np.sqrt(u.variance)) if return_std else u.prediction

    def predict_interval(self, X: Any, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of the central interval, each in the shape of `y`."""
        return self.predict_uncertainty(X).interval(checks.level(level))

    def predict_quantile(self, X: Any, level: Any) -> np.ndarray:
        """The quantile at `level` in the shape of `y`, or those of a list of levels, stacked."""
        return self.predict_uncertainty(X).quantile(level)

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """The whole predictive distribution, with its aleatoric and epistemic variances."""
        check_is_fitted(self, "estimator_")
        labels = alignment.check(x=X)
        X = estimators.in_order(estimators.table(X), self._labels)
        validate_data(self, X, reset=False, skip_check_array=True)
        frame = estimators.frame(X, self._labels)
        x = self._encoding.inputs(frame)
        self._encoding.warn_of_surprises(frame)
        return alignment.remembering(labels, self._gp.predict(x, self.estimator_.predict(X)))

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        estimators.inherit_input_tags(tags, inner)
        tags.target_tags.positive_only = inner.target_tags.positive_only
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags

    def _check_settings(self) -> None:
        if not hasattr(self.estimator, "predict") or is_classifier(self.estimator):
            raise TypeError(f"estimator must be a regressor, not {self.estimator!r}.")
        estimators.check_folds(self.cv)
        presets.choose(self.preset)

    def _out_of_fold(
        self, X: Any, y: np.ndarray, groups: Any, weighted: dict[str, np.ndarray], seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        cv = self.cv
        if isinstance(cv, numbers.Integral):
            # Shuffled, since the folds of a sorted table would be extrapolations.
            splitter, units = (KFold, y) if groups is None else (GroupKFold, np.unique(groups))
            cv = splitter(min(int(cv), max(len(units), 2)), shuffle=True, random_state=seed)
        splits = list(check_cv(cv).split(X, y, groups))
        predictions = Parallel(n_jobs=self.n_jobs)(
            delayed(_fold)(estimators.untrained(self.estimator), X, y, weighted, *split)
            for split in splits
        )
        return estimators.first_answers(splits, predictions, len(y))


def _weight_argument(estimator: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The keyword by which `estimator.fit` takes the `weights`."""
    prefix, routed = "", get_config()["enable_metadata_routing"]
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += "" if routed else f"{name}__"
    if has_fit_parameter(estimator, "sample_weight"):
        return {f"{prefix}sample_weight": weights}
    if not isinstance(estimator, FrozenEstimator):
        warn(f"{type(estimator).__name__} takes no sample_weight, so only the GP is weighted.")
    return {}


def _fold(
    estimator: Any, X: Any, y: np.ndarray, weighted: dict[str, np.ndarray], kept: Any, test: Any
) -> np.ndarray:
    own = {name: weights[kept] for name, weights in weighted.items()}
    return estimator.fit(_safe_indexing(X, kept), y[kept], **own).predict(_safe_indexing(X, test))
