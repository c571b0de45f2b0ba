"""Loaders, meshes, processes, kills, limits and other platforms."""

import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hetgp_worker import answers, deviation, fit, rows
from scipy import stats

import hetgp_jax as hetgp
from uq_jax.storage import folders

WORKER = Path(__file__).parents[1] / "hetgp_worker.py"


@pytest.fixture(scope="module")
def plain():
    return fit(*rows())


def excess_nlpd(gp):
    x, y, prediction = rows(2000, seed=2)
    truth = stats.norm.logpdf(y, x[:, 0] + np.sin(2 * x[:, 1]), deviation(x))
    return np.mean(truth - gp.predict(x, prediction).log_prob(y))


def test_batches_in_any_order_give_the_fit_of_the_arrays(plain):
    parts = np.array_split(np.random.default_rng(0).permutation(3001), 7)
    batched = fit([tuple(array[some] for array in rows()) for some in parts])
    np.testing.assert_allclose(answers(batched), answers(plain), 1e-3, 1e-4)
    assert excess_nlpd(plain) < 0.05


def test_a_small_cache_says_so_and_sizes_past_the_limits_are_refused():
    with pytest.warns(UserWarning, match="Only 1,000 random rows of the 3,001"):
        assert excess_nlpd(fit(*rows(), cache_bytes=60_000)) < 0.1
    with pytest.raises(ValueError, match="Lower batch_size or inducing_points"):
        hetgp.fit(*rows(20_000), preset=hetgp.Preset(inducing_points=2048), batch_size=16_384)
    with pytest.raises(TypeError, match="read only once"):
        fit(batch for batch in [rows()])
    with pytest.raises(ValueError, match=r"In batch 1: .*NaN"):
        fit([rows(), (*rows(5)[:2], np.full(5, np.nan))])


@pytest.mark.parametrize("processes", [1, 2])
def test_four_devices_fit_as_well_as_one(processes, plain, tmp_path, on_loopback):
    on_loopback(WORKER, tmp_path, processes)
    loaded = hetgp.load(tmp_path / "fit")
    assert excess_nlpd(loaded) < excess_nlpd(plain) + 0.01
    for process in range(processes):
        theirs = np.load(tmp_path / f"{process}.npy")
        np.testing.assert_allclose(theirs, answers(loaded), 1e-4, 1e-5)


def test_a_killed_fit_resumes_from_its_last_checkpoint_to_the_same_result(
    plain, tmp_path, monkeypatch, kill_while_saving
):
    folder = tmp_path / "checkpoint"
    with subprocess.Popen([sys.executable, WORKER, "checkpoint", folder]) as worker:
        kill_while_saving(worker, folder)
    reached = int(folders.load(folder, "hetgp checkpoint", 1)[0]["runs/0/steps"])

    saves, save = [], folders.save
    monkeypatch.setattr(folders, "save", lambda *a: saves.append(a[3]) or save(*a))
    resumed = fit(*rows(), checkpoint=folder, checkpoint_every=20)
    assert saves[0]["runs/0/steps"] == reached + 20
    np.testing.assert_array_equal(answers(resumed), answers(plain))

    x, y, prediction = rows()
    for other in [{"y": -y}, {"key": 1}, {"max_steps": 100}]:
        with pytest.raises(ValueError, match="checkpoint of a fit with other"):
            fit(x, **{"y": y} | other, prediction=prediction, checkpoint=folder)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_the_checkpoint_of_permuted_labels_is_refused_once_they_are_mended(tmp_path, jitter):
    (x, y, prediction), rng = rows(), np.random.default_rng(0)

    class Loader:
        def __init__(self, y):
            self.y = y

        def __iter__(self):
            yield x + jitter * rng.normal(size=x.shape), self.y, prediction

    fit(permuted := Loader(rng.permutation(y)), checkpoint=tmp_path, max_steps=100)
    with pytest.raises(ValueError, match="checkpoint of a fit with other data"):
        fit(Loader(y), checkpoint=tmp_path, max_steps=100)
    if jitter:
        with pytest.warns(UserWarning, match="starts afresh"):
            fit(permuted, checkpoint=tmp_path, max_steps=100)


def test_a_checkpoint_under_a_file_is_refused_before_the_rows_are_read(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt is a file"):
        fit(["no batch"], checkpoint=tmp_path / "notes.txt/run/1")


def test_the_training_step_lowers_for_cuda_and_tpu_at_full_precision():
    x = np.ones((64, 3), np.float32)
    leaves, structure = jax.tree.flatten(jax.eval_shape(hetgp.init, jax.random.key(0), x))

    def step(leaves, x):
        return jax.tree.leaves(hetgp.train_step(structure.unflatten(leaves), x, x[:, 0]))

    exported = jax.export.export(jax.jit(step), platforms=["cuda", "tpu"])(leaves, x)
    products = [line for line in exported.mlir_module().splitlines() if "dot_general " in line]
    assert exported.platforms == ("cuda", "tpu")
    assert products and all("HIGHEST" in line for line in products)
