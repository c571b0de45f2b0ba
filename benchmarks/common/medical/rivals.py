"""Every rival on a task's shared network. Their figures are kept beside it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.baselines import classification, dirichlet, dropout_classifiers, igrue
from benchmarks.baselines.heads import Answer, Scorer
from benchmarks.common.medical.grading import grade
from benchmarks.common.medical.tasks import Task, kept
from benchmarks.summaries import timed


def _max_softmax(task: Task, seed: int) -> Scorer:
    def score(rows: np.ndarray) -> Answer:
        logits = task.logits[rows]
        return Answer({"": classification.chance_of_error(logits, logits.argmax(axis=1))})

    return score


def _neighbours(task: Task, seed: int) -> Scorer:
    features = task.activations("pooled")
    views = {"raw features": features, "unit features": normalize(features)}
    if task.images.foreign:  # `novelty` looks at the input too, so its rival may.
        views["pixels"] = task.images.x.reshape(len(features), -1).astype(np.float32)
    train, distance = task.images.rows("train"), classification.neighbour_distance
    return lambda rows: Answer({name: distance(v[train], v[rows]) for name, v in views.items()})


def _sampled(method: Callable[..., Answer], cut: str, task: Task, seed: int) -> Scorer:
    return lambda rows: method(task.network.classify, task.activations(cut)[rows], seed)


def _igrue(task: Task, seed: int) -> Scorer:
    def pair(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return task.activations("stage4")[rows], task.images.x[rows]

    layer = task.network.variables["params"]["classifier"]
    train, held = (pair(task.images.rows(split)) for split in ("train", "validation"))
    score = igrue.igrue(train, held, np.asarray(layer["kernel"]), np.asarray(layer["bias"]), seed)
    return lambda rows: score(pair(rows))


def _head(method: Callable[..., Scorer], task: Task, seed: int) -> Scorer:
    features, images = task.activations("pooled"), task.images
    train, held = ((features[r], images.y[r]) for r in map(images.rows, ("train", "validation")))
    score = method(train, held, images.classes, seed)
    return lambda rows: score(features[rows])


RIVALS: dict[str, Callable[[Task, int], Scorer]] = {
    "max softmax": _max_softmax,
    "nearest neighbour": _neighbours,
    "MC dropout": partial(_sampled, dropout_classifiers.mc_dropout, "pooled"),
    "Rate-in": partial(_sampled, dropout_classifiers.rate_in, "stage4"),
    "IGRUE": _igrue,
    "PostNet": partial(_head, dirichlet.postnet),
    "BNN": partial(_head, dropout_classifiers.bnn),
    "DEC": partial(_head, dirichlet.dec),
}


def measure(task: Task, seeds: tuple[int, ...]) -> dict[str, list[dict[str, Any]]]:
    """Each rival's figures on the test rows, for each seed."""
    return {
        name: [kept(task.folder / f"{name} {s}.json", partial(_one, task, name, s)) for s in seeds]
        for name in RIVALS
    }


def _one(task: Task, name: str, seed: int) -> dict[str, Any]:
    rows = np.flatnonzero(task.images.split == "test")
    score, training = timed(lambda: RIVALS[name](task, seed))
    answer, testing = timed(lambda: score(rows))
    return grade(task, rows, answer) | {"seconds": [training, testing]}
