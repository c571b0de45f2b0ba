"""What a practitioner would try first on a trained classifier. Larger means less certain.

Each rival gets what CUPID gets: the network, the training rows and the calibration rows.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from benchmarks.baselines import confidence, features
from benchmarks.baselines.classification import DROPOUT_PASSES
from benchmarks.common.classification.problems import Problem
from benchmarks.models.classifiers import Classifier
from uq_jax.rows import batches

PLAIN = "max softmax", "temperature-scaled"


class Rivals(NamedTuple):
    """(N,) by name, for some rows.

    Attributes:
        scores: What each rival ranks by.
        chances: Those as chances of error, Platt-scaled but for "temperature-scaled".
        rates: Values whose mean over a batch estimates its error rate.
    """

    scores: dict[str, np.ndarray]
    chances: dict[str, np.ndarray]
    rates: dict[str, np.ndarray]


def of(networks: Sequence[Classifier], seed: int, problem: Problem, x: np.ndarray) -> Rivals:
    """For `networks[seed]` at `x`. All the networks are the ensemble."""
    network, (held_x, held_y), (train_x, train_y) = (
        networks[seed],
        problem.calibration,
        problem.train,
    )
    x, held, rest = np.concatenate([held_x, x]), slice(len(held_y)), slice(len(held_y), None)
    weight, bias = (np.asarray(part, np.float64) for part in (network.weight, network.bias))
    embed = jax.jit(network.features)
    bank, hidden = in_chunks(embed, train_x), in_chunks(embed, x)
    logits = hidden @ weight + bias
    predicted = logits.argmax(axis=1)
    wrong = predicted[held] != held_y

    sample, keys = jax.jit(network.sample), jax.random.split(jax.random.key(seed), DROPOUT_PASSES)
    passes = np.stack([in_chunks(functools.partial(sample, key=key), x) for key in keys])
    logits_of = jax.jit(lambda params, x: Classifier(network.network, params)(x))
    members = np.stack([in_chunks(functools.partial(logits_of, m.params), x) for m in networks])
    residual = features.residual_norm(bank, weight, bias)
    scaled = logits / confidence.temperature(logits[held], held_y)
    scores = {
        "max softmax": confidence.log_odds(logits, predicted),
        "temperature-scaled": confidence.log_odds(scaled, predicted),
        "p-norm logits": confidence.p_norm(logits[held], wrong)(logits),
        "SIRC": features.sirc(residual(bank), logits, residual(hidden)),
        "MC dropout": confidence.log_odds(passes, predicted),
        "ensemble": confidence.log_odds(members, predicted),
    }
    for name, known, new in (("inputs", train_x, x), ("features", bank, hidden)):
        distances = features.class_distances(known, train_y, new)
        scores[f"neighbours, {name}"] = np.log(distances.min(axis=1))
        scores[f"trust score, {name}"] = features.distrust(distances, predicted)

    chances = {name: confidence.platt(s[held], wrong)(s) for name, s in scores.items()}
    chances["temperature-scaled"] = special.expit(scores["temperature-scaled"])
    doubt, entropy = special.expit(scores["max softmax"]), special.entr(special.softmax(scaled, 1))
    rates = chances | {
        "mean confidence": doubt,
        "difference of confidences": doubt - doubt[held].mean() + wrong.mean(),
        "ensemble, unscaled": special.expit(scores["ensemble"]),
    }
    for name, score in (("max softmax", scores["temperature-scaled"]), ("entropy", entropy.sum(1))):
        rates[f"ATC, {name}"] = confidence.thresholded(score[held], wrong)(score)
    return Rivals(
        *({name: a[rest] for name, a in each.items()} for each in (scores, chances, rates))
    )


def in_chunks(function: Callable[[np.ndarray], jax.Array], x: np.ndarray) -> np.ndarray:
    """`function` of the rows `x`, in double precision."""
    return batches.map_rows(function, x, 512).astype(np.float64)
