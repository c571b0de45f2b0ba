"""The look that all plots share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

# Okabe and Ito's colour-blind safe palette.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
REFERENCE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1.3}
# For a user's words. Matplotlib would read "$5 to $9" as a formula.
AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_POINTS = 3000  # per curve or scatter; a per-pixel map has millions
_SPELLED_OUT = (
    1e4,
    1e12,
)  # Ticks of this size read better as 250,000 than as 2.5 and a power of ten.


def axes(ax: Axes | None) -> Axes:
    """`ax`, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(5.2, 3.8), layout="constrained")[1]


def finish(ax: Axes, title: str, x_label: str, y_label: str) -> Axes:
    """Label the plot, keeping any titles that the user's Axes already has."""
    ax.set_title(ax.get_title() or title)
    ax.set_xlabel(ax.get_xlabel() or x_label)
    ax.set_ylabel(ax.get_ylabel() or y_label)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25, linewidth=0.6)
    ax.set_axisbelow(True)
    # Matplotlib would drop a name that starts with "_", so the names go in once the legend is
    # built. It calls unnamed artists "_child0" and so on.
    named = [a for a in (*ax.lines, *ax.collections) if not str(a.get_label()).startswith("_child")]
    if named:
        legend = ax.legend(named, [" "] * len(named), fontsize="small", edgecolor="none")
        for text, artist in zip(legend.get_texts(), named, strict=True):
            text.set(text=artist.get_label(), **AS_TYPED)
    return ax


def spell_out(axis: Axis) -> None:
    """Write the ticks of an axis in target units as prices are written, if they are that large."""
    if _SPELLED_OUT[0] <= max(map(abs, axis.get_view_interval())) < _SPELLED_OUT[1]:
        axis.set_major_formatter("{x:,.12g}")
        if axis.axes.xaxis is axis:
            axis.axes.locator_params("x", nbins=4)  # Such numbers are wide.
