"""What the super-resolution part of `ablations` shows. Each function takes that part's figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.ablations import printed
from benchmarks.ablations.variants import BASE
from benchmarks.common.superres.cells import Seeds, cells, headings
from benchmarks.common.superres.maps import KINDS
from benchmarks.common.superres.scores import METRICS
from benchmarks.runner import Claim
from benchmarks.summaries import gained, verdict
from uq_jax.table import Table

METHOD = (
    "**Super-resolution**, at reduced size, has the generator, images and metrics of "
    "[superres](superres.md), against L1 error. Each variant changes one thing from the paper's "
    "losses and Table 13's weights. The plug-in has four residual blocks of 16 channels under both "
    "branches, and trains for 500 steps on four patches of 16x16, at a peak rate of 0.003, from a "
    "constant deviation of 0.05. After upsampling this generator has 8 channels, where ESRGAN has "
    "64. The perceptual term has LPIPS's form without its learned weights, on the stem and first "
    "stage of an ImageNet ResNet-18, between the perturbed output and the target. A difference "
    "counts as a gain or a loss when it is over twice its standard error across seeds. Eq. 12 has "
    "no lower bound, and this rate is 300 times the paper's, so a variant that diverges here may "
    "not there. `--full` has the paper's width and steps, and has not been run."
)
_AFTER = "after upsampling"
_STABLE = 0.03  # The widest range of Pearson in the paper's own Tables 21 and 23.


def tables(figures: dict[str, Any]) -> list[Table]:
    """One table for each map."""
    metrics, tests = [f"{name} L1" for name in METRICS], list(figures[BASE][0])
    columns = [f"{test} {name}" for test in tests for name in (*headings(metrics), "printed")]
    found = []
    for kind in KINDS:
        rows = []
        for name, seeds in _of(figures, kind).items():
            theirs = printed.SUPERRES.get(name, {}).get(kind, (None, None))
            pairs = zip(tests, theirs, strict=False)
            lost = _diverged(figures, name)
            ours = {t: [lost, None, None] if lost else cells(seeds, t, metrics) for t in tests}
            rows.append([name, *(c for t, p in pairs for c in (*ours[t], p))])
        title = f"Super-resolution, the {kind} map (Tables 15 and 21 to 23, with their Pearson)"
        found.append(Table(["variant", *columns], rows, title))
    return found


def claims(figures: dict[str, Any]) -> list[Claim]:
    """None from a quick run, which lacks variants and seeds."""
    if len(figures[BASE]) < 2:
        return []
    return [
        _gains(
            figures,
            "Figure 4, Table 15",
            "The aleatoric map is better after the upsampling, and the epistemic one before it.",
            [("aleatoric", _AFTER, BASE), ("epistemic", BASE, _AFTER)],
        ),
        _stable(figures, "Table 21", "the trunk's depth", [f"{n} blocks" for n in (3, 5, 6)]),
        _gains(
            figures,
            "Table 21",
            "A fourth block helps the aleatoric map a little, and six the epistemic one.",
            [("aleatoric", BASE, "3 blocks"), ("epistemic", "6 blocks", "3 blocks")],
        ),
        _gains(
            figures,
            "Table 22",
            "A perceptual term makes both maps worse.",
            [(kind, BASE, "perceptual term") for kind in KINDS],
        ),
        _stable(figures, "Table 23", "lambda_1", ["lambda_1 = 0.001", "lambda_1 = 0.00001"]),
    ]


def pictures(figures: dict[str, Any]) -> dict[str, Any]:
    """The right half of Figure 4."""
    from matplotlib.figure import Figure

    figure = Figure((5, 3.4), layout="constrained")
    axes = figure.subplots()
    for kind in KINDS:
        found = np.array([_pearson(figures, kind, name) for name in (BASE, _AFTER)])
        places = ["before upsampling", _AFTER]
        axes.errorbar(places, found.mean(1), found.std(1), marker="o", capsize=3, label=kind)
    axes.set(ylabel="Pearson with L1 error", title="Super-resolution", xmargin=0.25)
    axes.legend()
    return {"superres_location": figure}


def _of(figures: dict[str, Any], kind: str) -> dict[str, Seeds]:
    """The scores of the variants that train this map."""
    return {
        name: [{test: maps[kind] for test, maps in seed.items()} for seed in seeds]
        for name, seeds in figures.items()
        if kind in seeds[0]["Set5"]
    }


def _diverged(figures: dict[str, Any], name: str) -> str:
    """A note if a variant's map is further from the error than the whole range of a pixel."""
    lost = [any(kind["UCE L1"] > 1 for kind in seed["Set5"].values()) for seed in figures[name]]
    return f"diverged on {sum(lost)} of {len(lost)} seeds" if any(lost) else ""


def _pearson(figures: dict[str, Any], kind: str, name: str) -> np.ndarray:
    """For each seed, the mean over the test sets."""
    return np.mean([[t[kind]["Pearson L1"] for t in seed.values()] for seed in figures[name]], 1)


def _gains(
    figures: dict[str, Any], where: str, claim: str, cases: Sequence[tuple[str, str, str]]
) -> Claim:
    """Each case names a map, the variant said to be better, and the one said to be worse."""
    found, evidence = [], []
    for kind, better, worse in cases:
        a, b = _pearson(figures, kind, better), _pearson(figures, kind, worse)
        doubt = (a - b).std(ddof=1) / np.sqrt(len(a))
        found.append(gained((a - b).mean(), doubt))
        evidence.append(
            f"{kind}, {a.mean():.3f} ({better}) against {b.mean():.3f} ({worse}), with a standard "
            f"error of {doubt:.3f}"
        )
    return Claim("CUPID", where, claim, verdict(found), f"Pearson: {'; '.join(evidence)}.")


def _stable(figures: dict[str, Any], where: str, what: str, names: Sequence[str]) -> Claim:
    lost = {name: note for name in names if (note := _diverged(figures, name))}
    kept = [BASE, *(name for name in names if name not in lost)]
    found = {k: [_pearson(figures, k, name).mean() for name in kept] for k in KINDS}
    ranges = "; ".join(f"{kind} {min(v):.3f} to {max(v):.3f}" for kind, v in found.items())
    return Claim(
        "CUPID",
        where,
        f"In super-resolution, {what} hardly matters.",
        verdict(np.ptp(values) <= _STABLE and not lost for values in found.values()),
        "".join(f"With {name}, training {note}, at our high rate. " for name, note in lost.items())
        + f"Pearson{' of the rest' if lost else ''}: {ranges}. "
        f"We allow a range of {_STABLE}, as in the paper's own tables.",
    )
