"""ResNet-18 (He et al. 2016) for inference, with the ImageNet weights of Wightman et al. 2021."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util

from benchmarks.models import pretrained

REPOSITORY = "timm/resnet18.a1_in1k"


def _conv_norm(h: jax.Array, width: int, size: int, stride: int, suffix: str) -> jax.Array:
    # Flax's "SAME" pads unevenly at stride 2, and PyTorch pads both sides alike.
    conv = nn.Conv(width, (size, size), stride, size // 2, use_bias=False, name=f"conv{suffix}")
    return nn.BatchNorm(use_running_average=True, epsilon=1e-5, name=f"norm{suffix}")(conv(h))


class Stem(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        h = nn.relu(_conv_norm(images, 64, size=7, stride=2, suffix=""))
        return nn.max_pool(h, (3, 3), (2, 2), padding=((1, 1), (1, 1)))


class Block(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        stride = 1 if h.shape[-1] == self.width else 2
        residual = nn.relu(_conv_norm(h, self.width, 3, stride, "1"))
        residual = _conv_norm(residual, self.width, 3, 1, "2")
        shortcut = h if stride == 1 else _conv_norm(h, self.width, 1, stride, "_shortcut")
        return nn.relu(shortcut + residual)


class Stage(nn.Module):
    width: int

    @nn.compact
    def __call__(self, h: jax.Array) -> jax.Array:
        return Block(self.width, name="block_1")(Block(self.width, name="block_0")(h))


class ResNet18(nn.Module):
    """Normalised images (N, H, W, 3) to logits, through stem, stage1 to stage4 and classifier."""

    classes: int = 1000

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        h = Stem(name="stem")(images)
        for stage, width in enumerate((64, 128, 256, 512), start=1):
            h = Stage(width, name=f"stage{stage}")(h)
        return nn.Dense(self.classes, name="classifier")(h.mean((1, 2)))


def load() -> dict[str, Any]:
    """The pretrained variables of `ResNet18()`.

    For other classes, replace `["params"]["classifier"]`, whose kernel is (512, classes).
    """
    tensors = pretrained.download(REPOSITORY)
    pairs = {("stem", ""): ("conv1", "bn1")}
    for stage in range(1, 5):
        for block in range(2):
            ours, theirs = f"stage{stage}/block_{block}", f"layer{stage}.{block}"
            pairs |= {(ours, i): (f"{theirs}.conv{i}", f"{theirs}.bn{i}") for i in "12"}
            if stage > 1 and block == 0:
                pairs[ours, "_shortcut"] = f"{theirs}.downsample.0", f"{theirs}.downsample.1"

    layers = {"params/classifier": pretrained.linear(tensors, "fc")}
    for (module, suffix), (conv, norm) in pairs.items():
        layers[f"params/{module}/conv{suffix}"] = pretrained.linear(tensors, conv)
        layers[f"params/{module}/norm{suffix}"] = pretrained.norm(tensors, norm)
        layers[f"batch_stats/{module}/norm{suffix}"] = {
            moment: tensors[f"{norm}.running_{moment}"] for moment in ("mean", "var")
        }
    return jax.tree.map(jnp.asarray, traverse_util.unflatten_dict(layers, sep="/"))
