"""The rivals' statistics in the study of the monitors, and how a detector is judged."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks.monitor import rivals
from benchmarks.monitor.judging import Paths

RNG = np.random.default_rng(0)
POOL = np.column_stack([RNG.normal(size=90), RNG.poisson(1, 90), RNG.random(90) < 0.3])
USUAL, STREAMS = np.arange(40), RNG.integers(40, 90, (2, 30))


def test_the_sliding_distances_are_scipys_with_ties_too():
    found = rivals.Ranks(POOL, POOL[USUAL]).distances(10, 5, STREAMS)
    for stream, end in np.ndindex(2, 30):
        expected = 0
        if end >= 9 and end % 5 == 4:
            window = POOL[STREAMS[stream, end - 9 : end + 1]]
            expected = stats.ks_2samp(window, POOL[USUAL], method="asymp").statistic.max()
        assert found[stream, end] == pytest.approx(expected)


def test_the_sliding_mmd_is_the_unbiased_estimate():
    found = rivals.mmd(rivals.gaussian_kernel(POOL, USUAL, 2), USUAL, 7, STREAMS)
    x, y = POOL[USUAL], POOL[STREAMS[1, 10:17]]
    xx, yy, xy = (rbf_kernel(a, b, gamma=1 / 8) for a, b in ((x, x), (y, y), (x, y)))
    expected = (xx.sum() - 40) / (40 * 39) + (yy.sum() - 7) / (7 * 6) - 2 * xy.mean()
    assert found[1, 16] == pytest.approx(expected) and not found[:, :6].any()


def test_a_tuned_limit_is_passed_by_no_clean_stream():
    shifted = np.array([[[0, 4, 0], [3, 3, 5], [3, 3, 3]]])
    paths = Paths(np.array([[1, 3], [0, 1], [0, 0]]), shifted)
    tuned, loose = paths.tuned(), paths.at(2)
    assert (tuned["false alarms"], *tuned["caught"], *tuned["delay"]) == (0, 2 / 3, 3)
    assert (loose["false alarms"], *loose["caught"], *loose["delay"]) == (1 / 3, 1, 1)
