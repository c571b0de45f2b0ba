"""What a researcher changes: the loss's terms and weights, and the way back to a whole fit."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from problems import assert_same, linear

import cupid_jax as cupid
from cupid_jax import theory

KEY = jax.random.key(0)
MODEL, X = linear(1)
Y = np.asarray(MODEL(X)) + np.random.default_rng(1).normal(size=(200, 1))
PARTS = cupid.split(MODEL, X[:2])


class Shift(nn.Module):
    """m' = m + 0.1 and s = 0.5 at first."""

    @nn.compact
    def __call__(self, m):
        shift = self.param("shift", lambda _: jnp.array([0.1, 0.5]))
        return m + shift[0], jnp.full(len(m), shift[1])


OPTIONS = {"task": "regression", "plugin": Shift(), "optimizer": optax.sgd(1e-3)}
start = functools.partial(cupid.init, KEY, PARTS, X, Y, **OPTIONS)


def test_each_term_can_be_replaced_and_keeps_its_weight_and_the_mask():
    terms = {
        "inconsistency": lambda forward, y: y,
        "deviation": lambda forward, y: jnp.ones((len(y), 5)) * y**2,
        "aleatoric": lambda forward, y: jnp.abs(y[:, 0]),
    }
    params, mask = start(terms=terms, lambda_1=2, lambda_2=3).params, Y > 0
    kept = Y[mask]
    expected = kept.mean() - 2 * np.mean(kept**2) + 3 * kept.mean()
    assert cupid.loss(params, PARTS, X, Y, mask) == pytest.approx(expected, rel=1e-4)


def test_fit_trains_on_a_replaced_term_and_does_not_keep_it(tmp_path):
    pull = {"aleatoric": lambda forward, y: (forward.log_variance - 2) ** 2}
    fitted = cupid.fit(PARTS, X, Y, terms=pull, lambda_2=100, max_steps=50, **OPTIONS)
    np.testing.assert_allclose(np.log(fitted.predict(X).aleatoric), 2, atol=0.05)
    fitted.save(tmp_path / "fit")
    loaded = cupid.load(tmp_path / "fit", PARTS, plugin=Shift())
    assert jax.tree.structure(loaded.params) == jax.tree.structure(fitted.params)
    assert loaded.params.lambda_2 == 100


@functools.cache
def runs():
    def run(lambda_1):
        step = lambda state, _: cupid.train_step(state, PARTS, X, Y)
        return jax.lax.scan(step, start(lambda_1=lambda_1), length=10)[0].params

    return jax.jit(jax.vmap(run))(jnp.array([-1.0, -3.0]))


def test_the_lambdas_can_be_mapped_over():
    # Ten steps of 0.001 on a deviation whose gradient is 1, with a weight that is 2 larger.
    first, second = runs().weights["shift"][:, 0]
    assert first - second == pytest.approx(0.02, rel=1e-3)


def test_trained_parameters_become_a_whole_fit(tmp_path):
    params = jax.tree.map(lambda leaf: leaf[1], runs())
    fitted = cupid.from_params(params, PARTS, X[:100], Y[:100])
    u, scores = fitted.predict(X), cupid.apply(params, PARTS, X)
    np.testing.assert_allclose([u.aleatoric, u.epistemic], scores[1:], rtol=1e-4)
    assert fitted.predict(X + 10).novelty.min() > np.median(u.novelty)
    with pytest.raises(ValueError, match="all given to `fit`"):
        fitted.calibrate(X[:100], Y[:100])
    fitted = fitted.calibrate(X[100:], Y[100:])
    fitted.save(tmp_path / "fit")
    loaded = cupid.load(tmp_path / "fit", PARTS, plugin=Shift())
    assert_same(loaded.predict(X), fitted.predict(X))
    np.testing.assert_array_equal(loaded.predict(X).interval(), fitted.predict(X).interval())
    assert theory.remainder(loaded, X[:8]).holds


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: start(terms={"epistemic": abs}), "inconsistency"),
        (lambda: start(terms={"aleatoric": 3}), "must be a function"),
        (lambda: start(terms=abs), "terms must be such as"),
        (lambda: start(lambda_1=[1, 2]), "vmap"),
        (lambda: cupid.fit(PARTS, X, Y, lambda_2=np.nan, **OPTIONS), "lambda_2 must be one finite"),
        (
            lambda: cupid.loss(start(terms={"aleatoric": lambda f, y: 0.0}).params, PARTS, X, Y),
            "Keep the rows",
        ),
        (lambda: cupid.from_params(start(), PARTS, X, Y), "not State"),
        (lambda: cupid.from_params(runs(), PARTS, X, Y), "holds 2 runs"),
        (
            lambda: cupid.from_params(
                start().params, cupid.split(linear(1, 2)[0], X[:2, :2]), X[:, :2], Y
            ),
            "another model",
        ),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
