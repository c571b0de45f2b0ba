import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.metrics import augrc, ood_uce, raulc

ERRORS = [0, 0, 1, 0, 1]


def test_raulc_by_hand():
    assert raulc(ERRORS, range(5)) == pytest.approx(0.753086, abs=1e-6)
    assert raulc(ERRORS, ERRORS) == pytest.approx(1)
    assert raulc(ERRORS, np.ones(5)) == pytest.approx(0)


def test_augrc_has_a_closed_form_in_auroc_even_under_ties():
    rng = np.random.default_rng(0)
    score = rng.integers(6, size=300)
    wrong = rng.random(300) < score / 10
    rate = wrong.mean()
    expected = (1 - roc_auc_score(wrong, score)) * rate * (1 - rate) + rate**2 / 2
    assert augrc(wrong, score) == pytest.approx(expected)


def test_ood_uce_by_hand_in_any_units():
    foreign, score = [0, 1, 1, 1], np.array([0, 0.2, 0.8, 1])
    for units in (score, 1e6 * score - 7):
        assert ood_uce(foreign, units, bins=2) == pytest.approx((0.4 + 0.1) / 2)


def test_undefined_figures_are_refused():
    with pytest.raises(ValueError, match="same in every row"):
        raulc([0, 0], [1, 2])
    with pytest.raises(ValueError, match="same in every row"):
        ood_uce([0, 1], [2, 2])
