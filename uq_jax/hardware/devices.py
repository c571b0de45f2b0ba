"""Data parallelism: rows divided among the devices of a mesh, in one process or in several."""

import dataclasses
import functools
import io
from collections.abc import Callable
from typing import Any, ParamSpec, Self, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from uq_jax.rows import batches

_AXIS = "rows"
# Between processes, a CPU takes longer to add up one gradient than for a step on so many flat rows.
_FEW_ROWS = 4096
_P = ParamSpec("_P")
_R = TypeVar("_R")


def on_its_own_mesh(fit: Callable[_P, _R]) -> Callable[_P, _R]:
    """Given `mesh=`, `fit` lays the devices out anew, so it must not inherit `jax.set_mesh`'s."""

    @functools.wraps(fit)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        if keywords.get("mesh") is None:
            return fit(*arguments, **keywords)
        with jax.set_mesh(None):
            return fit(*arguments, **keywords)

    return call


@functools.cache
def accelerator_bytes() -> int | None:
    """The memory that JAX may use on the smallest local device; None on a CPU, or if unknown."""
    if jax.default_backend() == "cpu":
        return None
    stats = (device.memory_stats() or {} for device in jax.local_devices())
    return min(each.get("bytes_limit", 0) for each in stats) or None


@dataclasses.dataclass(frozen=True)
class Devices:
    """Where a fit runs: on the default device, or on a mesh with one axis.

    On a mesh that spans processes each has rows of its own, and all must make the same calls.
    """

    mesh: Mesh | None = None

    @classmethod
    def of(cls, mesh: Any) -> Self:
        """All the devices of a user's `mesh`, whatever its axes; or None."""
        if mesh is None:
            return cls()
        if not isinstance(mesh, Mesh):
            raise TypeError(
                f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}. For all devices, "
                'pass jax.sharding.Mesh(jax.devices(), "rows").'
            )
        devices = sorted(mesh.devices.flat, key=lambda device: device.process_index)
        each = np.bincount([d.process_index for d in devices], minlength=jax.process_count())
        if each[jax.process_index()] != len(devices) and np.ptp(each):
            raise ValueError(
                "mesh must hold only this process's devices, or as many from every process, but "
                f"it holds {each.tolist()}."
            )
        return cls(Mesh(np.array(devices), _AXIS))

    @property
    def local_count(self) -> int:
        """The number of devices in this process."""
        return 1 if self.mesh is None else len(self.mesh.local_devices)

    @property
    def processes(self) -> int:
        """The number of processes that take part."""
        return 1 if self.mesh is None else self.mesh.size // self.local_count

    @property
    def process(self) -> int:
        """The number of this one among them."""
        return jax.process_index() if self.processes > 1 else 0

    @property
    def local(self) -> "Devices":
        """This process's devices, for work that needs nothing from the others."""
        if self.mesh is None or self.processes == 1:
            return self
        return Devices(Mesh(np.array(self.mesh.local_devices), _AXIS))

    @property
    def platform(self) -> str:
        """Such as "cpu", "gpu" or "tpu"."""
        return jax.default_backend() if self.mesh is None else self.mesh.devices[0].platform

    def for_steps(self, rows: int) -> "Devices":
        """The devices among which to divide a training step on so many flat `rows`.

        If they are only this process's, then every process takes the same whole step.
        """
        return self.local if self.platform == "cpu" and rows <= _FEW_ROWS else self

    def share(self, rows: int) -> int:
        """This process's part of a batch of `rows`, rounded up to the same for each device."""
        return -(-rows // (self.processes * self.local_count)) * self.local_count

    def shard(self, tree: Any, axis: int = 0) -> Any:
        """This process's host arrays on the devices, divided along `axis` by `local_count`."""
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self.mesh, PartitionSpec(*[None] * axis, _AXIS))
        return jax.tree.map(lambda a: jax.make_array_from_process_local_data(sharding, a), tree)

    def replicate(self, tree: Any) -> Any:
        """`tree`, which is the same in every process, whole on each device."""
        if self.mesh is None:
            return jax.device_put(tree)
        sharding = NamedSharding(self.mesh, PartitionSpec())
        if self.processes == 1:
            return jax.device_put(tree, sharding)
        return jax.tree.map(
            lambda leaf: jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__),
            jax.tree.map(np.asarray, tree),
        )

    def whole(self, tree: Any) -> Any:
        """`replicate` under `jit`, for results that the compiler might else leave divided."""
        if self.mesh is None:
            return tree
        return jax.lax.with_sharding_constraint(tree, NamedSharding(self.mesh, PartitionSpec()))

    def gather(self, tree: Any) -> list[Any]:
        """Every process's `tree` of host arrays, whose shapes may differ, in the same order."""
        if self.processes == 1:
            return [tree]
        leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, tree))
        # As bytes, since JAX would round 64-bit numbers and needs one shape everywhere.
        np.savez(file := io.BytesIO(), *leaves)
        packed = np.frombuffer(file.getbuffer(), np.uint8)
        sizes = multihost_utils.process_allgather(np.uint32(len(packed)))
        padded = np.pad(packed, (0, batches.bucket(int(sizes.max())) - len(packed)))
        trees = []
        for data, size in zip(multihost_utils.process_allgather(padded), sizes, strict=True):
            with np.load(io.BytesIO(data[:size].tobytes())) as found:
                pairs = zip(found.values(), leaves, strict=True)  # bfloat16 comes back untyped.
                typed = [a.view(own.dtype) if a.dtype.kind == "V" else a for a, own in pairs]
            trees.append(jax.tree.unflatten(structure, typed))
        return trees

    def join(self, tree: Any) -> Any:
        """The rows of every process, one process after another."""
        return tree if self.processes == 1 else batches.join(self.gather(tree))

    def first(self, tree: Any) -> Any:
        """The first process's `tree`."""
        return self.gather(tree)[0]

    def check_agreed(self, digest: int) -> None:
        """Refuse processes that differ in what `digest` stands for: they would drift or hang."""
        if len({int(each) for each in self.gather(np.uint64(digest))}) > 1:
            raise ValueError(
                "The processes differ in their columns, key or settings. Pass the same."
            )

    def check_own_rows(self, digest: int) -> None:
        """Refuse the same rows, known by a `digest`, in two processes: they would count twice."""
        if len({int(each) for each in self.gather(np.uint64(digest))}) < self.processes:
            raise ValueError(
                "Two processes were given the same rows. Give each its own share, such as "
                "x[jax.process_index() :: jax.process_count()]."
            )
