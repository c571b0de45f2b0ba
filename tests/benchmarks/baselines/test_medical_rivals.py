"""The rivals of `medical` and `ood`, each on a case with a known answer."""

import jax
import numpy as np
import pytest
from scipy import stats

from benchmarks.baselines import dirichlet, dropout_classifiers, heads, igrue
from uq_jax import metrics

# Deep inside each class, on the border between them, and far from both. Columns are repeated here
# and in `blobs`, so that dropout cannot hide one.
PROBES = np.array([[-3, 0], [3, 0], [0, 0], [0, 30]], np.float32).repeat(4, axis=1)


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr(heads, "_PATIENCE", 2)


def blobs(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=256).astype(np.int32)
    x = rng.normal(size=(256, 2)) + np.outer(3 * y - 1.5, [1, 0])
    return x.astype(np.float32).repeat(4, axis=1), y


@pytest.mark.parametrize("rival", [dirichlet.dec, dirichlet.postnet, dropout_classifiers.bnn])
def test_a_head_classifies_and_doubts_the_border(rival):
    scores, logits = rival(blobs(0), blobs(1), 2, 0)(PROBES)
    assert logits[:2].argmax(axis=1).tolist() == [0, 1]
    assert scores["chance of error"][:2].max() < 0.1 < 0.25 < scores["chance of error"][2]
    if rival is dirichlet.postnet:  # Its densities vanish far from the data, and with them alpha.
        assert scores["lack of evidence"][3] > 0.99 > 0.8 > scores["lack of evidence"][:2].max()
    elif rival is dirichlet.dec:
        assert scores["lack of evidence"][2] > 2 * scores["lack of evidence"][:2].max()
    else:
        assert scores["variance"][2] > 0


def test_the_dirichlet_entropy_is_scipys():
    alpha = np.array([[1, 1, 1], [1.5, 9, 2], [40, 1, 3]], np.float32)
    expected = [stats.dirichlet(row).entropy() for row in alpha]
    np.testing.assert_allclose(jax.jit(dirichlet.entropy)(alpha), expected, atol=1e-3)


def test_each_radial_flow_integrates_to_one():
    line = np.linspace(-9, 9, 240, dtype=np.float32)
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    rng = np.random.default_rng(0)
    params = {"centres": rng.normal(size=(6, 1, 3, 2)), "shapes": rng.normal(size=(6, 2, 1, 3))}
    density = np.exp(jax.jit(dirichlet.RadialFlows(3).apply)({"params": params}, grid))
    np.testing.assert_allclose(density.sum(axis=0) * (line[1] - line[0]) ** 2, 1, atol=0.01)
    assert np.abs(density - stats.norm.pdf(grid).prod(axis=1)[:, None]).max() > 0.05


def test_mc_dropout_has_the_variance_of_a_linearised_softmax():
    features = np.ones((2000, 100), np.float32)

    def classify(h):  # Near 0, the first probability is 1/2 plus a quarter of the first logit.
        return np.stack([h.mean(axis=1) - 1, np.zeros(len(h))], axis=1)

    rate = dropout_classifiers.DROPOUT_RATE
    expected = 2 * rate / (1 - rate) / 100 / 16 * 0.9  # Of ten passes, about their own mean.
    variance = dropout_classifiers.mc_dropout(classify, features, 0).scores["variance"]
    assert variance.mean() == pytest.approx(expected, rel=0.05)


def test_rate_in_gives_each_row_the_rate_that_loses_a_tenth_of_its_similarity():
    rng = np.random.default_rng(0)
    maps = rng.normal(size=(3, 20, 20, 100)) + np.array([0, 1, 3]).reshape(3, 1, 1, 1)
    rates = dropout_classifiers.adapted_rate(maps)
    assert (np.diff(rates.ravel()) < -0.05).all()
    for before, after in zip(maps, dropout_classifiers.dropped(maps, rates, rng), strict=True):
        covariance = np.cov(before.ravel(), after.ravel())
        assert 2 * covariance[0, 1] / covariance.trace() == pytest.approx(0.9, abs=0.01)


def test_rate_in_doubts_a_row_on_the_border():
    maps = np.random.default_rng(0).random((2, 2, 2, 200), np.float32)
    maps[1, ..., :100] *= 20
    scores = dropout_classifiers.rate_in(lambda h: h.reshape(2, 2, 100).mean(2), maps, 0).scores
    assert scores["chance of error"] == pytest.approx([0.5, 0], abs=0.03)
    assert scores["variance"][0] > 10 * scores["variance"][1]


def test_attributions_are_integrated_gradients():
    rng = np.random.default_rng(0)
    maps, weight, bias = rng.random((4, 2, 2, 5)), rng.normal(size=(5, 3)), rng.normal(size=3)
    logits = lambda maps: maps.mean(axis=(1, 2)) @ weight + bias
    predicted = (np.arange(4), logits(maps).argmax(axis=1))
    found = igrue.attributions(maps, weight, bias)
    # They add up to the logit's rise from the baseline, and one entry's is what removing it costs.
    np.testing.assert_allclose(found.sum(axis=(1, 2, 3)), (logits(maps) - bias)[predicted])
    without = maps.copy()
    without[:, 1, 0, 3] = 0
    np.testing.assert_allclose(found[:, 1, 0, 3], (logits(maps) - logits(without))[predicted])


def test_igrue_flags_images_that_their_maps_do_not_explain(monkeypatch):
    monkeypatch.setattr(igrue, "_STEPS", 100)
    rng = np.random.default_rng(0)
    maps = rng.random((64, 3, 3, 3), np.float32)
    images = (255 * maps).repeat(8, axis=1).repeat(8, axis=2).astype(np.uint8)
    score = igrue.igrue((maps, images), (maps, images), np.eye(3), np.zeros(3), 0)
    foreign = np.arange(64) % 2 == 0
    images[foreign] = 255 - images[foreign]
    assert [metrics.auroc(foreign, s) for s in score((maps, images)).scores.values()] == [1, 1]
