"""Compare the halves with the model on real rows, before anyone relies on them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.splitting import graphs
from cupid_jax.splitting.halves import Arrays, Halves
from cupid_jax.splitting.tracing import EVALUATION_MODE, Trace, as_batch

MAX_ROWS = 8


def sample_rows(x: Any) -> Any:
    """Up to `MAX_ROWS` rows of `x` on the host, with a made-up row added if they are all alike."""
    x = jax.tree.map(lambda leaf: np.asarray(leaf[:MAX_ROWS]), as_batch(x))
    leaves = jax.tree.leaves(x)
    if len(leaves[0]) == 0:
        raise ValueError(f"x has no rows: its shape is {leaves[0].shape}")
    if all((leaf == leaf[:1]).all() for leaf in leaves) or len(leaves[0]) == 1:
        return jax.tree.map(lambda leaf: np.concatenate([leaf[:1], _altered(leaf[:1])]), x)
    return x


def verify(trace: Trace, halves: Halves, weights: Arrays, x: Any) -> None:
    """Raise unless rows are independent and `head(backbone(x))` is `model(x)`."""

    @jax.jit
    def both(constants: Any, weights: Arrays, inputs: Arrays) -> Arrays:
        passed, _ = halves.backbone(weights, inputs, taps=False)
        return graphs.run_whole(trace.batch_jaxpr, constants, inputs), halves.head(weights, passed)

    def outputs(inputs: list[np.ndarray]) -> list[np.ndarray]:
        with jax.debug_nans(False):  # made-up rows may lie outside the model's domain
            results = both(list(trace.batch_jaxpr.consts), weights, tuple(inputs))
        return [np.asarray(result).astype(np.float64) for result in results]

    inputs = jax.tree.leaves(x)
    expected, actual = outputs(inputs)
    if not np.isfinite(expected).any():
        raise ValueError("model(x) is NaN or infinite throughout: check x and the weights")
    scale = np.abs(expected[np.isfinite(expected)]).max()

    # One executable on the same first row rounds alike, so this test is sharp in any dtype.
    beside_others, _ = outputs([np.concatenate([a[:1], _altered(a[1:])]) for a in inputs])
    if not np.allclose(beside_others[0], expected[0], rtol=0, atol=1e-5 * scale, equal_nan=True):
        raise ValueError(
            "model mixes the rows of a batch: its output for one row changes with the others, as "
            f"with batch statistics in training mode. {EVALUATION_MODE}"
        )
    if not np.allclose(actual, expected, rtol=0, atol=_tolerance(trace) * scale, equal_nan=True):
        raise ValueError(
            "model gives other outputs row by row than on the batch (by up to "
            f"{np.abs(actual - expected).max():.3g}), so it mixes rows, or has batch statistics or "
            f"live dropout as in training mode. {EVALUATION_MODE}"
        )


def _altered(rows: np.ndarray) -> np.ndarray:
    """Other rows of the same kind. Integers stay in range, since they may be tokens."""
    if jnp.issubdtype(rows.dtype, jnp.floating):
        noise = np.random.default_rng(0).uniform(0.5, 1.5, rows.shape)
        return (1.5 * rows + noise).astype(rows.dtype)
    return np.where(rows == 0, 1, rows // 2).astype(rows.dtype)


def _tolerance(trace: Trace) -> float:
    """How far rounding alone can part two ways of batching, relative to the largest output."""
    graph = trace.row
    dtypes = {graph.types[v].dtype for n in graph.nodes for v in n.outputs if graph.is_floating(v)}
    if jax.default_backend() != "cpu":
        dtypes.add(jnp.bfloat16)  # accelerators round the operands of a product by default
    return max([1e-3, *(8 * float(jnp.finfo(dtype).eps) for dtype in dtypes)])
