"""DINOv2's small vision transformer (Oquab et al. 2023) for inference, at any image size."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from benchmarks.models import pretrained

REPOSITORY = "facebook/dinov2-small"
WIDTH, DEPTH, HEADS, PATCH = 384, 12, 6, 14
_TRAINED_GRID = 37  # patches along a side of the 518-pixel training images


def _bicubic(size: int) -> np.ndarray:
    """(size, 37): PyTorch's bicubic resampling. `jax.image.resize` uses another cubic."""
    a = -0.75
    centres = (np.arange(size)[:, None] + 0.5) * _TRAINED_GRID / size - 0.5
    neighbours = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(neighbours - centres)
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    picks = np.eye(_TRAINED_GRID)[neighbours.clip(0, _TRAINED_GRID - 1)]
    return np.einsum("sn,sng->sg", weights, picks).astype(np.float32)


class Embedding(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        patches = nn.Conv(WIDTH, (PATCH, PATCH), PATCH, "VALID", name="patches")(images)
        rows, height, width, _ = patches.shape
        class_token = self.param("class_token", nn.initializers.zeros, (1, 1, WIDTH))
        grid = self.param("positions", nn.initializers.zeros, (_TRAINED_GRID, _TRAINED_GRID, WIDTH))
        positions = jnp.einsum("hi,wj,ijc->hwc", _bicubic(height), _bicubic(width), grid)
        tokens = (patches + positions[None]).reshape(rows, height * width, WIDTH)
        return jnp.concatenate([jnp.broadcast_to(class_token, (rows, 1, WIDTH)), tokens], axis=1)


class Block(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        scales = self.param("scales", nn.initializers.ones, (2, 1, 1, WIDTH))
        h = _layer_norm("norm1")(tokens)
        query, key, value = (
            nn.Dense(WIDTH, name=name)(h).reshape(*h.shape[:2], HEADS, WIDTH // HEADS)
            for name in ("query", "key", "value")
        )
        h = nn.dot_product_attention(query, key, value).reshape(h.shape)
        tokens = tokens + scales[0] * nn.Dense(WIDTH, name="mix")(h)
        h = nn.gelu(nn.Dense(4 * WIDTH, name="up")(_layer_norm("norm2")(tokens)), approximate=False)
        return tokens + scales[1] * nn.Dense(WIDTH, name="down")(h)


class DinoV2(nn.Module):
    """Normalised images (N, H, W, 3) to the class token (N, 384), through block_0 to block_11.

    With `classes`, to the logits of a dense layer on that token, named classifier.
    """

    classes: int | None = None

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        tokens = Embedding(name="embedding")(images)
        for index in range(DEPTH):
            tokens = Block(name=f"block_{index}")(tokens)
        h = _layer_norm("norm")(tokens[:, 0])
        return h if self.classes is None else nn.Dense(self.classes, name="classifier")(h)


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


def load() -> dict[str, Any]:
    """The pretrained variables of `DinoV2()`.

    With `classes`, add `["params"]["classifier"]`: a kernel (384, classes) and a bias.
    """
    tensors = pretrained.download(REPOSITORY)
    positions = tensors["embeddings.position_embeddings"]
    params = {f"block_{index}": _block(tensors, f"encoder.layer.{index}") for index in range(DEPTH)}
    params["norm"] = pretrained.norm(tensors, "layernorm")
    params["embedding"] = {
        "patches": pretrained.linear(tensors, "embeddings.patch_embeddings.projection"),
        "class_token": tensors["embeddings.cls_token"] + positions[:, :1],
        "positions": positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, WIDTH),
    }
    return jax.tree.map(jnp.asarray, {"params": params})


def _block(tensors: pretrained.Tensors, prefix: str) -> dict[str, Any]:
    dense = {name: f"attention.attention.{name}" for name in ("query", "key", "value")}
    dense |= {"mix": "attention.output.dense", "up": "mlp.fc1", "down": "mlp.fc2"}
    scales = np.stack([tensors[f"{prefix}.layer_scale{i}.lambda1"] for i in (1, 2)])
    return {
        **{ours: pretrained.linear(tensors, f"{prefix}.{name}") for ours, name in dense.items()},
        **{name: pretrained.norm(tensors, f"{prefix}.{name}") for name in ("norm1", "norm2")},
        "scales": scales.reshape(2, 1, 1, WIDTH),
    }
