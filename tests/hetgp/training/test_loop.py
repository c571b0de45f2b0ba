"""The plan, the batches, stopping and backing off."""

import jax
import numpy as np
import pytest

import hetgp_jax as hetgp
from hetgp_jax.training import loop
from hetgp_jax.training.batches import batcher
from hetgp_jax.training.plan import ROUND
from uq_jax.hardware.devices import Devices


@pytest.fixture
def steps(monkeypatch):
    """The size of each natural step. Those whose number is in `fail` have a loss of NaN."""

    class Steps(list):
        fail = ()

    seen, real = Steps(), loop.train

    def watched(state, batch, step, *settings):
        state, info = real(state, batch, step, *settings)
        seen.append(step.step_size)
        return state, info._replace(loss=np.nan) if len(seen) in seen.fail else info

    monkeypatch.setattr(loop, "train", watched)
    return seen


def test_training_stops_when_it_stalls(draw, steps):
    hetgp.fit(*draw(100))
    assert len(steps) < hetgp.Preset().max_steps / 2


def test_a_round_that_diverges_is_retried_with_shorter_steps(draw, steps):
    steps.fail = [ROUND + 3]
    hetgp.fit(*draw(100))
    assert steps[: 3 * ROUND : ROUND] == [1, 1, 0.5]
    steps.fail = range(1000)
    with pytest.raises(FloatingPointError, match="diverged"):
        hetgp.fit(*draw(100))


@pytest.mark.parametrize("rows", [100, 2500])
def test_fit_s_batches_weigh_every_row_alike(rows):
    batch = batcher(lambda index: (index, index, np.ones(len(index))), rows, 1024, 0, Devices())
    seen = np.zeros(rows)
    for step in range(200):
        _, taken, weight = jax.device_get(batch(step))
        np.testing.assert_allclose(weight.sum(), rows, rtol=1e-5)
        np.add.at(seen, taken, weight / 200)
    np.testing.assert_allclose(seen, 1, atol=0.015)
