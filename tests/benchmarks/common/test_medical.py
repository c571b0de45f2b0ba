"""The data, the network and the bookkeeping of `medical`, `ood` and their ablations."""

import json
import types

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from scipy import special

import cupid_jax as cupid
from benchmarks import runner
from benchmarks.ablations import classification as ablations
from benchmarks.ablations import objectives
from benchmarks.baselines.heads import Answer
from benchmarks.common.medical import comparison, grading
from benchmarks.data import medical
from uq_jax import metrics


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


class Shifting(nn.Module):
    @nn.compact
    def __call__(self, m):
        return m + self.param("shift", nn.initializers.ones, ()), m.mean(axis=(1, 2, 3))


def test_each_ablated_objective_is_the_loss_that_its_name_says():
    m, y = np.random.default_rng(0).random((4, 2, 2, 2), np.float32), np.array([0, 1, 1, 0])
    head = lambda m: m.mean(axis=(1, 2)) * np.array([[1, -2]], np.float32)
    parts, s = cupid.split(head, m, at="input"), m.mean(axis=(1, 2, 3))

    def aleatoric(logits):
        brier = np.square(special.softmax(logits, axis=1) - np.eye(2)[y]).sum(axis=1)
        return 0.009 * np.mean(brier * np.exp(-s) + s) / 2

    joint = 1.5 + aleatoric(head(m + 1))  # Each logit moves by 1 or 2, and each activation by 1.
    expected = {f"lambda_1 = {weight}": joint - weight for weight in (0.02, 0.01, 0.001, 0)}
    expected |= {"aleatoric alone": aleatoric(head(m)), "epistemic alone": 1.5 - 0.01}
    options = {"task": "classification", "preset": "paper", "plugin": Shifting()}
    for name in objectives.OBJECTIVES:
        extra = objectives.extra_loss(name)
        state = cupid.init(jax.random.key(0), parts, m, y, extra_loss=extra, **options)
        loss = cupid.train_step(state, parts, m, y)[1].loss
        assert loss == pytest.approx(expected[name], abs=1e-5)


def test_a_variant_is_graded_on_the_frozen_and_on_the_perturbed_networks_errors():
    pytest.importorskip("huggingface_hub")
    pytest.importorskip("safetensors")
    from benchmarks.common.medical import fits

    m = np.random.default_rng(0).uniform(-0.9, -0.1, (90, 1, 1, 2)).astype(np.float32)
    head = lambda m: m.mean(axis=(1, 2)) * np.array([[1, -2]], np.float32)
    y, split = (np.arange(90) % 4 > 0).astype(int), np.repeat(medical.SPLITS, 30)

    class Task:
        images = medical.Images("made up", m, y, np.full(90, "made up"), split)
        network, logits = types.SimpleNamespace(classify=head), head(m)
        activations = {"pooled": m}.get

    still = {"preset": "paper", "plugin": Shifting(), "optimizer": optax.sgd(0.0), "max_steps": 1}
    found = fits.variant(Task, "pooled", 0, test_rows=20, **still)
    # The network always answers 1, and 0 once its activations are shifted by one.
    assert (found["accuracy"], found["perturbed"]["accuracy"]) == (0.75, 0.25)
    auc = metrics.auroc(y[60:80] == 0, m[60:80].mean(axis=(1, 2, 3)))
    assert grading.mean([found], "aleatoric") == pytest.approx(auc)
    assert grading.mean([found["perturbed"]], "aleatoric") == pytest.approx(1 - auc)


@pytest.mark.parametrize(
    ("without", "expected"),
    [
        ([0.79, 0.81, 0.83], "holds"),
        ([0.50, 0.80, 0.86], "too close to tell"),
        ([0.70, 0.71, 0.72], "does not hold"),
    ],
)
def test_a_change_refutes_steadiness_only_beyond_the_seeds_scatter(without, expected):
    def runs(aucs):
        return [
            {"scores": {key: {"errors": [a]} for key in ("aleatoric", "epistemic")}} for a in aucs
        ]

    stored = json.loads((runner.RESULTS / "ablations.json").read_bytes())["figures"]
    deviation = {"with": runs([0.8] * 3), "without": runs(without)}
    found = ablations.claims(stored["classification"] | {"deviation": deviation})
    assert {claim.where: claim.verdict for claim in found}["Table 18"] == expected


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
