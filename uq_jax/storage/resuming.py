"""Checkpoints of a fit in progress, from which the same call goes on after a kill."""

import os
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from uq_jax import checks
from uq_jax.hardware.devices import Devices
from uq_jax.rows import digests
from uq_jax.storage import folders
from uq_jax.warning import warn

_VERSION = 1


class Checkpoint:
    """One fit's folder, or with `path` None nothing. Only the first process writes to it.

    Args:
        path, every: The arguments `checkpoint` and `checkpoint_every` of `fit`.
        kind: The name of the method.
    """

    def __init__(self, path: Any, every: Any, kind: str, devices: Devices) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise TypeError(f"checkpoint must be the path of a folder, not {path!r}.")
        self.path, self.every = path, checks.positive_int("checkpoint_every", every)
        self._kind, self._devices = f"{kind} checkpoint", devices
        self._identity: dict[str, str] = {}
        if path is None:
            return
        if jax.process_index() != devices.process:
            raise ValueError("Only process 0 can write a checkpoint. Pass a mesh that includes it.")
        folders.refuse_foreign(path, self._kind)

    def open(self, call: Any, rows: int, varies: Callable[[], bool]) -> dict[str, np.ndarray]:
        """The arrays that were last saved, for `folders.fill`; empty at a first start.

        Args:
            call: The key, the settings and all else that decides the result, for `digests.of`.
            rows: A digest of the data. The checkpoint of another call or other rows is refused.
            varies: Whether the loader gives other rows at each pass, which cannot be compared.
        """
        if self.path is None:
            return {}
        for name, own in {"call": digests.of(call), "rows": rows}.items():
            self._identity[name] = str(digests.of(self._devices.gather(np.uint64(own))))
        found = folders.exists(self.path)
        if len({bool(each) for each in self._devices.gather(found)}) > 1:
            raise FileNotFoundError(f"Not every process finds {self.path}. Use a shared folder.")
        if not found:
            return {}
        arrays, settings, _ = folders.load(self.path, self._kind, _VERSION)
        same_call, same_rows = (settings[name] == own for name, own in self._identity.items())
        if not same_call or not (same_rows or any(self._devices.gather(varies()))):
            raise ValueError(
                f"{self.path} is the checkpoint of a fit with other data, another model or other "
                "arguments. Repeat that call to resume it, or pass a new folder."
            )
        if not same_rows:
            warn(
                f"Resuming from {self.path}, though the loader's rows change at each pass and so "
                "cannot be checked. If they are other data than before, pass a new folder."
            )
        return arrays

    def due(self, before: int, now: int) -> bool:
        """Whether an interval ends in going from step `before` to step `now`."""
        return self.path is not None and now // self.every > before // self.every

    def save(self, tree: Any) -> None:
        """Replace the checkpoint with `tree`, which is the same in every process."""
        if self.path is not None and self._devices.process == 0:
            arrays = folders.named_leaves(tree)
            folders.save(self.path, self._kind, _VERSION, arrays, self._identity)
