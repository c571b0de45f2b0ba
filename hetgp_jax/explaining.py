"""Which columns drive the correction, and which the noise."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hetgp_jax.answers.uncertainty import Uncertainty
from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.scaling import Scaling

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_ROWS = 512  # Give each figure to a few percent, and all are predicted again for every column.
_SHOWN = 12
_REST = "(rest of the prediction)"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """How much of the correction, and of the noise's deviation, varies with each column.

    Each figure is a deviation in target units. A column also gets the credit for what it does
    through the black box's prediction, as far as that is linear in it.

    Attributes:
        table: A data frame with "correction" and "noise", by column name, or by number if the fit
            had no names. For (N, D) targets its index has the output first.
        prediction: The same, of the part of the prediction that is not linear in the columns.
    """

    table: pd.DataFrame
    prediction: pd.DataFrame

    def plot(self) -> Figure:
        """Bars for the columns that matter most."""
        from matplotlib import pyplot

        shown = self._largest()[::-1]
        labels = [", ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in shown.index]
        size = 8, 1.2 + 0.3 * len(shown)
        figure, axes = pyplot.subplots(1, 2, sharey=True, figsize=size, layout="constrained")
        for ax, name, colour in zip(axes, shown.columns, ("#0072B2", "#D55E00"), strict=True):
            ax.barh(range(len(shown)), shown[name], color=colour, tick_label=labels)
            ax.set(title=f"What drives the {name}", xlabel="deviation, in target units")
            ax.spines[["top", "right"]].set_visible(False)
        return figure

    def __repr__(self) -> str:
        return self._largest().to_string(float_format="{:.3g}".format)

    def _largest(self) -> pd.DataFrame:
        import pandas as pd

        both = pd.concat([self.table, self.prediction])
        shares = both / both.max().clip(lower=np.finfo(float).tiny)
        return both.iloc[np.argsort(-shares.max(axis=1).to_numpy(), kind="stable")[:_SHOWN]]


def explain(
    predict: Callable[[np.ndarray, np.ndarray], Uncertainty],
    rows: tuple[np.ndarray, np.ndarray],
    scaling: Scaling,
    line: np.ndarray,
    layout: Layout,
) -> Explanation:
    """By how far the answers move when one column is shuffled among the `rows`.

    Args:
        rows: (N, C) inputs and (N, D) predictions.
        line: (D, P + 1) `Fading.line`, the scaled predictions' slopes in the scaled columns.
    """
    if len(rows[0]) < 2:
        raise ValueError("explain compares rows with one another, so it needs at least 2.")
    chosen = np.random.default_rng(0).permutation(len(rows[0]))[:_ROWS]
    x, prediction = (array[chosen].astype(float) for array in rows)
    scaled, as_input = scaling.inputs(x, prediction)
    slopes, spread = np.asarray(line)[:, :-1], scaling.prediction.spread()

    def answers(x: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        u = predict(x, prediction)
        correction = u.prediction.reshape(prediction.shape) - prediction
        return np.stack([correction, u.aleatoric.reshape(prediction.shape) ** 0.5], axis=-1)

    plain = answers(x, prediction)

    def effect(x: np.ndarray, part: np.ndarray) -> np.ndarray:
        """(D, 2) with these inputs, and with this `part` of the scaled predictions shuffled."""
        moved = answers(x, prediction + spread * (np.roll(part, 1, axis=0) - part))
        return np.sqrt(np.mean((moved - plain) ** 2, axis=0) / 2)  # Two draws differ by twice.

    effects = []
    for span in layout.spans:
        shuffled = x.copy()
        shuffled[:, span] = np.roll(x[:, span], 1, axis=0)
        effects.append(effect(shuffled, scaled[:, span] @ slopes[:, span].T))
    rest = effect(x, as_input - scaled @ slopes.T)
    names = layout.names or range(x.shape[1])
    return Explanation(_frame(effects, names, layout), _frame([rest], [_REST], layout))


def _frame(effects: list[np.ndarray], names: Any, layout: Layout) -> pd.DataFrame:
    import pandas as pd  # It is slow to import.

    index = pd.Index(names, name="column")
    if layout.output_shape:
        outputs = layout.output_names or range(layout.output_shape[0])
        index = pd.MultiIndex.from_product([outputs, names], names=["output", "column"])
    return pd.DataFrame(np.stack(effects, axis=1).reshape(-1, 2), index, ["correction", "noise"])
