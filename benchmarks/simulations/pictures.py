"""The HetGP paper's Figures 2 to 4, drawn from the first seed of `simulations`."""

from typing import Any

import numpy as np

from benchmarks.common.regression import curves
from benchmarks.common.regression.curves import BLUE, RED
from benchmarks.data import processes
from benchmarks.data.regression import Rows

CURVES = {"cubic": processes.CUBIC, "sinc": processes.SINC}
ROWS = 1000
MODEL, RAW = "HetGP(r), paper's model", "raw HetGP, paper's model"


def _training_rows(name: str) -> Rows:
    return CURVES[name].draw(0, 2 * ROWS).take(np.arange(ROWS))


def _bands(figure: Any, records: dict[str, Any]) -> None:
    """Figures 2 and 3."""
    axes = figure.subplots(5, len(records), sharex="col", squeeze=False)
    for column, (name, record) in zip(axes.T, records.items(), strict=True):
        curve, rows = CURVES[name], _training_rows(name)
        for ax, (method, drawn) in zip(column, record["drawn"].items(), strict=False):
            x, mean, aleatoric, epistemic = curves.along(curve, drawn)
            curves.draw_rows(ax, *rows)
            curves.draw_band(ax, x, mean, aleatoric, color=BLUE, label="aleatoric")
            curves.draw_band(ax, x, mean, epistemic, color=RED, label="epistemic")
            curves.draw_truth(ax, x, curve.mean(x), curve.deviation(x))
            ax.plot(x, mean, color="black", linewidth=1)
            ax.set_ylim(rows.y.min() - np.ptp(rows.y) / 8, rows.y.max() + np.ptp(rows.y) / 8)
            ax.set_title(f"{name}: {method}", fontsize=10)
        column[-1].set_xlabel("x")
    axes[0, 0].legend(frameon=False, fontsize=9, loc="upper left")


def _residuals(figure: Any, records: dict[str, Any]) -> None:
    """Figure 4."""
    axes = figure.subplots(len(records), 2, sharey="row", squeeze=False, width_ratios=[4, 1])
    for (left, right), (name, record) in zip(axes, records.items(), strict=True):
        curve, rows = CURVES[name], _training_rows(name)
        x, box, _, _ = curves.along(curve, record["drawn"]["NN"])
        _, corrected, aleatoric, _ = curves.along(curve, record["drawn"][MODEL])
        residual = rows.y - np.interp(rows.x[:, 0], x, box)
        curves.draw_rows(left, rows.x, residual)
        curves.draw_band(left, x, corrected - box, aleatoric, color=BLUE, label="HetGP's noise")
        curves.draw_truth(left, x, curve.mean(x) - box, curve.deviation(x))
        left.plot(x, corrected - box, color="black", linewidth=1, label="HetGP's mean")
        reach = 1.1 * np.abs(residual).max()
        left.set(xlim=curve.spans[0], ylim=(-reach, reach), xlabel="x", ylabel="residual")
        left.set_title(
            f"{name}: the network's residuals, and the paper's model of them", fontsize=10
        )
        right.hist(residual, 50, orientation="horizontal", color="0.55")
        right.set_xlabel("rows")
        right.spines[["top", "right"]].set_visible(False)
    axes[0, 0].legend(frameon=False, fontsize=9, loc="upper center", ncols=3)


def pictures(figures: dict[str, Any]) -> dict[str, Any]:
    from matplotlib.figure import Figure

    if "methods" not in figures:
        return {}
    bands, residuals = (Figure(figsize=(10, height), layout="constrained") for height in (11, 6))
    _bands(bands, figures["methods"])
    _residuals(residuals, figures["methods"])
    return {"bands": bands, "residuals": residuals}
