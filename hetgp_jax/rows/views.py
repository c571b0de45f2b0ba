"""The table that the GP sees, of whatever a scikit-learn regressor takes. It loads scikit-learn.

A view keeps only some of a wide input: the regressor's prediction sums up the rest.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from uq_jax.frames import estimators
from uq_jax.frames.encoding import is_table
from uq_jax.frames.levels import MAX_LEVELS, MIN_SHARED_ROWS

_MOST_COLUMNS = 128  # Of a sparse matrix or a kernel. Past these a GP is slow, and finds little.


class View(Protocol):
    def __call__(self, X: Any) -> pd.DataFrame:
        """A row for each of `X`."""


def of(X: Any, pairwise: bool) -> View:
    """For rows like `X`. If `pairwise`, its columns are the fitted rows."""
    if pairwise:
        return Matrix(np.unique(np.linspace(0, X.shape[1] - 1, _MOST_COLUMNS // 4).astype(int)))
    if sparse.issparse(X):
        filled = np.ravel((X != 0).sum(axis=0))
        return Matrix(np.sort(np.argsort(-filled, kind="stable")[:_MOST_COLUMNS]))
    if len(X.shape) == 2:
        return Table(list(X.columns) if hasattr(X, "columns") else None)
    if X.ndim == 1 and all(isinstance(item, str) for item in X):
        return Texts.of(X)
    return Table(None) if X.ndim == 1 and np.asarray(X).dtype.kind in "biufmM" else Opaque()


class Table(NamedTuple):
    """All columns. `labels` are those of a data frame."""

    labels: list[Any] | None

    def __call__(self, X: Any) -> pd.DataFrame:
        return estimators.frame(X if len(X.shape) == 2 else np.asarray(X)[:, None], self.labels)


class Saved(NamedTuple):
    """For a GP that was loaded, and whose columns had these `names`, if any."""

    names: tuple[str, ...]

    def __call__(self, X: Any) -> Any:
        named = self.names and not is_table(X) and X.shape[1:] == (len(self.names),)
        return estimators.frame(X, list(self.names)) if named else X


class Matrix(NamedTuple):
    """The columns at some `places`, and if there are others, how much each row holds in all."""

    places: np.ndarray

    def __call__(self, X: Any) -> pd.DataFrame:
        X = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, float)
        kept = X[:, self.places]
        frame = pd.DataFrame(
            kept.toarray() if sparse.issparse(X) else kept, columns=[f"x{i}" for i in self.places]
        )
        if len(self.places) == X.shape[1]:
            return frame
        return frame.assign(nonzero=(X != 0).sum(axis=1), total=abs(X).sum(axis=1))


class Texts(NamedTuple):
    """A text's length, and whether it has each of the commonest `words`."""

    words: Sequence[str]

    @classmethod
    def of(cls, texts: Any) -> "Texts":
        counter = CountVectorizer(binary=True, min_df=MIN_SHARED_ROWS, max_features=MAX_LEVELS)
        try:
            return cls(counter.fit(texts).get_feature_names_out().tolist())
        except ValueError:  # No word is in enough of them.
            return cls([])

    def __call__(self, X: Any) -> pd.DataFrame:
        columns = {"characters": np.array([len(text) for text in X])}
        if self.words:
            found = CountVectorizer(binary=True, vocabulary=self.words).transform(X).toarray()
            columns |= {f"has {word!r}": own for word, own in zip(self.words, found.T, strict=True)}
        return pd.DataFrame(columns)


class Opaque(NamedTuple):
    """Nothing of images, dicts and other objects."""

    def __call__(self, X: Any) -> pd.DataFrame:
        return pd.DataFrame(index=range(len(X)))
