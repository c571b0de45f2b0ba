"""The HetGP paper's Table 1: nine UCI tables, under its authors' protocol and a sound one."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.regression import scoring
from benchmarks.common.regression.methods import DEFAULTS, PAPER, Bench, Outcome
from benchmarks.common.regression.scoring import Losses
from benchmarks.data import regression as data
from benchmarks.runner import Experiment, Run
from benchmarks.uci import claims, protocols, tables
from benchmarks.uci.protocols import Task
from benchmarks.uci.tables import RIVALS

METHOD = f"""\
NN is a ReLU network with the constant variance of its residuals. GP(r) and HetGP(r) model those
residuals, and their times come on top of NN's. EDL is evidential regression (Amini et al. 2020)
with NN's architecture and a penalty of 0.01. GP(r) has 50 inducing points and is optimised by
L-BFGS. All figures are in units of the training targets' range, as in the paper. HetGP's
defaults were chosen partly on rows of autompg, energy, gas, machine and parkinsons, which favours
them there. Its paper preset and the rivals were not.

**The authors' protocol** is that of their released script, which differs from the paper's text. It
tests on fold 0 in every repeat, scales by ranges, trains a 3x500 network for 100 epochs, and fits
the residuals of the network's own training rows. Here the inducing points start at random rows
and not on a line, parkinsons and protein train HetGP on minibatches of 4,096, and protein is at
reduced size: its networks have fewer epochs.

**The sound protocol** tests each seed on another fold, standardises, and holds 30% of the training
rows out of NN for the residuals. EDL needs no such rows, and trains on all. Both networks anneal
their rate and keep the weights that do best on 15% of their rows. They are at reduced size, 3x128,
and no figure is comparable with the paper's.

NLPD and intervals come from each method's own distribution. Calibration error is the mean gap
between level and coverage over ten central intervals. The t-tests pair the methods' losses on each
test row, averaged over seeds where the seeds share rows. {scoring.TIMES}
`--full` has ten seeds, and 3x500 networks with 100 epochs throughout; it has not been run."""


def _outcomes(task: Task, bench: Bench) -> dict[str, Outcome]:
    residuals = bench.black_box(task.recipe, task.train, task.residuals)
    return {
        "NN": residuals.constant_variance(),
        "GP(r)": residuals.homoscedastic_gp(),
        "EDL": bench.evidential(task.recipe, task.everything),
        PAPER: residuals.hetgp("paper"),
        DEFAULTS: residuals.hetgp(None),
    }


def _one_seed(task: Task, bench: Bench) -> tuple[dict[str, Any], dict[str, Any]]:
    y, least, unit = task.test.y, task.everything.y.min(), np.ptp(task.everything.y)
    losses, figures = {}, {}
    for method, outcome in _outcomes(task, bench).items():
        found = Losses.of(outcome.said, y, unit)
        losses[method] = {"squared": found.squared, "nlpd": found.nlpd}
        figures[method] = found.figures(outcome) | {
            "ECE": scoring.binned_bias(*(np.stack([y, outcome.said.prediction]) - least) / unit),
            "RMSE without the worst row": np.sqrt(np.sort(found.squared)[:-1].mean()),
        }
    return losses, figures


def paired_tests(runs: list[dict[str, Any]], same_rows: bool) -> dict[str, Any]:
    """Each form of HetGP against each rival. A row that every seed tests counts only once."""

    def by_row(method: str, loss: str) -> np.ndarray:
        each = [np.array(run[method][loss], float) for run in runs]
        return np.mean(each, axis=0) if same_rows else np.concatenate(each)

    return {
        ours: {
            rival: {
                figure: scoring.paired(by_row(ours, loss), by_row(rival, loss))
                for figure, loss in (("RMSE", "squared"), ("NLPD", "nlpd"))
            }
            for rival in RIVALS
        }
        for ours in (PAPER, DEFAULTS)
    }


def _one_table(run: Run, protocol: Callable[..., Task], name: str) -> dict[str, Any]:
    rows, folds = data.uci(run.data, name), data.uci_folds(run.data, name)
    seeds = range(10) if run.full else run.seeds
    tasks = [protocol(rows, folds, seed, run.full) for seed in seeds]
    results = [
        run.step(
            f"{name}, seed {seed}", partial(_one_seed, task, Bench(task.test.x, seed, run.cache))
        )
        for seed, task in zip(seeds, tasks, strict=True)
    ]
    return {
        "rows": len(tasks[0].residuals.y),
        "epochs": tasks[0].recipe.epochs,
        "scores": scoring.over_seeds([figures for _, figures in results]),
        "tests": paired_tests([losses for losses, _ in results], protocol is protocols.authors),
    }


def _measure(protocol: Callable[..., Task], run: Run) -> dict[str, Any]:
    names = data.UCI[:1] if run.quick else data.UCI
    return {name: _one_table(run, protocol, name) for name in names}


EXPERIMENT = Experiment(
    summary="HetGP's Table 1: nine UCI tables, under the authors' protocol and a sound one.",
    parts={
        "authors": partial(_measure, protocols.authors),
        "sound": partial(_measure, protocols.sound),
    },
    tables=tables.tables,
    method=METHOD,
    claims=claims.claims,
)
