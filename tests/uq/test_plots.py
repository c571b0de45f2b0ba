import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from uq_jax import metrics, plots

_rng = np.random.default_rng(0)
CHANCE = _rng.random(200)
WRONG = _rng.random(200) < CHANCE
Y = CHANCE * _rng.normal(size=200)
NAME = r"_cost in $\nonsense{$"  # Matplotlib would hide it, or fail to parse it
DRAWINGS = {
    "risk_coverage": lambda v, **k: plots.risk_coverage(WRONG, {NAME: v}, **k),
    "sparsification": lambda v, **k: plots.sparsification(Y**2, {NAME: v}, **k),
    "reliability": lambda v, **k: plots.reliability(WRONG, {NAME: v}, **k),
    "interval_band": lambda v, **k: plots.interval_band(Y, Y, Y - 1, Y + v, label=NAME, **k),
    "uncertainty_map": lambda v, **k: plots.uncertainty_map(v.reshape(10, 20), label=NAME, **k),
    "gallery": lambda v, **k: plots.gallery(v.reshape(2, 10, 10), [NAME, ""], **k),
    "intervals": lambda v, **k: plots.intervals(Y, -v, v, **k),
    "residuals": lambda v, **k: plots.residuals(Y, 0 * Y, v, **k),
    "conditional_coverage": lambda v, **k: plots.conditional_coverage(Y, {NAME: (-v, v)}, Y, **k),
}


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.mark.parametrize("name", plots.__all__)
def test_a_plot_uses_the_given_axes_shows_names_as_text_and_changes_nothing_else(name, ax):
    settings, figures = matplotlib.rcParams.copy(), pyplot.get_fignums()
    ax.set_title("mine")
    assert DRAWINGS[name](CHANCE, ax=ax) is ax
    ax.figure.draw_without_rendering()
    texts = [text.get_text() for text in ax.figure.findobj(matplotlib.text.Text)]
    assert NAME in texts or name in ("intervals", "residuals")  # which take no name
    assert ax.get_title() == "mine"
    assert matplotlib.rcParams.copy() == settings and pyplot.get_fignums() == figures


@pytest.mark.parametrize("name", plots.__all__)
def test_bad_input_is_refused_before_a_figure_is_opened(name):
    figures = pyplot.get_fignums()
    with pytest.raises(ValueError, match="NaN"):
        DRAWINGS[name](np.where(WRONG, np.nan, CHANCE))
    assert pyplot.get_fignums() == figures


def test_without_axes_a_plot_opens_its_own_figure():
    first, second = plots.risk_coverage(WRONG, CHANCE), plots.risk_coverage(WRONG, CHANCE)
    assert first.figure is not second.figure and pyplot.fignum_exists(first.figure.number)
    pyplot.close(first.figure)
    pyplot.close(second.figure)


def test_the_risk_curve_has_the_area_of_aurc(ax):
    coverage, risk = plots.risk_coverage(WRONG, CHANCE, ax=ax).lines[0].get_data()
    assert risk.mean() == pytest.approx(metrics.aurc(WRONG, CHANCE))
    assert (coverage[-1], risk[-1]) == pytest.approx((1, WRONG.mean()))


def test_sparsification_by_hand(ax):
    ours, perfect = plots.sparsification([1, 3, 2, 5, 4], range(5), ax=ax).lines
    np.testing.assert_allclose(ours.get_xdata(), [0.8, 0.6, 0.4, 0.2, 0])
    np.testing.assert_allclose(ours.get_ydata(), [1, 2, 2, 2.75, 3])
    np.testing.assert_allclose(perfect.get_ydata(), [1, 1.5, 2, 2.5, 3])


def test_reliability_by_hand(ax):
    line = plots.reliability([0, 1, 1, 1], [0.1, 0.3, 0.8, 1.0], bins=2, ax=ax).lines[0]
    np.testing.assert_allclose(line.get_xydata(), [[0.2, 0.5], [0.9, 1]])


def test_conditional_coverage_finds_the_rows_that_are_missed(ax):
    y = np.arange(10.0)
    line = plots.conditional_coverage(y, (0 * y, 0 * y + 6), by=y, ax=ax).lines[0]
    np.testing.assert_allclose(line.get_ydata(), [1, 1, 1, 0.5, 0])


def test_a_band_is_sorted_and_an_infinite_end_reaches_the_edge(ax):
    plots.interval_band([[2], [0], [1]], [5, 3, 4], [4, -7, 3], [np.inf, 4, 5], ax=ax)
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[0, 3], [1, 4], [2, 5]])
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert ax.get_ylim()[0] < heights.min() == -7 and heights.max() == ax.get_ylim()[1]


def test_a_map_averages_channels_and_refuses_a_batch(ax):
    values = np.arange(24.0).reshape(2, 4, 3)
    plots.uncertainty_map(values, image=np.ones((2, 4)), ax=ax)
    np.testing.assert_allclose(ax.images[1].get_array(), values[..., 1])
    with pytest.raises(ValueError, match="one example"):
        plots.uncertainty_map(values[None], ax=ax)


def test_residuals_are_drawn_against_the_deviation(ax):
    plots.residuals([5], [[7]], [9], ax=ax)
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), [[3, -2]])


def test_per_pixel_input_is_thinned(ax):
    values = np.random.default_rng(0).random((4, 64, 64, 3))
    plots.sparsification(values, values, ax=ax)
    plots.residuals(values, values, values, ax=ax)
    assert len(ax.lines[0].get_xdata()) == len(ax.collections[-1].get_offsets()) == 3000


def test_each_seed_gets_a_line_and_a_method_one_name(ax):
    plots.risk_coverage(WRONG, {"mine": np.stack([CHANCE, Y, -Y])}, ax=ax)
    areas = [line.get_ydata().mean() for line in ax.lines[:3]]
    np.testing.assert_allclose(areas, metrics.aurc(WRONG, [CHANCE, Y, -Y]))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["mine", "perfect ranking"]


def test_prices_get_a_logarithmic_axis_in_plain_numbers(ax):
    price = np.geomspace(5e4, 3e6, 20)
    y = price * np.where(np.arange(20) == 3, 3, 1)
    plots.intervals(
        y, price - 6e4, 1.5 * price, prediction=price, ax=ax
    ).figure.draw_without_rendering()
    assert ax.get_yscale() == "log" and "500,000" in [t.get_text() for t in ax.get_yticklabels()]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[3, y[3]]])
