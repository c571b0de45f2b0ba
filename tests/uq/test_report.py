import dataclasses
import doctest
from pathlib import Path

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats
from sklearn.metrics import brier_score_loss, roc_auc_score

from uq_jax import report

_rng = np.random.default_rng(0)
CHANCE = _rng.random(2000)
WRONG = _rng.random(2000) < CHANCE
DEVIATION = 0.1 + CHANCE
Y = DEVIATION * _rng.normal(size=2000)
ZERO = np.zeros(2000)


def panels(result):
    """Render the report's figure, and give its panels' titles."""
    figure = result.plot()
    figure.draw_without_rendering()
    pyplot.close(figure)
    return [ax.get_title() for ax in figure.axes]


def test_the_docstring_example():
    assert doctest.testmod(report) == (0, 3)


def test_the_manuals_example(capsys):
    page = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    pyplot.close(names["figure"])
    assert names["result"]["mine", "NLPD"] < names["result"]["constant variance", "NLPD"]
    assert "AUROC" in capsys.readouterr().out


def test_only_probabilities_are_judged_on_calibration():
    scores = {"margin": -5 * CHANCE, "risk": CHANCE}
    result = report.classification(WRONG, scores, probabilities=["risk"])
    assert result["risk", "AUROC"] == pytest.approx(roc_auc_score(WRONG, CHANCE))
    assert result["margin", "AUROC"] == pytest.approx(1 - result["risk", "AUROC"])
    assert result["risk"]["Brier"] == pytest.approx(brier_score_loss(WRONG, CHANCE))
    assert np.isnan(result["margin", "Brier"])
    assert f"2,000 held-out rows, {WRONG.sum():,} wrong" in str(result)
    assert panels(result) == ["Risk against coverage", "Reliability"]


@pytest.mark.parametrize("wrong", [False, True])
def test_rows_that_are_all_alike_warn_and_still_report(wrong):
    with pytest.warns(UserWarning, match="on every held-out row"):
        result = report.classification([wrong] * 3, {"risk": [0.5] * 3}, probabilities="risk")
    assert np.isnan(result["risk", "AUROC"]) and "nan" not in str(result)
    assert result["risk", "AURC"] == wrong and result["risk", "Brier"] == 0.25
    assert len(panels(result)) == 2


def test_the_true_noise_beats_a_constant_variance():
    true, constant = report.gaussian(Y, ZERO, DEVIATION**2), report.gaussian(Y, ZERO)
    result = report.regression(Y[:, None], {"true": true, "constant": constant})
    rmse = np.sqrt(np.mean(Y**2))
    assert result["true", "RMSE"] == pytest.approx(rmse)
    assert result["true", "NLPD"] == pytest.approx(-stats.norm.logpdf(Y, 0, DEVIATION).mean())
    assert result["constant", "NLPD"] == pytest.approx(stats.norm(0, rmse).entropy())
    assert result["constant", "width"] == pytest.approx(2 * 1.959964 * rmse)
    assert result["true", "coverage"] == pytest.approx(0.95, abs=0.015)
    assert result["true", "interval score"] < result["constant", "interval score"]
    assert result["true", "Spearman"] > 0.4 and np.isnan(result["constant", "Spearman"])
    assert panels(result) == ["Residuals", "Coverage", "Sparsification"]


def test_a_forecasts_own_density_interval_and_level_are_used():
    forecast = report.Forecast([0, 0], [1, 2], ([-1, -1], [1, 1]), [-3, -5], level=0.5)
    figures = report.regression([0, 3], {"mine": forecast})["mine"]
    assert (figures["NLPD"], figures["coverage"], figures["interval score"]) == (4, 0.5, 6)


def test_each_output_has_its_own_constant():
    y = np.array([[1, 1000], [-1, -1000]])
    np.testing.assert_allclose(report.gaussian(y, 0 * y).variance, [[1, 1e6], [1, 1e6]])


def test_perfect_predictions_and_infinite_intervals_are_reported():
    exact = report.gaussian(Y, Y)
    endless = dataclasses.replace(exact, interval=(ZERO - np.inf, ZERO + np.inf))
    result = report.regression(Y, {"exact": exact, "endless": endless})
    assert result["exact", "RMSE"] == 0 and result["exact", "coverage"] == 1
    assert result["endless", "interval score"] == np.inf
    assert len(panels(result)) == 3


def test_per_pixel_outputs_count_each_pixel():
    def figures(shape):
        y, variance, wrong = (a.reshape(shape) for a in (Y, DEVIATION**2, WRONG))
        regression = report.regression(y, {"m": report.gaussian(y, 0 * y, variance)})
        classification = report.classification(wrong, {"m": variance / 2}, probabilities=["m"])
        assert len(panels(regression)) == 3
        return regression["m"] | classification["m"]

    assert figures((5, 10, 20, 2)) == pytest.approx(figures(2000))


def test_names_stay_text():
    name = r"<b>$\nonsense{$"
    result = report.regression(Y, {name: report.gaussian(Y, ZERO)})
    assert name in str(result)
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert len(panels(result)) == 3


def test_an_unknown_name_lists_the_known_ones():
    result = report.classification(WRONG, {"risk": CHANCE})
    with pytest.raises(KeyError, match="'risk'"):
        result["rsk"]
    with pytest.raises(KeyError, match="'AUROC'"):
        result["risk", "auc"]


def test_bad_input_names_the_method():
    good = report.gaussian(Y, ZERO)
    with pytest.raises(ValueError, match=r"scores\['short'\] has shape \(5,\)"):
        report.classification(WRONG, {"short": CHANCE[:5]})
    with pytest.raises(ValueError, match=r"scores\['odds'\] must lie between 0 and 1"):
        report.classification(WRONG, {"odds": 9 * CHANCE}, probabilities=["odds"])
    with pytest.raises(ValueError, match="Did you mean 'risk'"):
        report.classification(WRONG, {"risk": CHANCE}, probabilities=["rsk"])
    with pytest.raises(TypeError, match="dict keyed by method"):
        report.classification(WRONG, CHANCE)
    with pytest.raises(ValueError, match="log_prob of 'b' must hold no NaN"):
        report.regression(Y, {"a": good, "b": dataclasses.replace(good, log_prob=ZERO + np.nan)})
    with pytest.raises(ValueError, match="different levels"):
        report.regression(Y, {"a": good, "b": report.gaussian(Y, ZERO, level=0.5)})
    with pytest.raises(TypeError, match="must be a Forecast"):
        report.regression(Y, {"a": ZERO})
