"""Draws the checks' results. What should vanish spans many decades, so axes are logarithmic."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 3000  # A per-pixel map has millions.
_LEAST = 1e-12  # Where an exact 0 is drawn.


def against(x: np.ndarray, named: Mapping[str, np.ndarray], ax: "Axes | None") -> "Axes":
    """A scatter of each of `named` against `x`, with the diagonal."""
    ax = _logarithmic(ax)
    every = slice(None, None, -(-x.size // _MOST_POINTS))
    x = np.maximum(x.ravel()[every], _LEAST)
    for (name, y), marker in zip(named.items(), "ox", strict=False):
        ax.scatter(x, np.maximum(y.ravel()[every], _LEAST), s=14, marker=marker, label=name)
    ends = [x.min(), x.max()]
    ax.plot(ends, ends, ":", color="0.4", label="equal")
    return ax


def with_slopes(steps: np.ndarray, values: np.ndarray, ax: "Axes | None") -> "Axes":
    """The median and the middle 80% of (S, N) `values` at (S,) `steps`, beside slopes 1 and 2."""
    ax = _logarithmic(ax)
    low, middle, high = np.maximum(np.quantile(values, [0.1, 0.5, 0.9], axis=1), _LEAST)
    ax.plot(steps, middle, "o-", markersize=3, label="median row")
    ax.fill_between(steps, low, high, alpha=0.2, label="middle 80% of rows")
    for slope, dashes in ((1, ":"), (2, "--")):
        line = middle[0] * (steps / steps[0]) ** slope
        ax.plot(steps, line, dashes, color="0.4", label=f"slope {slope}")
    return ax


def labelled(ax: "Axes", title: str, x: str, y: str) -> "Axes":
    """`ax` with its title, the names of its axes and a legend."""
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax


def _logarithmic(ax: "Axes | None") -> "Axes":
    from matplotlib import pyplot

    if ax is None:
        _, ax = pyplot.subplots(figsize=(5, 3.8), layout="constrained")
    ax.set(xscale="log", yscale="log")
    return ax
