"""Compare the halves with the model on real rows, before anyone relies on them."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.splitting import forms
from cupid_jax.splitting.halves import Arrays, Halves
from cupid_jax.splitting.traces import graphs
from cupid_jax.splitting.traces.tracing import EVALUATION_MODE, Trace, as_batch

MAX_ROWS = 8
_FAR = 256  # Past the range of pixels, which some models tell by their largest value.
_MIXES = (
    "model mixes the rows of a batch: its output for one row changes with the others, as with "
    "x / x.max(), or batch statistics in training mode. Scale each row alone, or by fixed numbers. "
    + EVALUATION_MODE
)
# On wild rows, a loop that runs until it converges might never end, and a check might raise.
_MAY_NOT_RETURN = ("while", "pure_callback")
# Accelerators round the operands of a product by default: a TPU to bfloat16, and a GPU to TF32,
# which has the ten bits of a float16.
_ROUNDED_TO = {"gpu": jnp.float16}
_Batch = list[np.ndarray]
_COMPARED = 2**16  # The most values of one row's output.
_MOST_VALUES = 2**24  # In the output of the rows that are run, though there are two at least.


class Verified(NamedTuple):
    """Some values of each row's `output`, the size of the largest, and whether it is `shares`."""

    output: np.ndarray
    scale: float
    shares: bool


def rows_to_run(given: int, row_values: int) -> int:
    """How many of the `given` rows to check on, if each has an output of so many values."""
    return min(given, max(_MOST_VALUES // row_values, 2))


def first_rows(x: Any) -> Any:
    """Up to `MAX_ROWS` rows of `x`."""
    x = jax.tree.map(lambda leaf: leaf[:MAX_ROWS], as_batch(x))
    if len(first := jax.tree.leaves(x)[0]) == 0:
        raise ValueError(f"x has no rows: its shape is {first.shape}")
    return x


def varied(x: Any) -> Any:
    """The rows `x` on the host, or if they are all alike the first and a made-up one."""
    x = jax.tree.map(np.asarray, x)
    leaves = jax.tree.leaves(x)
    if all((leaf == leaf[:1]).all() for leaf in leaves) or len(leaves[0]) == 1:
        return jax.tree.map(lambda leaf: np.concatenate([leaf[:1], _altered(leaf[:1])]), x)
    return x


def verify(trace: Trace, halves: Halves, weights: Arrays, x: Any) -> Verified:
    """Raise unless rows are independent and `head(backbone(x))` is `model(x)`."""
    size = math.prod(halves.output_shape)
    kept = np.linspace(0, size - 1, min(size, _COMPARED)).round().astype(np.int32)

    @jax.jit
    def both(constants: Any, weights: Arrays, inputs: Arrays) -> Any:
        passed, _ = halves.backbone(weights, inputs, taps=False)
        whole = graphs.run_whole(trace.batch_jaxpr, constants, inputs)
        pair = whole, halves.head(weights, passed)
        return [each.reshape(len(whole), -1)[:, kept] for each in pair], forms.are_shares(whole)

    def outputs(inputs: _Batch) -> Any:
        with jax.debug_nans(False):  # made-up rows may lie outside the model's domain
            pair, shares = both(list(trace.batch_jaxpr.consts), weights, tuple(inputs))
        return *(np.asarray(result).astype(np.float64) for result in pair), bool(shares)

    inputs = jax.tree.leaves(x)
    expected, actual, shares = outputs(inputs)
    if not np.isfinite(expected).any():
        raise ValueError("model(x) is NaN or infinite throughout: check x and the weights")
    scale = np.abs(expected[np.isfinite(expected)]).max()

    wild = takes_wild_values(trace.batch.nodes)
    for probe, row, others in _probes(inputs, wild):
        alone = (expected if probe is inputs else outputs(probe)[0])[row]
        size = np.abs(alone[np.isfinite(alone)]).max(initial=scale)
        for other in others:
            beside = outputs(_beside(probe, row, other))[0][row]
            # One executable on the same row rounds alike, so this test is sharp in any dtype.
            if not np.allclose(beside, alone, rtol=0, atol=1e-5 * size, equal_nan=True):
                raise ValueError(_MIXES)
    if not np.allclose(actual, expected, rtol=0, atol=tolerance(trace) * scale, equal_nan=True):
        raise ValueError(
            "model gives other outputs row by row than on the batch (by up to "
            f"{np.abs(actual - expected).max():.3g}), so it mixes rows, or has batch statistics or "
            f"live dropout as in training mode. {EVALUATION_MODE}"
        )
    return Verified(expected, float(scale), shares)


def takes_wild_values(nodes: Iterable[graphs.Node]) -> bool:
    """Whether these operations are sure to return, whatever they are given."""
    return not any(node.holds(name) for node in nodes for name in _MAY_NOT_RETURN)


def _probes(inputs: _Batch, wild: bool) -> Iterator[tuple[_Batch, int, list[_Batch]]]:
    """A batch, one of its rows, and other batches among whose rows that one must answer alike.

    The rows given may all share their largest value, or all lie on one side of a threshold. So a
    faint row is tried too, and with `wild` among rows far above and below.
    """
    extremes = [[_extreme(a, sign) for a in inputs] for sign in (1, -1) if wild]
    yield inputs, 0, [[_altered(a) for a in inputs], *extremes]
    yield [_faint(a) for a in inputs], -1, extremes or [inputs]


def _beside(batch: _Batch, row: int, others: _Batch) -> _Batch:
    """`others`, with that one `row` of `batch` in its place."""
    mixed = [array.copy() for array in others]
    for array, own in zip(mixed, batch, strict=True):
        array[row] = own[row]
    return mixed


def _faint(rows: np.ndarray) -> np.ndarray:
    """Rows between 0 and 1."""
    values = np.random.default_rng(0).uniform(0.25, 0.75, rows.shape)
    is_floating = jnp.issubdtype(rows.dtype, jnp.floating)
    return (values if is_floating else values > 0.4).astype(rows.dtype)


def _extreme(rows: np.ndarray, sign: int) -> np.ndarray:
    """Rows far above or below these. Integers but pixels stay near, since they may be tokens."""
    if jnp.issubdtype(rows.dtype, jnp.floating):
        far = max(4 * np.nan_to_num(np.abs(rows.astype(np.float64))).max(initial=0), _FAR)
        value = sign * min(far, float(jnp.finfo(jax.dtypes.canonicalize_dtype(rows.dtype)).max))
    elif sign < 0:
        value = rows.min(initial=0)
    else:
        value = 255 if rows.dtype == np.uint8 else rows.max(initial=2)
    return np.full_like(rows, value)


def _altered(rows: np.ndarray) -> np.ndarray:
    """Other rows of the same kind. Integers stay in range, since they may be tokens."""
    if jnp.issubdtype(rows.dtype, jnp.floating):
        noise = np.random.default_rng(0).uniform(0.5, 1.5, rows.shape)
        return (1.5 * rows + noise).astype(rows.dtype)
    return np.where(rows == 0, 1, rows // 2).astype(rows.dtype)


def tolerance(trace: Trace) -> float:
    """How far rounding alone can part two ways of batching, relative to the largest output."""
    graph = trace.row
    dtypes = {graph.types[v].dtype for n in graph.nodes for v in n.outputs if graph.is_floating(v)}
    if jax.default_backend() != "cpu":
        dtypes.add(_ROUNDED_TO.get(jax.default_backend(), jnp.bfloat16))
    return max([1e-3, *(8 * float(jnp.finfo(dtype).eps) for dtype in dtypes)])
