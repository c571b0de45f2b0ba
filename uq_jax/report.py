"""One table and one figure that compare methods on the same held-out rows.

>>> from uq_jax import report
>>> result = report.classification([False, True, False], {"entropy": [0.1, 0.9, 0.3]})
>>> result["entropy", "AUROC"]
1.0
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from uq_jax import checks, metrics, plots
from uq_jax.metrics import inputs
from uq_jax.metrics.regression import gaussian_log_prob
from uq_jax.rows import alignment
from uq_jax.table import Table
from uq_jax.warning import warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["Forecast", "Report", "classification", "gaussian", "regression"]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """Prints as a table with a row for each method. A dash marks a metric that does not apply."""

    table: Table
    _panels: tuple[Callable[..., Axes], ...]

    def __getitem__(self, index: str | tuple[str, str]) -> Any:
        """`report[method, metric]` is a float, NaN for a dash; `report[method]` is a dict."""
        method, *metric = index if isinstance(index, tuple) else (index,)
        _, *values = _look_up("method", method, {row[0]: row for row in self.table.rows})
        values = [np.nan if value is None else value for value in values]
        figures = dict(zip(self.table.columns[1:], values, strict=True))
        return _look_up("metric", metric[0], figures) if metric else figures

    def plot(self) -> Figure:
        """A new figure of the curves behind the table."""
        from matplotlib import pyplot

        count = len(self._panels)
        figure = pyplot.figure(figsize=(4.6 * count, 3.8), layout="constrained")
        for position, panel in enumerate(self._panels, 1):
            panel(ax=figure.add_subplot(1, count, position))
        return figure

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


@dataclass(frozen=True, eq=False)
class Forecast:
    """What a regression method said about held-out rows. Every array has the shape of `y`."""

    prediction: ArrayLike
    variance: ArrayLike  # in squared target units
    interval: tuple[ArrayLike, ArrayLike]  # low and high
    log_prob: ArrayLike  # log density at `y`
    level: float = 0.95  # the coverage that `interval` claims


def classification(
    wrong: ArrayLike, scores: Mapping[str, ArrayLike], *, probabilities: Collection[str] = ()
) -> Report:
    """How well each named score finds the rows where the model was `wrong`.

    A larger score means less certain. `probabilities` names the scores that are chances of being
    wrong: their calibration is judged too. All arrays have one shape, such as (N,) or (N, H, W).
    """
    alignment.check(wrong=wrong, scores=scores)
    wrong = inputs.binary("wrong", wrong)
    _require_names("scores", scores)
    checked = {name: inputs.real(f"scores[{name!r}]", s, wrong) for name, s in scores.items()}
    chances = {}
    for name in [probabilities] if isinstance(probabilities, str) else probabilities:
        checks.choice("Each of probabilities", name, scores)
        chances[name] = inputs.probability(f"scores[{name!r}]", scores[name], wrong)

    mixed = np.ptp(wrong) > 0
    if not mixed:
        warn(
            f"The model is {'wrong' if wrong.any() else 'right'} on every held-out row, so how "
            "well a score finds its errors cannot be judged. Use more rows."
        )
    detection = (metrics.auroc, metrics.aupr, metrics.fpr95)
    calibration = (metrics.brier, metrics.ece)
    rows = [
        [
            name,
            *(metric(wrong, score) if mixed else None for metric in detection),
            metrics.aurc(wrong, score),
            *(m(wrong, chances[name]) if name in chances else None for m in calibration),
        ]
        for name, score in checked.items()
    ]
    title = f"{_size(wrong)}, {int(wrong.sum()):,} wrong ({wrong.mean():.1%})"
    table = Table(["method", "AUROC", "AUPR", "FPR95", "AURC", "Brier", "ECE"], rows, title)
    # Probabilities go first, so that a method has the same colour in both panels.
    panels: list[Callable[..., Axes]] = [partial(plots.risk_coverage, wrong, chances | checked)]
    if chances:
        reliability = partial(plots.reliability, wrong, chances)
        panels.append(partial(_with_x_label, "stated chance of being wrong", reliability))
    return Report(table, tuple(panels))


def regression(y: ArrayLike, forecasts: Mapping[str, Forecast]) -> Report:
    """Accuracy, density, intervals and ranking of errors for each named forecast of `y`.

    Figures are in target units and pool all outputs. The plot examines the first forecast's
    variance, and ranks that forecast's absolute errors by every method's variance.
    """
    labels, y = alignment.check(y=y), inputs.real("y", y)
    _require_names("forecasts", forecasts)
    checked: dict[str, Any] = {name: _checked(name, f, y) for name, f in forecasts.items()}
    alignment.check(*labels, forecasts={name: vars(f) for name, f in forecasts.items()})
    levels = {name: forecast.level for name, forecast in checked.items()}
    if np.ptp(list(levels.values())) > 1e-6:
        raise ValueError(f"The forecasts' intervals claim different levels: {levels}. Use one.")

    rows = [[name, *_regression_figures(y, forecast)] for name, forecast in checked.items()]
    columns = ["method", "RMSE", "NLPD", "coverage", "width", "interval score", "Spearman"]
    name, first = next(iter(checked.items()))
    table = Table(columns, rows, f"{_size(y)}, {100 * first.level:.6g}% intervals")

    intervals = {name: forecast.interval for name, forecast in checked.items()}
    variances = {name: forecast.variance for name, forecast in checked.items()}
    residuals = partial(plots.residuals, y, first.prediction, first.variance)
    coverage = partial(plots.conditional_coverage, y, intervals, first.variance, first.level)
    panels = (
        partial(_with_x_label, f"deviation stated by {name}", residuals),
        partial(_with_x_label, f"percentile of the deviation stated by {name}", coverage),
        partial(plots.sparsification, np.abs(y - first.prediction), variances),
    )
    return Report(table, panels)


def gaussian(
    y: ArrayLike, prediction: ArrayLike, variance: ArrayLike | None = None, *, level: float = 0.95
) -> Forecast:
    """The Gaussian forecast of `y`. Without `variance`, it is the constant-variance baseline.

    The constant is the mean squared residual of these very rows, one for each output on the last
    axis. No other constant has a lower NLPD on them, so the baseline errs on the strong side.
    """
    alignment.check(y=y, prediction=prediction, variance=variance)
    y, level = inputs.real("y", y), checks.level(level)
    prediction = inputs.real("prediction", prediction, y)
    residual = y - prediction
    if variance is None:
        constant = np.mean(residual**2, axis=tuple(range(max(y.ndim - 1, 1))))
        variance = np.full(y.shape, np.maximum(constant, np.finfo(float).tiny))
    variance = inputs.variance("variance", variance, y, zero=False)
    reach = special.ndtri((1 + level) / 2) * np.sqrt(variance)
    interval = prediction - reach, prediction + reach
    return Forecast(prediction, variance, interval, gaussian_log_prob(residual, variance), level)


def _regression_figures(y: np.ndarray, forecast: Any) -> list[float | None]:
    error = np.abs(y - forecast.prediction)
    low, high = forecast.interval
    varies = np.ptp(error) > 0 and np.ptp(forecast.variance) > 0
    return [
        float(np.sqrt(np.mean(error**2))),
        float(-forecast.log_prob.mean()),
        metrics.coverage(y, low, high),
        float(np.mean(high - low)),
        metrics.interval_score(y, low, high, forecast.level),
        metrics.spearman(error, forecast.variance) if varies else None,
    ]


def _checked(name: str, forecast: Forecast, y: np.ndarray) -> Forecast:
    if not isinstance(forecast, Forecast):
        raise TypeError(
            f"forecasts[{name!r}] must be a Forecast, not {type(forecast).__name__}. "
            "`gaussian(y, prediction, variance)` makes one."
        )
    owner = f" of {name!r}"
    return Forecast(
        inputs.real(f"prediction{owner}", forecast.prediction, y),
        inputs.variance(f"variance{owner}", forecast.variance, y),
        inputs.interval(*forecast.interval, y, owner),
        inputs.unbounded(f"log_prob{owner}", forecast.log_prob, y),
        checks.level(forecast.level),
    )


def _require_names(argument: str, methods: Any) -> None:
    if not isinstance(methods, Mapping):
        raise TypeError(f"{argument} must be a dict keyed by method name, such as {{'mine': ...}}.")
    if not methods:
        raise ValueError(f"{argument} is empty. Pass at least one method.")


def _look_up(kind: str, name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        raise KeyError(f"There is no {kind} {name!r}. The {kind}s are {list(known)}.")
    return known[name]


def _size(values: np.ndarray) -> str:
    rows = f"{len(values):,} held-out rows"
    return rows if values.size == len(values) else f"{rows} ({values.size:,} outputs)"


def _with_x_label(label: str, panel: Callable[..., Axes], *, ax: Axes) -> Axes:
    panel(ax=ax).set_xlabel(label, parse_math=False, usetex=False)
    return ax
