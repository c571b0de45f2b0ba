"""The regression problems of `trust`: a table, a black box and a seed each, with their scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from joblib import Memory
from scipy import stats

from benchmarks.data import regression as data
from benchmarks.models.black_boxes import BLACK_BOXES
from benchmarks.trust.regression.rivals import LEVEL, RIVALS, Forecast, Residuals

MAX_ROWS = 8000
DEVELOPMENT = (
    *("autompg", "energy", "gas", "machine", "parkinsons", "protein"),
    *("constant noise", "skewed tails", "one-hot columns", "70 rows"),
)


class Problem(NamedTuple):
    table: str
    black_box: str
    seed: int


class Prepared(NamedTuple):
    """A split with the black box's output on its held-out and test rows."""

    split: data.Split
    held_out: np.ndarray
    test: np.ndarray
    variables: Any
    """The black box's weights if it is the MLP, else None."""


def problems(seeds: tuple[int, ...]) -> Iterator[Problem]:
    for seed in seeds:
        for table in data.UCI:
            yield from (Problem(table, black_box, seed) for black_box in BLACK_BOXES)
        for table, simulation in data.SIMULATIONS.items():
            yield Problem(table, simulation.black_box, seed)


def _fit_black_box(name: str, split: data.Split, seed: int) -> tuple[np.ndarray, np.ndarray, Any]:
    model = BLACK_BOXES[name](*split.train, seed)
    variables = getattr(model, "variables", None)
    return model.predict(split.held_out.x), model.predict(split.test.x), variables


def prepare(problem: Problem, folder: Path, memory: Memory) -> Prepared:
    table, black_box, seed = problem
    if table in data.SIMULATIONS:
        split = data.simulate(table, seed)
    else:
        split = data.shuffle_split(data.uci(folder, table), seed, MAX_ROWS)
    return Prepared(split, *memory.cache(_fit_black_box)(black_box, split, seed))


def score(error: np.ndarray, low: np.ndarray, high: np.ndarray, log_prob: Any) -> dict[str, Any]:
    """Scores of one forecast, from its errors and its interval's ends less the target, all (T,)."""
    miss = np.maximum(low, 0) + np.maximum(-high, 0)
    return {
        "nlpd": None if log_prob is None else -float(np.mean(log_prob)),
        "interval_score": float(np.mean(high - low + 2 / (1 - LEVEL) * miss)),
        "coverage": float(np.mean(miss == 0)),
        "mse": float(np.mean(error**2)),
    }


def score_forecast(forecast: Forecast, residual: np.ndarray) -> dict[str, Any]:
    mean, low, high, scale, freedom = forecast
    log_prob = None if scale is None else stats.t.logpdf(residual, freedom, mean, scale)
    return score(mean - residual, low - residual, high - residual, log_prob)


def score_rivals(prepared: Prepared, seed: int, memory: Memory) -> dict[str, dict[str, Any]]:
    _, held_out, test = prepared.split
    task = Residuals(
        np.column_stack([held_out.x, prepared.held_out]),
        held_out.y - prepared.held_out,
        np.column_stack([test.x, prepared.test]),
    )
    return {
        name: score_forecast(memory.cache(rival)(task, seed), test.y - prepared.test)
        for name, rival in RIVALS.items()
    }
