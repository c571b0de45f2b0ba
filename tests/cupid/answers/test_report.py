"""A classifier's report shows the decision."""

import numpy as np
import pytest
from matplotlib import pyplot
from problems import curve, curve_fit, digit_fit, digits
from sklearn.metrics import roc_auc_score

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "$8$", "<b>"]


def test_the_decision_by_class_foreign_rows_and_the_gallery():
    (x, y), fitted = digits()[2], digit_fit()
    rule, foreign = fitted.deferral(0.05, {9: 0.2}), np.random.default_rng(0).random(x[:99].shape)
    result = fitted.with_rule(rule).report(x, y, level=0.9, foreign=foreign, class_names=NAMES)
    u, other = fitted.predict(x), fitted.predict(foreign)
    accepted, wrong, sets = rule.accepts(u), u.prediction.argmax(axis=1) != y, u.label_set(0.9)
    for segment, own in (None, y >= 0), ("class <b>", y == 9):
        expected = {
            "wrong": wrong[own],
            "accepted": accepted[own],
            "wrong if accepted": wrong[own & accepted],
            "missed": (accepted & wrong)[own],
            "set size": sets[own].sum(axis=1),
            "set coverage": sets[own, y[own]],
        }
        for figure, values in expected.items():
            found = result.estimate("model", figure, segment=segment)
            assert found.low <= found.value == pytest.approx(values.mean())
    assert "at most 20% of class <b> missed" in str(result)

    auroc = roc_auc_score(np.r_[0 * y, np.ones(99)], np.r_[u.novelty, other.novelty])
    assert result.estimate("model", "novelty AUROC", segment="foreign").value == pytest.approx(
        auroc
    )
    assert (
        result.estimate("model", "accepted", segment="foreign").value == rule.accepts(other).mean()
    )

    figure = result.plot()
    pyplot.close(figure)
    gallery, worst = figure.axes[-1], np.argmax(u.risk)
    assert len(gallery.images) == 12 and gallery.texts[0].get_text().startswith(f"row {worst}:")
    shown = gallery.images[0].get_array()[..., 0]
    assert np.corrcoef(shown.ravel(), x[worst].ravel())[0, 1] > 0.999


def test_by_class_gives_the_scores_too():
    (x, y), u = digits()[2], digit_fit().predict(digits()[2][0])
    result = digit_fit().report(x, y, by="class")
    assert not result.to_frame().duplicated(["segment", "method", "minus", "figure"]).any()
    found = result.estimate("risk", "AUROC", segment="class 8")
    wrong = u.prediction.argmax(axis=1) != y
    assert found.value == pytest.approx(roc_auc_score(wrong[y == 8], u.risk[y == 8]))


def test_a_regression_names_rows_with_twice_the_noise():
    x, y, deviation = curve(2000, 7)
    planted = x < -1.4
    y += planted * np.random.default_rng(0).normal(0, 3**0.5 * deviation)
    assert np.mean(curve_fit().report(x, y).segments[0].where == planted[:, 0]) > 0.95
    assert not curve_fit().report(*curve(2000, 7)[:2]).segments


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"class_names": NAMES[:9]}, "10 different names"),
        ({"rule": 0.1}, "what `deferral` returned"),
        ({"by": "town"}, "x has none"),
    ],
)
def test_bad_arguments(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        digit_fit().report(*digits()[2], **options)
