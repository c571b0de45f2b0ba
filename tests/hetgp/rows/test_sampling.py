"""The sample that is trained on."""

import tracemalloc

import numpy as np
from scipy import stats

import hetgp_jax as hetgp
from hetgp_jax.rows import sampling
from hetgp_jax.rows.sources import TrainingSource
from hetgp_jax.settings import Settings
from uq_jax.hardware.devices import Devices


def test_a_long_stream_is_sampled_uniformly_in_bounded_memory():
    class Stream:
        def __iter__(self):
            for start in range(0, 4_000_000, 50_000):
                place = np.arange(start, start + 50_000.0)
                yield place, place, place

    settings = Settings(hetgp.Preset(), 0, 2**30, Devices(), checkpoint=None, progress=False)
    tracemalloc.start()
    sample = sampling.draw(TrainingSource((Stream(), None, None, None, None), None), settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    places = sample.rows.x[:, 0]
    assert sample.total == 4_000_000 and peak < 48e6  # The stream is 96 MB.
    assert len(np.unique(places)) == len(places) == 184_320
    assert stats.kstest(places / 4e6, "uniform").pvalue > 0.01
