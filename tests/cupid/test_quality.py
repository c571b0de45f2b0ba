"""With the defaults, the scores are right where the truth is known."""

import jax
import numpy as np
import pytest
from problems import curve, curve_fit, curve_parts, digit_fit, digit_parts, digits
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid


def untrained(parts, x, y, x_new):
    """The control: the scores of a plug-in that has taken no step."""
    params = cupid.init(jax.random.key(0), parts, x, y, task="classification").params
    return jax.jit(cupid.apply)(params, parts, x_new)


@pytest.mark.parametrize("seed", range(3))
def test_a_curve_with_two_noise_levels_and_a_gap(seed):
    fitted, (x, y, deviation) = curve_fit(seed), curve(4000, seed + 20)
    u = fitted.predict(x)
    low, high = u.interval(0.95)
    for side in (x < 0, x > 0):
        assert 0.8 < np.mean(np.sqrt(u.aleatoric[side]) / deviation[side]) < 1.25
        assert 0.91 < np.mean(((low <= y) & (y <= high))[side]) < 0.985
    gap = fitted.predict(np.linspace(0.2, 0.8, 200)[:, None])
    assert gap.epistemic.mean() > 5 * u.epistemic.mean()
    assert np.median(gap.novelty_p_value) < 0.01


def test_intervals_hold_in_each_stratum_on_request():
    x, y, _ = curve(3000, 30)
    wide = np.arange(len(x)) % 2 == 0  # The inputs say nothing of it.
    y += wide[:, None] * np.random.default_rng(0).normal(size=y.shape)
    strata = np.where(wide, "wide", "narrow")
    u = curve_fit().calibrate(x[:1500], y[:1500], strata=strata[:1500]).predict(x[1500:])

    def coverage(**options):
        low, high = u.interval(0.9, **options)
        inside = ((low <= y[1500:]) & (y[1500:] <= high))[:, 0]
        return inside[wide[1500:]].mean(), inside[~wide[1500:]].mean()

    assert coverage()[0] < 0.85
    np.testing.assert_allclose(coverage(strata=strata[1500:]), 0.9, atol=0.04)


@pytest.mark.parametrize("wild", ["x", "y"])
def test_one_wild_row_hardly_moves_the_intervals(wild):
    rows = dict(zip("xy", curve(1000, 0), strict=False))
    rows[wild][5] += 1000 * rows[wild].std()
    fitted = cupid.fit(curve_parts(), **rows, task="regression").calibrate(*curve(1500, 10)[:2])
    x = curve(500, 1)[0]
    widths = [np.subtract(*f.predict(x).interval(0.95)) for f in (fitted, curve_fit())]
    assert np.median(np.abs(widths[0] / widths[1] - 1)) < 0.1


def test_errors_and_other_images_are_found():
    x, y = digits()[2]
    u = digit_fit().predict(x)
    wrong = u.prediction.argmax(axis=1) != y
    for score in (u.aleatoric, u.epistemic, u.risk):
        assert roc_auc_score(wrong, score) > 0.85
    # The softmax alone could pass that. Training is what keeps the output of right answers steady.
    before = untrained(digit_parts(), *digits()[0], x)
    assert roc_auc_score(wrong, before.epistemic) < 0.5
    assert np.median(u.epistemic[~wrong]) < 0.01 * np.median(before.epistemic[~wrong])
    assert abs(u.risk.mean() - wrong.mean()) < 0.04
    assert 0.02 < np.mean(u.novelty_p_value < 0.05) < 0.08
    other = digit_fit().predict(x.transpose(0, 2, 1, 3))
    assert roc_auc_score(np.arange(2 * len(x)) >= len(x), np.r_[u.novelty, other.novelty]) > 0.95
    assert np.median(other.risk) > np.quantile(u.risk, 0.8)


def test_label_sets_cover_and_the_threshold_holds():
    (x, y), fitted = digits()[2], digit_fit()
    u = fitted.predict(x)
    for level in (0.9, 0.98):
        sets = u.label_set(level)
        assert sets[np.arange(len(y)), y].mean() > level - 0.02
        assert sets.sum(axis=1).mean() < 2
    covered = u.label_set(0.95, by_class=True)[np.arange(len(y)), y]
    assert min(covered[y == label].mean() for label in range(10)) > 0.87
    accepted = u.risk <= fitted.threshold(max_error=0.04, confidence=0.9)
    assert accepted.mean() > 0.5
    assert np.mean(u.prediction.argmax(axis=1)[accepted] != y[accepted]) < 0.04


def test_spoiled_labels_raise_aleatoric_and_missing_rows_raise_epistemic():
    (x, y), (x_test, y_test) = digits()[1:]
    spoiled = np.where(y < 2, np.random.default_rng(0).integers(10, size=len(y)), y)
    u = cupid.fit(digit_parts(), x, spoiled, task="classification").predict(x_test)
    assert roc_auc_score(y_test < 2, u.aleatoric) > 0.8
    before = untrained(digit_parts(), x, spoiled, x_test)
    assert roc_auc_score(y_test < 2, before.aleatoric) < 0.65
    thinned = cupid.fit(digit_parts(), x[y >= 2], y[y >= 2], task="classification").predict(x_test)
    assert roc_auc_score(y_test < 2, thinned.epistemic / u.epistemic) > 0.75
    # An untrained plug-in ranks them too, as its m' is the mean of the rows. But it hardly moves.
    thinned_before = untrained(digit_parts(), x[y >= 2], y[y >= 2], x_test)
    assert np.median((thinned.epistemic / u.epistemic)[y_test < 2]) > 2
    assert np.median((thinned_before.epistemic / before.epistemic)[y_test < 2]) < 1.2


def test_the_report_stands_beside_the_plain_baseline():
    result = digit_fit().report(*digits()[2])
    u = digit_fit().predict(digits()[2][0])
    wrong = u.prediction.argmax(axis=1) != digits()[2][1]
    assert result["risk", "AUROC"] == pytest.approx(roc_auc_score(wrong, u.risk))
    plain = roc_auc_score(wrong, -u.prediction.max(axis=1))
    assert result["max softmax", "AUROC"] == pytest.approx(plain, abs=1e-3)
    result = curve_fit().report(*curve(1000, 5)[:2])
    assert result["CUPID", "NLPD"] < result["constant variance", "NLPD"] - 0.1
