"""Fits CUPID to one classifier, and scores it beside that model's own confidence."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression

import cupid_jax as cupid
from uq_jax import metrics

LEVEL = 0.9
_SUREST = 1e-4  # For Platt scaling, a confidence of exactly 1 counts as this far from it.
_ROWS_AT_ONCE = 2**24  # Probabilities, of which a language model has many in a row.


class Case(NamedTuple):
    """A split model, with rows `(x, y)` for each call."""

    parts: cupid.Split
    task: str
    train: tuple[np.ndarray, np.ndarray]
    held: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]


class _Seen(NamedTuple):
    """Of each answer: our `risk`, the model's own chance of being `wrong`, and whether it was."""

    risk: np.ndarray
    doubt: np.ndarray
    wrong: np.ndarray


def dealt(x: np.ndarray, y: np.ndarray, ends: tuple[int, int], seed: int) -> list[Any]:
    """Shuffled rows, parted at these `ends`."""
    order = np.random.default_rng(seed).permutation(len(y))
    return [(x[rows], y[rows]) for rows in np.split(order, ends)]


def score(case: Case, seed: int, shuffled: bool = False) -> dict[str, float]:
    """The figures of one fit; if asked, also of `novelty` on rows with `shuffled` columns."""
    fitted = cupid.fit(case.parts, *case.train, task=case.task, key=seed, progress=False)
    fitted = fitted.calibrate(*case.held)
    (held, _), (test, sets) = _seen(fitted, *case.held, False), _seen(fitted, *case.test, True)
    platt = LogisticRegression(C=1e4).fit(_log_odds(held.doubt), held.wrong)
    rival = platt.predict_proba(_log_odds(test.doubt))[:, 1]
    figures = {
        "error rate": test.wrong.mean(),
        "mean risk": test.risk.mean(),
        "AUROC": metrics.auroc(test.wrong, test.risk),
        "own AUROC": metrics.auroc(test.wrong, test.doubt),
        "Brier": metrics.brier(test.wrong, test.risk),
        "own Brier": metrics.brier(test.wrong, rival),
        **sets,
    }
    if shuffled:
        x = case.test[0]
        both = np.concatenate([x, np.random.default_rng(seed).permuted(x, axis=0)])
        figures["shuffled"] = metrics.auroc(np.repeat([0, 1], len(x)), fitted.predict(both).novelty)
    return figures


def _seen(
    fitted: cupid.Fitted, x: np.ndarray, y: np.ndarray, with_sets: bool
) -> tuple[_Seen, dict[str, float]]:
    step = max(_ROWS_AT_ONCE // fitted.predict(x[:1]).prediction.size, 1)
    answers, covered, sizes = [], [], []
    for start in range(0, len(y), step):
        u, truth = fitted.predict(x[start : start + step]), y[start : start + step]
        own = u.prediction.astype(np.float64)
        if fitted.task == "multilabel":
            doubt, wrong = np.minimum(own, 1 - own), (own > 0.5) != truth
        else:
            others = np.arange(own.shape[-1]) != own.argmax(axis=-1, keepdims=True)
            doubt, wrong = own.sum(axis=-1, where=others), own.argmax(axis=-1) != truth
        answers.append([array.ravel() for array in (u.risk, doubt, wrong)])
        if with_sets:
            sets = u.label_set(LEVEL)
            covered.append(_coverage(sets, truth, fitted.task))
            sizes.append(sets.reshape(len(sets), -1).sum(axis=1) / _questions(truth, fitted.task))
    figures = {}
    if with_sets:
        figures = {"coverage": np.concatenate(covered).mean(), "size": np.concatenate(sizes).mean()}
    return _Seen(*map(np.concatenate, zip(*answers, strict=True))), figures


def _coverage(sets: np.ndarray, y: np.ndarray, task: str) -> np.ndarray:
    """Whether each true class is in its set; or, of each row, the share of true labels that are."""
    if task != "multilabel":
        return np.take_along_axis(sets, y[..., None], axis=-1).ravel()
    found, true = (a.reshape(len(y), -1).sum(axis=1) for a in (sets & (y == 1), y))
    return found[true > 0] / true[true > 0]


def _questions(y: np.ndarray, task: str) -> int:
    return 1 if task == "multilabel" else y[0].size


def _log_odds(doubt: np.ndarray) -> np.ndarray:
    return special.logit(np.where(doubt == 0, _SUREST, doubt.clip(max=1 - _SUREST)))[:, None]
