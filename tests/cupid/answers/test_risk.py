import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from cupid_jax.answers import risk


def simulated(rows, weights):
    rng = np.random.default_rng(0)
    evidence = np.c_[np.ones(rows), rng.normal([-3, 0, 0], [2, 0.5, 1], (rows, 3))]
    return evidence, rng.random(rows) < expit(evidence @ weights)


def test_with_many_rows_it_is_logistic_regression():
    evidence, wrong = simulated(50_000, [0.5, 1.1, 1.5, 0.4])
    other = LogisticRegression(C=1e6).fit(evidence[:, 1:], wrong)
    fitted = risk.fit(evidence, None, wrong)
    np.testing.assert_allclose(fitted.weights, [*other.intercept_, *other.coef_[0]], atol=0.02)
    chances = risk.chance(fitted, evidence, np.full(len(wrong), 50.0))
    np.testing.assert_allclose(chances, other.predict_proba(evidence[:, 1:])[:, 1], atol=0.01)


def test_no_evidence_can_count_against_its_meaning():
    evidence, wrong = simulated(5000, [-3, -0.5, -2, -1])
    assert (risk.fit(evidence, None, wrong).weights[1:] >= 0).all()


def test_with_no_errors_it_still_follows_the_logits():
    evidence, _ = simulated(100, np.zeros(4))
    fitted = risk.fit(evidence, None, np.zeros(100, bool))
    assert fitted.weights[1] > 0.3
    assert 0 < risk.chance(fitted, evidence, np.zeros(100)).mean() < 0.02


def test_a_sure_answer_is_as_likely_wrong_as_not_far_enough_out():
    evidence, _ = simulated(4000, np.zeros(4))
    novelties = np.random.default_rng(1).normal(7, 2, 4000)
    fitted = risk.fit(evidence, novelties, np.arange(4000) % 20 == 0)
    sure = np.array([[-1e3, 0, 0, 0]]) * np.sign(fitted.weights[0])
    assert risk.chance(fitted, sure, np.array([7 + 2 * 3.75])) == pytest.approx(0.5, abs=0.05)
