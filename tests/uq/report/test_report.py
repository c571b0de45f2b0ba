import dataclasses
import doctest
import html.parser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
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
    page = (Path(__file__).parents[3] / "docs/metrics.md").read_text()
    names = {}
    exec(page.split("```python")[1].split("```")[0], names)
    assert [found.name for found in names["result"].segments] == ["town = C"]
    assert capsys.readouterr().out == page.split("```text\n")[1].split("```")[0]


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
    assert panels(result) == ["Values and intervals", "Residuals", "Coverage", "Sparsification"]


def test_a_verdict_needs_a_difference_beyond_chance_and_enough_rows():
    def verdict(rows, other):
        y, variance = Y[:rows], DEVIATION[:rows] ** 2
        said = {"a": variance, "b": other(variance)}
        forecasts = {name: report.gaussian(y, 0 * y, each) for name, each in said.items()}
        return report.regression(y, forecasts).findings[-1]

    assert verdict(2000, np.flip) == "Against b, a is better in NLPD, interval score, Spearman."
    assert "no better or worse" in verdict(2000, np.copy) and "few rows" in verdict(5, np.flip)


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
    assert len(panels(result)) == 4


def test_per_pixel_outputs_count_each_pixel():
    def figures(shape):
        y, variance, wrong = (a.reshape(shape) for a in (Y, DEVIATION**2, WRONG))
        regression = report.regression(y, {"m": report.gaussian(y, 0 * y, variance)})
        classification = report.classification(wrong, {"m": variance / 2}, probabilities=["m"])
        assert len(panels(regression)) == 4
        return regression["m"] | classification["m"]

    assert figures((5, 10, 20, 2)) == pytest.approx(figures(2000))


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_names_and_cells_stay_as_typed(tmp_path):
    name, cells = r"<i>$\nonsense{$", ["<b>", "$5 to $9", 'é & "so"', "{{ 7 }}"]
    by = pd.Series(np.resize(cells, 2000), name="<u>$x$")
    result = report.regression(Y, {name: report.gaussian(Y, ZERO)}, by=by)
    result.save(tmp_path / "new/report.html")
    saved = Page((tmp_path / "new/report.html").read_text(encoding="utf-8"))
    for page in saved, Page(result._repr_html_()):
        assert {name, by.name, *cells} <= set(page.texts)
        assert not {"b", "i", "u", "script", "link"} & {tag for tag, _ in page.tags}
        assert [a["src"][:15] for tag, a in page.tags if tag == "img"] == ["data:image/png;"] * 5
        assert any("mathjax_ignore" in a.get("class", "") for _, a in page.tags)
    figure = result.plot()
    figure.draw_without_rendering()
    pyplot.close(figure)
    literal = {text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()}
    assert {name, *cells, "Coverage by <u>$x$"} <= literal
    assert all(each in str(result) for each in (name, *cells))


def test_only_a_page_is_written_over(tmp_path):
    (data := tmp_path / "rows.csv").write_text("mine")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        report.classification(WRONG, {"risk": CHANCE}).save(data)
    assert data.read_text() == "mine"


def test_prices_are_written_as_prices():
    price = 250_000 * np.exp(Y)
    result = report.regression(price, {"mine": report.gaussian(price, 1.5 * price)})
    assert f"{result['mine', 'RMSE']:,.0f}" in str(result) and "e+" not in str(result)


def test_each_figure_by_segment_is_that_of_its_rows_alone():
    frame = pd.DataFrame({"town": np.where(CHANCE < 0.3, "Ely", None), "area": 1000 * CHANCE})
    forecasts = {"mine": report.gaussian(Y, ZERO, DEVIATION**2), "flat": report.gaussian(Y, ZERO)}
    result, own = report.regression(Y, forecasts, by="town", x=frame), CHANCE < 0.3
    alone = report.regression(
        Y[own], {"m": report.gaussian(Y[own], ZERO[own], DEVIATION[own] ** 2)}
    )
    found = result.to_frame().query("segment == 'Ely' and method == 'mine' and minus.isna()")
    assert dict(zip(found.figure, found.value, strict=True)) == pytest.approx(alone["m"])
    assert set(found.rows) == {own.sum()} and (found.low < found.value).all()
    assert result.estimate("mine", "NLPD", segment="(empty)", minus="flat").high < 0
    fifths = report.regression(Y, forecasts, by="area", x=frame).to_frame()
    for name, rows in fifths[fifths.segment != "all"].groupby("segment").rows.first().items():
        assert len(frame.query(name)) == rows == pytest.approx(400, abs=30)


def test_a_mask_leaves_entries_out():
    kept = CHANCE.reshape(50, 40) > 0.3
    wrong, chance = WRONG.reshape(50, 40), CHANCE.reshape(50, 40)
    masked = report.classification(wrong, {"m": chance}, probabilities="m", mask=kept)
    assert (
        masked["m"]
        == report.classification(wrong[kept], {"m": chance[kept]}, probabilities="m")["m"]
    )
    assert f"50 held-out rows ({kept.sum():,} outputs)" in str(masked)


def test_a_rival_that_gives_only_intervals():
    ours = report.gaussian(Y, ZERO, DEVIATION**2)
    for forecasts in {"a": ours, "b": None}, {"b": None, "a": ours}:
        result = report.regression(Y, forecasts | {"b": report.interval(*ours.interval)})
        assert np.isnan([result["b", "RMSE"], result["b", "NLPD"]]).all()
        for figure in "coverage", "width", "interval score", "Spearman":
            assert result["b", figure] == pytest.approx(result["a", figure])
        assert len(panels(result)) >= 3


def test_seeds_are_averaged_and_widen_the_interval_as_they_differ():
    scales = np.array([0.5, 1, 2])
    seeded = report.gaussian(Y, ZERO, np.outer(scales, DEVIATION) ** 2)
    alike = report.gaussian(Y, ZERO, np.tile(DEVIATION**2, (3, 1)))
    result = report.regression(Y, {"seeded": seeded, "alike": alike})
    widths = 2 * 1.959964 * scales * DEVIATION.mean()
    expected = stats.t.interval(0.95, 2, widths.mean() - widths[1], stats.sem(widths))
    assert result.estimate("seeded", "width", minus="alike")[1:] == pytest.approx(
        expected, rel=0.01
    )
    assert np.ptp(result.estimate("alike", "width")) < 0.2 and len(panels(result)) == 4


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
    with pytest.raises(ValueError, match=r"by has shape \(3,\)"):
        report.regression(Y, {"a": good}, by=[1, 2, 3])
    with pytest.raises(ValueError, match="Did you mean 'town'"):
        report.regression(Y, {"a": good}, by="twon", x=pd.DataFrame({"town": Y}))
    with pytest.raises(ValueError, match="x has 5 rows"):
        report.regression(Y, {"a": good}, x=Y[:5])
