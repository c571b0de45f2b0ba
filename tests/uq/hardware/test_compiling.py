import jax
import numpy as np
import pytest

from uq_jax.hardware.compiling import fusing_jit


@pytest.mark.skipif(
    jax.__version_info__ >= (0, 11) or jax.default_backend() != "cpu",
    reason="only JAX 0.10 on a CPU is asked to fuse",
)
def test_what_xla_cannot_run_fused_is_run_as_it_is():
    traced = []

    def root(matrix, x):  # LAPACK wants the sum in column order, which a fused loop cannot give.
        traced.append(isinstance(x, jax.core.Tracer))
        return jax.lax.linalg.cholesky(matrix * x + matrix, symmetrize_input=False)

    matrix, x = np.eye(128, dtype="f") + 0.01, np.ones((128, 128), "f")
    fused = fusing_jit(root)
    for _ in range(2):
        np.testing.assert_allclose(fused(matrix, x), np.linalg.cholesky(2 * matrix), rtol=1e-4)
    assert traced == [True, False, False]  # The fused form is tried once, and then left alone.
