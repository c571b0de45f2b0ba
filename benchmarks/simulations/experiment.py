"""The HetGP paper's Figures 2 to 4, and its section 5 on when residuals help."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.regression import curves, scoring
from benchmarks.common.regression.methods import DEFAULTS, PAPER, Bench, Residuals, timed
from benchmarks.data import processes
from benchmarks.data.processes import Sample
from benchmarks.models import black_boxes
from benchmarks.models.regressors import Recipe
from benchmarks.runner import Experiment, Run
from benchmarks.simulations import claims, pictures
from benchmarks.simulations.pictures import CURVES, MODEL, RAW, ROWS
from uq_jax.table import Table

_RECIPE = Recipe((100, 100, 100), min_steps=3000, learning_rate=3e-3, anneal=True, held_back=0.15)
_BARELY = dataclasses.replace(_RECIPE, epochs=1, min_steps=0, learning_rate=1e-3)
_OVERFITTED = dataclasses.replace(_RECIPE, held_back=0.0)
_SCORES = ("NLPD", "95% coverage", "error of the mean", "error of the deviation")
_TIMES = ("training time", "test time")

METHOD = f"""\
Each problem has {ROWS:,} training rows, as the paper's sinc has. It gives the cubic no range, and
ours is -4 to 4. Its sinc noise is garbled, and we read it as a deviation of
0.05 + 0.2 (1 + sigmoid(0.2 x)) (1 + sin 2x). Nor does it describe the networks: ours are 3x100 with
ReLU, and keep the weights that do best on 15% of their rows. So the figures are reproduced on
stand-ins, and `--full` is this same run. NN is trained on squared error, as section 5 advises, and
has a constant variance. GP(r) and HetGP(r) fit the residuals of its own rows, and their times come
on top of its time. Errors are root mean squares from the true mean and deviation. Aleatoric
coverage is that of the band in Figure 2, 1.96 aleatoric deviations to each side.

"Paper's model" is the pure layer with the paper's settings, on inputs and residuals in their own
units. `preset="paper"` scales both by their ranges, as the authors do for the UCI tables, so its
length scales start at the whole range, too long to find the sinc's noise.

The last tables give the paper's model other black boxes. "Waves" is ours: a sine along the diagonal
of four columns. "New rows" are {ROWS:,} more, which give the residuals.
{scoring.TIMES}"""


def _curve(name: str, seed: int) -> Sample:
    low, high = CURVES[name].spans[0]
    return CURVES[name].sample(seed, ROWS, (high - low) / np.sqrt(12))


def _shape(said: Any, sample: Sample, box: np.ndarray) -> dict[str, float]:
    """What the paper reads from its figures by eye."""
    inside, epistemic = sample.inside, np.sqrt(said.epistemic)
    found = {
        "sharpest bend": np.abs(np.diff(np.sqrt(said.aleatoric)[inside], 2)).max(),
        "correction over the mean": (said.prediction - box)[inside].std()
        / sample.mean[inside].std(),
        "deviation's correlation": 0.0,
    }
    if np.ptp(said.aleatoric):
        pair = np.sqrt(said.aleatoric[inside]), sample.deviation[inside]
        found["deviation's correlation"] = np.corrcoef(*pair)[0, 1]
    if epistemic.any():
        found["epistemic outside"] = np.median(epistemic[~inside]) / np.median(epistemic[inside])
    return found


def _methods(run: Run, name: str, seed: int) -> dict[str, Any]:
    sample = _curve(name, seed)
    bench = Bench(sample.test.x, seed, run.cache)
    residuals = bench.black_box(_RECIPE, sample.train, sample.train)
    raw = bench.no_black_box(sample.train)
    outcomes = {
        MODEL: residuals.unscaled_hetgp(sample.unit),
        DEFAULTS: residuals.hetgp(None),
        "mean-and-variance network": bench.mean_and_variance(_RECIPE, sample.train),
        "evidential network": bench.evidential(_RECIPE, sample.train),
        RAW: raw.unscaled_hetgp(sample.unit),
        "raw HetGP, defaults": raw.hetgp(None),
        PAPER: residuals.hetgp("paper"),
        "GP(r)": residuals.homoscedastic_gp(),
        "NN": residuals.constant_variance(),
    }
    drawn = [*list(outcomes)[:5], "NN"]
    return {
        "scores": {
            method: curves.figures(outcome, sample)
            | _shape(outcome.said, sample, residuals.box.said)
            for method, outcome in outcomes.items()
        },
        "drawn": {method: curves.thinned(outcomes[method].said) for method in drawn},
    }


def _black_boxes(run: Run, name: str, seed: int) -> dict[str, Any]:
    sample = _curve(name, seed) if name in CURVES else processes.waves(seed, ROWS)
    train, new, test = sample[:3]
    bench = Bench(test.x, seed, run.cache)
    trees, outcome = timed(
        lambda: black_boxes.boosted_trees(*train, seed), lambda trees: trees.predict(test.x)
    )
    boxes = {
        "none: raw targets": bench.no_black_box(train),
        "barely trained network": bench.black_box(_BARELY, train, train),
        "well-trained network": bench.black_box(_RECIPE, train, train),
        "network trained to the end": bench.black_box(_OVERFITTED, train, train),
        "the same, new rows": bench.black_box(_OVERFITTED, train, new),
        "boosted trees, new rows": Residuals(bench, new, trees.predict(new.x), outcome),
    }
    scores = {}
    for label, box in boxes.items():
        alone = curves.figures(box.constant_variance(), sample)
        scores[label] = curves.figures(box.unscaled_hetgp(sample.unit), sample) | {
            "black box's error": alone["error of the mean"],
            "black box's NLPD": alone["NLPD"],
        }
    return {"scores": scores}


def _measure(one_seed: Callable[..., Any], names: tuple[str, ...], run: Run) -> dict[str, Any]:
    figures = {}
    for name in names[-1:] if run.quick else names:
        runs = [run.step(f"{name}, seed {s}", partial(one_seed, run, name, s)) for s in run.seeds]
        figures[name] = runs[0] | {"scores": scoring.over_seeds([r["scores"] for r in runs])}
    return figures


def _tables(figures: dict[str, Any]) -> list[Table]:
    found = []
    for name, record in figures.get("methods", {}).items():
        printed = " (printed coverage: HetGP 0.957, mean-and-variance 0.953, evidential 0.97)"
        columns = [*_SCORES, "aleatoric coverage", "epistemic outside", *_TIMES]
        found.append(curves.table(record["scores"], columns, name + printed * (name == "cubic")))
    for name, record in figures.get("boxes", {}).items():
        columns = ["black box's error", "black box's NLPD", *_SCORES]
        found.append(curves.table(record["scores"], columns, f"{name}: HetGP on each black box"))
    return found


EXPERIMENT = Experiment(
    summary="HetGP's Figures 2 to 4: simulated noise, and when fitting residuals helps.",
    parts={
        "methods": partial(_measure, _methods, tuple(CURVES)),
        "boxes": partial(_measure, _black_boxes, ("sinc", "waves")),
    },
    tables=_tables,
    method=METHOD,
    pictures=pictures.pictures,
    claims=claims.claims,
)
