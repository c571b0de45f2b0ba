"""Which rows are unfamiliar: out of the fitted range, or with a level that the fit never saw.

The ranges are (2, K + D), in the user's units, for the K cells of a row and then its D predictions.
Those of text, and of a series' dates, are infinite.
"""

import dataclasses
from typing import Any

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.hiding import summaries
from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.scaled import Output
from hetgp_jax.rows.scaling import Scaling
from uq_jax.frames.encoding import Encoding

PREDICTION = "(prediction)"
_ORDINARY_SHARE = 0.01  # Of ordinary rows, the most that may be out of range in some column.
# Rare values, such as a fourth garage, are in no tail's width. So all ranges grow by the first of
# these margins, in deviations, that takes in enough of the fitted rows. The least is for rounding.
_MARGINS = 0.01, 0.25, 0.5, 1, 2, 3, 4, 6


def ranges(outputs: list[Output], scaling: Scaling, layout: Layout) -> np.ndarray:
    """From the scaled sample."""
    table, x = layout.table, outputs[0].x
    spans = table.spans
    watched = [spans[column.name].start for column in table.columns if column.is_amount]
    scaled = np.column_stack([x[:, watched], *(output.as_input for output in outputs)])
    chance = _ORDINARY_SHARE / (2 * scaled.shape[1])
    low, high = summaries.ends_for(summaries.extremes(scaled), len(scaled), chance)
    beyond = np.maximum(low - scaled, scaled - high).max(axis=1)
    enough = (m for m in _MARGINS if np.sum(beyond > m) <= max(_ORDINARY_SHARE * len(scaled), 1))
    margin = next(enough, _MARGINS[-1])
    of_x, ends = np.zeros((2, x.shape[1])), np.stack([low - margin, high + margin])
    of_x[:, watched] = ends[:, : len(watched)]
    of_x = scaling.x.unscaled(of_x[:, : layout.columns])
    return of_cells(table, of_x, scaling.prediction.unscaled(ends[:, len(watched) :]))


def of_cells(table: Encoding, of_inputs: np.ndarray, of_predictions: np.ndarray) -> np.ndarray:
    """The ranges, from those of the GP's inputs."""
    spans, everywhere = table.spans, np.array([-np.inf, np.inf])
    cells = [
        of_inputs[:, spans[c.name].start] if c.is_amount else everywhere for c in table.columns
    ]
    return np.column_stack([*(cells or [everywhere]), of_predictions])


def marked(
    u: Uncertainty, ranges: Any, layout: Layout, cells: Any, prediction: Any, xp: Any
) -> Uncertainty:
    """`u` with its marks. A new level is blamed first, then the cell that is farthest out.

    A wrong cell often carries the prediction out of range too, so that is blamed last.
    """
    low, high, count = ranges[:1], ranges[1:], cells.shape[1]
    values = xp.concatenate([cells, prediction], axis=1)
    odd = (values < low) | (values > high)
    width = xp.where(xp.isfinite(high - low), high - low, 1)
    fault = xp.where(odd, 1 + xp.maximum(low - values, values - high) / width, 0)[:, :count]
    names = layout.names or tuple(map(str, range(count)))
    if layout.encoding:
        names = tuple(column.name for column in layout.encoding.columns) or ("",)
        if unseen := [c.unseen(cells[:, i], xp) for i, c in enumerate(layout.encoding.columns)]:
            fault = xp.where(xp.stack(unseen, axis=1), np.inf, fault)
    in_cells = fault.max(axis=1) > 0
    return dataclasses.replace(
        u,
        unfamiliar=in_cells | odd.any(axis=1),
        _blamed=xp.where(in_cells, fault.argmax(axis=1), count),
        _suspects=(*names, PREDICTION),
    )
