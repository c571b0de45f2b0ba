"""CUPID and its rivals on each classification problem: the measurements."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.baselines.classification import chance_of_error
from benchmarks.common.classification import rivals as usual_rivals
from benchmarks.common.classification.networks import networks
from benchmarks.common.classification.problems import PROBLEMS, Problem
from benchmarks.runner import Run
from benchmarks.trust.classification import ablations, rivals
from uq_jax import conformal, metrics

LEVELS = (0.9, 0.99)
METHOD = """\
**Classification.** A problem's rows are fixed, and five networks are trained on them. Each seed
takes one as the frozen model; all five are the ensemble. CUPID is fitted on the network's own
training rows and calibrated on others. The rivals get the same inputs and calibration rows, and
keep every training row. Brier scores are after Platt scaling. Errors are the frozen
model's. The mixed stream is 80% clean, 10% withheld and 10% foreign rows, the last two counted as
errors. The best rival is chosen afresh for each problem and figure, the ensemble aside. A table's
foreign rows are its test rows, shuffled by column, noised or given faulty columns, which suits
distances at the input. The defaults were chosen on the development problems alone. To test what
the scores mean, the plug-in is fitted again with the fifth of the rows nearest a random row given
random labels, or cut to 2%. The rise is the median factor by which that raises `epistemic` in the
region, over the factor outside it. The paper's preset is run for the first seed only."""


def measure(run: Run) -> dict[str, Any]:
    """The figures of each problem, for each seed."""
    return for_each(run, _one)


def for_each(run: Run, one: Callable[[Run, str, int], Any]) -> dict[str, Any]:
    """`one` of each problem's name and each seed."""
    return {
        name: [run.step(f"{name} {s}", partial(one, run, name, s)) for s in run.seeds]
        for name in (["digits"] if run.quick else PROBLEMS)
    }


def _one(run: Run, name: str, seed: int) -> dict[str, Any]:
    problem = PROBLEMS[name](run.data)
    members = networks(name, problem, run.cache)
    parts = cupid.split(members[seed], problem.train[0][:2])
    fitted = cupid.fit(parts, *problem.train, task="classification", key=seed, progress=False)
    fitted = fitted.calibrate(*problem.calibration)

    x = np.concatenate([problem.test[0], problem.withheld, problem.foreign])
    u, rows = fitted.predict(x), len(problem.test[1])
    wrong = u.prediction[:rows].argmax(axis=1) != problem.test[1]
    scores = {score: getattr(u, score) for score in ("risk", "aleatoric", "epistemic", "novelty")}
    others = usual_rivals.of(members, seed, problem, x)
    scores |= others.scores | rivals.scores(members[seed], problem, x)
    scores |= ablations.scores(fitted, problem, x)
    chances = {"risk": u.risk} | others.chances

    logits = np.asarray(jax.jit(members[seed])(problem.calibration[0]), np.float64)
    return {
        "error rate": wrong.mean(),
        "scores": {name: figures(problem, wrong, score) for name, score in scores.items()},
        "Brier": {name: metrics.brier(wrong, each[:rows]) for name, each in chances.items()},
        "sets": [_sets(problem, u, logits, level) for level in LEVELS],
        "alarms": np.mean(u.novelty_p_value[:rows] < 0.05),
    }


def figures(problem: Problem, wrong: np.ndarray, score: np.ndarray) -> dict[str, float]:
    """Of a `score` for the test rows, then the withheld ones, then the foreign ones."""
    clean, withheld, foreign = np.split(score, np.cumsum([len(wrong), len(problem.withheld)]))

    def detection(other: np.ndarray) -> float:
        return metrics.auroc(np.r_[np.zeros(len(clean)), np.ones(len(other))], np.r_[clean, other])

    tenth = min(len(clean) // 8, len(withheld), len(foreign))
    stream = np.r_[clean[: 8 * tenth], withheld[:tenth], foreign[:tenth]]
    return {
        "errors": metrics.auroc(wrong, clean),
        "withheld": detection(withheld),
        "foreign": detection(foreign),
        "stream": metrics.aurc(np.r_[wrong[: 8 * tenth], np.ones(2 * tenth)], stream),
    }


def _sets(
    problem: Problem, u: cupid.Uncertainty, held_logits: np.ndarray, level: float
) -> dict[str, float]:
    """Our label sets, beside the plain ones that keep every class above one probability."""
    labels = problem.test[1]
    ours = u.label_set(level)[: len(labels)]
    limit = conformal.quantile(chance_of_error(held_logits, problem.calibration[1]), level)
    plain = 1 - u.prediction[: len(labels)].astype(np.float64) <= limit
    return {
        "coverage": ours[np.arange(len(labels)), labels].mean(),
        "size": ours.sum(axis=1).mean(),
        "plain size": plain.sum(axis=1).mean(),
    }
