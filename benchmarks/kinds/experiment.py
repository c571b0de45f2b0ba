"""CUPID on each kind of classifier, with its defaults."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.kinds import cases, language, memory, scoring
from benchmarks.runner import Experiment, Run
from uq_jax.table import Table

_Maker = Callable[[Path, int], scoring.Case]
_TREES = {
    f"{table}, {kind}": partial(cases.trees, table=table, kind=kind)
    for table in cases.TABLES
    for kind in cases.TREES
}
_NETWORKS: dict[str, _Maker] = {
    "yeast, 14 labels": cases.yeast,
    "garments, each pixel": cases.segmentation,
}


def _measure(run: Run, makers: Any, seeds: int = 3, shuffled: bool = False) -> dict[str, Any]:
    def one(name: str, seed: int) -> dict[str, float]:
        return scoring.score(makers[name](run.data, seed), seed, shuffled)

    return {
        name: [run.step(f"{name} {s}", partial(one, name, s)) for s in run.seeds[:seeds]]
        for name in list(makers)[: 1 if run.quick else None]
    }


def _memory(run: Run) -> dict[str, Any]:
    command = [sys.executable, "-m", memory.__name__]
    return {"GB": run.step("peak", lambda: float(subprocess.check_output(command)))}


def _row(name: str, runs: list[dict[str, float]]) -> list[Any]:
    mean = {figure: float(np.mean([run[figure] for run in runs])) for figure in runs[0]}
    leads = [run["AUROC"] - run["own AUROC"] for run in runs]
    error = f" ± {np.std(leads, ddof=1) / len(leads) ** 0.5:.3f}" if len(leads) > 1 else ""
    return [
        name,
        *(mean[figure] for figure in ("error rate", "mean risk", "AUROC")),
        f"{np.mean(leads):+.3f}{error}",
        mean["Brier"] / mean["own Brier"],
        *(mean.get(figure) for figure in ("coverage", "size", "shuffled")),
    ]


def _tables(figures: dict[str, Any]) -> list[Table]:
    columns = ["model", "error rate", "mean risk", "AUROC", "less own confidence's"]
    columns += ["Brier over own", "90% sets cover", "set size", "novelty, shuffled"]
    parts = [part for name, part in figures.items() if name != "memory"]
    rows = [_row(name, runs) for part in parts for name, runs in part.items()]
    tables = [Table(columns, rows, "Risk and sets, beside the model's own confidence")]
    if "memory" in figures:
        sizes = [memory.CLASSES, memory.TOKENS, memory.WIDTH, memory.ROWS, figures["memory"]["GB"]]
        heads = ["classes", "tokens", "width", "rows in each call", "peak GB"]
        tables.append(Table(heads, [sizes], "Memory of split, fit, calibrate and predict"))
    return tables


EXPERIMENT = Experiment(
    summary="CUPID on a language model, a text classifier, many labels, pixels and trees.",
    parts={
        "language": partial(
            _measure, makers={"DistilGPT2, each token": language.next_token}, seeds=1
        ),
        "text": partial(_measure, makers={"MiniLM, one logit": language.reviews}),
        "labels": partial(_measure, makers=_NETWORKS),
        "trees": partial(_measure, makers=_TREES, shuffled=True),
        "memory": _memory,
    },
    tables=_tables,
    method=(
        "CUPID is fitted on the model's training rows, calibrated on others and scored on a third "
        "set. The rival is the model's own confidence, Platt-scaled on the same calibration rows. "
        "Leads come with their standard error over the seeds; DistilGPT2 has one seed. It predicts "
        "each of 32 tokens in 150, 125 and 125 passages of Python's language reference. MiniLM's "
        "embeddings of food reviews feed a logistic regression. The garments are Fashion-MNIST's, "
        "pasted on CIFAR-10's photographs. For them and for yeast, coverage is each row's share of "
        "true labels, and a set's size counts labels or pixels. The trees are scikit-learn's, with "
        "their defaults and up to 8,000 rows, as black boxes; the last column is the AUROC of "
        "`novelty` for test rows whose columns were each shuffled. The defaults were chosen with "
        "letter, covertype and dna in view, and with none of the others."
    ),
)
