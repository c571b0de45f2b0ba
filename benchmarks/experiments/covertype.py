"""CUPID's Table 8: finding a sigmoid MLP's errors on Covertype."""

from functools import partial
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.baselines.classification import DROPOUT_PASSES, chance_of_error
from benchmarks.data import locate
from benchmarks.models.classifiers import Recipe, train
from benchmarks.runner import Experiment, Run
from benchmarks.summaries import spread
from uq_jax import metrics
from uq_jax.table import Table

_METRICS = ("AUROC", "AURC", "Spearman")
_PRINTED = {
    "aleatoric": (0.769, 0.060, 0.812),
    "epistemic": (0.688, 0.088, 0.627),
    "MC dropout": (0.563, 0.138, 0.365),
}


def _one_seed(run: Run, seed: int) -> dict[str, Any]:
    with np.load(locate(run.data, "covertype.npz")) as file:
        order = np.random.default_rng(seed).permutation(len(file["y"]))
        order = order[: 10_000 if run.quick else None]
        x, y = file["x"][order].astype(np.float32), file["y"][order].astype(np.int32)
    test, held, rows = np.split(np.arange(len(y)), [len(y) // 5, len(y) // 5 + len(y) // 100])
    x[:, :10] = (x[:, :10] - x[rows, :10].mean(axis=0)) / x[rows, :10].std(axis=0)
    recipe = Recipe(
        (128, 128, 64), activation="sigmoid", batch_size=256, learning_rate=1e-3, weight_decay=0
    )
    network = train(recipe, x[rows], y[rows], seed=seed, cache=run.cache)

    logits = np.asarray(network(x[test]), np.float64)
    predicted = logits.argmax(axis=1)
    keys = jax.random.split(jax.random.key(seed), DROPOUT_PASSES)
    passes = np.stack([network.sample(x[test], key) for key in keys]).astype(np.float64)
    scores = {
        "max softmax": chance_of_error(logits, predicted),
        "MC dropout": chance_of_error(passes, predicted),
    }
    fit = partial(cupid.fit, cupid.split(network, x[:2]), x[rows], y[rows], task="classification")
    u = fit(key=seed, progress=False).calibrate(x[held], y[held]).predict(x[test])
    scores |= {"risk": u.risk, "aleatoric": u.aleatoric, "epistemic": u.epistemic}
    u = fit(key=seed, progress=False, preset="paper", bank_size=0).predict(x[test])
    scores |= {"aleatoric, paper preset": u.aleatoric, "epistemic, paper preset": u.epistemic}

    wrong, error = predicted != y[test], chance_of_error(logits, y[test])
    return {
        "accuracy": 1 - wrong.mean(),
        "scores": {
            name: [metrics.auroc(wrong, s), metrics.aurc(wrong, s), metrics.spearman(error, s)]
            for name, s in scores.items()
        },
    }


def _measure(run: Run) -> dict[str, Any]:
    return {str(s): run.step(f"seed {s}", partial(_one_seed, run, s)) for s in run.seeds}


def _tables(figures: dict[str, Any]) -> list[Table]:
    runs = list(figures["errors"].values())
    rows: list[list[Any]] = [
        [name, *(spread(run["scores"][name][i] for run in runs) for i in range(len(_METRICS)))]
        for name in runs[0]["scores"]
    ]
    rows += [[f"{name}, as printed in Table 8", *values] for name, values in _PRINTED.items()]
    accuracy = spread(run["accuracy"] for run in runs)
    title = f"Finding the errors of a network with accuracy {accuracy} (the paper's: 0.837)"
    return [Table(["score", *_METRICS], rows, title)]


EXPERIMENT = Experiment(
    summary="CUPID finds an MLP's errors on Covertype, beside max softmax and MC dropout.",
    parts={"errors": _measure},
    tables=_tables,
    method=(
        "All 581,012 rows are shuffled for each seed: 20% test, 1% calibrate `risk`, and the rest "
        "train both the network and the plug-in. The network has four sigmoid layers with dropout, "
        "trained for 50 epochs as in Table 7. The paper gives no widths; ours are 128, 128 and 64. "
        "Spearman's correlation is with 1 less the probability of the true class."
    ),
)
