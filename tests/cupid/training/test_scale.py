"""Loaders, meshes, processes, kills, half precision and other platforms."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from cupid_worker import PLACES, fit, parts, rows
from problems import assert_same

import cupid_jax as cupid
from uq_jax.storage import folders

WORKER = Path(__file__).parents[1] / "cupid_worker.py"


@pytest.fixture(scope="module")
def plain():
    return fit(*rows())


def assert_finds_the_noise(fitted):
    np.testing.assert_allclose(fitted.predict(PLACES).aleatoric[:, 0] ** 0.5, [0.1, 0.5], rtol=0.3)


def test_a_list_of_batches_gives_the_fit_of_the_arrays_and_compiles_nothing(plain, compilations):
    x, y = rows()
    plain.predict(PLACES)
    compilations.clear()
    batched = fit([(x[some], y[some]) for some in np.array_split(np.arange(len(y)), 7)])
    assert_same(batched.predict(PLACES), plain.predict(PLACES))
    assert not compilations
    assert_finds_the_noise(plain)


@pytest.mark.parametrize(("jitter", "reads"), [(0.0, 2), (0.01, 5)])
def test_only_a_loader_that_augments_is_read_again_in_training(jitter, reads):
    (x, y), rng, passes = rows(), np.random.default_rng(0), []

    class Loader:
        def __iter__(self):
            passes.append(1)
            for some in np.array_split(rng.permutation(len(y)), 5):
                yield x[some] + jitter * rng.normal(size=x[some].shape), y[some]

    assert_finds_the_noise(fit(Loader()))
    assert len(passes) == reads


def test_half_precision_trains_as_well_and_keeps_single_weights(plain):
    half = fit(*rows(), dtype=jnp.bfloat16)
    assert_finds_the_noise(half)
    assert {leaf.dtype for leaf in jax.tree.leaves(half.params.weights)} == {np.dtype("float32")}
    assert half.history.epistemic[-1] != plain.history.epistemic[-1]
    with pytest.raises(ValueError, match="bfloat16"):
        fit(*rows(), dtype=jnp.float16)


@pytest.mark.parametrize("processes", [1, 2])
def test_four_devices_fit_as_well_as_one(processes, plain, tmp_path, on_loopback):
    on_loopback(WORKER, tmp_path, processes)
    loaded = cupid.load(tmp_path / "fit", parts())
    assert_finds_the_noise(loaded)
    assert loaded.history.epistemic[-1] < 1.5 * plain.history.epistemic[-1]
    # Averages of five rows each, from every process: a share of the rows would give far fewer.
    assert 0.75 < 5 * len(np.unique(loaded._bank.spaces[0].points, axis=0)) / len(rows()[1]) <= 1
    u = loaded.predict(PLACES)
    for process in range(processes):
        theirs = np.load(tmp_path / f"{process}.npy")
        np.testing.assert_allclose(theirs, [u.aleatoric[:, 0], u.novelty], 1e-4, 1e-5)


def test_a_killed_fit_resumes_from_its_last_checkpoint_to_the_same_result(
    plain, tmp_path, monkeypatch, kill_while_saving
):
    folder = tmp_path / "checkpoint"
    with subprocess.Popen([sys.executable, WORKER, "checkpoint", folder]) as worker:
        kill_while_saving(worker, folder)
    reached = int(folders.load(folder, "cupid checkpoint", 1)[0]["progress/step"])
    assert 0 < reached < 300 and reached % 7 == 0

    saves, save = [], folders.save
    monkeypatch.setattr(folders, "save", lambda *a: saves.append(a[3]) or save(*a))
    resumed = fit(*rows(), checkpoint=folder, checkpoint_every=reached + 1)
    assert saves[0]["progress/step"] == reached + 1
    assert_same(resumed.predict(PLACES), plain.predict(PLACES))
    np.testing.assert_array_equal(resumed.history, plain.history)
    assert_same(fit(*rows(), checkpoint=folder).predict(PLACES), plain.predict(PLACES))

    x, y = rows()
    for other in [{"y": -y}, {"key": 1}, {"max_steps": 200}, {"optimizer": optax.sgd(0.1)}]:
        with pytest.raises(ValueError, match="checkpoint of a fit with other"):
            fit(x, **{"y": y} | other, checkpoint=folder)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_the_checkpoint_of_permuted_labels_is_refused_once_they_are_mended(tmp_path, jitter):
    (x, y), rng = rows(), np.random.default_rng(0)

    class Loader:
        def __init__(self, y):
            self.y = y

        def __iter__(self):
            yield x + jitter * rng.normal(size=x.shape), self.y

    fit(permuted := Loader(rng.permutation(y)), checkpoint=tmp_path)
    with pytest.raises(ValueError, match="checkpoint of a fit with other data"):
        fit(Loader(y), checkpoint=tmp_path)
    if jitter:
        with pytest.warns(UserWarning, match="starts afresh"):
            fit(permuted, checkpoint=tmp_path)


def test_a_checkpoint_knows_the_models_code(tmp_path):
    fit(*rows(), checkpoint=tmp_path)
    other = cupid.split(lambda x: jnp.sin(x / 255) @ jnp.ones((2, 1)), PLACES)
    with pytest.raises(ValueError, match="another model"):
        cupid.fit(
            other, *rows(), task="regression", max_steps=300, batch_size=101, checkpoint=tmp_path
        )


def test_masked_rows_of_a_loader_that_shuffles_are_never_used(plain):
    (x, y), rng = rows(200), np.random.default_rng(0)
    mask = np.arange(200) % 2 == 0

    class Shuffled:
        def __iter__(self):
            for some in np.split(rng.permutation(200), 50):
                yield [np.where(mask[:, None], x, 1e3)[some], y[some], mask[some]]

    found = plain.calibrate(Shuffled()).predict(20 * PLACES)
    np.testing.assert_allclose(found.novelty_p_value, 1 / 101)


def test_a_frames_columns_are_kept_and_validation_may_be_two_listed_batches(tmp_path):
    x, y = rows()
    frame = pd.DataFrame(x, columns=["a", "b"])
    fitted = fit(frame, y, validation=[[frame[:200], y[:200]], [frame[200:400], y[200:400]]])
    fitted.save(tmp_path)
    swapped, loaded = frame[["b", "a"]], cupid.load(tmp_path, parts())
    for call in (
        lambda: loaded.predict(swapped),
        lambda: loaded.calibrate(swapped, y),
        lambda: fit(frame, y, validation=(swapped, y)),
    ):
        with pytest.raises(ValueError, match="same columns in the same order"):
            call()


def test_bad_meshes_folders_and_optimizers_are_refused(tmp_path):
    with pytest.raises(ValueError, match="is a URL"):
        fit(*rows(), checkpoint="gs://bucket/run")
    with pytest.raises(TypeError, match="random key"):
        fit(*rows(), optimizer=optax.noisy_sgd(1e-3, key=0))
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        fit(*rows(), checkpoint=tmp_path)
    with pytest.raises(FileExistsError, match=r"notes\.txt is a file"):
        fit(["no batch"], checkpoint=tmp_path / "notes.txt/run/1")
    with pytest.raises(TypeError, match=r"jax\.sharding\.Mesh"):
        fit(*rows(), mesh=jax.devices())


@pytest.mark.parametrize("shape", [(8, 4), (8, 6, 4), (8, 6, 6, 4)])
def test_the_training_step_lowers_for_cuda_and_tpu_in_half_precision(shape):
    x, y = np.ones(shape, np.float32), np.zeros(8, np.int32)
    halves = cupid.split(lambda x: x.reshape(len(x), -1, 4).mean(axis=1), x, "input")
    state = jax.eval_shape(
        lambda: cupid.init(jax.random.key(0), halves, x, y, task="classification", dtype="bfloat16")
    )
    leaves, structure = jax.tree.flatten(state)

    def step(leaves):
        return jax.tree.leaves(cupid.train_step(structure.unflatten(leaves), halves, x, y))

    exported = jax.export.export(jax.jit(step), platforms=["cuda", "tpu"])(leaves)
    products = [line for line in exported.mlir_module().splitlines() if "dot_general " in line]
    assert exported.platforms == ("cuda", "tpu")
    assert products and all("xbf16>" in line for line in products)
