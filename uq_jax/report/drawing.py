"""The panels of a report's figure."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from uq_jax.plots import canvas
from uq_jax.report.blocks import Line
from uq_jax.report.estimates import Arrays

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panel = Callable[..., "Axes"]  # It takes `ax=`.

SIZE = 4.6, 3.8  # Of a panel, in inches.
_MOST_SEGMENTS, _MOST_LETTERS = 21, 28  # More do not fit beside one.


def stacked(seeds: Sequence[Arrays], name: str) -> np.ndarray:
    """One array of a method as plots take it: with a first axis of seeds only if it has several."""
    return seeds[0][name] if len(seeds) == 1 else np.stack([seed[name] for seed in seeds])


def labelled(panel: Panel, *, ax: Axes, **labels: str) -> Axes:
    """`panel` with another `title` or `xlabel`, which may hold a user's words."""
    panel(ax=ax)
    for name, text in labels.items():
        getattr(ax, f"set_{name}")(text, **canvas.AS_TYPED)
    return ax


def by_segment(
    lines: Sequence[Line], figure: str, by: str, claimed: float | None, *, ax: Axes
) -> Axes:
    """Each method's share `figure` with its interval, in the largest segments."""
    rows = {line.segment: line.rows for line in lines}
    largest = sorted(rows, key=lambda segment: -rows[segment])[:_MOST_SEGMENTS]
    shown, methods = [s for s in rows if s in largest], list(dict.fromkeys(n.method for n in lines))
    for index, method in enumerate(methods):
        own = {line.segment: line.figures[figure] for line in lines if line.method == method}
        value, low, high = np.array([own[segment] or [np.nan] * 3 for segment in shown]).T
        place = np.arange(len(shown)) + 0.5 * (index - (len(methods) - 1) / 2) / len(methods)
        colour = canvas.COLOURS[index % len(canvas.COLOURS)]
        ax.hlines(place, low, high, color=colour, linewidth=1.5)
        dots = ax.scatter(value, place, 22, colour, zorder=3)
        if len(methods) > 1:
            dots.set_label(method)
    if claimed is not None:
        ax.axvline(claimed, label="claimed", **canvas.REFERENCE)
    names = ["all" if segment is None else _shortened(segment) for segment in shown]
    ax.set_yticks(range(len(shown)), names, **canvas.AS_TYPED)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")
    ax.set_title(f"{figure.capitalize()} {by}", **canvas.AS_TYPED)
    meaning = {"missed": "accepted and wrong", "coverage": "inside the interval"}.get(
        figure, figure
    )
    return canvas.finish(ax, "", f"share {meaning}", "")


def _shortened(name: str) -> str:
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
