import doctest
import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import integrate, stats
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, mean_pinball_loss

from uq_jax import metrics, plots, report

_rng = np.random.default_rng(0)
CHANCE = _rng.integers(1, 8, size=120) / 8  # heavily tied
WRONG = _rng.random(120) < CHANCE
MEAN = _rng.normal(size=120)
Y = MEAN + CHANCE * _rng.normal(size=120)
ARGUMENTS = {
    **dict.fromkeys(["auroc", "aupr", "fpr95", "aurc", "brier", "ece"], (WRONG, CHANCE)),
    **dict.fromkeys(["ause", "uce", "spearman", "pearson"], ((Y - MEAN) ** 2, CHANCE)),
    **dict.fromkeys(["nlpd", "crps", "calibration_error"], (Y, MEAN, CHANCE)),
    **dict.fromkeys(["coverage", "interval_score"], (Y, MEAN - CHANCE, MEAN + CHANCE)),
}


@pytest.fixture(params=metrics.__all__)
def case(request):
    return getattr(metrics, request.param), ARGUMENTS[request.param]


def replacing(arguments, change):
    """The arguments with each one changed in turn."""
    for index, argument in enumerate(arguments):
        yield (*arguments[:index], change(argument), *arguments[index + 1 :])


def test_the_docstring_example():
    assert doctest.testmod(metrics) == (0, 2)


def test_row_order_is_irrelevant_under_ties(case):
    metric, arguments = case
    for order in (np.argsort(arguments[0]), np.argsort(arguments[0])[::-1]):
        assert metric(*(a[order] for a in arguments)) == pytest.approx(metric(*arguments))


def test_columns_maps_lists_and_jax_arrays_give_the_same_float(case):
    metric, arguments = case
    expected = metric(*arguments)
    assert type(expected) is float
    for changed in replacing(arguments, lambda a: a[:, None]):
        assert metric(*changed) == expected
    assert metric(*(a.reshape(2, 4, 5, 3) for a in arguments)) == pytest.approx(expected)
    assert metric(*(a.tolist() for a in arguments)) == expected
    assert metric(*map(jnp.asarray, arguments)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: np.where(np.arange(120) == 7, np.nan, a), "NaN.*row 7"),
        (lambda a: a[:-1], "119"),
        (lambda a: a[:1], r"\(1,\)"),
        (lambda a: a[None], r"\(1, 120\)"),
        (lambda a: a[:0], "no rows"),
    ],
)
def test_nan_and_other_shapes_are_refused(case, change, message):
    metric, arguments = case
    for changed in replacing(arguments, change):
        with pytest.raises(ValueError, match=message):
            metric(*changed)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.auroc(CHANCE, WRONG), "what happened comes first"),
        (lambda: metrics.aupr([0, 0], [1, 2]), "False in every row"),
        (lambda: metrics.aurc([1, -2], [1, 2]), "row 1 has -2"),
        (lambda: metrics.pearson([1, 2], [3, 3]), "score is the same"),
        (lambda: metrics.brier([0, 1], [5, 95]), "between 0 and 1"),
        (lambda: metrics.ece([0, 1], [0, 1], bins=0), "bins"),
        (lambda: metrics.ece([0, 1], [0, 1], bins=10**12), "at most"),
        (lambda: metrics.nlpd([0], [0], [0]), "above 0"),
        (lambda: metrics.crps([0], [0], [-1]), "log variance"),
        (lambda: metrics.coverage([0], [1], [-1]), "low must not exceed high"),
        (lambda: metrics.coverage([np.inf], [0], [1]), "infinity"),
        (lambda: metrics.interval_score([0], [0], [1], 95), "level"),
    ],
)
def test_meaningless_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_auroc_counts_pairs():
    differences = CHANCE[WRONG][:, None] - CHANCE[~WRONG]
    assert metrics.auroc(WRONG, CHANCE) == pytest.approx(np.mean(np.sign(differences) + 1) / 2)


def test_aupr_is_the_mean_precision_at_each_positive():
    expected = np.mean([WRONG[score <= CHANCE].mean() for score in CHANCE[WRONG]])
    assert metrics.aupr(WRONG, CHANCE) == pytest.approx(expected)


def test_fpr95_stops_at_the_nineteenth_positive_of_twenty():
    positives, negatives = np.arange(20.0), [-1, 0.5, 1, 30]
    assert metrics.fpr95([1] * 20 + [0] * 4, [*positives, *negatives]) == 0.5


def test_aurc_by_hand():
    assert metrics.aurc([0, 0, 1, 0, 1], range(5)) == pytest.approx(0.196667, abs=1e-6)


def test_aurc_averages_over_every_order_of_a_tie():
    error, score = np.array([0, 3, 1, 0, 2]), np.array([1, 1, 1, 0, 0])
    areas = [
        np.mean(np.cumsum(error[np.lexsort((order, score))]) / np.arange(1, 6))
        for order in itertools.permutations(range(5))
    ]
    assert metrics.aurc(error, score) == pytest.approx(np.mean(areas))


def test_ause_by_hand():
    assert metrics.ause([1, 3, 2, 5, 4], range(5)) == pytest.approx(0.15)
    assert metrics.ause([1, 3, 2, 5, 4], range(5), relative=True) == pytest.approx(0.05)
    assert metrics.ause([0, 0], [1, 2], relative=True) == 0


def test_correlations_by_hand():
    assert metrics.spearman([1, 3, 2, 5, 4], np.exp(range(5))) == pytest.approx(0.8)
    assert metrics.pearson(Y, MEAN) == pytest.approx(np.corrcoef(Y, MEAN)[0, 1])


@pytest.mark.parametrize(("bins", "expected"), [(1, 0), (2, 1), (4, 1.5)])
def test_uce_by_hand(bins, expected):
    assert metrics.uce([4, 1, 1, 4], [1, 2, 3, 4], bins) == pytest.approx(expected)


def test_uce_of_a_constant_variance():
    assert metrics.uce([4, 1, 1, 4], [2, 2, 2, 2]) == pytest.approx(0.5)


def test_ece_bins_hold_their_lower_edge_and_both_ends():
    assert metrics.ece([1, 0], [0.95, 1.0]) == pytest.approx(0.475)
    assert metrics.ece([1, 0], [0.0, 0.05]) == pytest.approx(0.475)
    assert metrics.ece([1, 0], [0.3, 0.35]) == pytest.approx(0.175)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, jnp.bfloat16])
def test_a_confidence_on_an_edge_has_one_bin_in_any_precision(dtype):
    confidence = np.array([0.7, 0.75], dtype)
    assert metrics.ece([1, 0], confidence) == pytest.approx(0.225, abs=1e-6)
    found = report.classification([1, 0], {"risk": confidence}, probabilities=["risk"])
    assert found["risk", "ECE"] == pytest.approx(0.225, abs=1e-6)
    drawn = plots.reliability([1, 0], confidence, ax=Figure().add_subplot()).lines[0]
    np.testing.assert_allclose(drawn.get_xydata(), [[0.725, 0.5]], atol=1e-6)


def test_only_rounding_moves_a_value_up_to_an_edge():
    assert metrics.ece([1, 0], [1 - 0.9, 0.15]) == pytest.approx(0.375)
    assert metrics.ece([1, 0], [0.69999, 0.75]) == pytest.approx(0.525, abs=1e-4)
    variance = np.array([0, 0.7, 0.75, 1], np.float32)
    assert metrics.uce([0, 1, 0, 1], variance) == pytest.approx(0.45 / 4, abs=1e-6)


def test_ece_and_brier_match_scikit_learn():
    probability = np.random.default_rng(1).random(120)
    observed, stated = calibration_curve(WRONG, probability, n_bins=10)
    counts, _ = np.histogram(probability, 10, (0, 1))
    assert metrics.ece(WRONG, probability) == pytest.approx(abs(observed - stated) @ counts / 120)
    assert metrics.brier(WRONG, probability) == pytest.approx(brier_score_loss(WRONG, probability))


def test_nlpd_matches_scipy():
    expected = -stats.norm.logpdf(Y, MEAN, np.sqrt(CHANCE)).mean()
    assert metrics.nlpd(Y, MEAN, CHANCE) == pytest.approx(expected)


def test_crps_matches_its_integral():
    normal = stats.norm(1, 2)
    below, _ = integrate.quad(lambda t: normal.cdf(t) ** 2, -30, 4)
    above, _ = integrate.quad(lambda t: normal.sf(t) ** 2, 4, 30)
    assert metrics.crps([4], [1], [4]) == pytest.approx(below + above)
    assert metrics.crps([0], [0], [1]) == pytest.approx(0.2336950, abs=1e-7)
    assert metrics.crps([4], [4.5], [0]) == 0.5


@pytest.mark.parametrize("ratio", [0.5, 1, 3])
def test_calibration_error_of_a_deviation_off_by_a_known_ratio(ratio):
    y = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    # The area between level and true coverage has this closed form.
    expected = abs(2 / np.pi * np.arctan(ratio) - 0.5)
    found = metrics.calibration_error(y, 0 * y, np.full_like(y, ratio**2))
    assert found == pytest.approx(expected, abs=0.004)


def test_interval_score_is_two_pinball_losses():
    low, high = MEAN - CHANCE, MEAN + CHANCE
    pinball = mean_pinball_loss(Y, low, alpha=0.1) + mean_pinball_loss(Y, high, alpha=0.9)
    assert metrics.interval_score(Y, low, high, 0.8) == pytest.approx(pinball / 0.1)


def test_intervals_include_their_ends_and_may_be_infinite():
    y, low, high = [0, 1, 2, 9], [0, 0, 0, -np.inf], [1, 1, 1, np.inf]
    assert metrics.coverage(y, low, high) == 0.75
    assert metrics.interval_score(y, low, high) == np.inf


def test_narrow_types_are_widened_before_any_arithmetic():
    pixels = np.array([[10], [200]], np.uint8)
    assert metrics.crps(pixels[0], pixels[1], [0]) == 190
    assert metrics.brier(np.ones(5000), jnp.full(5000, 0.5, jnp.bfloat16)) == 0.25


def test_a_first_axis_of_seeds_gives_a_figure_for_each(case):
    metric, (happened, *said) = case
    other = [array[::-1] for array in said]
    found = metric(happened, *map(np.stack, zip(said, other, strict=True)))
    np.testing.assert_array_equal(found, [metric(happened, *said), metric(happened, *other)])
    with pytest.raises(ValueError, match=r"\(120, 120\)"):  # What a wrong broadcast gives.
        metric(happened, *(np.tile(array, (120, 1)) for array in said))
