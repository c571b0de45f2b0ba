"""`risk` and its rivals on each problem's clean and shifted rows: the measurements."""

from functools import partial
from typing import Any

import numpy as np

import cupid_jax as cupid
from benchmarks.common.classification import rivals
from benchmarks.common.classification.networks import networks
from benchmarks.common.classification.shifted import PROBLEMS
from benchmarks.runner import Run
from benchmarks.shift.classification import ablations
from uq_jax import metrics

SEEDS = 2
# The families of shift that each pool holds, beside clean rows.
POOLS = {"all": ("seen", "unseen", "real"), "unknown": ("unseen", "real")}
METHOD = """\
**Classification.** Twelve [problems](../data.md#shifted-problems), of images, tables and text
embeddings, have 9 to 16 shifts each. Five networks are trained on each problem. The first two take
turns as the frozen model, and all five are the ensemble. Every method gets the same clean training
and calibration rows, and no shifted one. Each rival's score is Platt-scaled on the calibration
rows. A pool holds up to 1,000 clean rows and as many of each shift. A batch is one shift's rows,
and its miss is the distance from its estimated error rate to its true one. For unseen classes, a
fifth of the rows are of withheld classes, and count as errors. The defaults were chosen on six
development problems, with the shifts that resemble CUPID's own spoiled copies. The other six
problems, and the unknown shifts (five more families, or four for text, and all the real ones),
were kept out of that. They have been scored four times, and each change in between was chosen on
the development problems alone, some of them also cut to a few hundred rows.
After ± stands the standard error over the problems."""


def measure(run: Run) -> dict[str, Any]:
    """The figures of each problem, for each seed."""
    return {
        name: [run.step(f"{name} {s}", partial(_one, run, name, s)) for s in run.seeds[:SEEDS]]
        for name in (["digits"] if run.quick else PROBLEMS)
    }


def _one(run: Run, name: str, seed: int) -> dict[str, Any]:
    problem, shifts = PROBLEMS[name](run.data, run.cache)
    members = networks(name, problem, run.cache)
    parts = cupid.split(members[seed], problem.train[0][:2])
    fitted = cupid.fit(parts, *problem.train, task="classification", key=seed, progress=False)
    fitted = fitted.calibrate(*problem.calibration)

    withheld = problem.withheld[: len(problem.test[1]) // 4]
    sets = {"clean": problem.test, "withheld": (withheld, np.full(len(withheld), -1))}
    sets |= {shift: (rows.x, rows.y) for shift, rows in shifts.items()}
    x, y = (np.concatenate(each) for each in zip(*sets.values(), strict=True))
    origin = np.repeat(list(sets), [len(labels) for _, labels in sets.values()])
    u, others = fitted.predict(x), rivals.of(members, seed, problem, x)
    ours = {"risk": u.risk} | ablations.risks(fitted, problem, u)
    graded = Graded(
        u.prediction.argmax(axis=1) != y, origin, {s: v.family for s, v in shifts.items()}
    )
    scores, chances, rates = (ours | each for each in others)
    return {
        "methods": {
            method: graded.of_rate(rate)
            | (graded.of_ranking(scores[method], chances[method]) if method in scores else {})
            for method, rate in rates.items()
        },
        "batches": {
            shift: {"family": family, "true": graded.wrong[origin == shift].mean()}
            | {method: rates[method][origin == shift].mean() for method in ("risk", "ATC, entropy")}
            for shift, family in graded.families.items()
        },
    }


class Graded:
    """Rows that were answered `wrong` or not, each with the name of its `origin`."""

    def __init__(self, wrong: np.ndarray, origin: np.ndarray, families: dict[str, Any]) -> None:
        self.wrong, self.families, self._origin = wrong, families, origin
        self._clean, self._withheld = (np.flatnonzero(origin == s) for s in ("clean", "withheld"))

    def of_ranking(self, score: np.ndarray, chance: np.ndarray) -> dict[str, float]:
        """How well `score` finds the errors, and how good a `chance` of error it gives."""
        mixed = np.r_[self._clean[: 4 * len(self._withheld)], self._withheld]
        found = {
            "clean AUROC": metrics.auroc(self.wrong[self._clean], score[self._clean]),
            "clean Brier": metrics.brier(self.wrong[self._clean], chance[self._clean]),
            "unseen AURC": metrics.aurc(self.wrong[mixed], score[mixed]),
        }
        for pool in POOLS:
            batches = self._batches(pool)
            rows = np.concatenate([self._clean[: len(batches[0])], *batches])
            found[f"{pool} AUROC"] = metrics.auroc(self.wrong[rows], score[rows])
            found[f"{pool} Brier"] = metrics.brier(self.wrong[rows], chance[rows])
        return found

    def of_rate(self, rate: np.ndarray) -> dict[str, float]:
        """By how much the mean `rate` of a batch misses its error rate."""
        pools = {"clean": [self._clean]} | {pool: self._batches(pool) for pool in POOLS}
        return {
            f"{pool} miss": float(np.mean([abs((rate - self.wrong)[b].mean()) for b in batches]))
            for pool, batches in pools.items()
        }

    def _batches(self, pool: str) -> list[np.ndarray]:
        shifts = (shift for shift, family in self.families.items() if family in POOLS[pool])
        return [np.flatnonzero(self._origin == shift) for shift in shifts]
