"""A saved fit gives no row back, to within a fifth of the usual distance between neighbours."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax.novelty import averages, bank, building, opinions, spaces
from cupid_jax.storage import fits

COLUMNS = 6
FIRST, LAST = (
    np.random.default_rng(0).normal(size=shape).astype("f") for shape in ((COLUMNS, 12), (12, 4))
)


def table(rows, seed):
    """Row 0 is a lone outlier, and rows 1 and 2 are all there is of class 3."""
    x = np.random.default_rng(seed).normal(size=(rows, COLUMNS)).astype("f")
    y = np.argmax(x @ FIRST[:, :3], axis=1)
    x[0], y[1:3] = 30 * x[0], 3
    return x, y


@functools.cache
def parts():
    # The cut is linear in the input, so that every view can be decoded exactly.
    return cupid.split(lambda x: (x @ jnp.asarray(FIRST)) @ jnp.asarray(LAST), table(8, 0)[0])


def fit(rows, seed=1):
    fitted = cupid.fit(parts(), *table(rows, seed), task="classification", max_steps=25)
    return fitted.calibrate(*table(60, 2))


def guesses(fitted, folder):
    """The probe, and the centre, axes and points of the input's view and the cut's, as inputs."""
    fitted.save(folder)
    arrays, found = fits.FORMAT.load(folder).arrays, []
    for view, to_input in enumerate([np.eye(COLUMNS), np.linalg.pinv(FIRST)]):
        centre, scale, axes, points = (
            arrays[f"bank/spaces/{view}/{name}"] for name in ("centre", "scale", "axes", "points")
        )
        placed = np.vstack([points @ axes[:, : points.shape[1]].T, 0 * centre])
        found.append((placed * scale + centre) @ to_input)
    return np.vstack([*found, arrays["probe/0"]])


def come_back(x, found):
    usual = np.median(KDTree(x).query(x[:2000], 2)[0][:, 1])
    return KDTree(found).query(x, distance_upper_bound=usual)[0] < usual / 5


def membership(fitted, x):
    own, new = (fitted.predict(rows).novelty for rows in (x[:2000], table(2000, 3)[0]))
    return roc_auc_score(np.r_[0 * own, 0 * new + 1], np.r_[own, new])


@pytest.mark.parametrize("rows", [60, 60_000])
def test_no_row_comes_back_nor_can_be_told_from_new_ones(rows, tmp_path):
    fitted, x = fit(rows), table(rows, 1)[0]
    found = guesses(fitted, tmp_path)
    back = come_back(x, found)
    assert back.mean() < 0.01 and not back[:3].any()
    assert not come_back(table(60, 2)[0], found).any() or rows > 60  # Or points are everywhere.
    # Nor does the outlier show through an average, from which it could be worked out.
    assert np.linalg.norm(found, axis=1).max() < 0.1 * np.linalg.norm(x[0])
    assert membership(fitted, x) <= 0.65 or rows == 60  # One draw of so few is off by 0.04.


def test_novelty_hardly_tells_sixty_rows_from_new_ones():
    assert np.mean([membership(fit(60, seed), table(60, seed)[0]) for seed in range(4, 10)]) <= 0.65


def test_the_decoder_does_find_rows_that_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(averages, "of", lambda views, labels: (views, labels))
    monkeypatch.setattr(cupid.novelty.units, "MOST_AUROC", 1)
    assert come_back(table(60, 1)[0], guesses(fit(60), tmp_path)).mean() > 0.3


def test_copies_of_a_row_are_not_averaged_into_that_row():
    x = np.random.default_rng(0).normal(size=(40, COLUMNS)).astype("f")
    (points,), _ = averages.of([np.tile(x, (8, 1))], np.zeros(320, int))
    assert len(points) == 8 and not come_back(x, points).any()


def test_the_second_opinions_do_not_tell_their_own_rows_or_labels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1300, 30)).astype("f")
    y = (x[:, 0] + 2 * rng.normal(size=1300) > 0).astype(int)
    parts = cupid.split(lambda x: x[:, :1], x[:2], "input")
    fitted = cupid.fit(parts, x[:300], y[:300], task="classification", max_steps=600)
    views = x, x / np.linalg.norm(x, axis=1, keepdims=True)
    placed = spaces.placed(np, fitted._bank.spaces, views)
    doubts = opinions.against(fitted._bank.opinions, placed, y)
    for doubt in np.asarray(doubts).T:
        assert doubt.any() and roc_auc_score(np.arange(1300) >= 300, doubt) < 0.66


def bank_of(size, held_scale=1):
    x = np.random.default_rng(0).normal(size=(4600, 30)).astype("f")
    known = building.Known((x[:3000],), np.zeros(3000, int))
    return building.build(known, (held_scale * x[3000:3600],), [], size), x


@pytest.mark.parametrize("size", [60, 140])
def test_a_small_bank_hardly_tells_the_rows_that_are_in_it(size):
    known, x = bank_of(size)
    novelty = bank.judge(known, (np.r_[x[: 5 * size], x[3600:]],), None).novelty
    assert roc_auc_score(np.arange(len(novelty)) >= 5 * size, novelty) < 0.66


def test_held_out_rows_that_are_shifted_cost_the_bank_no_axes():
    same, shifted = (bank_of(600, scale)[0].spaces[0].points.shape[1] for scale in (1, 1.3))
    assert shifted == same > 1
