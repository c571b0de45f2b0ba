"""What follows one output's training: finding where its data end, and hiding its rows."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from hetgp_jax.answers.fading import Fading
from hetgp_jax.hiding import gps, summaries
from hetgp_jax.hiding.closeness import Closeness
from hetgp_jax.hiding.stand_ins import SEVERAL
from hetgp_jax.pure import evidence
from hetgp_jax.pure.evidence import Evidence
from hetgp_jax.pure.model import Params
from hetgp_jax.rows.scaled import Output
from hetgp_jax.supports.link import Link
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
# With bounds, the log noise stays within so much of its mean over this share of the noisiest rows.
_LOUDEST_SHARE, _LOUDER = 0.03, 0.3
_RIDGE = 1.0  # As much as one row: it only keeps columns that repeat one another from a tie.

_evidence = once_jit(evidence.of_rows)


class Finished(NamedTuple):
    """One output as it may be saved. `offset` is the latent residual that its GP sees as 0."""

    params: Params
    fading: Fading
    link: Link
    offset: Any


def finished(
    params: Params, output: Output, closeness: Closeness, rng: np.random.Generator
) -> Finished:
    """From the trained `params`."""
    x, residual, weight = output.rows_at(slice(_ROWS))
    found = batches.map_rows(lambda chunk: _evidence(params, *chunk), (x, residual), _CHUNK_ROWS)
    tamed, counted = x.clip(*output.seen), np.float64(weight) * len(output.order) / len(x)
    mean, noise = (
        gps.hidden(gp, x, tamed, own._replace(precision=counted * own.precision), closeness, rng)
        for gp, own in zip((params.mean, params.noise), found, strict=True)
    )
    cutting, loudest = output.cutting, np.inf
    if params.warp is None:
        link, offset, error = cutting.link, -output.offset * cutting.unit, residual - output.offset
    else:
        link, offset = cutting.bent(params.warp)
        error = residual.edge @ link.slopes
        loudest = _loudest(found[1].mean, output.y[output.order[:_ROWS]], link)
    fading = Fading(_rates(found), *_line(tamed), _uncorrected_variance(error), loudest)
    hidden = params._replace(mean=mean, noise=noise, warp=None)
    return Finished(hidden, jax.tree.map(np.float32, fading), link, offset)


def warm_up(params: Params, output: Output) -> None:
    """Compile what `finished` will run, for `params` of this shape."""
    x, residual, _ = output.rows_at(slice(_CHUNK_ROWS))
    batches.map_rows(lambda chunk: _evidence(params, *chunk), (x, residual), _CHUNK_ROWS)
    for gp in (params.mean, params.noise):
        gps.features(gp, x[:1])


def _rates(found: list[Evidence]) -> np.ndarray:
    """(P,) how fast the correction fades beyond each column's range."""
    squared = sum(each.precision @ each.slopes**2 for each in found) / len(found[0].mean)
    return np.clip(np.sqrt(squared) / _TOLERATED_CHANGE, 1 / _LONGEST_FADE, 1 / _SHORTEST_FADE)


def _loudest(log_noise: np.ndarray, y: np.ndarray, link: Link) -> float:
    """A cap on the noise, from the rows inside the bounds.

    A row on a bound says next to nothing against a huge noise, which puts half its mass there too.
    """
    inside = np.sort(log_noise[(link.low < y) & (y < link.high)])
    if len(inside) < SEVERAL:
        return np.inf
    return inside[-max(SEVERAL, int(_LOUDEST_SHARE * len(inside))) :].mean() + _LOUDER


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
