"""One fit on minibatches, for `training/test_scale.py` to repeat in processes of its own."""

import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import hetgp_jax as hetgp
from uq_jax.hardware import devices


def rows(count=3001, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (count, 3))
    return x, x[:, 0] + np.sin(2 * x[:, 1]) + deviation(x) * rng.normal(size=count), x[:, 0].copy()


def deviation(x):
    return 0.3 * np.exp(0.6 * x[:, 0])


def fit(*arguments, **options):
    preset = hetgp.Preset(inducing_points=32, noise_inducing_points=16, batch_size=501)
    return hetgp.fit(*arguments, preset=preset, progress=False, **options)


def answers(gp):
    x, _, prediction = rows(100, seed=1)
    u = gp.predict(x, prediction)
    return np.array([u.prediction, u.aleatoric, u.epistemic])


def on_a_mesh(folder, process, processes, port):
    jax.config.update("jax_num_cpu_devices", 4 // processes)
    if processes > 1:
        address = f"127.0.0.1:{port}"
        jax.distributed.initialize(address, processes, process, coordinator_bind_address=address)
    mesh, own = jax.make_mesh((4,), ("data",)), rows()
    if processes > 1:
        with pytest.raises(ValueError, match="same rows"):
            fit(*own, mesh=mesh)
        # Uneven shares, neither of which is like the whole.
        own = [array[(own[0][:, 0] < 0.5) == process] for array in own]
    with jax.set_mesh(mesh):
        gp = fit(*own, mesh=mesh, checkpoint=folder / "checkpoint")
    np.save(folder / f"{process}.npy", answers(gp))
    if processes > 1:  # As on accelerators, where the processes divide each step among them.
        devices._FEW_ROWS = 0
        np.testing.assert_allclose(answers(fit(*own, mesh=mesh)), answers(gp), 0.05, 0.01)
    if process == 0:
        gp.save(folder / "fit")


if __name__ == "__main__":
    if sys.argv[1] == "mesh":
        on_a_mesh(Path(sys.argv[2]), *map(int, sys.argv[3:]))
    else:
        fit(*rows(), checkpoint=sys.argv[2], checkpoint_every=20)
