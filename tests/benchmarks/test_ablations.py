"""The objectives, the grading and the verdicts of `ablations`."""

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
from benchmarks.ablations import classification, objectives, superres
from benchmarks.ablations.variants import VARIANTS
from benchmarks.common.medical import grading
from benchmarks.data import medical
from uq_jax import metrics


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
    found = classification.claims(stored["classification"] | {"deviation": deviation})
    assert {claim.where: claim.verdict for claim in found}["Table 18"] == expected


def test_an_ablations_verdict_needs_a_gain_beyond_the_seeds_scatter():
    def location(after):
        def seeds(values):
            scored = lambda kind, v: {
                "Pearson L1": v if kind == "aleatoric" else 1 - v,
                "UCE L1": 0,
            }
            return [{"Set5": {k: scored(k, v) for k in ("aleatoric", "epistemic")}} for v in values]

        figures = dict.fromkeys(VARIANTS, seeds([0.5] * 3)) | {"after upsampling": seeds(after)}
        return superres.claims(figures)[0].verdict

    assert location([0.55, 0.56, 0.57]) == "holds"
    assert location([0.45, 0.56, 0.67]) == "too close to tell"
    assert location([0.45, 0.44, 0.43]) == "does not hold"


def test_a_diverged_variant_is_named_and_never_counts_as_stable():
    def seeds(uce):
        scored = {"Pearson L1": 0.5, "AUSE L1": 0.01, "UCE L1": uce}
        return [{"Set5": {"aleatoric": scored, "epistemic": scored}}] * 2

    figures = dict.fromkeys(VARIANTS, seeds(0.02))
    assert superres.claims(figures)[-1].verdict == "holds"
    figures["lambda_1 = 0.001"] = seeds(2e4)
    claim = superres.claims(figures)[-1]
    assert claim.verdict == "does not hold"
    assert "lambda_1 = 0.001, training diverged on 2 of 2 seeds" in claim.evidence
    assert superres.tables(figures)[0].markdown().count("diverged on 2 of 2 seeds") == 1
