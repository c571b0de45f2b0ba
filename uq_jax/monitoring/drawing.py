"""The plot of a monitor's stream."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from uq_jax.monitoring.history import Tally, Trace

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_KINDS = {
    "the method's scores": "#0072B2",
    "columns": "#009E73",
    "the model's answers": "#E69F00",
    "labels": "#CC79A7",
}
_ALARM = "#D55E00"
# An error is drawn as the mean of at least so many rows: labels are noisier than estimates.
_ESTIMATED_ROWS, _LABELLED_ROWS = 150, 250


class Marks(NamedTuple):
    """The `limit` of the evidence, the `usual` error, and the rows of any alarm."""

    limit: float
    usual: float
    began: int | None
    raised: int | None


def stream(trace: Trace, rows: int, marks: Marks, measure: str) -> Figure:
    """The evidence above, and the error, which is of this `measure`, below."""
    from matplotlib import pyplot

    figure, (above, below) = pyplot.subplots(2, sharex=True, figsize=(8, 5.4), layout="constrained")
    ends = np.minimum((1 + np.arange(len(trace.peaks))) * trace.stride, rows)
    for (name, colour), peaks in zip(_KINDS.items(), trace.peaks.T, strict=True):
        if (known := peaks > 0).any():
            above.plot(ends[known], peaks[known], color=colour, label=name, **_dots(known))
    above.axhline(marks.limit, color=_ALARM, linestyle="--", linewidth=1.2, label="limit")
    above.set(yscale="log", ylabel="evidence of a change")
    above.set_title("No alarm" if marks.raised is None else f"Alarm at row {marks.raised:,}")

    _errors(below, ends, trace.expected, _ESTIMATED_ROWS, "estimated without labels", "#0072B2")
    _errors(below, ends, trace.observed, _LABELLED_ROWS, "by the labels", _KINDS["labels"])
    below.axhline(marks.usual, color="0.4", linestyle=":", linewidth=1.3, label="at calibration")
    below.set(xlabel="rows seen", ylabel=measure, xlim=(0, 1.02 * rows), ylim=(0, None))
    for ax in (above, below):
        if marks.began is not None:
            label = "from the change to the alarm" if ax is above else None
            ax.axvspan(marks.began, marks.raised, color=_ALARM, alpha=0.25, label=label)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25, linewidth=0.6)
        ax.legend(fontsize="small", edgecolor="none")
    return figure


def _errors(ax: Axes, ends: np.ndarray, tally: Tally, least: int, label: str, colour: str) -> None:
    """At each slot, the mean over it and as many earlier ones as make `least` rows."""
    counts, sums = (np.concatenate([[0], np.cumsum(array)]) for array in tally)
    if not counts[-1]:
        return
    known = (tally.counts > 0) & (counts[1:] >= min(least, counts[-1]))
    last = np.flatnonzero(known) + 1
    first = np.maximum(np.searchsorted(counts, counts[last] - least, side="right") - 1, 0)
    means = (sums[last] - sums[first]) / (counts[last] - counts[first])
    ax.plot(ends[known], means, color=colour, label=label, **_dots(known))


def _dots(known: np.ndarray) -> dict[str, Any]:
    """Labels that come now and then leave few points, and one alone would draw no line."""
    return {"linewidth": 1.5, "marker": "o" if known.sum() < 20 else "", "markersize": 4}
