"""The maps beside the errors that they should follow: the paper's Figures 3, 8 and 9."""

from collections.abc import Collection
from typing import Any

import numpy as np

from benchmarks.common.superres.bench import Bench
from uq_jax import metrics

_PREFERRED = {"Set5": "img_003", "Set14": "img_014"}  # The butterfly and the zebra.


def shown(name: str, titles: Collection[str]) -> str:
    """Which image of a test set is drawn."""
    return _PREFERRED[name] if _PREFERRED.get(name) in titles else min(titles)


def maps(bench: Bench, ours: dict[str, Any], rivals: dict[str, Any]) -> Any:
    """A column for each test set. `ours` and each of `rivals` hold maps by set and by kind."""
    from matplotlib.figure import Figure

    rows = 6 + len(rivals)
    figure = Figure((1.9 * len(ours) + 0.4, 1.9 * rows), dpi=72, layout="constrained")
    grid = figure.subplots(rows, len(ours), squeeze=False)
    for column, name in zip(grid.T, ours, strict=True):
        title = shown(name, bench.tests[name])
        target, residual = bench.tests[name][title].large[0], bench.residuals[name][title]
        error = np.abs(residual).mean(axis=-1)
        panels = {"L1 error": error, "L2 error": (residual**2).mean(axis=-1)}
        panels["|m' - m|"] = ours[name]["moved"]
        stated = {kind: ours[name][kind] for kind in ("aleatoric", "epistemic")}
        stated |= {rival: found[name]["variance"] for rival, found in rivals.items()}
        column[0].imshow(np.clip(target + residual, 0, 1))
        column[0].set_title(name)
        for axes, (label, values) in zip(column[1:], (panels | stated).items(), strict=True):
            axes.imshow(values, cmap="magma", vmin=0, vmax=np.quantile(values, 0.995))
            if label in stated:
                axes.set_title(f"Pearson {metrics.pearson(error, values):.2f}", fontsize=10)
    for axes, label in zip(grid[:, 0], ["output", *panels, *stated], strict=True):
        axes.set_ylabel(label, fontsize=12)
    for axes in grid.flat:
        axes.set(xticks=[], yticks=[])
    return figure
