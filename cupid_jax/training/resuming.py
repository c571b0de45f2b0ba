"""Tells whether processes, or a checkpoint, belong to the same call of `fit`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cupid_jax.pure import step
from cupid_jax.pure.presets import Settings
from cupid_jax.pure.step import Options, State
from cupid_jax.rows.checks import Rows
from cupid_jax.splitting import Split
from cupid_jax.training.batches import Budget
from cupid_jax.training.data import Data
from uq_jax.hardware.devices import Devices
from uq_jax.rows import digests
from uq_jax.storage.resuming import Checkpoint


class Call(NamedTuple):
    """All that decides a fit, but for the model."""

    key: jax.Array
    data: Data
    options: Options
    settings: Settings
    budget: Budget

    def check_processes(self, devices: Devices) -> None:
        """Refuse processes that differ in their arguments, or that share rows."""
        if devices.processes > 1:
            devices.check_agreed(digests.of(self._arguments(), self.budget.bank_size))
            devices.check_own_rows(self.data.source.digest)

    def resume(self, checkpoint: Checkpoint, parts: Split, state: State) -> dict[str, np.ndarray]:
        """The arrays that this call last saved; empty at a first start."""
        if checkpoint.path is None:
            return {}
        sources, groups = self.data.sources, self.data.groups
        return checkpoint.open(
            (
                self._arguments(),
                [source.count for source in sources],
                None if groups is None else np.unique(groups, return_inverse=True)[1],
                _program(parts, state, self.data.source.first),
            ),
            digests.of([np.uint64(source.digest) for source in sources]),
            [source.reader for source in sources],
        )

    def _arguments(self) -> tuple[jax.Array, str]:
        named = self.options.task, self.options.preset, self.options.dtype
        sizes = self.settings, self.budget.cache_bytes, self.data.source.columns
        return jax.random.key_data(self.key), str((*named, *sizes))


def _program(parts: Split, state: State, first: Rows) -> Any:
    """What tells another model, plug-in, loss or optimizer from these: weights, and the program."""
    held = jax.tree.leaves((parts, state.extra_loss, state.params._terms))
    frozen = [np.asarray(a) for a in held if jnp.issubdtype(jnp.result_type(a), jnp.number)]
    outline = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(np.shape(a), jnp.result_type(a)), (state, parts, *first)
    )
    return frozen, np.bytes_(step.train_step.lower(*outline).as_text().encode())
