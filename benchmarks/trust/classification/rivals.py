"""The rivals that only `trust` has: scores that were made to find foreign inputs."""

import jax
import numpy as np
from sklearn.preprocessing import normalize

from benchmarks.baselines import confidence, features
from benchmarks.baselines.classification import neighbour_distance
from benchmarks.common.classification.problems import Problem
from benchmarks.common.classification.rivals import in_chunks
from benchmarks.models.classifiers import Classifier


def scores(network: Classifier, problem: Problem, x: np.ndarray) -> dict[str, np.ndarray]:
    """Each one's score, (N,), at `x`. Larger means less certain."""
    weight, bias = (np.asarray(part, np.float64) for part in (network.weight, network.bias))
    embed, (x_train, labels) = jax.jit(network.features), problem.train
    bank, hidden = in_chunks(embed, x_train), in_chunks(embed, x)
    logits, residual = hidden @ weight + bias, features.residual_norm(bank, weight, bias)
    laplace = features.laplace_logits(bank, weight, bias, hidden)
    return {
        "neighbours, unit features": neighbour_distance(normalize(bank), normalize(hidden)),
        "energy": features.energy(logits),
        "Mahalanobis++": features.mahalanobis(normalize(bank), labels, normalize(hidden)),
        "ViM": features.vim(bank @ weight + bias, residual(bank), logits, residual(hidden)),
        "Laplace": confidence.log_odds(laplace, logits.argmax(axis=1)),
    }
