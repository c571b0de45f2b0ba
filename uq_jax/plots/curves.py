"""Curves that compare methods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from uq_jax import checks
from uq_jax.metrics import inputs, seeds
from uq_jax.metrics.calibration import bin_means
from uq_jax.metrics.ranking import running_risk
from uq_jax.plots import canvas
from uq_jax.rows import alignment

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = ("-", "--", "-.", (0, (3, 1, 1, 1, 1, 1)))  # So that equal curves both show.

Named = ArrayLike | Mapping[str, ArrayLike]
Interval = tuple[ArrayLike, ArrayLike]


def risk_coverage(error: ArrayLike, scores: Named, *, ax: Axes | None = None) -> Axes:
    """Mean error of the accepted rows, most certain first. The area under a curve is `aurc`."""
    ax = _risk_curves(error, scores, ax, removed=False)
    return canvas.finish(ax, "Risk against coverage", "share of rows accepted", "their mean error")


def sparsification(error: ArrayLike, scores: Named, *, ax: Axes | None = None) -> Axes:
    """Mean error left as the least certain rows go. The area above the perfect curve is `ause`."""
    ax = _risk_curves(error, scores, ax, removed=True)
    return canvas.finish(ax, "Sparsification", "share of rows removed", "mean error of the rest")


def reliability(
    outcome: ArrayLike, probabilities: Named, bins: int = 10, *, ax: Axes | None = None
) -> Axes:
    """How often an event happened against its stated probability, in the bins of `ece`.

    A marker grows with the rows in its bin: small ones stray from the diagonal by chance.
    """
    alignment.check(outcome=outcome, probabilities=probabilities)
    outcome = inputs.binary("outcome", outcome)
    curves = {
        name: [
            bin_means(outcome, inputs.probability(name, seed, outcome), bins, 0, 1)
            for seed in seeds.each(value, outcome)
        ]
        for name, value in _named("probability", probabilities).items()
    }
    ax = canvas.axes(ax)
    for (observed, stated, counts), style in _styled(curves):
        ax.plot(stated, observed, **style)
        sizes = 10 + 160 * np.sqrt(counts / outcome.size)
        ax.scatter(stated, observed, sizes, color=style["color"], edgecolors="white", zorder=3)
    ax.plot([0, 1], [0, 1], label="calibrated", **canvas.REFERENCE)
    return canvas.finish(ax, "Reliability", "stated probability", "observed frequency")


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

    def curve(name: str, low: ArrayLike, high: ArrayLike) -> tuple[np.ndarray, ...]:
        low, high = inputs.interval(low, high, y, f" of {name!r}")
        return bin_means((low <= y) & (y <= high), percentile, 5, 0, 100)

    curves = {
        name: [curve(name, **ends) for ends in seeds.apart(y, low=low, high=high)]
        for name, (low, high) in _named("interval", intervals).items()
    }
    ax = canvas.axes(ax)
    for (covered, position, _), style in _styled(curves):
        ax.plot(position, covered, marker="o", **style)
    ax.axhline(level, label="claimed", **canvas.REFERENCE)
    ax.set_xlim(0, 100)
    return canvas.finish(ax, "Coverage", "percentile", "share inside the interval")


def _risk_curves(error: ArrayLike, scores: Named, ax: Axes | None, removed: bool) -> Axes:
    alignment.check(error=error, scores=scores)
    error = inputs.error("error", error)
    shown = np.unique(np.linspace(0, error.size - 1, canvas.MAX_POINTS).astype(int))
    accepted = (shown + 1) / error.size
    share = 1 - accepted if removed else accepted
    curves = {
        name: [
            running_risk(error, inputs.real(name, seed, error))[shown]
            for seed in seeds.each(score, error)
        ]
        for name, score in _named("score", scores).items()
    }
    ax = canvas.axes(ax)
    for risk, style in _styled(curves):
        ax.plot(share, risk, **style)
    ax.plot(share, running_risk(error, error)[shown], label="perfect ranking", **canvas.REFERENCE)
    ax.set_xlim(0, 1)
    # One error among the first few rows would otherwise set the scale for the whole curve.
    if top := max(risk[accepted >= 0.02].max() for risk, _ in _styled(curves)):
        ax.set_ylim(-0.03 * top, 1.15 * top)
    canvas.spell_out(ax.yaxis)
    return ax


def _named(default: str, values: Any) -> dict[str, Any]:
    if not isinstance(values, Mapping):
        return {default: values}
    if not values:
        raise ValueError(f"There is nothing to draw. Pass at least one {default}.")
    return {str(name): value for name, value in values.items()}


def _styled(curves: Mapping[str, list[Any]]) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each method's curve for each of its seeds, of which the first bears its name."""
    for index, (name, (first, *others)) in enumerate(curves.items()):
        style = {
            "color": canvas.COLOURS[index % len(canvas.COLOURS)],
            "linestyle": _DASHES[index % len(_DASHES)],
            "linewidth": 0.9 if others else 1.8,
        }
        yield first, style | {"label": name}
        yield from ((curve, style) for curve in others)
