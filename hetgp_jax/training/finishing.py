"""What follows one output's training: finding where its data end, and hiding its rows."""

import math

import jax
import numpy as np

from hetgp_jax.answers.fading import Fading
from hetgp_jax.hiding import gps, summaries
from hetgp_jax.hiding.closeness import Closeness
from hetgp_jax.pure import evidence
from hetgp_jax.pure.evidence import Evidence
from hetgp_jax.pure.model import Params
from hetgp_jax.rows.scaled import Scaled
from uq_jax.hardware.compiling import once_jit
from uq_jax.rows import batches

_ROWS = 8192  # Show well enough where the others lie, and what they say.
_CHUNK_ROWS = 512
# The correction is gone once a column has left its range by as much as would, on the data, move
# the answer by this many deviations of the noise. So a column that hardly matters, such as a date
# that has moved on, may go far.
_TOLERATED_CHANGE = 0.5
_SHORTEST_FADE, _LONGEST_FADE = 0.25, 3.0  # In the column's deviations.
# Off the data, the mean of the errors between these ranks serves as a deviation. For Gaussian
# errors it is 1.56 of theirs, which leaves room for an odd row to be among the noisier ones.
_LARGER_ERRORS = 0.8, 0.95
_RIDGE = 1.0  # As much as one row: it only keeps columns that repeat one another from a tie.

_evidence = once_jit(evidence.of_rows)


def finished(
    params: Params, scaled: Scaled, output: int, closeness: Closeness, rng: np.random.Generator
) -> tuple[Params, Fading]:
    """The trained `params` of one output as they may be saved, and how its correction fades."""
    x, residual = scaled.rows_at(output, np.arange(min(_ROWS, len(scaled.x))))
    found = batches.map_rows(lambda chunk: _evidence(params, *chunk), (x, residual), _CHUNK_ROWS)
    tamed, weight = x.clip(*scaled.seen(output)), np.float64(len(scaled.x) / len(x))
    mean, noise = (
        gps.hidden(gp, x, tamed, own._replace(precision=weight * own.precision), closeness, rng)
        for gp, own in zip((params.mean, params.noise), found, strict=True)
    )
    error = residual + scaled.scaling.offset[output] / scaled.scaling.unit[output]
    fading = Fading(_rates(found), *_line(tamed), _uncorrected_variance(error))
    return params._replace(mean=mean, noise=noise), jax.tree.map(np.float32, fading)


def _rates(found: list[Evidence]) -> np.ndarray:
    """(P,) how fast the correction fades beyond each column's range."""
    squared = sum(each.precision @ each.slopes**2 for each in found) / len(found[0].mean)
    return np.clip(np.sqrt(squared) / _TOLERATED_CHANGE, 1 / _LONGEST_FADE, 1 / _SHORTEST_FADE)


def _line(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A linear guess at the last column of (N, P) `x` from the others, and its misses' range."""
    terms = np.column_stack([x[:, :-1], np.ones(len(x))])
    solved = np.linalg.solve(terms.T @ terms + _RIDGE * np.eye(x.shape[1]), terms.T)
    line, leverage = solved @ x[:, -1], np.sum(terms * solved.T, axis=1)
    # Each row's miss as if the line had been fitted without it, as it is for a new row.
    misses = (x[:, -1] - terms @ line) / (1 - leverage)
    return line, summaries.ends(summaries.extremes(misses[:, None]))[:, 0]


def _uncorrected_variance(error: np.ndarray) -> float:
    """A generous variance for the black box's (N,) errors, which a few wild ones cannot set."""
    first, last = (share * len(error) for share in _LARGER_ERRORS)
    return np.sort(np.abs(error))[int(first) : math.ceil(last)].mean() ** 2
