"""HetGP as a scikit-learn estimator, which gives any regressor or pipeline intervals."""

import numbers
import os
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    has_fit_parameter,
    validate_data,
)

from hetgp_jax import fitted, fitting
from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.pure import presets
from hetgp_jax.rows import sources, tables, views
from hetgp_jax.rows.sampling import MIN_ROWS
from hetgp_jax.supports import support
from uq_jax import checks
from uq_jax.frames import estimators
from uq_jax.frames.encoding import is_table
from uq_jax.rows import alignment
from uq_jax.table import Table
from uq_jax.warning import warn

__all__ = ["ResidualGPRegressor"]


class ResidualGPRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """A regressor whose out-of-fold residuals are modelled by HetGP.

    `X` is whatever the regressor takes, and gets there as it is. The GP takes a table as
    `hetgp_jax.fit` does, and a summary of texts, a sparse matrix or a precomputed kernel.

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
        gp_: The `hetgp_jax.FittedGP` on its residuals.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a data frame with names of text.
    """

    # Like a splitter by groups, it has a use for them whenever they are given.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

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

    def fit(
        self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Fit the regressor and the GP.

        Rows with the same label in `groups` share a fold. `sample_weight` goes to the GP, and to
        the regressor or a pipeline's last step, as do the `params`. Under scikit-learn's metadata
        routing, the regressor and the splitter get whichever of all these they request.
        """
        self._check_settings()
        alignment.check(x=X, y=y, groups=groups, sample_weight=sample_weight)
        X = _rows(X)
        self.__dict__.pop("n_features_in_", None)  # Texts have none, whatever an earlier fit had.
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
        for_fit, for_split = self._routed(
            params, groups, None if sample_weight is None else weights
        )
        columns = y.reshape(len(y), -1)
        counted = np.where(weights[:, None] > 0, columns, np.nan)
        support.check(support.for_outputs(self.support, columns.shape[1]), counted, 0)
        pairwise = get_tags(self).input_tags.pairwise
        view = views.of(X, pairwise)
        frame, encoding = tables.chosen(view(X), weights)
        seed = check_random_state(self.random_state).randint(2**31 - 1)

        if isinstance(self.estimator, FrozenEstimator):
            rows, prediction = np.arange(len(y)), self.estimator.predict(X)
        else:
            splits = list(self._splitter(y, groups, seed).split(X, y, **for_split))
            predictions = Parallel(n_jobs=self.n_jobs)(
                delayed(_fold)(estimators.untrained(self.estimator), X, y, for_fit, pairwise, split)
                for split in splits
            )
            rows, prediction = estimators.first_answers(splits, predictions, len(y))
        gp = fitting.fit(
            tables.Chosen(frame.iloc[rows], encoding),
            y[rows],
            prediction,
            support=self.support,
            weights=weights[rows],
            groups=None if groups is None else np.asarray(groups)[rows],
            key=seed,
            progress=False,
            preset=self.preset,
            cache_bytes=tables.UNBOUNDED_BYTES,
        )
        self.estimator_ = estimators.untrained(self.estimator).fit(X, y, **for_fit)
        self.gp_, self._view = gp, view
        return self

    def calibrate(self, X: Any, y: Any, *, strata: Any = None) -> Self:
        """Make the intervals conformal, on rows that `fit` never saw, as `gp.calibrate` does."""
        alignment.check(x=X, y=y, strata=strata)
        frame, prediction = self._asked(X)
        self.gp_ = self.gp_.calibrate(frame, y, prediction, strata=strata)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the GP, and not the regressor, for `load`, `hetgp_jax.load` or the command."""
        check_is_fitted(self, "estimator_")
        if not isinstance(self._view, views.Table | views.Saved):
            raise TypeError(
                "Only a GP on a table or a dense matrix can be saved apart from its regressor. "
                "Keep this estimator whole, with joblib.dump."
            )
        self.gp_.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], regressor: Any) -> Self:
        """Any saved HetGP, around the fitted `regressor` whose predictions it was fitted on."""
        gp, model = fitted.load(path), cls(FrozenEstimator(regressor))
        model._check_settings()
        check_is_fitted(regressor)
        model.estimator_, model.gp_, model._view = regressor, gp, views.Saved(gp.column_names)
        return model

    @property
    def columns_(self) -> Table:
        """How the GP uses each column, to print."""
        return self.gp_.columns

    @property
    def support_(self) -> Any:
        """The support that was given or found."""
        return self.gp_.support

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The regressor's prediction plus the residual mean, and if asked its deviation."""
        u = self.predict_uncertainty(X)
        return (u.prediction, np.sqrt(u.variance)) if return_std else u.prediction

    def predict_interval(
        self, X: Any, level: float = 0.95, *, strata: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The low and high ends of the central interval, each in the shape of `y`."""
        return self.predict_uncertainty(X).interval(checks.level(level), strata=strata)

    def predict_quantile(self, X: Any, level: Any, *, strata: Any = None) -> np.ndarray:
        """The quantile at `level` in the shape of `y`, or those of a list of levels, stacked."""
        return self.predict_uncertainty(X).quantile(level, strata=strata)

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """The whole predictive distribution, with its two variances and its `unfamiliar` rows."""
        labels, asked = alignment.check(x=X), self._asked(X)
        return alignment.remembering(labels, self.gp_.predict(*asked))

    def get_metadata_routing(self) -> MetadataRouter:
        """Where scikit-learn is to send the further arguments of `fit`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        router.add(
            estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit")
        )
        if hasattr(self.cv, "split"):
            router.add(
                splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split")
            )
        return router

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        estimators.inherit_input_tags(tags, inner)
        for name in ("sparse", "pairwise", "one_d_array", "two_d_array", "three_d_array", "dict"):
            setattr(tags.input_tags, name, getattr(inner.input_tags, name))
        tags.target_tags.positive_only = inner.target_tags.positive_only
        tags.target_tags.multi_output = inner.target_tags.multi_output
        return tags

    def _check_settings(self) -> None:
        if not hasattr(self.estimator, "predict") or is_classifier(self.estimator):
            raise TypeError(f"estimator must be a regressor, not {self.estimator!r}.")
        estimators.check_folds(self.cv)
        presets.choose(self.preset)

    def _asked(self, X: Any) -> tuple[Any, np.ndarray]:
        """What the GP sees of new rows, and the regressor's predictions for them."""
        check_is_fitted(self, "estimator_")
        X = _rows(X)
        if isinstance(self._view, views.Table):
            X = estimators.in_order(X, self._view.labels)
        if len(X.shape) == 1 and hasattr(self, "n_features_in_"):
            raise ValueError(
                f"X has shape {X.shape}, but fit had {self.n_features_in_} columns. Reshape your "
                "data to one row per example."
            )
        if hasattr(self, "n_features_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._view(X), self.estimator_.predict(X)

    def _routed(
        self, params: dict[str, Any], groups: Any, weights: np.ndarray | None
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The keywords for the regressor's `fit`, and for the splitter's `split`."""
        if not get_config()["enable_metadata_routing"]:
            weighted = {} if weights is None else _weight_argument(self.estimator, weights)
            return params | weighted, {"groups": groups}
        named = {"groups": groups, "sample_weight": weights}
        given = params | {name: value for name, value in named.items() if value is not None}
        routed = process_routing(self, "fit", **given)
        for_split = routed["splitter"]["split"] if hasattr(self.cv, "split") else {"groups": groups}
        return dict(routed["estimator"]["fit"]), dict(for_split)

    def _splitter(self, y: np.ndarray, groups: Any, seed: int) -> Any:
        if not isinstance(self.cv, numbers.Integral):
            return check_cv(self.cv)
        # Shuffled, since the folds of a sorted table would be extrapolations.
        splitter, units = (KFold, y) if groups is None else (GroupKFold, np.unique(groups))
        return splitter(min(int(self.cv), max(len(units), 2)), shuffle=True, random_state=seed)


def _rows(X: Any) -> Any:
    """`X` in a form that has a shape, and whose rows can be picked."""
    if sparse.issparse(X):
        return X.tocsr()
    if is_table(X):
        return estimators.table(X)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], str | dict):
        return np.fromiter(X, object, len(X))
    return estimators.table(X) if np.asarray(X).ndim in (0, 2) else np.asarray(X)


def _weight_argument(estimator: Any, weights: np.ndarray) -> dict[str, np.ndarray]:
    """The keyword by which `estimator.fit` takes the `weights`."""
    prefix = ""
    while isinstance(estimator, Pipeline):
        name, estimator = estimator.steps[-1]
        prefix += f"{name}__"
    if has_fit_parameter(estimator, "sample_weight"):
        return {f"{prefix}sample_weight": weights}
    if not isinstance(estimator, FrozenEstimator):
        warn(f"{type(estimator).__name__} takes no sample_weight, so only the GP is weighted.")
    return {}


def _fold(
    estimator: Any, X: Any, y: np.ndarray, params: dict[str, Any], pairwise: bool, split: Any
) -> np.ndarray:
    """The predictions for a fold's test rows. Those `params` that have a row each are split too."""
    kept, test = split
    if pairwise:  # Its columns are rows too, and the regressor knows only those that are kept.
        X = _safe_indexing(X, kept, axis=1)
    own = {
        name: _safe_indexing(value, kept) if _has_rows(value, len(y)) else value
        for name, value in params.items()
    }
    return estimator.fit(_safe_indexing(X, kept), y[kept], **own).predict(_safe_indexing(X, test))


def _has_rows(value: Any, rows: int) -> bool:
    return (
        len(value) == rows
        if isinstance(value, list)
        else getattr(value, "shape", ())[:1] == (rows,)
    )
