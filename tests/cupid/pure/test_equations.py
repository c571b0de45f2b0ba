"""The equations against independent forms, and the pure layer under JAX's transformations."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx
from problems import assert_same, linear
from scipy import special, stats

import cupid_jax as cupid
from cupid_jax import losses
from cupid_jax.outputs.classes import log_odds_against
from cupid_jax.plugins.standard import to_positions
from uq_jax import UncertaintyWarning

RNG = np.random.default_rng(0)
KEY = jax.random.key(0)


class Shift(nn.Module):
    """m' = m + 0.1 and s = 0.5 at first, so that every term is known."""

    widths: list[int] | tuple[int, ...] = ()

    @nn.compact
    def __call__(self, m):
        shift = self.param("shift", lambda _: jnp.array([0.1, 0.5]))
        return m + shift[0], jnp.full(len(m), shift[1])


def test_equation_10_is_the_gaussian_likelihood():
    error, s = RNG.uniform(-1, 1, (2, 50))
    expected = -stats.norm.logpdf(error, scale=np.exp(s / 2)) - 0.5 * np.log(2 * np.pi)
    for loss in (losses.aleatoric_loss, losses.robust_aleatoric_loss):
        np.testing.assert_allclose(loss(jnp.array(error**2), jnp.array(s)), expected, atol=1e-6)


def test_the_variants_of_equation_10_have_the_gradients_they_claim():
    squared, s = jnp.array(2.0), jnp.array(-1.0)
    plain = jax.grad(losses.aleatoric_loss, 1)(squared, s)
    assert jax.grad(losses.weighted_aleatoric_loss, 1)(squared, s) == pytest.approx(
        plain * np.exp(s)
    )
    assert jax.grad(losses.robust_aleatoric_loss, 1)(jnp.array(1e6), s) == pytest.approx(-12, 1e-4)


@pytest.mark.parametrize("scale", [1, 15])
def test_softmax_quantities_keep_their_precision_at_large_gaps(scale):
    z = scale * np.array([[2.0, 0, -1], [0, 1.5, 0.2]])
    other = z + np.array([[0.5, 0, 0.1]])
    p, q = special.softmax(z, axis=1), special.softmax(other, axis=1)
    rest = np.stack([np.delete(p, k, axis=1).sum(axis=1) for k in range(3)], axis=1)
    single = z.astype(np.float32)
    np.testing.assert_allclose(losses.label_variance(single), (p * rest).sum(axis=1), rtol=1e-4)
    np.testing.assert_allclose(log_odds_against(single), np.log(rest / p), rtol=1e-4)
    distance = losses.softmax_distance(single, other.astype(np.float32))
    np.testing.assert_allclose(distance, np.abs(p - q).sum(axis=1), rtol=5e-3)


def test_sub_pixel_upsampling_puts_each_value_in_its_own_cell():
    fine = to_positions(jnp.arange(2 * 3 * 4).reshape(1, 2, 3, 4), (2, 2))[0, ..., 0]
    np.testing.assert_array_equal(fine[2:4, 4:6], [[20, 21], [22, 23]])


def test_the_papers_loss_and_scores_are_equations_9_to_16():
    model, x = linear(3)
    y, parts = RNG.integers(3, size=len(x)), cupid.split(model, x[:2])
    state = cupid.init(KEY, parts, x, y, task="classification", plugin=Shift(), preset="paper")
    z = np.asarray(model(x))
    moved = z + 0.1 * np.asarray(parts.weights[0]).sum(axis=0)
    brier = ((special.softmax(moved, axis=1) - np.eye(3)[y]) ** 2).sum(axis=1)
    expected = (
        np.abs(moved - z).mean() - 0.001 * 0.1 + 0.01 * np.mean(brier / 2 / np.exp(0.5) + 0.25)
    )
    assert cupid.loss(state.params, parts, x, y) == pytest.approx(expected, rel=1e-4)
    scores = cupid.apply(state.params, parts, x)
    distance = np.abs(special.softmax(moved, axis=1) - special.softmax(z, axis=1)).sum(axis=1)
    np.testing.assert_allclose(scores.epistemic, distance, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(scores.aleatoric, np.exp(0.5), rtol=1e-3)


def test_the_default_loss_for_classes_in_closed_form():
    model, x = linear(3)
    y, parts = RNG.integers(3, size=len(x)), cupid.split(model, x[:2])
    params = cupid.init(KEY, parts, x, y, task="classification", plugin=Shift()).params
    m, z = np.tanh(x), np.asarray(model(x), float)
    change = 0.1 * np.sqrt(m.var(axis=0) + 0.1 * m.var(axis=0).mean()) @ parts.weights[0]
    size = np.abs(z - z.mean(axis=1, keepdims=True)).mean()
    p = special.softmax(z, axis=1)
    brier = ((p - np.eye(3)[y]) ** 2).sum(axis=1)
    variance = (p * (1 - p)).sum(axis=1) + (0.1 * brier.mean() + 1e-4) * np.exp(0.5)
    epistemic = np.abs(change - change.mean()).mean() / size + 0.1
    expected = epistemic + np.mean(variance - brier * np.log(variance)) / 2
    assert cupid.loss(params, parts, x, y) == pytest.approx(expected, rel=1e-4)
    np.testing.assert_allclose(cupid.apply(params, parts, x).aleatoric, variance, rtol=1e-3)


def test_the_default_loss_for_values_in_closed_form():
    model, x = linear(1)
    m, output = np.tanh(x), np.asarray(model(x), float)
    error = 0.3 * np.resize([1, -2, 1.5], (200, 1))
    parts, y = cupid.split(model, x[:2]), output + error
    params = cupid.init(KEY, parts, x, y, task="regression", plugin=Shift()).params
    change = 0.1 * np.sqrt(m.var(axis=0) + 0.1 * m.var(axis=0).mean()) @ parts.weights[0]
    floor = 1 / (1 + (200 / 45) ** 3)
    variance = floor + (1 - floor) * np.exp(0.5)  # In units of the mean squared error.
    expected = np.abs(change[0]) / output.std() + 0.1 + (1 / variance + np.log(variance)) / 2
    assert cupid.loss(params, parts, x, y) == pytest.approx(expected, rel=1e-4)
    found = cupid.apply(params, parts, x).aleatoric
    np.testing.assert_allclose(found, variance * np.mean(error**2), rtol=1e-3)


def test_the_pure_layer_trains_the_same_model_as_fit():
    model, x = linear(1)
    parts, y = cupid.split(model, x[:2]), np.asarray(model(x)) + RNG.normal(size=(200, 1))
    options = {"task": "regression", "plugin": Shift(), "optimizer": optax.sgd(1e-3)}
    steps = {"batch_size": 200, "max_steps": 25}
    fitted = cupid.fit(parts, x, y, validation=(x, y), **steps, **options)
    state = cupid.init(KEY, parts, x, y, **options)
    for _ in range(25):
        state, _ = cupid.train_step(state, parts, x, y)
    assert state.params.weights["shift"][0] < 0.08
    chex.assert_trees_all_close(state.params, fitted.params, rtol=1e-3, atol=1e-6)


def test_the_pure_layer_trains_under_jit_vmap_and_scan():
    model, x = linear(1)
    parts, y = cupid.split(model, x[:2]), np.asarray(model(x)) + RNG.normal(size=(200, 1))

    def run(key):
        state = cupid.init(
            key, parts, x, y, task="regression", plugin=cupid.plugins.DensePlugin((1,), 16)
        )
        return jax.lax.scan(lambda s, _: cupid.train_step(s, parts, x, y), state, length=100)

    state, info = jax.jit(jax.vmap(run))(jax.random.split(KEY, 2))
    assert (info.loss[:, -1] < info.loss[:, 0] - 0.5).all()
    params = jax.tree.map(lambda leaf: leaf[0], state.params)
    to_plugin, to_model = jax.jit(jax.grad(cupid.loss, (0, 1)))(params, parts, x, y)
    assert optax.tree.norm(to_plugin.weights) > 0
    assert optax.tree.norm((to_plugin.scales, to_model)) == 0


def test_minibatch_losses_average_to_the_whole_and_padding_does_not_count():
    model, x = linear(1)
    parts, y = cupid.split(model, x[:2]), RNG.normal(size=200)
    params = cupid.init(KEY, parts, x, y, task="regression", plugin=Shift()).params
    loss, first = jax.jit(cupid.loss), np.arange(200) < 130
    shares = [loss(params, parts, x, np.where(m, y, np.nan), m) * m.mean() for m in (first, ~first)]
    np.testing.assert_allclose(sum(shares), loss(params, parts, x, y), rtol=1e-5)
    with pytest.raises(AssertionError, match="one target for each score"):
        cupid.loss(params, parts, x, np.zeros((200, 200)))


def test_an_extra_loss_with_frozen_weights_and_a_users_optimizer():
    model, x = linear(1)
    parts, y = cupid.split(model, x[:2]), np.asarray(model(x)) + RNG.normal(size=(200, 1))
    pull = lambda target, forward, y: 100 * (forward.log_variance - target) ** 2
    fitted = cupid.fit(
        parts,
        x,
        y,
        task="regression",
        plugin=Shift([8, 8]),
        optimizer=optax.sgd(1e-3),
        extra_loss=jax.tree_util.Partial(pull, jnp.array(2.0)),
        max_steps=50,
    )
    np.testing.assert_allclose(np.log(fitted.predict(x).aleatoric), 2, atol=0.05)


class Mine(nnx.Module):
    def __init__(self, width):
        self.layer = nnx.Linear(3, width, rngs=nnx.Rngs(0))
        self.dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(1))

    def __call__(self, m):
        result = self.dropout(self.layer(m))
        return result[:, :3], result[:, 3:4]


def test_an_nnx_plugin_is_trained_on_a_copy_and_saved(tmp_path):
    model, x = linear(2)
    parts, y, mine = cupid.split(model, x[:2]), RNG.integers(2, size=200), Mine(4)
    fitted = cupid.fit(parts, x, y, task="classification", plugin=mine, max_steps=100)
    assert fitted.history.epistemic[-1] < fitted.history.epistemic[0]
    np.testing.assert_array_equal(mine.layer.kernel[...], Mine(4).layer.kernel[...])
    fitted.save(tmp_path / "fit")
    assert_same(cupid.load(tmp_path / "fit", parts, plugin=Mine(4)).predict(x), fitted.predict(x))
    with pytest.raises(ValueError, match="plugin="):
        cupid.load(tmp_path / "fit", parts)
    with pytest.raises(ValueError, match="another plug-in"):
        cupid.load(tmp_path / "fit", parts, plugin=Mine(5))


def test_a_loss_that_is_not_finite_is_reported():
    model, x = linear(1)
    with pytest.raises(FloatingPointError, match="extra_loss"):
        cupid.fit(
            cupid.split(model, x[:2]),
            x,
            x[:, 0],
            task="regression",
            plugin=Shift(),
            extra_loss=lambda forward, y: jnp.log(-jnp.abs(y)),
        )


def test_a_loss_that_diverges_later_keeps_the_best_plugin_before_that():
    model, x = linear(1)
    parts, options = cupid.split(model, x[:2]), {"task": "regression", "plugin": Shift()}

    def edge(forward, y):  # The shift falls by a thousandth a step, and passes this after fifty.
        return 0 * jnp.log(jnp.mean(forward.reconstruction - forward.activation[:, None]) - 0.03)

    with pytest.warns(UncertaintyWarning, match="NaN or infinite by step"):
        fitted = cupid.fit(
            parts, x, x[:, 0], optimizer=optax.adam(1e-3), extra_loss=edge, **options
        )
    assert len(fitted.history.steps) > 1 and np.isfinite(fitted.predict(x).epistemic).all()
