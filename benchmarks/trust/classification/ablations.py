"""`novelty` and `risk` with parts left out, from the pieces of one fit."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import logsumexp

import cupid_jax as cupid
from benchmarks.common.classification.problems import Problem
from cupid_jax.answers import clues, risk
from cupid_jax.novelty import bank, units
from cupid_jax.outputs.classes import Classes
from cupid_jax.pure import model
from cupid_jax.rows import activations
from uq_jax.rows import batches


def scores(fitted: cupid.Fitted, problem: Problem, x: np.ndarray) -> dict[str, np.ndarray]:
    """Each variant's score at `x`."""
    held, labels = problem.calibration
    pieces = batches.map_rows(lambda x: _pieces(fitted, x), np.concatenate([held, x]), 256)
    distances, seen, aleatoric, deviation = pieces
    calibration = slice(len(held))
    centre, spread = units.usual(np.log(deviation[calibration]))
    deviation = (np.log(deviation) - centre) / spread
    novelties, every = logsumexp(distances, axis=1), np.c_[distances, deviation]
    distances = np.delete(distances, 1, axis=1) if fitted._pooling.images else distances
    # The columns are the input, the earlier layers, the cut, the cut at unit length, Mahalanobis.
    found = {
        "novelty: the plug-in's |m' - m| alone": deviation,
        "novelty: neighbours at the cut": logsumexp(distances[:, -3:-1], axis=1),
        "novelty: and at earlier layers": logsumexp(distances[:, 1:-1], axis=1),
        "novelty: and at the input": logsumexp(distances[:, :-1], axis=1),
        "novelty: and Mahalanobis": logsumexp(distances, axis=1),
        "novelty: and an image's texture (the default)": novelties,
        "novelty: and the plug-in's |m' - m|": logsumexp(every, axis=1),
    }
    half = slice(0, len(held), 2)
    wrong, evidence = seen.label[half] != labels[half], risk.evidence(seen, aleatoric, novelties)
    for name, unused in (
        ("risk: the logits alone", ("aleatoric", "doubt", "novelty")),
        ("risk: and the aleatoric score", ("doubt", "novelty")),
        ("risk: and the neighbours' classes", ("novelty",)),
        ("risk: and novelty", ()),
    ):
        used = evidence._replace(**dict.fromkeys(unused, np.zeros(len(novelties))))
        fitted_risk = risk.fit(batches.take(used, half), wrong, used.novelty[half])
        found[name] = risk.chance(fitted_risk, used)
    return {name: score[len(held) :] for name, score in found.items()}


@jax.jit
def _pieces(fitted: cupid.Fitted, x: jax.Array) -> tuple[Any, ...]:
    params = fitted.params
    features, views, _, logits = activations.encode(
        params.layout, fitted._pooling, fitted.parts, x, None
    )
    result = model.forward(params, fitted.parts, features)
    moved = jnp.abs(result.reconstruction.mean(axis=1) - result.activation) / params.scales.spread
    verdict = Classes().verdict(logits)
    distances, doubt = bank.standard_distances(fitted._bank, views, verdict.label)
    aleatoric, _ = model.uncertainties(params, result)
    return distances, clues.alone(verdict, doubt), aleatoric, moved.mean(axis=1)
