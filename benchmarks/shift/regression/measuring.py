"""Scores CUPID's intervals, what each of their parts adds, and the rivals."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from joblib import Memory

import cupid_jax as cupid
import hetgp_jax as hetgp
from benchmarks.models import black_boxes
from benchmarks.runner import Run
from benchmarks.shift.regression import problems
from benchmarks.shift.regression.problems import DEVELOPMENT, NEVER_TUNED_ON, Problem
from benchmarks.shift.regression.rivals import LEVEL, RIVALS, Errors, Task
from cupid_jax.answers.intervals import scale, widths
from cupid_jax.answers.intervals.scale import Evidence
from uq_jax import UncertaintyWarning, conformal, metrics

METHOD = """\
**Regression.** Each of 18 tables, cut to 4,000 rows, is split four times. The top 15% of one column
is withheld from all training and calibration as the *slab*: first the column most correlated with
the target, then others at random. Half of the other rows train an MLP and the plug-in, a quarter
calibrate, and a quarter are the *familiar* rows. In two of the splits the MLP trains four times as
long, and memorises more. Intervals are at 90%. A score is the interval score as a ratio to a
constant width's, in a geometric mean; ± is a standard error over tables. The rivals are normalised
conformal intervals on the same rows. "Forest times distance" is our own product of the two best, as
a harder test. HetGP is fitted on the calibration rows; it moves the prediction and has no
guarantee, so it is shown apart. All settings, the rivals' too, were chosen on the development
tables alone. The others were scored twice: a first design, always centred, fell short on their
slabs, and gained nothing there from reading the activation, which was then left out."""

SPLITS = 4
QUIET, LOUD, _FEW_ROWS, _NOISE_SEEDS = 0.05, 0.5, 300, 5


def _blank(values: np.ndarray) -> np.ndarray:
    return np.zeros_like(values)


WITHOUT: dict[str, Callable[[Evidence], Evidence]] = {
    "epistemic": lambda e: e._replace(epistemic=_blank(e.epistemic)),
    "novelty": lambda e: e._replace(novelty=_blank(e.novelty)),
    "aleatoric": lambda e: e._replace(aleatoric=_blank(e.aleatoric) + 1e-6),
    "the columns": lambda e: e._replace(columns=_blank(e.columns)),
}


def score(problem: Problem, low: np.ndarray, high: np.ndarray) -> dict[str, Any]:
    """Of intervals for the familiar rows and then the slab."""
    found, cut = {}, [len(problem.familiar.y)]
    parts = {"familiar": problem.familiar.y, "slab": problem.slab.y}
    for (name, y), *ends in zip(
        parts.items(), np.split(low, cut), np.split(high, cut), strict=True
    ):
        found[name] = {
            "score": metrics.interval_score(y, ends[0], ends[1], LEVEL),
            "coverage": metrics.coverage(y, ends[0], ends[1]),
        }
    return found


def score_rivals(problem: Problem, seed: int) -> dict[str, Any]:
    def columns(x: np.ndarray) -> np.ndarray:
        return np.column_stack([x, problem.predict(x)])

    train, calibration = (
        Errors(columns(x), np.abs(y - problem.predict(x)))
        for x, y in (problem.train, problem.calibration)
    )
    task = Task(train, calibration, columns(_asked(problem)), seed)
    return {name: _about(problem, rival(task)) for name, rival in RIVALS.items()}


def score_hetgp(problem: Problem, seed: int) -> dict[str, Any]:
    (x, y), asked = problem.calibration, _asked(problem)
    gp = hetgp.fit(x, y, problem.predict(x), key=seed, support=(None, None), progress=False)
    return score(problem, *gp.predict(asked, problem.predict(asked)).interval(LEVEL))


def score_cupid(problem: Problem, seed: int) -> dict[str, Any]:
    """Its intervals, and those of its ablations."""
    fitted = _fit(problem.variables, *problem.train, seed).calibrate(*problem.calibration)
    held, u = fitted.predict(problem.calibration.x), fitted.predict(_asked(problem))
    residuals = problem.calibration.y - held.prediction
    limit = conformal.quantile(np.abs(residuals) / np.sqrt(held.aleatoric), LEVEL)
    ablations = {"aleatoric alone": _about(problem, limit * np.sqrt(u.aleatoric))}
    low, high = u.interval(LEVEL)
    ablations["centred on the prediction"] = _about(problem, (high - low) / 2)
    for name, without in WITHOUT.items():
        known, asked = (without(widths.evidence(each, each._cues)) for each in (held, u))
        taught: Any = widths.learn(known, residuals, None)
        shift, error = (each[:, 0] for each in scale.expected(taught.scale, asked))
        ablations[f"without {name}"] = _about(problem, taught.scores.quantile(LEVEL) * error, shift)
    return {"CUPID": score(problem, low, high), "ablations": ablations}


def two_noises(columns: int, seed: int) -> dict[str, Any]:
    """The median deviation found over the true one, where the first column decides the noise."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (5, _FEW_ROWS, columns)).astype(np.float32)
    noise = np.where(x[..., 0] < 0, QUIET, LOUD)
    mean = np.sin(x).sum(axis=-1)
    y = rng.normal(mean, noise)
    # The network learns the mean from other rows without noise, so that its error is the noise.
    network = black_boxes.mlp(x[2:].reshape(-1, columns), mean[2:].ravel(), seed, longer=2)
    found = np.sqrt(_fit(network.variables, x[0], y[0], seed).predict(x[1]).aleatoric) / noise[1]
    error = (network.predict(x[1]) - y[1]) / noise[1]
    sides = {"quiet": noise[1] == QUIET, "loud": noise[1] == LOUD}
    return {
        name: {"found": np.median(found[side]), "error": np.sqrt(np.mean(error[side] ** 2))}
        for name, side in sides.items()
    }


def measure(run: Run) -> dict[str, Any]:
    """A record for each split of each table, and the test of two noises."""
    memory = Memory(run.cache / "shift_regression", verbose=0)

    def one(table: str, seed: int) -> dict[str, Any]:
        problem = problems.prepare(run.data, table, seed, memory)
        return {
            "table": table,
            "split": seed,
            "rivals": memory.cache(score_rivals)(problem, seed),
            "HetGP": memory.cache(score_hetgp)(problem, seed),
            **score_cupid(problem, seed),
        }

    tables = ("autompg", "yacht") if run.quick else (*NEVER_TUNED_ON, *DEVELOPMENT)
    splits, seeds = (range(1 if run.quick else count) for count in (SPLITS, _NOISE_SEEDS))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*memorised", UncertaintyWarning)  # It is meant to be.
        records = [run.step(f"{t}, {s}", partial(one, t, s)) for t in tables for s in splits]
        noises = {
            columns: [
                run.step(f"noises {columns}, {s}", partial(two_noises, columns, s)) for s in seeds
            ]
            for columns in (1, 3)
        }
    return {"problems": records, "two noises": noises}


def _fit(variables: Any, x: np.ndarray, y: np.ndarray, seed: int) -> cupid.Fitted:
    parts = cupid.split(black_boxes.MLP().bind(variables), x[:2])
    return cupid.fit(parts, x, y, task="regression", key=jax.random.key(seed), progress=False)


def _asked(problem: Problem) -> np.ndarray:
    return np.concatenate([problem.familiar.x, problem.slab.x])


def _about(problem: Problem, reach: np.ndarray, shift: Any = 0) -> dict[str, Any]:
    centre = problem.predict(_asked(problem)) + shift
    return score(problem, centre - reach, centre + reach)
