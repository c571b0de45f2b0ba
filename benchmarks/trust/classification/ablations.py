"""`novelty` with parts left out, from the pieces of one fit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

import cupid_jax as cupid
from benchmarks.common.classification.problems import Problem
from cupid_jax.novelty import bank, units
from cupid_jax.pure import model
from cupid_jax.rows import activations
from uq_jax.rows import batches


def scores(fitted: cupid.Fitted, problem: Problem, x: np.ndarray) -> dict[str, np.ndarray]:
    """Each variant's score at `x`."""
    held = problem.calibration[0]
    pieces = batches.map_rows(lambda x: _pieces(fitted, x), np.concatenate([held, x]), 256)
    judged, deviation = pieces
    distances = judged.distances
    calibration = slice(len(held))
    centre, spread = units.usual(np.log(deviation[calibration]))
    deviation = (np.log(deviation) - centre) / spread
    textured, default = logsumexp(distances, axis=1), np.asarray(judged.novelty)
    distances = np.delete(distances, 1, axis=1) if fitted._pooling.images else distances
    # The columns are the input, the earlier layers, the cut at unit length, and Mahalanobis.
    found = {
        "novelty: the plug-in's |m' - m| alone": deviation,
        "novelty: neighbours at the cut": distances[:, -2],
        "novelty: and at earlier layers": logsumexp(distances[:, 1:-1], axis=1),
        "novelty: and at the input": logsumexp(distances[:, :-1], axis=1),
        "novelty: and Mahalanobis": logsumexp(distances, axis=1),
        "novelty: and an image's texture": textured,
        "novelty: and plainness (the default)": default,
        "novelty: and the plug-in's |m' - m|": np.logaddexp(default, deviation),
    }
    return {name: score[len(held) :] for name, score in found.items()}


@jax.jit
def _pieces(fitted: cupid.Fitted, x: jax.Array) -> tuple[Any, ...]:
    params = fitted.params
    features, views, _, _ = activations.encode(
        params.layout, fitted._pooling, fitted.parts, x, None
    )
    result = model.forward(params, fitted.parts, features)
    moved = jnp.abs(result.reconstruction.mean(axis=1) - result.activation) / params.scales.spread
    return bank.judge(fitted._bank, views, None), moved.mean(axis=1)
