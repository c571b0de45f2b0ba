"""The deferral rule: its bounds where the truth is known, and its way through a fit."""

import functools
from pathlib import Path

import jax
import numpy as np
import pytest
from problems import curve_fit, digit_fit, digit_parts, digits, linear
from scipy import special
from scipy.spatial import KDTree

import cupid_jax as cupid
from cupid_jax.answers.deciding import choices, search
from cupid_jax.answers.deciding.search import Bounds
from uq_jax import UncertaintyWarning
from uq_jax.rows import batches

PRIOR, RARE = np.array([0.7, 0.2, 0.1]), 2


@functools.cache
def population():
    """Three overlapping classes, an overconfident model, and each row's true chances."""
    rng = np.random.default_rng(0)
    centres, y = 0.7 * rng.normal(size=(3, 6)), rng.choice(3, 50_000, p=PRIOR)
    logits = rng.normal(centres[y]) @ centres.T - (centres**2).sum(axis=1) / 2 + np.log(PRIOR)
    chances, chosen = special.softmax(logits, axis=1), choices.of(2 * logits)
    risk = 1 - chances.max(axis=1)
    miss = chances[:, RARE] * (chosen.predicted != RARE) / chances[:, RARE].sum()
    return choices.Decisions(risk, chosen, y, 0 * y, 0 * y), miss


def calibration(rows, rng, copies=1):
    some = batches.take(population()[0], np.repeat(rng.integers(50_000, size=rows), copies))
    row = np.arange(rows * copies) // copies
    return some._replace(row=row, vouches=row % 2 == 1)


def truth(decisions, bounds):
    """The share accepted, the error among them and the share missed, over the population."""
    (weights, limit), (everyone, miss) = search.best(decisions, bounds), population()
    accepted = search.cost(everyone.risk, everyone.choices, weights) <= (limit or -1)
    return accepted.mean(), everyone.risk @ accepted / max(accepted.sum(), 1), miss @ accepted


def best_in_hindsight(max_error, max_miss):
    """By the Neyman-Pearson lemma it ranks rows by some mix of their two true chances."""
    (everyone, miss), best = population(), 0
    counts = np.arange(1, len(miss) + 1)
    for weight in np.r_[0, np.geomspace(100, 1e8, 30)]:
        order = np.argsort(everyone.risk + weight * miss)
        errors, missed = np.cumsum(everyone.risk[order]) / counts, np.cumsum(miss[order])
        best = max(best, counts[(errors <= max_error) & (missed <= max_miss)].max(initial=0))
    return best / len(miss)


@pytest.mark.parametrize("max_error", [0.07, None])
def test_both_bounds_hold_and_it_accepts_nearly_what_can_be(max_error):
    rng, bounds = np.random.default_rng(1), Bounds(max_error, {RARE: 0.1}, 0.9)
    accepted, error, missed = np.array(
        [truth(calibration(5000, rng), bounds) for _ in range(200)]
    ).T
    held = (error <= (max_error or 1)) & (missed <= 0.1)
    assert held.mean() >= 0.9 - 2 * np.sqrt(0.9 * 0.1 / 200)
    assert accepted.mean() >= 0.8 * best_in_hindsight(max_error or 1, 0.1)


def test_a_bound_on_errors_alone_misses_more_of_the_rare_class():
    rows = calibration(5000, np.random.default_rng(1))
    alone, named = (truth(rows, Bounds(0.12, asked, 0.9))[2] for asked in ({}, {RARE: 0.1}))
    assert named <= 0.1 < alone


def test_positions_that_err_together_are_not_taken_for_examples():
    rng, bounds, broken = np.random.default_rng(2), Bounds(None, {RARE: 0.1}, 0.9), np.zeros(2)
    for _ in range(40):
        copied = calibration(600, rng, copies=10)
        apart = copied._replace(row=np.arange(6000))
        broken += [truth(each, bounds)[2] > 0.1 for each in (copied, apart)]
    assert broken[0] <= 4 < broken[1]


def test_a_class_gets_its_share_of_the_doubt_and_at_least_the_last_rivals():
    chosen = choices.of(np.array([[0.0, -5, -3, -6, -20]]))
    shares = [choices.share(chosen, named)[0] for named in range(5)]
    np.testing.assert_allclose(
        shares, np.exp([-np.inf, -5, -3, -6, -6]) / np.exp([-5, -3, -6]).sum()
    )


@functools.cache
def ruled():
    return digit_fit().with_rule(digit_fit().deferral(0.05, {8: 0.2, 9: 0.2}))


def test_on_digits_it_keeps_its_bounds_and_defers_foreign_rows():
    (x, y), rule = digits()[2], ruled().rule
    u = ruled().predict(x)
    accepted, wrong = rule.accepts(u), u.prediction.argmax(axis=1) != y
    assert accepted.mean() > 0.5 and wrong[accepted].mean() <= 0.05
    assert max((accepted & wrong)[y == named].mean() for named in rule.max_miss) <= 0.2
    assert rule.accepts(ruled().predict(np.random.default_rng(0).random(x.shape))).mean() < 0.05
    np.testing.assert_array_equal(rule.accepts(u[5:40]), accepted[5:40])


def test_it_is_saved_exported_and_traced_with_the_fit(tmp_path):
    fitted, x = ruled(), digits()[2][0][:100]
    fitted.save(tmp_path / "fit")
    fitted.export(tmp_path / "served")
    expected = fitted.rule.accepts(fitted.predict(x))
    assert 0 < expected.mean() < 1
    for back in (
        cupid.load(tmp_path / "fit", digit_parts()),
        cupid.load_exported(tmp_path / "served"),
    ):
        assert back.rule == fitted.rule == back.deferral(0.05, {9: 0.2, 8: 0.2})
        np.testing.assert_array_equal(back.rule.accepts(back.predict(x)), expected)
    traced = jax.jit(lambda fitted, x: fitted.rule.accepts(fitted.apply(x)))(fitted, x)
    np.testing.assert_array_equal(traced, expected)


def test_a_rule_is_for_one_calibration():
    x, y = digits()[2]
    again = ruled().calibrate(x, y)
    assert again.rule is None
    for use in (again.with_rule, lambda rule: rule.accepts(again.predict(x))):
        with pytest.raises(ValueError, match="another fit or calibration"):
            use(ruled().rule)


def test_with_too_few_rows_of_a_class_it_says_how_many_it_needs():
    x, count = digits()[2][0], (digits()[1][1] == 8).sum()
    # 0.98 ** 114 is the first power under 0.1.
    words = rf"about \d+ calibration rows of class 8, and there are {count}: .* needs 114 "
    with pytest.warns(UncertaintyWarning, match=words):
        rule = digit_fit().deferral(0.05, {8: 0.02})
    assert not rule.accepts(digit_fit().predict(x)).any() and "nothing" in repr(rule)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.deferral(max_miss={10: 0.1}), "from 0 to 9"),
        (lambda fit: fit.deferral(max_miss={"8": 0.1}), "names the class '8'"),
        (lambda fit: fit.deferral(max_miss={8: 10}), r"max_miss\[8\] must lie between"),
        (lambda fit: fit.deferral(max_miss=0.1), "dict from a class"),
        (lambda fit: fit.deferral(None), "nothing to bound"),
        (lambda fit: fit.deferral(confidence=90), "confidence must lie"),
        (lambda fit: ruled().rule.accepts(np.zeros(3)), "what `predict` returned"),
        (lambda fit: fit.with_rule(0.3), "what `deferral` returned"),
        (lambda fit: curve_fit().deferral(), "is for task='classification'"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises((TypeError, ValueError), match=words):
        call(digit_fit())


def test_a_calibration_of_version_1_must_be_made_again():
    served = cupid.load_exported(Path(__file__).parents[2] / "promises/version_1/cupid-export")
    with pytest.raises(ValueError, match="Calibrate again"):
        served.deferral()


def test_of_many_labels_a_miss_is_a_true_label_that_is_confidently_denied():
    rng, (model, _) = np.random.default_rng(0), linear(3)
    x = rng.normal(size=(6300, 3)).astype("f")
    sharp = lambda x: 3 * model(x) - 2
    y = rng.random((6300, 3)) < special.expit(sharp(x))
    options = {"task": "multilabel", "max_steps": 25, "progress": False}
    fitted = cupid.fit(cupid.split(sharp, x[:2]), x[:300], y[:300], **options)
    fitted = fitted.calibrate(x[300:3300], y[300:3300])
    u, y = fitted.predict(x[3300:]), y[3300:]
    accepted, denied = fitted.deferral(None, {1: 0.1}).accepts(u), u.prediction < 0.5
    assert 0.02 < (accepted & denied)[y[:, 1], 1].mean() < 0.11 < denied[y[:, 1], 1].mean()
    assert accepted[:, [0, 2]].mean() > 0.9


def test_the_choices_that_are_kept_give_no_row_back():
    """Not even to one who knows the model and the rows' distribution, and for two columns."""
    rng = np.random.default_rng(0)
    weight, x, tried = (rng.normal(size=(rows, 2)) for rows in (7, 1000, 200_000))

    def kept(rows):
        predicted, rivals, log_chances = choices.of(3 * rows @ weight.T)
        return np.c_[100 * predicted, 100 * rivals, log_chances]

    guesses = tried[KDTree(kept(tried)).query(kept(x))[1]]
    usual = np.median(KDTree(x).query(x, 2)[0][:, 1])
    assert np.mean(np.linalg.norm(guesses - x, axis=1) < usual / 5) < 0.05
