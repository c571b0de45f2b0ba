"""Default fits of either method on simulated rows: in memory, streamed, or across devices."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.common.timing.measuring import compilations, peak_megabytes, timed
from benchmarks.common.timing.simulated import Known, known_noise

PACKAGES = ("cupid-jax", "jax")
_TEST_ROWS, _STREAM_BATCH = 5000, 50_000


class _Method(NamedTuple):
    """What differs between the methods.

    Attributes:
        arguments: From rows to what `fit` takes: arrays, or one batch of a stream.
        outputs: For a fit and rows, the log density of each target, and then its other outputs.
    """

    arguments: Callable[[Known], tuple[np.ndarray, ...]]
    fit: Callable[..., Any]
    load: Callable[[str], Any]
    outputs: Callable[[Any, Known], list[Any]]


def _hetgp(columns: int, points: int | None) -> _Method:
    import hetgp_jax as hetgp

    def fit(*rows: Any, **options: Any) -> Any:
        return hetgp.fit(*rows, preset=hetgp.Preset(inducing_points=points), **options)

    def outputs(gp: Any, rows: Known) -> list[Any]:
        u = gp.predict(rows.x, rows.prediction)
        return [u.log_prob(rows.y), u.prediction, u.aleatoric, u.epistemic]

    return _Method(lambda rows: rows[:3], fit, hetgp.load, outputs)


def _cupid(columns: int, points: int | None) -> _Method:
    """The frozen model is a random network with one hidden layer, and it is the true mean."""
    import cupid_jax as cupid

    rng, width = np.random.default_rng(0), max(columns, 32)
    first = 0.5 * np.linalg.qr(rng.normal(size=(width, columns)))[0].T.astype(np.float32)
    second = rng.standard_normal((width, 1), np.float32)
    parts = cupid.split(lambda x: (jnp.tanh(x @ first) @ second)[:, 0], first.T[:2])

    def arguments(rows: Known) -> tuple[np.ndarray, ...]:
        return rows.x, (np.tanh(rows.x @ first) @ second)[:, 0] + rows.noise

    def fit(*rows: Any, **options: Any) -> Any:
        return cupid.fit(parts, *rows, task="regression", **options)

    def outputs(fitted: Any, rows: Known) -> list[Any]:
        u = fitted.predict(rows.x)
        log_density = -0.5 * (rows.noise**2 / u.aleatoric + np.log(2 * np.pi * u.aleatoric))
        return [log_density, u.prediction, u.aleatoric, u.epistemic, u.novelty]

    return _Method(arguments, fit, lambda path: cupid.load(path, parts), outputs)


_METHODS = {"HetGP": _hetgp, "CUPID": _cupid}


@dataclasses.dataclass(frozen=True)
class _Stream:
    """The same batches at each pass, of which only one exists at a time."""

    method: _Method
    rows: int
    columns: int

    def __iter__(self) -> Iterator[tuple[np.ndarray, ...]]:
        rng = np.random.default_rng(0)
        for start in range(0, self.rows, _STREAM_BATCH):
            size = min(_STREAM_BATCH, self.rows - start)
            yield self.method.arguments(known_noise(rng, size, self.columns))


def _test_rows(columns: int) -> Known:
    return known_noise(np.random.default_rng(1), _TEST_ROWS, columns)


def _mesh(devices: int, group: dict[str, Any] | None) -> jax.sharding.Mesh | None:
    if devices:
        jax.config.update("jax_platforms", "cpu")
        jax.config.update("jax_num_cpu_devices", devices)
    if group:
        address = f"127.0.0.1:{group['port']}"
        jax.distributed.initialize(
            address, group["size"], group["rank"], coordinator_bind_address=address
        )
    return jax.sharding.Mesh(jax.devices(), "rows") if devices > 1 or group else None


def fit(
    method: str,
    rows: int,
    columns: int = 8,
    points: int | None = None,
    streamed: bool = False,
    again: bool = False,
    devices: int = 0,
    group: dict[str, Any] | None = None,
    save: str | None = None,
) -> dict[str, Any]:
    """One default fit, and its test NLPD less the true one.

    Args:
        again: Whether to time a second fit too.
        devices: The number of CPU devices. With 0 the fit runs on JAX's default device.
        group: The `port`, `size` and `rank` of this process among several on the loopback address.
        save: A folder for the fit. Its outputs on the test rows go beside it.
    """
    mesh = _mesh(devices, group)
    chosen = _METHODS[method](columns, points)
    if streamed:
        given: list[Any] = [_Stream(chosen, rows, columns)]
    else:
        whole = chosen.arguments(known_noise(np.random.default_rng(0), rows, columns))
        given = [array[jax.process_index() :: jax.process_count()] for array in whole]

    def once(key: int) -> Any:
        return jax.block_until_ready(chosen.fit(*given, key=key, mesh=mesh, progress=False))

    with compilations() as compiled:
        seconds, fitted = timed(once, 0)
    figures = {"first s": seconds, "compile s": sum(compiled), "peak MB": peak_megabytes()}
    if again:
        figures["later s"] = timed(once, 1)[0]
    test = _test_rows(columns)
    outputs = np.array(chosen.outputs(fitted, test))
    if save:
        fitted.save(save)
        np.save(f"{save}.npy", outputs)
    return figures | {"excess NLPD": np.mean(test.log_density - outputs[0])}


def reload(method: str, folders: list[str]) -> dict[str, Any]:
    """On one device, how far each saved fit's outputs move, as a share of their deviation.

    Also the compilations that `predict` needs for every batch size from 1 to 100.
    """
    _mesh(1, None)
    chosen, test, changes = _METHODS[method](8, None), _test_rows(8), []
    for folder in folders:
        fitted, before = chosen.load(folder), np.load(f"{folder}.npy")
        change = np.abs(np.array(chosen.outputs(fitted, test)) - before)
        changes.append(np.max(change.max(1) / before.std(1)))
    inputs = (test.x, test.prediction) if method == "HetGP" else (test.x,)
    with compilations() as compiled:
        for size in range(1, 101):
            fitted.predict(*(array[:size] for array in inputs))
    return {"changes": changes, "compilations": len(compiled)}
