"""The regions of a curve that `toy` compares."""

import numpy as np
import pytest

from benchmarks.baselines.variance_networks import normal
from benchmarks.data import processes
from benchmarks.toy.experiment import regions


def test_a_curve_has_rows_only_on_its_spans_and_its_regions_are_told_apart():
    sample, x = processes.GAP.sample(0, 3000), processes.GAP.grid
    counts = np.histogram(sample.train.x + 9, [3, 5, 9, 11, 13, 15])[0]
    assert counts == pytest.approx([0, 2000, 0, 1000, 0], rel=0.06)
    epistemic = np.select([x < 5, x < 9, x < 11, x < 13], [7, 1, 3, 1], 7)
    found = regions(normal(sample.mean, sample.deviation**2, epistemic), processes.GAP, sample)
    assert list(found.values()) == pytest.approx([0.7, 0.2, 1, 7, 3])
    assert "in the gap" in found and "at the jumps" not in found
