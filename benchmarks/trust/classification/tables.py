"""CUPID and its rivals on each classification problem: the tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from benchmarks.common.classification.problems import DEVELOPMENT, NEVER_TUNED
from benchmarks.trust.classification.measuring import LEVELS
from uq_jax.table import Table

_OURS = ("risk", "aleatoric", "epistemic", "novelty")
_FIGURES = ("errors", "withheld", "foreign", "stream")
_HEADS = ("errors, AUROC", "withheld classes, AUROC", "foreign, AUROC", "mixed stream, AURC")


def tables(figures: dict[str, Any]) -> list[Table]:
    """From the seeds' figures for each problem."""
    groups = _groups(figures)
    means = {title: _mean(list(group.values())) for title, group in groups.items()}
    whole = _mean([problem for group in groups.values() for problem in group.values()])
    names = [name for name in whole["scores"] if ":" not in name]
    variants = [name for name in whole["scores"] if ":" in name]
    return [
        *(_scores(m, names, f"Classification, {title}: means") for title, m in means.items()),
        _by_problem(groups, _margins, "CUPID beside the best rival on each problem"),
        _by_problem(groups, _promises, "Label sets, and false alarms of novelty_p_value at 0.05"),
        _scores(whole, variants, "What each part adds, over all problems"),
    ]


def of_meaning(figures: dict[str, Any]) -> list[Table]:
    """From the figures of the part `meaning`."""
    groups, title = _groups(figures), "Aleatoric in a spoiled region, epistemic in a thin one"
    means = {name: _mean(list(group.values())) for name, group in groups.items()}
    return [
        _by_problem(groups, lambda problem: problem["meaning"], title),
        *(
            _scores(m, list(m["scores"]), f"The paper's preset, {name}")
            for name, m in means.items()
        ),
    ]


def _groups(figures: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The mean over the seeds of each problem, by whether the defaults were chosen on it."""
    groups = {
        title: {name: _mean(figures[name]) for name in names if name in figures}
        for title, names in (("development", DEVELOPMENT), ("never tuned on", NEVER_TUNED))
    }
    return {title: group for title, group in groups.items() if group}


def _mean(runs: Sequence[Any]) -> Any:
    """The mean of each figure in equally shaped JSON values."""
    if isinstance(runs[0], dict):
        return {key: _mean([run[key] for run in runs if key in run]) for key in runs[0]}
    if isinstance(runs[0], list):
        return [_mean(values) for values in zip(*runs, strict=True)]
    return float(np.mean(runs))


def _scores(figures: dict[str, Any], names: Sequence[str], title: str) -> Table:
    rows = [[name, *(figures["scores"][name][f] for f in _FIGURES)] for name in names]
    return Table(["score", *_HEADS], rows, title)


def _by_problem(
    groups: dict[str, dict[str, Any]], cells: Callable[[Any], dict[str, Any]], title: str
) -> Table:
    lines = {name: cells(p) for group in groups.values() for name, p in group.items()}
    for label, names in (*groups.items(), ("all", list(lines))):
        lines[f"mean, {label}"] = _mean([lines[name] for name in names])
    rows = [[name, *(round(v, 3) + 0.0 for v in line.values())] for name, line in lines.items()]
    return Table(["problem", *lines["mean, all"]], rows, title)


def _margins(problem: dict[str, Any]) -> dict[str, float]:
    scores, plain = problem["scores"], problem["scores"]["max softmax"]["errors"]
    rivals = [
        figures
        for name, figures in scores.items()
        if name not in (*_OURS, "ensemble") and ":" not in name
    ]

    def novel(figures: dict[str, float]) -> float:
        return (figures["withheld"] + figures["foreign"]) / 2

    return {
        **{
            f"{name} less max softmax, errors": scores[name]["errors"] - plain
            for name in ("risk", "aleatoric", "epistemic", "ensemble")
        },
        "risk over max softmax, Brier": problem["Brier"]["risk"] / problem["Brier"]["max softmax"],
        "novelty less the best": novel(scores["novelty"]) - max(map(novel, rivals)),
        "risk over the best, stream": scores["risk"]["stream"] / min(r["stream"] for r in rivals),
    }


def _promises(problem: dict[str, Any]) -> dict[str, float]:
    cells = {}
    for level, sets in zip(LEVELS, problem["sets"], strict=True):
        cells[f"coverage at {level:.0%}"] = sets["coverage"]
        cells[f"size over plain at {level:.0%}"] = sets["size"] / sets["plain size"]
    return cells | {"false alarms": problem["alarms"]}
