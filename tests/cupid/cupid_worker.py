"""One small fit, for `test_cupid_scale.py` to repeat in processes of its own."""

import functools
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cupid_jax as cupid
from uq_jax.hardware import devices

PLACES = np.array([[-1.0, 0], [1, 0]])


def rows(count=1501):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, 2))
    return x, np.sin(x).sum(axis=1) + rng.normal(0, np.where(x[:, 0] < 0, 0.1, 0.5))


@functools.cache
def parts():
    return cupid.split(lambda x: jnp.sin(x) @ jnp.ones((2, 1)), PLACES)


def fit(x, y=None, **options):
    options = {"max_steps": 300, "batch_size": 101} | options
    return cupid.fit(parts(), x, y, task="regression", progress=False, **options)


def on_a_mesh(folder, process, processes, port):
    jax.config.update("jax_num_cpu_devices", 4 // processes)
    x, y = rows()
    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(address, processes, process, coordinator_bind_address=address)
    mesh = jax.make_mesh((2, 2), ("data", "model"))
    if processes > 1:
        with pytest.raises(ValueError, match="same rows"):
            fit(x, y, mesh=mesh)
        with pytest.raises(ValueError, match="processes differ"):
            fit(x[process::2], y[process::2], mesh=mesh, key=process)
        own = (x[:, 0] < 0.3) == process  # Uneven shares, neither of which is like the whole.
        x, y = x[own], y[own]
    parts()
    with jax.set_mesh(mesh):
        fitted = fit(x, y, mesh=mesh, checkpoint=folder / "checkpoint")
    u = fitted.predict(PLACES)
    if processes > 1:  # As on accelerators, where the processes divide each step among them.
        devices._FEW_ROWS = 0
        divided = fit(x, y, mesh=mesh).predict(PLACES)
        np.testing.assert_allclose(divided.aleatoric, u.aleatoric, rtol=0.05)
    np.save(folder / f"{process}.npy", [u.aleatoric[:, 0], u.novelty])
    if process == 0:
        fitted.save(folder / "fit")


if __name__ == "__main__":
    if sys.argv[1] == "mesh":
        on_a_mesh(Path(sys.argv[2]), *map(int, sys.argv[3:]))
    else:
        fit(*rows(), checkpoint=sys.argv[2], checkpoint_every=7)
