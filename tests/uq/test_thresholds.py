import numpy as np
import pytest

from uq_jax import thresholds


@pytest.mark.filterwarnings("ignore:No threshold")
def test_the_threshold_keeps_its_promise_and_accepts_much():
    # Risks are uniform on (0, 0.3) and true, so rows under t err at the rate t / 2.
    rng = np.random.default_rng(0)
    risks = rng.uniform(0, 0.3, (300, 3000))
    found = [thresholds.largest(r, rng.random(3000) < r, np.arange(3000), 0.05, 0.9) for r in risks]
    assert np.mean(np.array(found) / 2 > 0.05) <= 0.1
    assert np.median(found) > 0.06


def test_no_threshold_is_claimed_from_too_few_rows():
    with pytest.warns(UserWarning, match="No threshold"):
        assert thresholds.largest(np.arange(9.0), np.zeros(9), np.arange(9), 0.05, 0.9) == -np.inf


@pytest.mark.filterwarnings("ignore:No threshold")
def test_pixels_that_err_together_are_not_taken_for_examples():
    # One image in sixteen is all wrong, so no threshold can keep the rate under 5%.
    rng, rows = np.random.default_rng(0), np.arange(100 * 50) // 50
    claims = np.zeros(2)
    for _ in range(100):
        risk, wrong = rng.random(len(rows)), (rng.random(100) < 1 / 16)[rows]
        numberings = rows, np.arange(len(rows))
        claims += [thresholds.largest(risk, wrong, each, 0.05, 0.9) > 0 for each in numberings]
    assert claims[0] <= 10 < claims[1]


def test_enough_images_accept_most_of_what_can_be():
    rng, rows = np.random.default_rng(0), np.arange(600 * 50) // 50
    risk = rng.uniform(0, 0.12, len(rows))
    assert 0.06 < thresholds.largest(risk, rng.random(len(rows)) < risk, rows, 0.05, 0.9) < 0.1
