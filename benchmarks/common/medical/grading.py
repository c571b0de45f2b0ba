"""From a method's scores to the papers' metrics, and from those to table cells."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from benchmarks import metrics as paper_metrics
from benchmarks.summaries import spread
from uq_jax import metrics

if TYPE_CHECKING:
    from benchmarks.baselines.heads import Answer
    from benchmarks.common.medical.tasks import Task

ERRORS = "errors"
ERROR_METRICS = ("AUC", "AURC", "Spearman", "rAULC", "UCE")
FOREIGN_METRICS = ("AUC", "AUPR", "OOD-UCE")

Runs = list[dict[str, Any]]  # One method's figures for each seed.


def grade(task: "Task", rows: np.ndarray, answer: "Answer") -> dict[str, Any]:
    """The accuracy on these `rows`, and how each score finds the errors and each foreign set."""
    y, origin = task.images.y[rows], task.images.origin[rows]
    known = y >= 0
    logits = (task.logits[rows] if answer.logits is None else answer.logits)[known]
    probabilities, y = special.softmax(logits, axis=1), y[known]
    wrong, error = logits.argmax(axis=1) != y, 1 - probabilities[np.arange(len(y)), y]

    def judged(score: np.ndarray) -> dict[str, list[float]]:
        found = {ERRORS: _errors(wrong, error, score[known])}
        for name in task.images.foreign:
            either = known | (origin == name)
            found[name] = _foreign(~known[either], score[either])
        return found

    return {
        "accuracy": 1 - wrong.mean(),
        "class AUC": np.mean([metrics.auroc(y == k, probabilities[:, k]) for k in np.unique(y)]),
        "scores": {name: judged(np.asarray(score)) for name, score in answer.scores.items()},
    }


def values(runs: Runs, score: str, what: str = ERRORS, metric: int = 0) -> list[float]:
    """One metric of one score for each seed. `what` is `ERRORS` or a foreign set."""
    return [run["scores"][score][what][metric] for run in runs]


def mean(runs: Runs, score: str, what: str = ERRORS, metric: int = 0) -> float:
    """`values`, averaged."""
    return float(np.mean(values(runs, score, what, metric)))


def cells(runs: Runs, score: str, what: str, chosen: Iterable[int]) -> list[str | None]:
    """The mean and deviation of the `chosen` metrics."""
    return [spread(values(runs, score, what, metric)) for metric in chosen]


def _errors(wrong: np.ndarray, error: np.ndarray, score: np.ndarray) -> list[float]:
    return [
        metrics.auroc(wrong, score),
        metrics.aurc(wrong, score),
        metrics.spearman(error, score),
        paper_metrics.raulc(wrong, score),
        paper_metrics.ood_uce(wrong, score),
    ]


def _foreign(foreign: np.ndarray, score: np.ndarray) -> list[float]:
    return [f(foreign, score) for f in (metrics.auroc, metrics.aupr, paper_metrics.ood_uce)]
