"""The program behind `predict`: from scaled rows to the distribution of each output's residual."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hetgp_jax.answers.fading import Fading
from hetgp_jax.answers.latent import Latent
from hetgp_jax.pure import model
from hetgp_jax.pure.presets import MAX_BATCH_SIZE
from uq_jax.hardware.compiling import quick_jit
from uq_jax.rows import batches

# Rows are answered in blocks of one size, even if there is only one. Products of another shape
# would round differently, and where the noise is tiny a row's variance would then depend on its
# batch by several percent. A CPU loses little on small blocks, and an accelerator much.
_CPU_BLOCK, _BLOCK = 64, 256
# One call has room for so many blocks, which share its Cholesky factors. Even one row pays for
# moving them all, so there are fewer where inputs and answers would come to more numbers than this.
_BLOCKS_A_CALL, _VALUES_A_CALL, _VALUES_AN_ANSWER = 16, 2**16, 48


class Answerer(NamedTuple):
    """What answers need of a fit. `seen` is that of its `Scaling`."""

    params: model.Params
    fading: Fading
    seen: Any


def residuals(fit: Answerer, x: jax.Array, prediction: jax.Array) -> tuple[Latent, jax.Array]:
    """(N, D) the distribution of the scaled residuals, and the rows' oddness."""
    return _of_each_output(fit, x, prediction, lambda answer, rows: answer(rows))


def on_host(
    fit: Answerer, x: np.ndarray, prediction: np.ndarray, batch_size: int = 0
) -> tuple[Latent, np.ndarray]:
    """`residuals` for any number of rows, by one compiled program."""
    least = _CPU_BLOCK if jax.default_backend() == "cpu" else _BLOCK
    block = min(max(batch_size, least), MAX_BATCH_SIZE)
    values = block * (x.shape[1] + prediction.shape[1] * _VALUES_AN_ANSWER)
    room = block * int(np.clip(_VALUES_A_CALL // values, 1, _BLOCKS_A_CALL))
    if len(x) > room:  # For one call, `jit` moves it more quickly.
        fit = jax.device_put(fit)

    def started(start: int) -> tuple[int, Any]:
        rows = x[start : start + room], prediction[start : start + room]
        count = len(rows[0])
        return count, _in_blocks(fit, *(_filled(a, room) for a in rows), np.int32(count), block)

    calls = batches.one_ahead(map(started, range(0, len(x), room)))
    return batches.join(batches.on_host(found, count) for count, found in calls)


@functools.partial(quick_jit, static_argnums=4)
def _in_blocks(
    fit: Answerer, x: jax.Array, prediction: jax.Array, count: jax.Array, block: int
) -> tuple[Latent, jax.Array]:
    """`residuals` of the first `count` rows. Blocks past them cost nothing."""

    def over_blocks(answer: Callable[[jax.Array], Any], rows: jax.Array) -> Any:
        blocks = rows.reshape(-1, block, rows.shape[1])

        def next_block(place: jax.Array, found: Any) -> Any:
            return jax.tree.map(
                lambda all, one: all.at[place].set(one), found, answer(blocks[place])
            )

        like = jax.eval_shape(answer, blocks[0])
        empty = jax.tree.map(lambda leaf: jnp.zeros((len(blocks), *leaf.shape), leaf.dtype), like)
        found = jax.lax.fori_loop(0, -(-count // block), next_block, empty)
        return jax.tree.map(lambda leaf: leaf.reshape(len(rows), *leaf.shape[2:]), found)

    return _of_each_output(fit, x, prediction, over_blocks)


def _of_each_output(
    fit: Answerer, x: jax.Array, prediction: jax.Array, run: Callable[..., Any]
) -> tuple[Latent, jax.Array]:
    """`run` takes the function that answers for one output, and that output's rows."""

    def one(output: tuple[Any, ...]) -> tuple[Latent, jax.Array]:
        params, fading, column, ends = output
        box, roots = jnp.column_stack([fit.seen[0], ends]), model.roots(params)

        @jax.jit  # So that it is traced once, for its shapes and for its values.
        def answer(rows: jax.Array) -> tuple[Latent, jax.Array]:
            latent = model.apply_beyond(params, roots, rows, box, fading.loudest)
            return latent, fading.oddness(rows, box)

        return run(answer, jnp.column_stack([x, column]))

    found = jax.lax.map(one, (fit.params, fit.fading, prediction.T, fit.seen[1].T))
    return jax.tree.map(lambda leaf: jnp.swapaxes(leaf, 0, 1), found)


def _filled(rows: np.ndarray, size: int) -> np.ndarray:
    filled = np.zeros((size, rows.shape[1]), rows.dtype)
    filled[: len(rows)] = rows
    return filled
