"""CUPID as a scikit-learn estimator, which gives any classifier risks, sets and a novelty."""

import dataclasses
import functools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GroupKFold, StratifiedKFold, check_cv
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from cupid_jax import fitting
from cupid_jax.answers import report, uncertainty
from cupid_jax.answers.deciding.rule import Rule
from cupid_jax.answers.deciding.search import Bounds
from cupid_jax.answers.uncertainty import Uncertainty
from cupid_jax.fitted import Fitted
from cupid_jax.rows.checks import Rows
from cupid_jax.rows.sources import hold_back
from cupid_jax.splitting import black_box, parts
from cupid_jax.splitting.black_box import Answered
from cupid_jax.spoiling import tables
from uq_jax import checks, conformal
from uq_jax.frames import choosing, estimators, reading
from uq_jax.report import Report
from uq_jax.rows import alignment, batches, seen
from uq_jax.rows.seen import Seen

__all__ = ["CupidClassifier"]

# This share of the rows calibrates, up to a number past which the bank gains more from them.
_CALIBRATION_SHARE, _MOST_CALIBRATION_ROWS = 0.4, 10_000
_FEWEST_ROWS = 8


class _Held(NamedTuple):
    """Rows and their class numbers. Each one's judge is the number of a model that never saw it."""

    X: Any
    y: np.ndarray
    models: list[Any]
    judges: np.ndarray

    def take(self, rows: np.ndarray) -> "_Held":
        return _Held(_safe_indexing(self.X, rows), self.y[rows], self.models, self.judges[rows])


class CupidClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """A classifier whose out-of-fold probabilities are judged by CUPID, as a black box's.

    `X` is an array or a data frame. The classifier gets its columns as they are, and CUPID encodes
    numbers, dates, times, text and empty cells for itself. `y` holds class names of any type.

    Args:
        estimator: Any classifier or pipeline with `predict_proba`. Wrap one that is already fitted
            in `sklearn.frozen.FrozenEstimator`, and give `fit` rows that it was not trained on.
        cv: The number of shuffled, stratified folds, or any splitter or list of splits.
        n_jobs: How many folds to fit at once.
        random_state: Decides the folds and CUPID's fit.

    Attributes:
        estimator_: The classifier, fitted on all rows.
        classes_: The class names, in the order of the probabilities.
        columns_: A table of how CUPID uses each column, to print.
        n_features_in_: The number of columns in `fit`.
        feature_names_in_: Their names, if `X` was a data frame with names of text.
    """

    def __init__(
        self, estimator: Any, *, cv: Any = 5, n_jobs: int | None = None, random_state: Any = 0
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the classifier and CUPID, and calibrate. Each of the `groups` stays together."""
        self._check_settings()
        alignment.check(x=X, y=y, groups=groups)
        X = estimators.table(X)
        validate_data(self, X, y, skip_check_array=True)
        y = _class_names(y)
        check_consistent_length(X, y, groups)
        if len(y) < _FEWEST_ROWS:
            raise ValueError(f"X has {len(y)} sample(s), and at least {_FEWEST_ROWS} are needed.")
        self._labels = list(X.columns) if hasattr(X, "columns") else None
        frame = estimators.frame(X, self._labels)
        self._encoding = choosing.encoding(frame)
        seed = check_random_state(self.random_state).randint(2**31 - 1)

        trained = estimators.untrained(self.estimator).fit(X, y)
        self.classes_ = np.asarray(trained.classes_)
        if len(self.classes_) < 2:
            raise ValueError(
                f"y has only one class, {self.classes_.tolist()[0]!r}. At least two are needed."
            )
        if isinstance(self.estimator, FrozenEstimator):
            models, rows, judges = [trained], np.arange(len(y)), np.zeros(len(y), int)
        else:
            models, rows, judges = self._folds(X, y, groups, seed)
        held = _Held(_safe_indexing(X, rows), self._numbers(y)[rows], models, judges)
        answered = self._judged(held)
        groups = None if groups is None else conformal.labels("groups", groups, len(y))[rows]
        self._fitted = self._first_fit(held, answered, groups, seed)
        self._seen = Seen(seen.hashes((answered.inputs, held.y)))
        self.estimator_, self.columns_ = trained, self._encoding.summary()
        return self

    def calibrate(self, X: Any, y: Any, *, strata: Any = None) -> Self:
        """Calibrate again, on rows that `fit` never saw, for which the guarantees are exact."""
        alignment.check(x=X, y=y, strata=strata)
        rows, y = self._answered(X), self._numbers(_class_names(y))
        check_consistent_length(rows.inputs, y)
        fresh = self._seen.fresh(seen.hashes((rows.inputs, y)))
        held = _Held(self._checked(X), y, [self.estimator_], np.zeros(len(y), int))
        copier = functools.partial(self._copies, held)
        self._fitted = self._fitted._calibrated((rows, y, fresh), strata, copier)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The name of the most probable class."""
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The classifier's own probabilities."""
        X = self._checked(X)
        return self.estimator_.predict_proba(X)

    def predict_risk(self, X: Any) -> np.ndarray:
        """(N,) the chance that `predict` is wrong."""
        return self.predict_uncertainty(X).risk

    def predict_set(
        self, X: Any, level: float = 0.9, *, by_class: bool = False, strata: Any = None
    ) -> pd.DataFrame:
        """A column for each class, true where it is in the row's set, as in `label_set`."""
        sets = self.predict_uncertainty(X).label_set(level, by_class=by_class, strata=strata)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(sets, index=index, columns=self.classes_)

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """All of CUPID's scores, with classes in the order of `classes_`."""
        labels, rows = alignment.check(x=X), self._answered(X)
        return alignment.remembering(labels, self._fitted.predict(rows))

    def threshold(self, max_error: float = 0.05, confidence: float = 0.9) -> float:
        """Accept the rows whose `predict_risk` is at most this, as in `Fitted.threshold`."""
        check_is_fitted(self, "estimator_")
        return self._fitted.threshold(max_error, confidence)

    def deferral(
        self,
        max_error: float | None = 0.05,
        max_miss: Mapping[Any, float] | None = None,
        confidence: float = 0.9,
    ) -> Rule:
        """As `Fitted.deferral`, with classes by name. The rule takes `predict_uncertainty(X)`."""
        check_is_fitted(self, "estimator_")
        names = self.classes_.tolist()
        if isinstance(max_miss, Mapping):
            if unknown := [name for name in max_miss if name not in names]:
                raise ValueError(f"max_miss names {unknown[0]!r}, but the classes are {names}.")
            max_miss = {names.index(name): bound for name, bound in max_miss.items()}
        asked = Bounds(max_error, max_miss, confidence)
        return uncertainty.deferral(self._fitted._kind, self._fitted._calibration, asked, names)

    def report(
        self,
        X: Any,
        y: Any,
        *,
        level: float = 0.95,
        by: Any = None,
        rule: Rule | None = None,
        foreign: Any = None,
    ) -> Report:
        """How well `risk` finds the errors on unseen rows, and the decision: `Fitted.report`."""
        alignment.check(x=X, y=y, by=by)
        rows, foreign = (
            self._answered(X),
            None if foreign is None else self.predict_uncertainty(foreign),
        )
        asked = report.Asked(X, checks.level(level), by, rule, foreign, self.classes_.tolist())
        return self._fitted._report(rows, self._numbers(_class_names(y)), None, asked)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        estimators.inherit_input_tags(tags, inner)
        tags.classifier_tags.multi_class = getattr(inner.classifier_tags, "multi_class", True)
        return tags

    def _check_settings(self) -> None:
        if not hasattr(self.estimator, "predict_proba"):
            raise TypeError(
                f"estimator must be a classifier with predict_proba, not {self.estimator!r}. "
                "sklearn.calibration.CalibratedClassifierCV gives any classifier one."
            )
        estimators.check_folds(self.cv)

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self, "estimator_")
        X = estimators.in_order(estimators.table(X), self._labels)
        validate_data(self, X, reset=False, skip_check_array=True)
        return X

    def _answered(self, X: Any) -> Answered:
        X = self._checked(X)
        frame = estimators.frame(X, self._labels)
        cells = reading.cells(self._encoding, frame)
        reading.warn_of_surprises(self._encoding, frame, cells)
        inputs = self._encoding.inputs(cells)
        return black_box.answered(inputs, self.estimator_.predict_proba(X), "X")

    def _numbers(self, names: np.ndarray) -> np.ndarray:
        found = pd.Index(self.classes_).get_indexer(pd.Index(names))
        if (found < 0).any():
            raise ValueError(
                f"y has {names[found < 0].tolist()[0]!r} in row {found.argmin()}, and the "
                f"classifier knows only {self.classes_.tolist()}. Rename it, or drop its rows."
            )
        return found

    def _judged(self, held: _Held) -> Answered:
        """Each row with its own model's probabilities. A class that this never saw gets 0."""
        probabilities = np.zeros((len(held.y), len(self.classes_)))
        for judge in np.unique(held.judges):
            rows, model = np.flatnonzero(held.judges == judge), held.models[judge]
            classes = pd.Index(self.classes_).get_indexer(model.classes_)
            probabilities[np.ix_(rows, classes)] = model.predict_proba(_safe_indexing(held.X, rows))
        cells = reading.cells(self._encoding, estimators.frame(held.X, self._labels))
        return black_box.answered(self._encoding.inputs(cells), probabilities, "X")

    def _copies(self, held: _Held, numbers: np.ndarray, count: int, size: int) -> Iterator[Rows]:
        """A `Copier`, once it is given the `held` rows."""
        own, each = held.take(numbers), np.arange(count) % len(numbers)
        frame = estimators.frame(own.X, self._labels)
        X = tables.spoiled(own.X, frame, each, np.random.default_rng(0))
        answered = self._judged(_Held(X, own.y[each], own.models, own.judges[each]))
        yield from batches.rechunked([Rows(answered, own.y[each], None)], size)

    def _first_fit(self, held: _Held, rows: Answered, groups: Any, seed: int) -> Fitted:
        """Fitted on some of the `held` rows, and calibrated on the others."""
        rng, split = np.random.default_rng(seed), parts.of_answers(batches.take(rows, slice(2)))
        numbers = np.arange(len(held.y))
        first, rest = hold_back(numbers, groups, _CALIBRATION_SHARE, _MOST_CALIBRATION_ROWS, rng)
        x, y, groups = batches.take((rows, held.y, groups), first)
        fitted = fitting.fit(
            split, x, y, task="classification", groups=groups, key=seed, progress=False
        )
        # The two sides share no row, so a row that equals a fitted one is no cause to leave it out.
        fitted = dataclasses.replace(fitted, _seen=Seen())
        copier = functools.partial(self._copies, held.take(rest))
        return fitted._calibrated((*batches.take((rows, held.y), rest), None), None, copier)

    def _folds(
        self, X: Any, y: np.ndarray, groups: Any, seed: int
    ) -> tuple[list[Any], np.ndarray, np.ndarray]:
        """The folds' models; the rows that some fold holds out; and the first that does."""
        cv = self.cv
        if isinstance(cv, numbers.Integral):
            _, counts = np.unique(y if groups is None else groups, return_counts=True)
            splitter, most = (
                (StratifiedKFold, counts.max()) if groups is None else (GroupKFold, len(counts))
            )
            cv = splitter(min(int(cv), max(most, 2)), shuffle=True, random_state=seed)
        splits = list(check_cv(cv).split(X, y, groups))
        models = Parallel(n_jobs=self.n_jobs)(
            delayed(estimators.untrained(self.estimator).fit)(_safe_indexing(X, kept), y[kept])
            for kept, _ in splits
        )
        folds = [np.full(len(y), fold)[test] for fold, (_, test) in enumerate(splits)]
        return models, *estimators.first_answers(splits, folds, len(y))


def _class_names(y: Any) -> np.ndarray:
    y = column_or_1d(y, warn=True)
    if (empty := pd.isna(y)).any():
        raise ValueError(
            f"y is empty (NaN) in row {empty.argmax()}. Label such rows, or drop them."
        )
    check_classification_targets(y)
    return y
