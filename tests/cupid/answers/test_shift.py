"""`risk` and `novelty` on shifted inputs, after a fit and a calibration on clean ones."""

import numpy as np
import pytest
from problems import digit_fit, digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax.sklearn import CupidClassifier
from uq_jax import UncertaintyWarning

# None of these is among the faults of the library's own copies.
SHIFTS = {
    "covered": lambda x: x * (np.arange(8) >= 3)[:, None, None],
    "thresholded": lambda x: (x > 0.8).astype("f"),
    "striped": lambda x: x + 0.4 * (np.arange(8) % 2)[:, None],
    "a little brighter": lambda x: np.sqrt(x.clip(0)),
}


def test_risk_finds_and_counts_the_errors_of_shifted_rows_better_than_max_softmax():
    x, y = digits()[2]
    u = digit_fit().predict(np.concatenate([x, *(shift(x) for shift in SHIFTS.values())]))
    wrong, doubt = u.prediction.argmax(axis=1) != np.tile(y, 5), 1 - u.prediction.max(axis=1)
    assert roc_auc_score(wrong, u.risk) > roc_auc_score(wrong, doubt) + 0.03
    ours, plain = (abs((s - wrong).reshape(5, -1).mean(axis=1)) for s in (u.risk, doubt))
    assert ours[0] < 0.02 and ours[1:].mean() < 0.7 * plain[1:].mean()


def test_a_blank_image_of_any_shade_is_novel_and_is_not_accepted():
    shades = np.linspace(-0.2, 1.2, 15, dtype="f")[:, None, None, None] * np.ones((8, 8, 1), "f")
    u = digit_fit().predict(shades)
    assert u.novelty_p_value.max() < 0.005 and u.risk.min() > 0.9


def test_the_mean_of_many_columns_is_too_plain_and_that_of_two_is_not():
    rng, found = np.random.default_rng(0), []
    for width in (40, 2):
        x = rng.normal(size=(700, width)).astype("f")
        y = (x[:, 0] > 0).astype(int)
        parts = cupid.split(lambda x: 3 * x[:, :1], x[:2], "input")
        fitted = cupid.fit(parts, x[:500], y[:500], task="classification", max_steps=25)
        found += [*fitted.calibrate(x[500:], y[500:]).predict(0.01 * x[:1]).novelty_p_value]
    assert found[0] < 0.01 and found[1] > 0.2


def test_rows_that_vouch_teach_nothing_but_the_level():
    x, y = digits()[1]
    before = digit_fit()._calibration.mistakes
    aliases = np.random.default_rng(1).permutation(len(y))
    vouching = np.isin(aliases, before.rows)
    changed = np.where(vouching[:, None, None, None], x[::-1], x)
    after = digit_fit().calibrate(changed, y)._calibration.mistakes
    assert after.wrong.mean() > 0.5 > before.wrong.mean()
    for name in ("weights", "knee", "slope", "offset"):
        np.testing.assert_allclose(getattr(after.risk, name), getattr(before.risk, name), 1e-4)


@pytest.fixture(scope="module")
def flat():
    return [(x.reshape(len(x), -1), y) for x, y in digits()]


def test_the_estimator_does_not_take_a_harmless_shift_for_errors(flat):
    (x, y), (new, labels) = flat[1:]
    model = CupidClassifier(ExtraTreesClassifier(30, random_state=0), cv=3).fit(x, y)
    noisy = new + np.random.default_rng(0).normal(0, 0.2, new.shape)
    u = model.predict_uncertainty(noisy)
    assert np.median(u.novelty_p_value) < 0.02
    assert u.risk.mean() == pytest.approx(np.mean(model.predict(noisy) != labels), abs=0.1)


def test_a_black_box_that_refuses_the_copies_is_still_calibrated(flat):
    trees = ExtraTreesClassifier(30, random_state=0).fit(*flat[0])
    x, y = flat[1]

    def strict(rows):
        if not np.isin(rows, x).all():
            raise KeyError("no such cell")
        return trees.predict_proba(rows)

    parts = cupid.split(strict, x[:2], "output")
    fitted = cupid.fit(parts, x[:300], y[:300], task="classification", max_steps=25)
    with pytest.warns(UncertaintyWarning, match="refused spoiled copies.*no such cell"):
        fitted = fitted.calibrate(x[300:], y[300:])
    errors = trees.predict(x[300:]) != y[300:]
    assert fitted.predict(x[300:]).risk.mean() == pytest.approx(errors.mean(), abs=0.02)
