"""The blocked search against brute force."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cupid_jax.novelty import building, search, spaces

RNG = np.random.default_rng(0)


def searched(xp, rows, labels, new, predicted, each=1):
    space = spaces.of(rows, None, mahalanobis=False)
    points = spaces.along_axes(space, rows)
    order = search.blocks(points, labels)
    keys = search.keys(points[order], each)
    space = space._replace(points=points[order], keys=keys, floor=np.float32(0.01))
    placed = spaces.placed(xp, [space], [xp.asarray(new, np.float32)])
    is_predicted = labels[order[:: search.BLOCK], None] == predicted[None]
    squared = cdist((new - space.centre) / space.scale, points @ space.axes.T, "sqeuclidean")
    return search.distances(xp, [space], placed, is_predicted), squared, keys


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("width", [5, 90])
def test_nearest_points_and_doubt(xp, width):
    rows, new = np.split(RNG.normal(size=(330, width)).astype("f") * np.arange(1, width + 1), [300])
    labels, predicted = RNG.choice(3, 300, p=[0.7, 0.28, 0.02]), RNG.integers(3, size=30)
    found, squared, _ = searched(xp, rows.astype("f"), labels, new, predicted)
    np.testing.assert_allclose(found.nearest[:, 0], squared.min(axis=1), rtol=1e-3)
    same = predicted[:, None] == labels
    own, other = (np.where(chosen, squared, np.inf).min(axis=1) + 0.01 for chosen in (same, ~same))
    np.testing.assert_allclose(found.doubt, np.log(own / other) / 2, atol=1e-3)


def test_keys_of_four_points_find_nearer_ones_than_every_fourth_point_does():
    causes = RNG.normal(size=(3500, 6))
    rows, new = np.split(np.tanh(causes @ RNG.normal(0, 0.4, (6, 50))).astype("f"), [3000])
    found, squared, keys = searched(np, rows, RNG.integers(3, size=3000), new, np.zeros(500), 4)
    ratios = np.sqrt(found.nearest[:, 0] / squared.min(axis=1))
    assert len(keys) < 3000 / 3.9 and ratios.min() > 0.999
    assert ratios.mean() - 1 < (np.sqrt(squared[:, ::4].min(1) / squared.min(1)).mean() - 1) / 2


@pytest.mark.parametrize(("columns", "classes", "quickened"), [(4, 10, False), (20, 2, True)])
def test_a_bank_has_fewer_keys_only_where_its_search_stays_near(columns, classes, quickened):
    rows, held, new = np.split(RNG.normal(size=(9000, columns)).astype("f"), [8000, 8400])
    known = building.Known((rows,), RNG.integers(classes, size=8000))
    (space,) = building.build(known, (held,), [], building.SIZE).spaces
    assert (len(space.keys) < len(space.points)) == quickened
    found, exact = (
        search.distances(np, [each], spaces.placed(np, [each], [new])).nearest
        for each in (space, space._replace(keys=search.keys(space.points, 1)))
    )
    assert np.sqrt(found / exact).mean() < 1.17


def test_many_equal_points_are_put_in_blocks():
    order = search.blocks(np.full((40_000, 3), 0.1, "f"), np.zeros(40_000, int))
    np.testing.assert_array_equal(np.sort(order), np.arange(40_000))


def test_with_many_rows_the_mahalanobis_distance_is_the_usual_one_with_a_ridge():
    rows, new = np.split((RNG.normal(size=(4030, 5)) @ RNG.normal(size=(5, 5))).astype("f"), [4000])
    filled = [spaces.of(rows, None, mahalanobis=True)]
    found = search.distances(np, filled, spaces.placed(np, filled, [new]))
    covariance = np.cov(rows.T, bias=True)
    inverse = np.linalg.inv(covariance + 0.01 * np.trace(covariance) / 5 * np.eye(5))
    expected = cdist(new, rows.mean(axis=0)[None], "mahalanobis", VI=inverse)[:, 0] ** 2
    np.testing.assert_allclose(found.mahalanobis, 1 + expected, rtol=0.1)
    assert found.nearest.shape == (30, 0)
