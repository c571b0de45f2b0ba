"""The data, the network and the grading that `medical`, `ood` and `ablations` share."""

import types

import jax
import numpy as np
import pytest

from benchmarks.baselines.heads import Answer
from benchmarks.common.medical import comparison, grading
from benchmarks.data import medical


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    pixels = lambda rows, side: rng.integers(256, size=(rows, side, side, 3), dtype=np.uint8)
    labelled = {"y": np.arange(80) % 2, "patient_id": np.arange(80) // 2}
    np.savez(folder / "odir_glaucoma.npz", x=pixels(80, 64), **labelled)
    np.savez(folder / "acrima.npz", x=pixels(12, 48))
    np.savez(folder / "cifar10_test.npz", x=pixels(16, 32))
    return medical.glaucoma_and_foreign(folder)


def test_a_group_stays_in_one_split():
    groups = np.random.default_rng(0).integers(1000, size=4000).astype(str)
    split = medical.split_by(groups)
    assert len(set(zip(groups, split, strict=True))) == len(set(groups))
    shares = [np.mean(split == name) for name in medical.SPLITS]
    np.testing.assert_allclose(shares, [0.6, 0.15, 0.25], atol=0.03)


def test_foreign_images_have_one_size_and_are_never_trained_on(images):
    assert images.x.shape == (80 + 32 + 12 + 16, 32, 32, 3)
    assert images.foreign == ["dark and red", "ACRIMA", "CIFAR-10"]
    assert set(images.origin[images.split == "train"]) == {"ODIR"}
    assert set(images.origin[images.split == "validation"]) == {"ODIR", *images.foreign}
    assert sum(len(images.rows(split)) for split in medical.SPLITS) == 80


def test_the_shift_is_darker_redder_and_flatter_and_keeps_the_surround():
    x = np.zeros((1, 12, 12, 3), np.uint8)
    x[:, 2:10, 2:10] = np.random.default_rng(0).integers(60, 200, size=(8, 8, 3))
    shifted = medical.darkened(x)
    before, after = (array[x > 0].reshape(-1, 3) for array in (x, shifted))
    kept = after.mean(axis=0) / before.mean(axis=0)
    assert 1 > kept[0] > kept[1:].max() and not shifted[x == 0].any()
    assert (after.std(axis=0) / before.std(axis=0) < 0.8 * kept).all()


def test_a_method_is_judged_on_its_own_errors_and_on_each_foreign_set_apart(images):
    rows = np.flatnonzero(images.split == "test")
    y, task = images.y[rows], types.SimpleNamespace(images=images)
    wrong = np.isin(np.arange(len(y)), np.flatnonzero(y >= 0)[:5])
    logits = np.eye(2)[(y + wrong) % 2] * np.linspace(1, 2, len(y))[:, None]
    score = wrong + 2.0 * (images.origin[rows] == "ACRIMA") - (images.origin[rows] == "CIFAR-10")
    found = grading.grade(task, rows, Answer({"s": score}, logits))
    assert found["accuracy"] == 1 - 5 / 20
    aucs = {what: values[0] for what, values in found["scores"]["s"].items()}
    assert aucs == {"errors": 1, "dark and red": 0.375, "ACRIMA": 1, "CIFAR-10": 0}


def test_the_cut_is_chosen_on_validation_rows_and_a_claim_can_fail():
    def runs(test, validation=None):
        return [
            {"scores": {"s": {"errors": [test]}}, "validation AUC": {"s": {"errors": validation}}}
        ]

    methods = {
        comparison.DEFAULT_CUT: runs(0.7, validation=0.9),
        comparison.PAPERS_CUT: runs(0.9, validation=0.8),
        comparison.PRESET: runs(0.8),
        "max softmax": runs(0.99),
    }
    figures = {"task": {"name": "made up"}, "methods": methods}
    assert comparison.chosen_cut(figures, "s", ["errors"]) == comparison.DEFAULT_CUT
    for rival, other, verdict in [
        (0.7, 0.7, "holds"),
        (0.85, 0.7, "does not hold"),
        (0.7, 0.85, "does not hold"),
    ]:
        methods["DEC"] = runs(rival)
        for run in methods[comparison.PRESET]:
            run["scores"]["other"] = {"errors": [other]}
        assert comparison.leads(figures, "", "", "s", "errors").verdict == verdict


def test_the_network_gives_its_own_logits_from_a_kept_activation():
    pytest.importorskip("huggingface_hub")
    pytest.importorskip("safetensors")
    from benchmarks.models import fine_tuning, resnet

    rng = np.random.default_rng(0)
    x = rng.integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    shapes = jax.eval_shape(resnet.ResNet18(3).init, jax.random.key(0), x.astype(np.float32))

    def filled(leaf):
        values = rng.random(leaf.shape, np.float32)
        return (
            values + 0.5 if leaf.ndim == 1 else (values - 0.5) * (leaf.shape[-1] / leaf.size) ** 0.5
        )

    network = fine_tuning.Network(jax.tree.map(filled, shapes), side=32)
    both = jax.jit(lambda net: (net(x), net.after("stage2", net.activations(x)["stage2"])))
    np.testing.assert_allclose(*both(network), rtol=1e-4)

    turned = fine_tuning.flipped(x[:1].repeat(200, axis=0), True, rng)
    mirrored = fine_tuning.flipped(x[:1].repeat(200, axis=0), False, rng)
    assert [len(np.unique(images, axis=0)) for images in (turned, mirrored)] == [8, 2]
