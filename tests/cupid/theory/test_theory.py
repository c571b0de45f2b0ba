"""Each check agrees with a full Jacobian or a closed form, and fails where it should."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import curve, curve_fit, digit_fit, digits

import cupid_jax as cupid
from cupid_jax import theory
from cupid_jax.pure import model

RNG = np.random.default_rng(0)
WEIGHT = jnp.asarray(RNG.normal(size=(4, 4)), jnp.float32)
X, STEP = RNG.normal(size=(2, 16, 4)).astype(np.float32)


def with_head(head):
    """A fit that stands for any whose head is `head`: given deviations never run its plug-in."""
    return dataclasses.replace(curve_fit(), parts=cupid.split(head, X, "input"))


def sine_with_gradient(factor):
    sine = jax.custom_vjp(jnp.sin)
    sine.defvjp(lambda m: (jnp.sin(m), m), lambda m, g: (factor * jnp.cos(m) * g,))
    return sine


def test_the_decomposition_matches_a_full_jacobian():
    fitted, x = digit_fit(), digits()[2][0][:20]
    result = theory.decompose(fitted, x)
    forward = model.forward(fitted.params, fitted.parts, x)
    steps = forward.reconstruction - forward.activation[:, None]
    temperature = fitted.params.scales.temperature
    head = lambda m: jax.nn.softmax(fitted.parts.head(cupid.Features(m[None]))[0] / temperature)
    jacobian = jax.vmap(jax.jacobian(head))(forward.activation)
    expected = np.abs(np.einsum("noc,nkc->nko", jacobian, steps)).sum(axis=2).mean(axis=1)
    np.testing.assert_allclose(result.first_order, expected, rtol=0.01, atol=1e-6)
    np.testing.assert_allclose(result.sensitivity * result.deviation, result.first_order, rtol=1e-5)
    np.testing.assert_allclose(result.epistemic, fitted.predict(x).epistemic, rtol=1e-3)


def test_theorem_1_is_exact_on_a_linear_head():
    x = curve(50, 0)[0] * 2
    result = theory.decompose(curve_fit(), x)
    np.testing.assert_allclose(result.first_order, result.epistemic, atol=1e-5)
    assert "within 0.0% of the epistemic score" in repr(result)
    assert len(result.plot().collections[0].get_offsets()) == 50
    result = theory.remainder(curve_fit(), x)
    assert "the head is linear" in repr(result)
    assert result.holds and np.isnan(result.slope)


@pytest.mark.parametrize(
    ("head", "x", "slope"),
    [
        (lambda m: jnp.tanh(m) @ WEIGHT, X, 2),
        (lambda m: sine_with_gradient(1)(m) @ WEIGHT, X, 2),
        (lambda m: sine_with_gradient(2)(m) @ WEIGHT, X, 1),
        (lambda m: jax.nn.relu(m) @ WEIGHT, 0 * X, 1),
    ],
    ids=["smooth", "custom gradient", "wrong gradient", "kink"],
)
def test_the_remainders_slope(head, x, slope):
    result = theory.remainder(with_head(head), x, deviation=STEP)
    assert result.slope == pytest.approx(slope, abs=0.1)
    assert result.holds == (slope == 2)
    assert repr(result).startswith("Theorem 1 holds:" if slope == 2 else "Theorem 1 does not hold")
    drawn = result.plot().lines[0].get_ydata()
    np.testing.assert_allclose(drawn[:5], np.median(result.remainder, axis=1)[:5], rtol=1e-5)


def test_the_largest_deviation_exists_only_without_a_null_space():
    scales = jnp.diag(jnp.array([4.0, 2, 1, 0.5]))
    for head, expected in ((lambda m: m @ scales, 0.1 / 0.5), (lambda m: m @ scales[:, :3], 5)):
        found = theory.largest_deviation(cupid.split(head, X, "input"), X, tolerance=0.1, radius=5)
        np.testing.assert_allclose(np.linalg.norm(found, axis=1), expected, rtol=0.01)


def test_proposition_1_needs_the_rank_one_form_and_fails_past_a_skip():
    dense = with_head(lambda m: jnp.tanh(m @ WEIGHT))
    result = theory.proposition_1(dense, X, deviation=STEP)
    assert result.holds and result.paper_gap.max() < 1e-3 < result.shift.min()
    result = theory.proposition_1(dense, np.c_[X[:, :2], 0 * X[:, 2:]], deviation=STEP)
    assert result.holds and np.median(result.paper_gap) > 0.1
    assert repr(result).startswith("Proposition 1 holds")
    np.testing.assert_allclose(result.plot().collections[1].get_offsets()[:, 1], result.paper_gap)
    result = theory.proposition_1(with_head(lambda m: m + m @ WEIGHT), X, deviation=STEP)
    assert not result.holds and "does not hold" in repr(result)


def test_proposition_2_is_false_for_outputs_and_true_of_a_saturated_softmax():
    weight, bias = WEIGHT[:, :1], jnp.zeros((1, 1))
    result = theory.proposition_2(with_head(lambda m: m @ weight + bias), X, deviation=STEP)
    expected = np.sqrt(1 + np.stack([X**2, (X + STEP) ** 2], axis=1).sum(axis=2))
    np.testing.assert_allclose(result.output, expected, rtol=1e-5)
    assert not result.holds and f"norm of {np.median(expected):.2g}" in repr(result)
    np.testing.assert_allclose(result.plot().collections[0].get_offsets(), expected, rtol=1e-5)
    result = theory.proposition_2(digit_fit(), digits()[2][0][:50])
    assert len(result.plot().collections) == 2
    assert result.output.min() >= 1
    assert (
        np.corrcoef(np.log(result.doubt.ravel()), np.log(result.probability.ravel()))[0, 1] > 0.99
    )
