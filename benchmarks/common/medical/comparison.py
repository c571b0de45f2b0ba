"""CUPID beside its rivals on one task: the measuring, and what its tables and claims share.

The figures are {"task": `Task.describe`, "methods": {name: each seed's `grade`}}.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.medical import grading
from benchmarks.common.medical.grading import Runs
from benchmarks.runner import Claim, Run
from benchmarks.summaries import spread, verdict
from uq_jax.table import Table

DEFAULT_CUT, PAPERS_CUT, PRESET = "CUPID, default cut", "CUPID, paper's cut", "CUPID, paper preset"
PAPERS_RIVALS = ("MC dropout", "Rate-in", "IGRUE", "PostNet", "BNN", "DEC")

METHOD = (
    "The network is an ImageNet ResNet-18 at 96x96 (the paper's takes 512x512), with its last two "
    "stages fine-tuned. **All seeds and methods share that one network**, so deviations leave out "
    "its training and the draw of the rows. The default cut is the pooled features, and the "
    "paper's is the last stage's map. The paper preset is reduced to one RRDB (from 16) and 400 "
    "steps of 8 rows, at a rate raised so that the rates add up to Table 11's. Validation rows "
    "stop every method's training, calibrate `risk` and choose between the two cuts.\n\n"
    "The paper trains PostNet, BNN and DEC from scratch; here they are small heads on the shared "
    "features, each judged on its own errors. The others are judged on the frozen network's. "
    "Rate-in drops units before and after the pooling only, and IGRUE weighs patches, not pixels. "
    "Their papers' full texts could not be consulted: each module in `benchmarks/baselines/` says "
    "what it rests on. The CUPID paper does not say which score it takes from a rival, so each has "
    "two. Max softmax and nearest neighbours are not in the paper.\n\n"
    "Times are processor seconds of the first seed, compilation included, and not comparable with "
    "the paper's. Fits from images include the network's passes; all others start from its kept "
    "activations. `--full` has the paper's sizes for the network and the plug-in, and reads "
    "[GLV2 and PAPILA](../data.md) if they are there. It has not been run."
)


def repeated(run: Run, key: str, fit: Callable[[int], Any], seeds: Sequence[int] = ()) -> Runs:
    """`fit(seed)` for each of `seeds`, by default the run's, as steps that a stopped run keeps."""
    return [run.step(f"{key}, seed {seed}", partial(fit, seed)) for seed in seeds or run.seeds]


def scores(figures: dict[str, Any]) -> Iterator[tuple[str, str, Runs]]:
    """Each method's name, one of its scores, and its runs."""
    for method, runs in figures["methods"].items():
        for score in runs[0]["scores"]:
            yield method, score, runs


def label(method: str, score: str) -> str:
    """How a table or a picture names one score."""
    return f"{method}: {score}" if score else method


def seconds(runs: Runs) -> list[str]:
    """The first seed's times for training and for testing."""
    return [f"{value:.1f}" for value in runs[0]["seconds"]]


def sizes(task: dict[str, Any]) -> str:
    """A sentence on the rows and the network's own cost."""
    return (
        "{:,} training, {:,} validation and {:,} test images; ".format(*task["rows"])
        + f"the network alone takes {task['seconds']:.0f} s on the last"
    )


def chosen_cut(figures: dict[str, Any], score: str, over: Sequence[str]) -> str:
    """Of the two cuts, the one whose mean validation AUC on `over` is higher."""

    def validation_auc(method: str) -> float:
        runs = figures["methods"][method]
        return float(np.mean([run["validation AUC"][score][w] for run in runs for w in over]))

    return max((DEFAULT_CUT, PAPERS_CUT), key=validation_auc)


def cut_table(figures: dict[str, Any], score: str, printed: dict[str, float], title: str) -> Table:
    """One score's AUC at both cuts, for each key of `printed`: the errors, or foreign sets."""
    chosen = chosen_cut(figures, score, list(printed))
    rows = [
        [
            what,
            method + (" (chosen)" if method == chosen else ""),
            spread(run["validation AUC"][score][what] for run in figures["methods"][method]),
            spread(grading.values(figures["methods"][method], score, what)),
            figure,
        ]
        for what, figure in printed.items()
        for method in (DEFAULT_CUT, PAPERS_CUT)
    ]
    return Table(["finding", "cut", "validation AUC", "test AUC", "best printed"], rows, title)


def leads(
    figures: dict[str, Any], where: str, claim: str, score: str, what: str, metric: int = 0
) -> Claim:
    """Whether a score of the preset beats the paper's rivals, and the preset's other score."""
    found = {(m, s): grading.mean(runs, s, what, metric) for m, s, runs in scores(figures)}
    rival = max((key for key in found if key[0] in PAPERS_RIVALS), key=found.__getitem__)
    simple = max(
        (key for key in found if key[0] in ("max softmax", "nearest neighbour")),
        key=found.__getitem__,
    )
    preset, default = found[PRESET, score], found[PAPERS_CUT, score]
    other = max(
        (key for key in found if key[0] == PRESET and key[1] != score), key=found.__getitem__
    )
    evidence = (
        f"On {figures['task']['name']}, the reduced preset has {preset:.3f} ({other[1]}: "
        f"{found[other]:.3f}), and our defaults at the same cut {default:.3f}. "
        f"The best of the paper's rivals has {found[rival]:.3f} "
        f"({label(*rival)}). Not in the paper: {found[simple]:.3f} ({label(*simple)})."
    )
    outcomes = [preset > max(found[rival], found[other])]
    return Claim("CUPID", where, claim, verdict(outcomes), evidence)


def picture(panels: dict[str, tuple[dict[str, Any], str]]) -> Any:
    """The AUC of every score at each seed. A panel is a title with figures and what to find."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(3.6 + 2.6 * len(panels), 6.5), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axis, (title, (figures, what)) in zip(axes, panels.items(), strict=True):
        for method, score, runs in scores(figures):
            found = grading.values(runs, score, what)
            colour = "C0" if method.startswith("CUPID") else "0.4"
            axis.plot(found, [label(method, score)] * len(found), "o", c=colour, ms=5, alpha=0.6)
        axis.set(title=title, xlabel="AUC")
        axis.grid(alpha=0.3)
    axes[0].invert_yaxis()
    return figure
