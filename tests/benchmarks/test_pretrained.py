"""The Flax ports give what the PyTorch originals give, whole and split.

The reference numbers are every 250th logit of `timm.create_model("resnet18.a1_in1k",
pretrained=True)` and every 96th channel of the class token in the `last_hidden_state` of
`transformers.Dinov2Model`, both in evaluation mode, on `images(...)` moved to channels first. They
were made with torch 2.13.0, timm 1.0.32 and transformers 5.27.1, on the CPU in float32.
"""

import jax
import numpy as np
import pytest

from cupid_jax.splitting import split

pytestmark = pytest.mark.download

RESNET = {
    (96, 96): [[-5.55258, -5.45782, -7.3585, -7.12204], [-5.53825, -5.99994, -6.95858, -7.24175]],
    (50, 75): [[-4.80686, -4.58907, -4.53003, -2.79745], [-2.83226, -4.85691, -4.7653, -4.52368]],
}
DINOV2 = {
    (56, 56): [[1.30526, 1.1463, -2.79269, -4.33282], [3.03175, 3.30112, -2.46524, -2.88867]],
    (70, 98): [[2.54208, 2.80039, -2.09473, -4.37224], [1.43051, 2.30981, -1.60668, -4.61907]],
}


def images(height, width):
    return np.random.default_rng(0).normal(size=(2, height, width, 3)).astype(np.float32)


def check(model, at, references):
    with jax.default_matmul_precision("highest"):
        parts = split(model, images(*next(iter(references))), at)  # compares with the whole model
        for size, expected in references.items():
            output = parts.head(parts.backbone(images(*size)))
            np.testing.assert_allclose(output[:, :: output.shape[1] // 4], expected, atol=2e-4)


def test_resnet_gives_the_logits_of_timm():
    from benchmarks.models import resnet  # needs the benchmarks extra

    check(resnet.ResNet18().bind(resnet.load()), "stage3", RESNET)


def test_dinov2_gives_the_features_of_transformers():
    from benchmarks.pretrained import dinov2

    check(dinov2.DinoV2().bind(dinov2.load()), "block_8", DINOV2)
