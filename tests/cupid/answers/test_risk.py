import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from cupid_jax.answers import clues
from cupid_jax.answers.risk import formula, learning
from cupid_jax.novelty.units import usual
from cupid_jax.outputs.protocol import Verdict

WEIGHTS = np.array([0.5, 1.1, 1.5, 0.4, 0.3, -0.4, 0.6, 0.2, 0.3, 0, 0, 0])


def simulated(rows, weights, seed=0):
    """With no second opinions. The chance of error follows the inverse sinh of the novelty."""
    rng = np.random.default_rng(seed)
    terms = np.c_[np.ones(rows), rng.normal(-3, 2, rows), rng.normal(0, 0.7, (rows, 10))]
    terms[:, -3:] = 0
    evidence = formula.Evidence(*terms.T)
    wrong = rng.random(rows) < expit(terms @ weights)
    return evidence._replace(novelty=2 + np.sinh(evidence.novelty)), wrong


def fit(evidence, wrong, spoiled=None):
    return learning.fit(learning.Answers(evidence, wrong), evidence.novelty, spoiled)


def test_with_many_rows_it_is_logistic_regression():
    evidence, wrong = simulated(50_000, WEIGHTS)
    terms = np.column_stack(evidence._replace(novelty=np.arcsinh(evidence.novelty - 2))[1:])
    other, fitted = LogisticRegression(C=1e6).fit(terms, wrong), fit(evidence, wrong)
    np.testing.assert_allclose(fitted.weights, [*other.intercept_, *other.coef_[0]], atol=0.02)
    chances = formula.chance(fitted._replace(offset=-1e4), evidence)
    np.testing.assert_allclose(chances, other.predict_proba(terms)[:, 1], atol=0.01)


def test_no_evidence_can_count_against_its_meaning():
    found = formula.Evidence(*fit(*simulated(5000, -WEIGHTS)).weights)
    assert min(found.odds, found.doubt, found.aleatoric, found.runner_up, found.novelty) >= 0


def test_with_no_errors_it_still_follows_the_logits():
    evidence, _ = simulated(100, WEIGHTS)
    fitted = fit(evidence, np.zeros(100, bool))
    assert fitted.weights[1] > 0.3
    assert 0 < formula.chance(fitted, evidence).mean() < 0.02


def test_unanimous_votes_that_are_sometimes_wrong_do_not_flatten_the_rest():
    evidence, _ = simulated(20_000, WEIGHTS)
    odds = np.where(evidence.odds < -4, -30, evidence.odds)
    truth = expit(np.maximum(odds, -5))
    evidence = evidence._replace(odds=odds)
    fitted = fit(evidence, np.random.default_rng(1).random(20_000) < truth)
    assert np.abs(formula.chance(fitted._replace(offset=-1e4), evidence) - truth).mean() < 0.015


@pytest.mark.parametrize(("survived", "reach"), [(None, 4), (1, 4), (9, 10)])
def test_a_sure_answer_is_as_likely_wrong_as_not_beyond_what_copies_survived(survived, reach):
    evidence, _ = simulated(4000, WEIGHTS)
    wrong, (centre, spread) = np.arange(4000) % 20 == 0, usual(evidence.novelty)
    copies = evidence._replace(novelty=np.where(wrong, 99, centre + (survived or 0) * spread))
    fitted = fit(evidence, wrong, survived and learning.Answers(copies, wrong))
    sure = fitted._replace(weights=-1e3 * np.eye(len(WEIGHTS))[0])
    far = formula.Evidence(*np.ones((len(WEIGHTS), 1)))
    far = far._replace(novelty=np.array([centre + reach * spread]))
    assert formula.chance(sure, far) == pytest.approx(0.5, abs=0.02)


def test_a_remote_row_gets_an_allowance_in_proportion_to_the_error_rate():
    evidence, _ = simulated(4000, WEIGHTS)
    evidence = evidence._replace(remote=np.random.default_rng(1).normal(5, 2, 4000))
    fitted = fit(evidence, np.arange(4000) % 10 == 0)
    sure = fitted._replace(weights=-1e3 * np.eye(len(WEIGHTS))[0])
    rows = formula.Evidence(*np.ones((len(WEIGHTS), 3)))._replace(remote=np.array([-5, 8.5, 50]))
    np.testing.assert_allclose(formula.chance(sure, rows), [0, 0.03, 0.06], atol=0.004)


def test_copies_whose_faults_leave_no_trace_hardly_blur_the_clean_risk():
    evidence, wrong = simulated(4000, WEIGHTS)
    coin_tosses = learning.Answers(evidence, np.random.default_rng(1).random(4000) < 0.5)
    alone, taught = (formula.chance(fit(evidence, wrong, s), evidence) for s in (None, coin_tosses))
    assert np.mean((taught - wrong) ** 2) < 1.04 * np.mean((alone - wrong) ** 2)


def test_the_neighbours_of_a_token_are_two_on_each_side_but_for_padding():
    chance = np.array([[0.1, 0.2, 0.3, 0.4, 0.5]])
    verdict = Verdict(jnp.array([[0, 0, 1, 0, 2]]), jnp.log(chance / (1 - chance)), 0 * chance)
    found = clues.of(verdict, (1,), jnp.array([[True] * 4 + [False]]))
    near = np.array([0.5 / 2, 0.8 / 3, 0.7 / 3, 0.5 / 2])
    np.testing.assert_allclose(found.near[0, :4], np.log1p(100 * near), rtol=1e-5)
    np.testing.assert_allclose(found.edge[0, :4], [1 / 2, 1 / 3, 1, 1 / 2], rtol=1e-5)
    np.testing.assert_allclose(found.whole, np.log1p(25), rtol=1e-5)


def test_levelling_matches_the_error_rate_and_keeps_the_order():
    evidence, wrong = simulated(4000, WEIGHTS)
    taught = learning.Answers(evidence, wrong & (np.arange(4000) % 2 == 0))
    low = fit(*taught)
    levelled = learning.levelled(low, taught, learning.Answers(evidence, wrong))
    before, after = (formula.chance(each, evidence) for each in (low, levelled))
    assert after.mean() == pytest.approx(wrong.mean(), abs=0.01) != before.mean()
    np.testing.assert_array_equal(np.argsort(before), np.argsort(after))
