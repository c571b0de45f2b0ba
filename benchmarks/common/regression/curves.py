"""What `toy` and `simulations` share: scores against the truth, and thinned curves to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from benchmarks.common.regression.methods import Outcome
from benchmarks.common.regression.scoring import Losses, Scores
from benchmarks.data.processes import Curve, Sample
from benchmarks.summaries import spread
from uq_jax.table import Table

_THINNED = slice(None, None, 20)
_REACH = stats.norm.ppf(0.975)
BLUE, RED = "#0072B2", "#D55E00"


def figures(outcome: Outcome, sample: Sample) -> dict[str, float]:
    """Scores on the test rows that lie among the data. Errors are root mean squares."""
    said, inside = outcome.said, sample.inside
    deviation = np.sqrt(said.aleatoric)
    return Losses.of(said, sample.test.y).figures(outcome, inside) | {
        "error of the mean": np.sqrt(np.mean((said.prediction - sample.mean)[inside] ** 2)),
        "error of the deviation": np.sqrt(np.mean((deviation - sample.deviation)[inside] ** 2)),
        "aleatoric coverage": np.mean(
            (np.abs(sample.test.y - said.prediction) <= _REACH * deviation)[inside]
        ),
    }


def thinned(said: Any) -> dict[str, np.ndarray]:
    return {key: getattr(said, key)[_THINNED] for key in ("prediction", "aleatoric", "epistemic")}


def table(scores: Scores, columns: Sequence[str], title: str) -> Table:
    """A row for each method, with a dash where it has no such figure."""
    rows = [
        [method, *(spread(found.get(column, [None])) for column in columns)]
        for method, found in scores.items()
    ]
    return Table(["method", *columns], rows, title)


def along(curve: Curve, stored: Mapping[str, Any]) -> tuple[np.ndarray, ...]:
    """The inputs of what `thinned` kept, and then its three arrays."""
    return curve.grid[_THINNED], *(np.array(values, float) for values in stored.values())


def draw_band(ax: Any, x: np.ndarray, mean: np.ndarray, variance: np.ndarray, **style: Any) -> None:
    """The central 95% of a Gaussian."""
    reach = _REACH * np.sqrt(variance)
    ax.fill_between(x, mean - reach, mean + reach, alpha=0.3, linewidth=0, **style)


def draw_truth(ax: Any, x: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> None:
    ends = mean[:, None] + _REACH * np.outer(deviation, [-1, 1])
    ax.plot(x, ends, color="black", linewidth=0.7, linestyle="--")[0].set_label("true 95%")


def draw_rows(ax: Any, x: np.ndarray, y: np.ndarray) -> None:
    ax.scatter(x, y, 3, color="0.45", alpha=0.5, linewidths=0)
    ax.spines[["top", "right"]].set_visible(False)
