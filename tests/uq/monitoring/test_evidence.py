"""The bound on false alarms, and the delays, on plain scores."""

import itertools

import numpy as np
import pytest
from scipy import special, stats

from uq_jax.monitoring import bets, evidence, panels
from uq_jax.monitoring.evidence import Evidence
from uq_jax.monitoring.panels import Panel
from uq_jax.monitoring.readings import Signals
from uq_jax.monitoring.reference import Usual

DRAWS = {
    "continuous": lambda rng, shape: rng.standard_cauchy(shape),
    "three values": lambda rng, shape: rng.choice([0.1, 0.7, 5.3], shape, p=[0.6, 0.37, 0.03]),
    "constant": lambda rng, shape: np.full(shape, 0.1),
}


def usual_of(values, **options):
    return Usual.of(Signals(values, tuple(map(str, range(values.shape[1])))), **options)


def crossings(kind, usual, stream, limit):
    """Each column of `stream` is a signal of its own, with its own calibration rows."""
    panel, _ = Panel.start(kind, usual).after(kind, usual, stream, np.arange(len(stream)), limit, 0)
    return panel.evidence.crossing


@pytest.mark.parametrize("table", [bets.on_any_change(), bets.on_a_rise()])
def test_the_wealth_and_the_money_left_have_a_mean_of_exactly_one(table):
    """Over every path of three rows, each weighted by its chance under the Dirichlet."""
    counts = np.array([5, 0, 4, 9, 3, 2, 7, 1, 6, 8, 0, 5])
    paths = np.array(list(itertools.product(np.flatnonzero(counts), repeat=3)))
    seen = (paths[:, :, None] == np.arange(bets.BINS)).sum(axis=1)
    chances = special.poch(counts, seen).prod(axis=1) / special.poch(counts.sum(), 3)
    start = Evidence.start(np.tile(counts, (len(paths), 1)), table)
    wealth = start.after(paths.T, np.arange(3), table, np.inf)[0].wealth.sum(axis=1)
    assert chances.sum() == pytest.approx(1)
    assert chances @ wealth == pytest.approx(1 - 1.03**-0.25, rel=1e-12)


def test_no_more_than_one_unit_is_ever_staked():
    stakes = evidence._staked(np.arange(10**6))
    assert stakes.min() > 0 and 0.89 < stakes.sum() < 0.91
    assert evidence._staked(np.array([10**15]))[0] == pytest.approx(0.25 * 10**-18.25, rel=1e-6)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_bins_have_the_chances_that_the_urn_gives_them(draw):
    """Two new rows share a bin as often as the Dirichlet says: more than if its mean were true."""
    rng, shape = np.random.default_rng(0), (2, 100_000)
    usual = usual_of(draw(rng, (20, shape[1])), in_units=True)
    first, second = usual.bins(draw(rng, shape).astype(np.float32), rng.random(shape))
    counts = usual.counts[0]
    np.testing.assert_allclose(np.bincount(first, minlength=12) / shape[1], counts / 21, atol=0.005)
    together = np.sum(counts * (counts + 1)) / (21 * 22)
    assert np.mean(first == second) == pytest.approx(together, abs=0.005)
    assert together > np.sum(counts**2) / 21**2 + 0.03


@pytest.mark.parametrize("kind", [panels.SCORES, panels.COLUMNS, panels.LOSSES], ids=lambda k: k[0])
@pytest.mark.parametrize("draw", ["continuous", "three values"])
def test_few_calibration_rows_do_not_pass_for_drift(kind, draw):
    rng = np.random.default_rng(1)
    calibration, stream = (DRAWS[draw](rng, (rows, 400)) for rows in (40, 3000))
    raised = crossings(kind, usual_of(calibration), stream, 1 / 0.1).row >= 0
    assert 0 < raised.mean() <= 0.1


def test_the_same_streams_would_raise_alarms_if_the_calibration_were_taken_for_exact():
    rng = np.random.default_rng(1)
    calibration, stream = (DRAWS["continuous"](rng, (rows, 100)) for rows in (40, 3000))
    usual = usual_of(calibration)
    sure = Usual(usual.edges, 10**6 * usual.counts, usual.blur, usual.names)
    assert np.mean(crossings(panels.SCORES, sure, stream, 1 / 0.1).row >= 0) > 0.5


def test_a_tie_that_rounding_moves_raises_no_alarm():
    rng = np.random.default_rng(2)
    calibration, stream = (DRAWS["three values"](rng, (rows, 100)) for rows in (300, 2000))
    raised = crossings(panels.SCORES, usual_of(calibration), stream + 1e-4, 1 / 0.05).row >= 0
    assert raised.mean() <= 0.05


@pytest.mark.parametrize(
    ("change", "words", "longest"),
    [
        (lambda z: z + 0.5, "higher", 200),
        (lambda z: z - 1, "lower", 45),
        (lambda z: 0.5 * z, "less spread out", 80),
        (lambda z: 0 * z + 0.2, "bunched together", 25),
        (lambda z: np.where(abs(z) < 0.15, 9, z), "often very high", 200),
    ],
)
def test_a_change_is_found_soon_and_is_dated_and_described(change, words, longest):
    rng = np.random.default_rng(3)
    stream = np.concatenate([rng.normal(size=(1000, 60)), change(rng.normal(size=(700, 60)))])
    found = crossings(panels.SCORES, usual_of(rng.normal(size=(300, 60))), stream, 200)
    delay = np.median(found.row - 1000)
    assert np.mean(found.row >= 1000) > 0.95 and delay < longest
    assert np.median(abs(found.began - 1000)) < delay / 3
    assert bets.on_any_change().words[stats.mode(found.bet).mode] == words


def test_the_delay_grows_with_the_logarithm_of_the_clean_past():
    rng, delays = np.random.default_rng(4), []
    for clean in (300, 30_000):
        stream = np.concatenate([rng.normal(size=(clean, 30)), rng.normal(1, size=(300, 30))])
        found = crossings(panels.SCORES, usual_of(rng.normal(size=(2000, 30))), stream, 200)
        delays.append(np.median(found.row - clean))
    # A row gains half a nat, and a hundred times the past costs 1.25 log(75) = 5.4 more.
    assert 5 < delays[1] - delays[0] < 18


def test_losses_that_fall_raise_no_alarm_and_wrong_answers_that_double_do():
    rng = np.random.default_rng(5)
    usual = usual_of(1.0 * (rng.random((1000, 50)) < 0.1))
    fewer, more = (1.0 * (rng.random((1500, 50)) < rate) for rate in (0.02, 0.2))
    assert np.all(crossings(panels.LOSSES, usual, fewer, 100).row < 0)
    assert np.mean(crossings(panels.LOSSES, usual, more, 100).row >= 0) > 0.85
