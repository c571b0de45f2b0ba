"""One method's predictions and intervals, in target units."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks
from uq_jax.metrics import inputs
from uq_jax.plots import canvas
from uq_jax.plots.canvas import COLOURS
from uq_jax.rows import alignment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAR_OUT = 2  # Times the 99th percentile.
_MAX_BARS = 60  # More would merge.
_LOG_SCALE_FROM = 10  # The ratio of the largest value to the least, past which small bars vanish.


def intervals(
    y: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    prediction: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Up to 60 targets on their intervals, evenly spaced in the order of the predictions.

    Without a `prediction`, the middle of each interval orders them. Positive values that span a
    factor of ten get a logarithmic scale. An infinite end runs to the edge of the plot.
    """
    from matplotlib import ticker

    alignment.check(y=y, low=low, high=high, prediction=prediction)
    y = inputs.real("y", y)
    ends = np.reshape(inputs.interval(low, high, y), (2, -1))
    centre = (
        inputs.middle(*ends) if prediction is None else inputs.real("prediction", prediction, y)
    )
    places = np.linspace(0, y.size - 1, min(y.size, _MAX_BARS) + 2)[1:-1].round().astype(int)
    shown = np.argsort(centre, axis=None)[places if y.size > _MAX_BARS else slice(None)]
    y, centre, ends, x = (
        y.ravel()[shown],
        centre.ravel()[shown],
        ends[:, shown],
        np.arange(len(shown)),
    )

    ax = canvas.axes(ax)
    inside = (ends[0] <= y) & (y <= ends[1])
    ax.scatter(x[inside], y[inside], 9, color="0.15", label="observed", zorder=3)
    if not inside.all():
        ax.scatter(x[~inside], y[~inside], 22, COLOURS[1], marker="D", label="outside", zorder=3)
    if prediction is not None:
        ax.plot(x, centre, color=COLOURS[0], linewidth=1.2, label="prediction")
    least = min(y.min(), centre.min())
    logarithmic = 0 < _LOG_SCALE_FROM * least < y.max()
    if logarithmic:
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if y.max() < 1e3 * least else (1,))
        )
        ax.yaxis.set_major_formatter("{x:,.12g}")
        ax.yaxis.set_minor_locator(ticker.NullLocator())
    ends = _within_view(ax, x, ends, np.isfinite(ends) & ((ends > least / 3) | ~logarithmic))
    ax.vlines(x, *ends, color=COLOURS[0], alpha=0.35, linewidth=2.5, label="interval")
    ax.set_xticks([])
    canvas.spell_out(ax.yaxis)
    return canvas.finish(ax, "Values and intervals", f"{len(x)} rows, by prediction", "target")


def interval_band(
    x: ArrayLike,
    prediction: ArrayLike,
    low: ArrayLike,
    high: ArrayLike,
    *,
    data: tuple[ArrayLike, ArrayLike] | None = None,
    label: str = "prediction",
    ax: Axes | None = None,
) -> Axes:
    """A prediction and its interval along one input, all (N,), over the points `data=(x, y)`.

    Calls on the same Axes take different colours. An infinite end runs to the edge of the plot.
    """
    alignment.check(x=x, prediction=prediction, low=low, high=high)
    x = _column("x", x)
    order = np.argsort(x)
    prediction = inputs.real("prediction", prediction, x)
    ends = np.stack(inputs.interval(low, high, x))
    if data is not None:
        alignment.check(data=data)
        data_x = _column("data[0]", data[0])
        data_y = inputs.real("data[1]", data[1], data_x)
    ax = canvas.axes(ax)
    colour = COLOURS[len(ax.lines) % len(COLOURS)]
    if data is not None:
        _scatter(ax, data_x, data_y, color="0.35", label="observed")
    ax.plot(x[order], prediction[order], color=colour, linewidth=1.8, label=label)
    ends = _within_view(ax, x, ends, np.isfinite(ends))
    ax.fill_between(x[order], ends[0, order], ends[1, order], color=colour, alpha=0.22, linewidth=0)
    canvas.spell_out(ax.yaxis)
    return canvas.finish(ax, "", "input", "target")


def residuals(
    y: ArrayLike, prediction: ArrayLike, variance: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Residuals against the stated deviation. About 95% should lie within twice it, all along.

    Rows whose deviation is over twice the 99th percentile are left out.
    """
    alignment.check(y=y, prediction=prediction, variance=variance)
    y = inputs.real("y", y)
    residual = y - inputs.real("prediction", prediction, y)
    deviation = np.sqrt(inputs.variance("variance", variance, y))
    ax = canvas.axes(ax)
    # One very unsure row would squeeze all the others into a corner.
    span = np.array([0, min(deviation.max(), _FAR_OUT * np.quantile(deviation, 0.99))])
    shown = deviation <= span[1]
    band: dict[str, Any] = {"color": COLOURS[0], "alpha": 0.15, "linewidth": 0}
    ax.fill_between(span, -2 * span, 2 * span, label="two deviations", **band)
    ax.axhline(0, **canvas.REFERENCE)
    _scatter(ax, deviation[shown], residual[shown], color=COLOURS[0])
    canvas.spell_out(ax.xaxis)
    canvas.spell_out(ax.yaxis)
    return canvas.finish(ax, "Residuals", "stated deviation", "target minus prediction")


def _within_view(ax: Axes, x: np.ndarray, ends: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """Widen the view to those (2, N) `ends` that are `fitting`, and move the others to its edge."""
    ax.update_datalim(np.stack(np.broadcast_arrays(x, ends), axis=-1)[fitting])
    ax.autoscale_view()
    return ends if fitting.all() else ends.clip(*ax.set_ylim(ax.get_ylim()))


def _column(name: str, value: ArrayLike) -> np.ndarray:
    value = inputs.real(name, value)
    return checks.like(name, value, value.shape[:1])


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    shown = np.random.default_rng(0).choice(len(x), min(len(x), canvas.MAX_POINTS), replace=False)
    ax.scatter(x[shown], y[shown], 9, alpha=0.5, linewidths=0, **style)
