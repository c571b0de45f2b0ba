"""Figures for any method's uncertainty, on plain arrays.

Each function draws on `ax`, or on a new figure, and returns the Axes. Arguments come in the order
of `uq_jax.metrics`. Where methods are compared, pass one array or a dict of named arrays.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks
from uq_jax.metrics import inputs
from uq_jax.metrics.calibration import bin_means
from uq_jax.metrics.ranking import running_risk
from uq_jax.rows import alignment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "conditional_coverage",
    "interval_band",
    "reliability",
    "residuals",
    "risk_coverage",
    "sparsification",
    "uncertainty_map",
]

# Okabe and Ito's colour-blind safe palette. Dashes differ too, so that equal curves both show.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)))
_REFERENCE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1.3}
_MAX_POINTS = 3000  # per curve or scatter; a per-pixel map has millions

Named = ArrayLike | Mapping[str, ArrayLike]
Interval = tuple[ArrayLike, ArrayLike]


def risk_coverage(error: ArrayLike, scores: Named, *, ax: Axes | None = None) -> Axes:
    """Mean error of the accepted rows, most certain first. The area under a curve is `aurc`."""
    ax = _risk_curves(error, scores, ax, removed=False)
    return _finish(ax, "Risk against coverage", "share of rows accepted", "their mean error")


def sparsification(error: ArrayLike, scores: Named, *, ax: Axes | None = None) -> Axes:
    """Mean error left as the least certain rows go. The area above the perfect curve is `ause`."""
    ax = _risk_curves(error, scores, ax, removed=True)
    return _finish(ax, "Sparsification", "share of rows removed", "mean error of the rest")


def reliability(
    outcome: ArrayLike, probabilities: Named, bins: int = 10, *, ax: Axes | None = None
) -> Axes:
    """How often an event happened against its stated probability, in the bins of `ece`.

    A marker grows with the rows in its bin: small ones stray from the diagonal by chance.
    """
    alignment.check(outcome=outcome, probabilities=probabilities)
    outcome = inputs.binary("outcome", outcome)
    curves = {
        name: bin_means(outcome, inputs.probability(name, value, outcome), bins, 0, 1)
        for name, value in _named("probability", probabilities).items()
    }
    ax = _axes(ax)
    for name, (observed, stated, counts), style in _styled(curves):
        ax.plot(stated, observed, label=name, **style)
        sizes = 10 + 160 * np.sqrt(counts / outcome.size)
        ax.scatter(stated, observed, sizes, color=style["color"], edgecolors="white", zorder=3)
    ax.plot([0, 1], [0, 1], label="calibrated", **_REFERENCE)
    return _finish(ax, "Reliability", "stated probability", "observed frequency")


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
    ax = _axes(ax)
    colour = _COLOURS[len(ax.lines) % len(_COLOURS)]
    if data is not None:
        _scatter(ax, data_x, data_y, color="0.35", label="observed")
    ax.plot(x[order], prediction[order], color=colour, linewidth=1.8, label=label)
    ax.update_datalim(np.stack(np.broadcast_arrays(x, ends), axis=-1)[np.isfinite(ends)])
    ax.autoscale_view()
    if np.isinf(ends).any():
        ends = ends.clip(*ax.set_ylim(ax.get_ylim()))
    ax.fill_between(x[order], ends[0, order], ends[1, order], color=colour, alpha=0.22, linewidth=0)
    return _finish(ax, "", "input", "target")


def uncertainty_map(
    uncertainty: ArrayLike,
    *,
    image: ArrayLike | None = None,
    label: str = "uncertainty",
    ax: Axes | None = None,
) -> Axes:
    """One example's map, (H, W) or (H, W, C) averaged over C, perhaps over its image in grey.

    The colours end at the 99th percentile, so that a few pixels do not darken all the others.
    """
    values = _plane("uncertainty", uncertainty)
    grey = None if image is None else checks.like("image", _plane("image", image), values.shape)
    ax = _axes(ax)
    if grey is not None:
        ax.imshow(grey, cmap="gray")
    top = np.quantile(values, 0.99)
    top = top if top > values.min() else values.max()
    drawn = ax.imshow(values, cmap="magma", vmax=top, alpha=1 if grey is None else 0.7)
    bar = ax.figure.colorbar(drawn, ax=ax, extend="max" if top < values.max() else "neither")
    bar.set_label(str(label), parse_math=False, usetex=False)
    ax.set_axis_off()
    return ax


def residuals(
    y: ArrayLike, prediction: ArrayLike, variance: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Residuals against the stated deviation. About 95% should lie within twice it, all along."""
    alignment.check(y=y, prediction=prediction, variance=variance)
    y = inputs.real("y", y)
    residual = y - inputs.real("prediction", prediction, y)
    deviation = np.sqrt(inputs.variance("variance", variance, y))
    ax = _axes(ax)
    span = np.array([0, deviation.max()])
    band: dict[str, Any] = {"color": _COLOURS[0], "alpha": 0.15, "linewidth": 0}
    ax.fill_between(span, -2 * span, 2 * span, label="two deviations", **band)
    ax.axhline(0, **_REFERENCE)
    _scatter(ax, deviation.ravel(), residual.ravel(), color=_COLOURS[0])
    return _finish(ax, "Residuals", "stated deviation", "target minus prediction")


def conditional_coverage(
    y: ArrayLike,
    intervals: Interval | Mapping[str, Interval],
    by: ArrayLike,
    level: float = 0.95,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Coverage of `(low, high)` in each fifth of the rows, ordered by a variance or an input.

    Intervals of the right mean width but the wrong shape cover too much at one end, and too
    little at the other.
    """
    from scipy import stats

    alignment.check(y=y, intervals=intervals, by=by)
    y, level = inputs.real("y", y), checks.level(level)
    percentile = 100 * (stats.rankdata(inputs.real("by", by, y)) - 0.5) / y.size
    curves = {}
    for name, (low, high) in _named("interval", intervals).items():
        low, high = inputs.interval(low, high, y, f" of {name!r}")
        curves[name] = bin_means((low <= y) & (y <= high), percentile, 5, 0, 100)
    ax = _axes(ax)
    for name, (covered, position, _), style in _styled(curves):
        ax.plot(position, covered, marker="o", label=name, **style)
    ax.axhline(level, label="claimed", **_REFERENCE)
    ax.set_xlim(0, 100)
    return _finish(ax, "Coverage", "percentile", "share inside the interval")


def _risk_curves(error: ArrayLike, scores: Named, ax: Axes | None, removed: bool) -> Axes:
    alignment.check(error=error, scores=scores)
    error = inputs.error("error", error)
    shown = np.unique(np.linspace(0, error.size - 1, _MAX_POINTS).astype(int))
    accepted = (shown + 1) / error.size
    share = 1 - accepted if removed else accepted
    curves = {
        name: running_risk(error, inputs.real(name, score, error))[shown]
        for name, score in _named("score", scores).items()
    }
    ax = _axes(ax)
    for name, risk, style in _styled(curves):
        ax.plot(share, risk, label=name, **style)
    ax.plot(share, running_risk(error, error)[shown], label="perfect ranking", **_REFERENCE)
    ax.set_xlim(0, 1)
    # One error among the first few rows would otherwise set the scale for the whole curve.
    if top := max(risk[accepted >= 0.02].max() for risk in curves.values()):
        ax.set_ylim(-0.03 * top, 1.15 * top)
    return ax


def _named(default: str, values: Any) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        return {default: values}
    if not values:
        raise ValueError(f"There is nothing to draw. Pass at least one {default}.")
    return {str(name): value for name, value in values.items()}


def _styled(curves: Mapping[str, Any]) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    for index, (name, curve) in enumerate(curves.items()):
        colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
        yield name, curve, {"color": colour, "linestyle": dashes, "linewidth": 1.8}


def _column(name: str, value: ArrayLike) -> np.ndarray:
    value = inputs.real(name, value)
    return checks.like(name, value, value.shape[:1])


def _plane(name: str, value: ArrayLike) -> np.ndarray:
    value = inputs.real(name, value)
    if value.ndim not in (2, 3):
        raise ValueError(
            f"{name} has shape {value.shape}. Pass one example, (height, width) or "
            "(height, width, channels)."
        )
    return np.atleast_3d(value).mean(axis=2)


def _scatter(ax: Axes, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    shown = np.random.default_rng(0).choice(len(x), min(len(x), _MAX_POINTS), replace=False)
    ax.scatter(x[shown], y[shown], 9, alpha=0.5, linewidths=0, **style)


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.2, 3.8), layout="constrained")[1]


def _finish(ax: Axes, title: str, x_label: str, y_label: str) -> Axes:
    """Label the plot, keeping any titles that the user's Axes already has."""
    ax.set_title(ax.get_title() or title)
    ax.set_xlabel(ax.get_xlabel() or x_label)
    ax.set_ylabel(ax.get_ylabel() or y_label)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    # Matplotlib would drop a name that starts with "_" and read "$...$" as a formula, so the names
    # go in once the legend is built. It calls unnamed artists "_child0" and so on.
    named = [a for a in (*ax.lines, *ax.collections) if not str(a.get_label()).startswith("_child")]
    legend = ax.legend(named, [" "] * len(named), fontsize="small", edgecolor="none")
    for text, artist in zip(legend.get_texts(), named, strict=True):
        text.set(text=artist.get_label(), parse_math=False, usetex=False)
    return ax
