"""A trained GP, with stand-ins wherever training has left its rows."""

import math
from typing import Any

import jax
import numpy as np

from hetgp_jax.gp import sparse
from hetgp_jax.gp.gaussians import Posterior
from hetgp_jax.gp.sparse import SparseGP
from hetgp_jax.hiding.closeness import Closeness, squared_distances
from hetgp_jax.hiding.stand_ins import Groups, averages
from hetgp_jax.pure.evidence import Evidence
from uq_jax.hardware.compiling import once_jit
from uq_jax.rows import batches

# A new inducing point is drawn this share of its group's deviation from the group's mean, since
# the full deviation would take it off the data. If it lands too near a row it is drawn again, each
# time more widely.
_SPREADS = 0.4 * 1.2 ** np.arange(40)
_LEAST_STAND_INS = 4096  # Few rows get several each, so that chance leaves no gaps among them.
_CHUNK_ROWS = 512


def hidden(
    gp: SparseGP,
    x: np.ndarray,
    tamed: np.ndarray,
    evidence: Evidence,
    closeness: Closeness,
    rng: np.random.Generator,
) -> SparseGP:
    """`gp` with nearly the same answers, but with no row in its points or in its covariance.

    Args:
        x: (N, P) rows that it was trained on, with the prediction last.
        tamed: `x` with wild values pulled in, since they would show in their group's deviation.
        evidence: What those rows say of `gp`, weighted to stand for all the rows.
        closeness: To all the rows.
    """
    # Groups are of rows that the kernel finds alike, so their stand-ins serve it as well. Its
    # weights are rounded to powers of two, or a tiny change in them would give other groups.
    relevance = 2 ** np.round(getattr(gp.kernel, "log_relevance", 0.0) / np.log(2))
    groups = Groups.of(tamed, relevance)
    nearest = squared_distances(gp.inducing * relevance, tamed * relevance).argmin(1)
    for_points, for_rows = rng.spawn(2)  # So that one more draw of a point changes no other.
    points = _cleared(gp.inducing, groups.of_rows(nearest), closeness, for_points)
    moved = gp._replace(inducing=points)

    # The new mean is the nearest to the old one, at the rows and by the prior's measure together.
    # A row that the new points describe less well counts for less, or it would bend the others.
    after = features(moved, x)
    lost = np.maximum(np.sum(features(gp, x) ** 2 - after**2, axis=1), 0)
    counted = evidence.precision / (1 + evidence.precision * lost)
    wanted = _projected_mean(gp, moved) + (counted * evidence.mean) @ after
    mean = np.linalg.solve(_precision(after, counted), wanted)
    # The new covariance is the one that it would have, had stand-ins been the rows.
    draws = math.ceil(_LEAST_STAND_INS / len(x))
    many = groups.of_rows(np.tile(np.arange(len(x)), draws))
    shared = averages(groups.labels, evidence.precision)[many.labels] / draws
    covariance = np.linalg.inv(_precision(features(moved, many.stand_ins(for_rows)), shared))
    dtype = gp.inducing.dtype
    return moved._replace(posterior=Posterior(mean.astype(dtype), covariance.astype(dtype)))


def _cleared(
    points: np.ndarray, groups: Groups, closeness: Closeness, rng: np.random.Generator
) -> np.ndarray:
    """`points`, with a stand-in from its own group for each that has settled on a row."""
    points, waiting = points.copy(), np.flatnonzero(closeness.settled(points[:, :-1]))
    for spread in _SPREADS:
        if not len(waiting):
            break
        points[waiting] = groups.stand_ins(rng, spread)[waiting]
        waiting = waiting[closeness.too_near(points[waiting, :-1])]
    return points


def _precision(whitened: np.ndarray, each: np.ndarray) -> np.ndarray:
    """(M, M) the whitened posterior's, given rows' (N, M) features and (N,) precisions."""
    return np.eye(whitened.shape[1]) + (whitened.T * each) @ whitened


def features(gp: SparseGP, x: np.ndarray) -> np.ndarray:
    """(N, M) how the whitened inducing values add up to the GP's value at each row."""
    chunks = (x[start : start + _CHUNK_ROWS] for start in range(0, len(x), _CHUNK_ROWS))
    found = [_whitened(gp, batches.pad(rows, _CHUNK_ROWS))[1] for rows in chunks]
    return np.concatenate(found)[: len(x)]


def _projected_mean(gp: SparseGP, moved: SparseGP) -> np.ndarray:
    """(M,) the whitened values that the mean of `gp` has at the inducing points of `moved`."""
    root, _ = _whitened(moved, batches.pad(moved.inducing[:1], _CHUNK_ROWS))
    return np.asarray(root) @ (features(gp, moved.inducing) @ gp.posterior.mean)


@once_jit
@jax.default_matmul_precision("highest")
def _whitened(gp: SparseGP, x: Any) -> tuple[jax.Array, jax.Array]:
    """The GP's root, and the features of `x`. One program gives both, as compiling is the cost."""
    root = sparse.root(gp)
    return root, (root @ gp.kernel(gp.inducing, x)).T
