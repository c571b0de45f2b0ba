"""A user's plug-in gets its key, and is trained in training mode and run in evaluation mode."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from problems import assert_same, linear

import cupid_jax as cupid

pytestmark = pytest.mark.usefixtures("quick_compiler")
MODEL, X = linear(1)
Y = np.asarray(MODEL(X)) + np.random.default_rng(0).normal(size=(200, 1))


class ByArgument(nn.Module):
    @nn.compact
    def __call__(self, m, train):
        hidden = nn.BatchNorm(use_running_average=not train, momentum=0.5)(nn.Dense(8)(m + 3))
        hidden = nn.Dropout(0.5, deterministic=not train)(hidden)
        return nn.Dense(3)(hidden), nn.Dense(1)(hidden)


class Unspecified(nn.Module):
    @nn.compact
    def __call__(self, m):
        hidden = nn.Dropout(0.5)(nn.BatchNorm(momentum=0.5)(nn.Dense(8)(m + 3)))
        return nn.Dense(3)(hidden), nn.Dense(1)(hidden)


class InNNX(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.first, self.last = nnx.Linear(3, 8, rngs=rngs), nnx.Linear(8, 4, rngs=rngs)
        self.norm = nnx.BatchNorm(8, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, m):
        result = self.last(self.dropout(self.norm(self.first(m + 3))))
        return result[:, :3], result[:, 3:]


@pytest.fixture(scope="module")
def parts():
    return cupid.split(MODEL, X[:2])


def start(parts, plugin, seed=0, **options):
    return cupid.init(
        jax.random.key(seed), parts, X, Y, task="regression", plugin=plugin, **options
    )


@pytest.mark.parametrize("plugin", [ByArgument, Unspecified, InNNX])
def test_dropout_and_batch_norm_are_on_in_training_only(parts, plugin, tmp_path):
    first = start(parts, plugin(), optimizer=optax.sgd(0.0))
    second, one = cupid.train_step(first, parts, X, Y)
    assert cupid.train_step(second, parts, X, Y)[1].loss != one.loss
    assert cupid.train_step(first, parts, X, Y)[1].loss == one.loss
    before, after = (jax.tree.leaves(state.params.buffers) for state in (first, second))
    moved = [jnp.abs(a - b).max() for a, b in zip(before, after, strict=True) if a.dtype == "f"]
    assert max(moved) > 0.5

    fitted = cupid.fit(parts, X, Y, task="regression", plugin=plugin(), max_steps=100)
    assert fitted.history.epistemic[-1] < fitted.history.epistemic[0]
    fitted.save(tmp_path)
    loaded = cupid.load(tmp_path, parts, plugin=plugin())
    assert_same(loaded.predict(X, batch_size=1), fitted.predict(X), 1e-3)


def test_five_keys_give_an_nnx_plugin_five_runs(parts):
    losses = [
        cupid.loss(start(parts, InNNX(), seed).params, parts, X, Y) for seed in (0, *range(5))
    ]
    assert losses[0] == losses[1] and len(np.unique(losses)) == 5


def test_the_loss_holds_the_extra_term_that_a_step_minimises(parts):
    plugin = cupid.plugins.DensePlugin((1,), 8, 1)
    state = start(parts, plugin, extra_loss=lambda forward, y: 7 + 0 * y)
    found, plain = (float(cupid.loss(s.params, parts, X, Y)) for s in (state, start(parts, plugin)))
    assert found == pytest.approx(float(cupid.train_step(state, parts, X, Y)[1].loss), rel=1e-5)
    assert found == pytest.approx(7 + plain, rel=1e-5)
