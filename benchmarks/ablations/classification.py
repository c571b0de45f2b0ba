"""The classification part of `ablations`: Tables 4 to 6, 15 and 17 to 20, and Figure 4."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.ablations import objectives, printed
from benchmarks.ablations.objectives import JOINT, NO_DEVIATION
from benchmarks.common.medical import comparison, grading
from benchmarks.common.medical.grading import ERRORS, Runs
from benchmarks.runner import Claim, Run
from benchmarks.summaries import error_of_difference, gained, spread, verdict
from uq_jax.table import Table

METHOD = (
    "**Classification** has the recipes and the reduced paper preset of [medical](medical.md) and "
    "[ood](ood.md): one network for all seeds, one RRDB, and 400 steps, here at a rate that falls "
    "to 0. Its networks were trained apart from those pages', and a recipe's accuracy varies by "
    "about 0.01 between processors. A plug-in trained so briefly may react to a change otherwise "
    "than the paper's. "
    "Location, depth and the deviation term are tried on 1,000 test images of HAM10000; the last "
    "two after stage 4, where the paper has stage 2. ODIR stands in for GLV2, and is reduced to "
    "32x32 for the objectives. Errors are the frozen network's. The authors' released test counts "
    "those of the perturbed network, which has the plug-in's reconstruction in place of the "
    "activation, so the location tables give both. A difference counts only if it is over twice "
    "its standard error across seeds."
)

_SCORES = ("aleatoric", "epistemic")
_TEST_ROWS = 1000
_NAMES = {"skin": "HAM10000", "glaucoma": "ODIR"}


def measure(run: Run) -> dict[str, Any]:
    """Each variant's figures for each seed."""
    from benchmarks.common.medical import fits, problems

    def repeated(task: Any, cut: str, blocks: int, objective: str = JOINT) -> Runs:
        options = fits.paper_options(run, blocks, settling=True)
        options["extra_loss"] = objectives.extra_loss(objective)
        rows = None if task.images.foreign or run.full else _TEST_ROWS
        fit = partial(fits.variant, task, cut, test_rows=rows, **options)
        name = task.images.name + (" and foreign sets" if task.images.foreign else "")
        return comparison.repeated(run, f"{name}, {cut}, {blocks}, {objective}", fit)

    eyes, skin = problems.foreign(run), problems.skin(run)
    located = {"skin": skin} | ({} if run.quick else {"glaucoma": problems.glaucoma(run)})
    depths = list(printed.DEPTH) if run.full else [1] if run.quick else [1, 2, 3]
    cut, usual = ("stage2", 16) if run.full else ("stage4", 1)
    cuts = list(printed.LOCATION["skin"])[1 if run.quick else 0 :]
    return {
        "sets": eyes.images.foreign,
        "objective": {
            name: repeated(eyes, "stage4", usual, name) for name in objectives.OBJECTIVES
        },
        "deviation": {
            "with": repeated(skin, cut, usual),
            "without": repeated(skin, cut, usual, NO_DEVIATION),
        },
        "depth": {str(blocks): repeated(skin, cut, blocks) for blocks in depths},
        "location": {
            problem: {stage: repeated(task, stage, usual) for stage in cuts}
            for problem, task in located.items()
        },
    }


def tables(figures: dict[str, Any]) -> list[Table]:
    """Ours beside the printed AUCs."""
    depths = ", ".join(f"{n}: {a:.3f} and {e:.3f}" for n, (a, e) in printed.DEPTH.items())
    return [
        *(_location_table(problem, cuts) for problem, cuts in figures["location"].items()),
        _skin_table(figures["deviation"], printed.DEVIATION, "term", "Deviation term (Table 18)"),
        _skin_table(figures["depth"], {}, "RRDBs", f"Depth (Table 17, whose AUCs are {depths})"),
        *(_objective_table(figures, score) for score in _SCORES),
    ]


def claims(figures: dict[str, Any]) -> list[Claim]:
    """The paper's conclusions from its classification ablations."""
    location, objective, sets = figures["location"], figures["objective"], figures["sets"]
    early, *_, late = location["skin"]
    shallow, *_, deep = [*figures["depth"]] * 2

    def joint_beats(others: list[str], score: str, over: list[str]) -> list[Any]:
        return [_beats(objective, JOINT, other, score, what) for other in others for what in over]

    def cut_beats(first: str, second: str, score: str) -> list[Any]:
        found = {_NAMES[p]: _beats(cuts, first, second, score) for p, cuts in location.items()}
        return [(outcome, f"{name}: {text}") for name, (outcome, text) in found.items()]

    found = {
        ("Figure 4, Table 15", "For a classifier, aleatoric is better near the output"): cut_beats(
            late, early, "aleatoric"
        ),
        ("Figure 4, Table 15", "For a classifier, epistemic is better at an early layer"): (
            cut_beats(early, late, "epistemic")
        ),
        ("Table 15", "By the authors' count of errors, epistemic on skin is better early"): [
            _by_their_count(location["skin"], early, late)
        ],
        ("Table 4", "The deviation term helps epistemic find foreign images"): joint_beats(
            [NO_DEVIATION], "epistemic", sets
        ),
        ("Table 5", "Joint training finds errors better than either branch alone"): [
            _beats(objective, JOINT, f"{score} alone", score) for score in _SCORES
        ],
        ("Table 6", "Joint training helps epistemic find foreign images"): joint_beats(
            ["epistemic alone"], "epistemic", sets
        ),
        ("Table 17", "Depth helps aleatoric, and hardly changes epistemic"): [
            _beats(figures["depth"], deep, shallow, "aleatoric"),
            _steady(figures["depth"], "epistemic"),
        ],
        ("Table 18", "The deviation term hardly changes how errors are found"): [
            _steady(figures["deviation"], score) for score in _SCORES
        ],
        ("Table 19", "lambda_1 hardly changes how errors are found"): [
            _steady({k: v for k, v in objective.items() if "0.0" in k}, score) for score in _SCORES
        ],
        ("Table 20", "lambda_1 = 0.01 is best for epistemic on foreign images"): joint_beats(
            ["lambda_1 = 0.02", "lambda_1 = 0.001"], "epistemic", sets
        ),
    }
    return [
        Claim("CUPID", *key, verdict(o for o, _ in parts), " ".join(t for _, t in parts))
        for key, parts in found.items()
    ]


def pictures(figures: dict[str, Any]) -> dict[str, Any]:
    """The left of Figure 4."""
    from matplotlib.figure import Figure

    location = figures["location"]
    figure = Figure(figsize=(1.5 + 3.5 * len(location), 4), layout="constrained")
    axes = figure.subplots(1, len(location), sharey=True, squeeze=False)[0]
    for axis, (problem, cuts) in zip(axes, location.items(), strict=True):
        for index, score in enumerate(_SCORES):
            found = np.array([grading.values(runs, score) for runs in cuts.values()])
            stages, colour = list(cuts), f"C{index}"
            label = f"{score}, frozen network"
            axis.errorbar(stages, found.mean(1), found.std(1), c=colour, marker="o", label=label)
            theirs = [printed.LOCATION[problem][stage][index] for stage in stages]
            axis.plot(stages, theirs, "x--", c=colour, label=f"{score}, as printed")
            counted = [grading.mean(_perturbed(runs), score) for runs in cuts.values()]
            axis.plot(stages, counted, "s:", c=colour, label=f"{score}, perturbed network")
        axis.set(xlabel="cut after", title=f"Finding errors on {_NAMES[problem]}")
    axes[0].set_ylabel("AUC")
    handles, labels = axes[0].get_legend_handles_labels()
    order = np.argsort(labels)
    figure.legend(handles=[handles[i] for i in order], loc="outside lower center", ncols=2)
    return {"classification_location": figure}


def _location_table(problem: str, cuts: dict[str, Runs]) -> Table:
    rows = [
        [
            stage,
            score,
            *grading.cells(runs, score, ERRORS, range(3)),
            printed.LOCATION[problem][stage][index],
            *grading.cells(_perturbed(runs), score, ERRORS, [0]),
            spread(run["accuracy"] for run in _perturbed(runs)),
        ]
        for index, score in enumerate(_SCORES)
        for stage, runs in cuts.items()
    ]
    columns = [*grading.ERROR_METRICS[:3], "printed AUC", "AUC, perturbed", "accuracy, perturbed"]
    mark = "at reduced size" if problem == "skin" else "a stand-in for GLV2"
    title = f"Location (Table 15): errors on {_NAMES[problem]}, {mark}"
    return Table(["cut after", "score", *columns], rows, title)


def _skin_table(variants: dict[str, Runs], theirs: dict[str, Any], name: str, title: str) -> Table:
    rows = [
        [key, score, *grading.cells(runs, score, ERRORS, range(3))]
        + ([theirs[key][index]] if theirs else [])
        for index, score in enumerate(_SCORES)
        for key, runs in variants.items()
    ]
    columns = [name, "score", *grading.ERROR_METRICS[:3], *(["printed AUC"] if theirs else [])]
    return Table(columns, rows, f"{title}: errors on HAM10000, at reduced size")


def _objective_table(figures: dict[str, Any], score: str) -> Table:
    rows = []
    for name, theirs in printed.OBJECTIVES[score].items():
        runs = figures["objective"][name]
        cells = grading.cells(runs, score, ERRORS, range(3))
        cells += [c for what in figures["sets"] for c in grading.cells(runs, score, what, range(2))]
        rows.append([name, *cells, ", ".join("-" if v is None else f"{v:.3f}" for v in theirs)])
    columns = [f"errors {metric}" for metric in grading.ERROR_METRICS[:3]]
    columns += [f"{what} {metric}" for what in figures["sets"] for metric in ("AUC", "AUPR")]
    title = f"The {score} score under other objectives (Tables 4 to 6, 19, 20), on a stand-in"
    theirs_are = "printed AUCs: errors, PAPILA, ACRIMA, CIFAR-10"
    return Table(["objective", *columns, theirs_are], rows, title)


def _beats(
    variants: dict[str, Runs], first: str, second: str, score: str, what: str = ERRORS
) -> tuple[bool | None, str]:
    a, b = (np.array(grading.values(variants[name], score, what)) for name in (first, second))
    error = error_of_difference(a, b)
    text = f"AUC of {score} on {what}: {a.mean():.3f} ({first}), {b.mean():.3f} ({second})"
    return gained(a.mean() - b.mean(), error), f"{text}, standard error {error:.3f}."


def _perturbed(runs: Runs) -> Runs:
    return [run["perturbed"] for run in runs]


def _by_their_count(cuts: dict[str, Runs], early: str, late: str) -> tuple[bool | None, str]:
    theirs = {cut: _perturbed(runs) for cut, runs in cuts.items()}
    outcome, text = _beats(theirs, early, late, "epistemic")
    ours, lowered = (np.mean([r["accuracy"] for r in each[early]]) for each in (cuts, theirs))
    return outcome, (
        f"HAM10000: {text} After {early} the paper prints {printed.LOCATION['skin'][early][1]}. "
        f"There the plug-in takes the accuracy from {ours:.3f} to {lowered:.3f}, so the score is "
        "partly finding errors of its own making."
    )


def _steady(variants: dict[str, Runs], score: str) -> tuple[bool | None, str]:
    """Whether the AUC varies no more than the 0.026 that the paper calls stable in Table 19.

    None if it varies more, but within the scatter of the seeds.
    """
    means = {name: grading.mean(runs, score) for name, runs in variants.items()}
    worst, *_, best = sorted([*means] * 2, key=means.__getitem__)
    text = f"AUC of {score}: from {means[worst]:.3f} to {means[best]:.3f}."
    if means[best] - means[worst] <= 0.026:
        return True, text
    return False if _beats(variants, best, worst, score)[0] else None, text
