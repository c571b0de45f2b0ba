import jax
import numpy as np

from cupid_jax.squashing import squashed


def test_it_is_the_inverse_sinh_with_its_slope_even_at_zero_and_far_out():
    x = np.array([-1e17, -50, -1e-3, 0, 0.5, 3, 1e6], "f")
    np.testing.assert_allclose(squashed(x), 3 * np.arcsinh(x / 3), rtol=1e-6, atol=1e-6)
    slopes = jax.vmap(jax.grad(squashed))(x)
    np.testing.assert_allclose(slopes, 1 / np.hypot(1, x / 3), rtol=1e-5)
    assert np.isfinite(squashed(np.array([3e38, -3e38], "f"))).all()
