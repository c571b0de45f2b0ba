"""The rivals, faults and figures of `shift`'s classification part."""

import numpy as np
import pytest
from scipy import special
from scipy.spatial import distance

from benchmarks.baselines import confidence, features
from benchmarks.common.classification import faults, texts
from benchmarks.shift.classification.measuring import Graded

RNG = np.random.default_rng(0)


def test_temperature_undoes_overconfidence():
    logits = RNG.normal(0, 2, (20_000, 4))
    labels = np.argmax(logits + RNG.gumbel(size=logits.shape), axis=1)
    assert confidence.temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_platt_finds_the_true_chance():
    score = RNG.normal(50, 10, 20_000)
    chance = special.expit(0.2 * score - 11)
    found = confidence.platt(score, RNG.random(20_000) < chance)(score)
    np.testing.assert_allclose(found, chance, atol=0.02)


def test_log_odds_average_the_samples_probabilities():
    samples = np.log([[[0.6, 0.4]], [[0.1, 0.9]]])
    assert special.expit(confidence.log_odds(samples, np.array([0]))) == pytest.approx(0.65)


def test_p_norm_sees_through_logits_of_random_sizes():
    logits = RNG.normal(0, 3, (3000, 8))
    wrong = np.argmax(logits + RNG.gumbel(size=logits.shape), axis=1) != logits.argmax(axis=1)
    score = confidence.p_norm(logits * RNG.lognormal(0, 2, (3000, 1)), wrong)
    np.testing.assert_allclose(score(7 * logits), score(logits))


def test_atc_passes_as_many_rows_as_were_wrong():
    flagged = confidence.thresholded(np.arange(10.0), np.arange(10) < 3)(np.arange(12.0))
    np.testing.assert_array_equal(np.flatnonzero(flagged), [7, 8, 9, 10, 11])


def test_the_trust_score_matches_scipy():
    bank, rows, labels = RNG.normal(size=(60, 4)), RNG.normal(size=(5, 4)), np.arange(60) % 3
    each = distance.cdist(rows, bank)
    expected = np.log(each[:, labels == 1].min(axis=1) / each[:, labels != 1].min(axis=1))
    found = features.distrust(features.class_distances(bank, labels, rows), np.ones(5, int))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "apply", "shape"),
    [("tables", faults.of_table, (200, 12)), ("images", faults.of_images, (20, 16, 16, 3))],
)
def test_each_fault_changes_the_rows_and_leaves_them_recognisable(kind, apply, shape):
    x = RNG.normal(size=shape).cumsum(axis=1).cumsum(axis=-2 if kind == "images" else 0).astype("f")
    for name, fault in (faults.SEEN[kind] | faults.UNSEEN[kind]).items():
        found = apply(fault, x, x, RNG)
        assert found.shape == x.shape and not np.allclose(found, x, atol=1e-3), name
        assert np.corrcoef(found.ravel(), x.ravel())[0, 1] > 0.2, name


def test_each_fault_of_text_changes_it():
    text = "the quick brown fox jumps over the lazy dog " * 5
    assert all(fault(text, RNG) != text for fault in (texts.SEEN | texts.UNSEEN).values())


def test_a_pool_holds_its_own_shifts_and_as_many_clean_rows_as_one():
    origin = np.repeat(["clean", "withheld", "noise", "abroad"], [4, 1, 2, 2])
    wrong = np.array([0, 1, 0, 0, 1, 1, 1, 0, 1], bool)
    graded = Graded(wrong, origin, {"noise": "seen", "abroad": "real"})
    rate = np.array([0.1, 0.5, 0, 0, 1, 0.4, 0.4, 0.3, 0.7])
    assert graded.of_rate(rate) == pytest.approx(
        {"clean miss": 0.1, "all miss": 0.3, "unknown miss": 0}
    )
    brier = np.mean(np.square([0.1, 0.5, 0.3, 0.3]))
    assert graded.of_ranking(rate, rate)["unknown Brier"] == pytest.approx(brier)
