"""Numbers at the edge of single precision give the right answer, or are refused."""

import jax.numpy as jnp
import numpy as np
import pytest
from problems import assert_same, digit_model, digits, linear
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid

CLASSES = {"task": "classification", "max_steps": 50, "progress": False}
VALUES = CLASSES | {"task": "regression"}


def test_rows_with_many_copies_get_the_same_answers_in_any_batch():
    rng, (model, _) = np.random.default_rng(0), linear(3)
    x = rng.integers(3, size=(900, 3)).astype("f")
    y = np.argmax(np.asarray(model(x)) + rng.gumbel(size=x.shape), axis=1)
    fitted = cupid.fit(cupid.split(model, x[:2]), x[:400], y[:400], **CLASSES)
    fitted = fitted.calibrate(x[400:800], y[400:800])
    whole, parted = (fitted.predict(x[800:], batch_size=size) for size in (100, 7))
    assert_same(whole, parted, 1e-3)
    np.testing.assert_array_equal(whole.novelty_p_value, parted.novelty_p_value)
    np.testing.assert_array_equal(whole.label_set(0.8), parted.label_set(0.8))
    np.testing.assert_allclose(whole.risk, parted.risk, atol=1e-4)


def test_masked_logits_count_as_merely_very_low_ones():
    train, held, (x, y) = digits()

    def result(low):
        def model(x):
            logits, decided = digit_model()(x), x[:, 3, 3] > 1
            return jnp.where(decided & (logits < logits.max(axis=1, keepdims=True)), low, logits)

        return cupid.fit(cupid.split(model, x[:2]), *train, **CLASSES).calibrate(*held).predict(x)

    assert 0.05 < np.mean(x[:, 3, 3] > 1) < 0.3
    mild, *masked = (result(low) for low in (-30, -1e9, -np.inf))
    wrong = mild.prediction.argmax(axis=1) != y
    for u in masked:
        np.testing.assert_allclose(u.prediction, mild.prediction, atol=1e-6)
        assert roc_auc_score(wrong, u.risk) > roc_auc_score(wrong, mild.risk) - 0.01
        assert u.label_set(0.95).sum() < 1.05 * mild.label_set(0.95).sum()


@pytest.mark.parametrize(
    ("unit", "offset", "message"),
    [(1e-16, 0, "another unit"), (1e20, 0, "another unit"), (10, 1.7e9, "Subtract a constant")],
)
def test_targets_that_single_precision_cannot_hold_are_refused(unit, offset, message):
    model, x = linear(1)
    y = offset + unit * (
        np.asarray(model(x), float) + np.random.default_rng(0).normal(size=(200, 1))
    )
    with pytest.raises(ValueError, match=message):
        cupid.fit(cupid.split(lambda x: offset + unit * model(x), x[:2]), x, y, **VALUES)


@pytest.mark.parametrize("unit", [1e-11, 1e14])
def test_units_just_inside_the_limits_are_right(unit):
    model, x = linear(1)
    y = unit * (np.asarray(model(x), float) + 0.5 * np.random.default_rng(0).normal(size=(200, 1)))
    u = cupid.fit(cupid.split(lambda x: unit * model(x), x[:2]), x, y, **VALUES).predict(x)
    assert np.median(np.sqrt(u.aleatoric)) / unit == pytest.approx(0.5, rel=0.2)
