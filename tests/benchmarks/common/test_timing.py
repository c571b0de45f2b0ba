"""The instruments that `speed` and `scale` share. No test here times anything."""

import jax
import numpy as np
import pytest
from scipy import stats

from benchmarks.common.timing import measuring, processes
from benchmarks.common.timing.simulated import known_noise
from benchmarks.common.timing.targets import Target


def test_the_true_density_is_that_of_the_noise():
    rows = known_noise(np.random.default_rng(0), 100_000)
    x = rows.x.T
    deviation = 0.4 * np.exp(np.tanh(x[0]) + 0.5 * np.sin(x[2]))
    assert np.std(rows.noise / deviation) == pytest.approx(1, abs=0.01)
    expected = stats.norm.logpdf(rows.residual, 0.7 * np.sin(1.5 * x[1]) + 0.3 * x[3], deviation)
    np.testing.assert_allclose(rows.log_density, expected, atol=1e-3)


def test_a_target_is_missed_on_its_wrong_side_or_without_a_figure():
    cases = [(19.9, "at least"), (20, "at least"), (20, "at most"), (20, "below"), (None, "below")]
    assert [Target("", *case, 20).met for case in cases] == [False, True, True, False, False]


def test_a_worker_reports_its_own_peak_memory_and_not_its_parents():
    ballast = np.ones(10**8)
    found = processes.call("speed.workers.products.steps", rows=8, columns=2, points=[2])
    assert 20 < found["peak MB"] < ballast.nbytes / 1e6 < measuring.peak_megabytes()
    assert found["versions"]["jax"] == jax.__version__


def test_a_failed_worker_shows_its_error():
    with pytest.raises(RuntimeError, match="no attribute 'absent'"):
        processes.call("common.timing.measuring.absent")


def test_compilations_are_counted_only_when_they_happen():
    double = jax.jit(lambda a: 2.125 * a)
    with measuring.compilations() as first:
        double(np.ones(3))
    with measuring.compilations() as second:
        double(np.ones(3))
    assert (len(first), len(second)) == (1, 0)
