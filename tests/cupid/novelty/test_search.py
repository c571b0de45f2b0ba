"""The blocked search against brute force."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cupid_jax.novelty import search, spaces

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("width", [5, 90])
def test_nearest_points_and_doubt(xp, width):
    rows, new = np.split(RNG.normal(size=(330, width)).astype("f") * np.arange(1, width + 1), [300])
    labels, predicted = RNG.choice(3, 300, p=[0.7, 0.28, 0.02]), RNG.integers(3, size=30)
    space, order = spaces.of(rows, None, mahalanobis=False), search.blocks(labels)
    points = spaces.along_axes(space, rows)
    space = space._replace(points=points[order], floor=np.float32(0.01))
    views = (xp.asarray(new, np.float32),)
    found = search.distances(xp, [space], labels[order[:: search.BLOCK]], views, predicted)

    squared = cdist((new - space.centre) / space.scale, points @ space.axes.T, "sqeuclidean")
    np.testing.assert_allclose(found.nearest[:, 0], squared.min(axis=1), rtol=1e-3)
    same = predicted[:, None] == labels
    own, other = (np.where(chosen, squared, np.inf).min(axis=1) + 0.01 for chosen in (same, ~same))
    np.testing.assert_allclose(found.doubt, np.log(own / other) / 2, atol=1e-3)


def test_with_many_rows_the_mahalanobis_distance_is_the_usual_one_with_a_ridge():
    rows, new = np.split((RNG.normal(size=(4030, 5)) @ RNG.normal(size=(5, 5))).astype("f"), [4000])
    found = search.distances(np, [spaces.of(rows, None, mahalanobis=True)], None, (new,), None)
    covariance = np.cov(rows.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.01 * np.trace(covariance) / 5 * np.eye(5))
    expected = cdist(new, rows.mean(axis=0)[None], "mahalanobis", VI=inverse)[:, 0] ** 2
    np.testing.assert_allclose(found.mahalanobis, 1 + expected, rtol=0.1)
    assert found.nearest.shape == (30, 0)
