"""CUPID's Table 8: finding a sigmoid MLP's errors on Covertype."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.baselines.classification import DROPOUT_PASSES, chance_of_error
from benchmarks.common.regression.methods import Outcome, timed
from benchmarks.data import locate
from benchmarks.models.classifiers import Classifier, Recipe, train
from benchmarks.runner import Claim, Experiment, Run
from benchmarks.summaries import spread, verdict
from uq_jax import metrics
from uq_jax.table import Table

_METRICS = ("AUROC", "AURC", "Spearman")
_BETTER = np.array([1, -1, 1])
_BRANCHES, _PRESET = ("aleatoric", "epistemic"), ", paper preset"
_QUICK_ROWS = 10_000
_PRINTED = {
    "aleatoric": (0.769, 0.060, 0.812),
    "epistemic": (0.688, 0.088, 0.627),
    "MC dropout": (0.563, 0.138, 0.365),
}


def _one_seed(run: Run, seed: int) -> dict[str, Any]:
    with np.load(locate(run.data, "covertype.npz")) as file:
        order = np.random.default_rng(seed).permutation(len(file["y"]))
        order = order[: _QUICK_ROWS if run.quick else None]
        x, y = file["x"][order].astype(np.float32), file["y"][order].astype(np.int32)
    test, held, rows = np.split(np.arange(len(y)), [len(y) // 5, len(y) // 5 + len(y) // 100])
    x[:, :10] = (x[:, :10] - x[rows, :10].mean(axis=0)) / x[rows, :10].std(axis=0)
    recipe = Recipe(
        (128, 128, 64), activation="sigmoid", batch_size=256, learning_rate=1e-3, weight_decay=0
    )
    network = train(recipe, x[rows], y[rows], seed=seed, cache=run.cache)

    logits = np.asarray(network(x[test]), np.float64)
    outcomes = _outcomes(network, (x[rows], y[rows]), (x[held], y[held]), x[test], seed)
    scores = {name: s for outcome in outcomes.values() for name, s in outcome.said.items()}
    wrong, error = logits.argmax(axis=1) != y[test], chance_of_error(logits, y[test])
    return {
        "rows": len(y),
        "accuracy": 1 - wrong.mean(),
        "scores": {
            name: [metrics.auroc(wrong, s), metrics.aurc(wrong, s), metrics.spearman(error, s)]
            for name, s in scores.items()
        },
        "seconds": {method: outcome[1:] for method, outcome in outcomes.items()},
    }


def _outcomes(
    network: Classifier, rows: Any, held: Any, test: np.ndarray, seed: int
) -> dict[str, Outcome]:
    """By method, its scores of the test rows by name, and its times."""
    predicted = np.argmax(network(test), axis=1)
    keys = jax.random.split(jax.random.key(seed), DROPOUT_PASSES)

    def untrained(name: str, logits: Callable[[], Any]) -> Outcome:
        def score(_: None) -> dict[str, np.ndarray]:
            return {name: chance_of_error(np.asarray(logits(), np.float64), predicted)}

        return timed(lambda: None, score)[1]

    def fit(**options: Any) -> cupid.Fitted:
        parts = cupid.split(network, test[:2])
        return cupid.fit(parts, *rows, task="classification", key=seed, progress=False, **options)

    def read(names: tuple[str, ...], suffix: str, fitted: cupid.Fitted) -> dict[str, np.ndarray]:
        u = fitted.predict(test)
        return {name + suffix: getattr(u, name) for name in names}

    ours, papers = partial(read, ("risk", *_BRANCHES), ""), partial(read, _BRANCHES, _PRESET)
    return {
        "max softmax": untrained("max softmax", lambda: network(test)),
        "MC dropout": untrained("MC dropout", lambda: [network.sample(test, k) for k in keys]),
        "CUPID, defaults": timed(lambda: fit().calibrate(*held), ours)[1],
        "CUPID, paper preset": timed(lambda: fit(preset="paper", bank_size=0), papers)[1],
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
    size = "at reduced size" if runs[0]["rows"] == _QUICK_ROWS else "reproduced at full size"
    title = f"Finding the errors of a network with accuracy {accuracy} (the paper's: 0.837), {size}"
    times = [[name, *(f"{s:.1f}" for s in both)] for name, both in runs[0]["seconds"].items()]
    about = "The first seed's processor seconds once the network is trained, with compilation"
    return [
        Table(["score", *_METRICS], rows, title),
        Table(["method", "training", "test"], times, about),
    ]


def _claims(figures: dict[str, Any]) -> list[Claim]:
    runs = list(figures["errors"].values())
    means = {name: np.mean([run["scores"][name] for run in runs], 0) for name in runs[0]["scores"]}

    def listed(values: Any) -> str:
        return "{:.3f}, {:.3f} and {:.3f}".format(*values)

    def beats(name: str, other: Any) -> np.ndarray:
        return (means[name + _PRESET] - other) * _BETTER > 0

    found = [
        (
            f"The {name} score reaches an AUROC, AURC and Spearman of {listed(_PRINTED[name])}.",
            verdict(beats(name, _PRINTED[name])),
            f"The paper preset has {listed(means[name + _PRESET])}, and the defaults "
            f"{listed(means[name])}.",
        )
        for name in _BRANCHES
    ]
    found.append(
        (
            "Both scores beat MC dropout on every metric.",
            verdict(np.ravel([beats(name, means["MC dropout"]) for name in _BRANCHES])),
            f"MC dropout, scored by its mean probability, has {listed(means['MC dropout'])}, where "
            f"the paper prints {listed(_PRINTED['MC dropout'])}. Max softmax, which the paper "
            f"leaves out, has {listed(means['max softmax'])}.",
        )
    )
    return [Claim("CUPID", "Table 8", *claim) for claim in found]


EXPERIMENT = Experiment(
    summary="CUPID finds an MLP's errors on Covertype, beside max softmax and MC dropout.",
    parts={"errors": _measure},
    tables=_tables,
    claims=_claims,
    method=(
        "All 581,012 rows are shuffled for each seed: 20% test, 1% calibrate `risk`, and the rest "
        "train both the network and the plug-in. The network has three hidden sigmoid layers with "
        "dropout, and Table 7's 50 epochs at a rate that falls along a cosine. The paper gives no "
        "widths; ours are 128, 128 and 64. CUPID's defaults were chosen partly on this table. "
        "Spearman's correlation is with 1 less the probability of the true class. These are the "
        "paper's sizes, so `--full` is this same run."
    ),
)
