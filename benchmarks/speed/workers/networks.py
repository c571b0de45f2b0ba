"""The networks and images on which CUPID is timed. Neither needs training or a download."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from benchmarks.models.resnet import Block


class SmallResNet(nn.Module):
    """Four blocks of widths 32 to 256, with dropout of whole channels after each if asked."""

    classes: int = 10

    @nn.compact
    def __call__(self, images: jax.Array, dropout: bool = False) -> jax.Array:
        h = nn.relu(nn.Conv(32, (3, 3))(images))
        for number, width in enumerate((32, 64, 128, 256), start=1):
            h = Block(width, name=f"block{number}")(h)
            h = nn.Dropout(0.1, broadcast_dims=(1, 2), deterministic=not dropout)(h)
        return nn.Dense(self.classes, name="classifier")(h.mean((1, 2)))


class Denoiser(nn.Module):
    """From an image to one of the same shape."""

    @nn.compact
    def __call__(self, images: jax.Array) -> jax.Array:
        h = images
        for _ in range(3):
            h = nn.relu(nn.Conv(32, (3, 3))(h))
        return nn.Conv(images.shape[-1], (3, 3))(h)


class PlainBlocks(nn.Module):
    """The twin of `with_torch.PlainBlocks`, the module that the paper's authors trained."""

    @nn.compact
    def __call__(self, m: jax.Array) -> tuple[jax.Array, jax.Array]:
        h = nn.PReLU()(nn.Conv(64, (9, 9))(m))
        for _ in range(16):
            h += nn.Conv(64, (3, 3))(nn.relu(nn.Conv(64, (3, 3))(h)))
        h = nn.GroupNorm(num_groups=1)(h)
        noise = nn.PReLU()(nn.Conv(64, (3, 3))(h)).reshape(len(m), -1)
        for width in (1024, 256):
            noise = nn.relu(nn.Dense(width)(noise))
        return nn.relu(nn.Conv(m.shape[-1], (9, 9))(h)), nn.Dense(1)(noise)[:, 0]


def random_variables(network: nn.Module, x: np.ndarray, rng: np.random.Generator) -> Any:
    """He's initialisation, drawn on the host so that nothing is compiled."""

    def draw(path: Any, leaf: Any) -> np.ndarray:
        if path[-1].key != "kernel":
            # Exact zeros and ones would let a compiler drop work that a trained network needs.
            return (path[-1].key in ("scale", "var")) + rng.uniform(-0.1, 0.1, leaf.shape).astype(
                "f"
            )
        return rng.standard_normal(leaf.shape, np.float32) * (2 / math.prod(leaf.shape[:-1])) ** 0.5

    return jax.tree.map_with_path(draw, jax.eval_shape(network.init, jax.random.key(0), x[:1]))


def labelled(variables: Any, logits: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
    """The network with its logits spread out, and labels drawn from its own probabilities.

    It then errs as a well calibrated classifier does.
    """
    gain, centre = 3 / logits.std(0), logits.mean(0)
    head = variables["params"]["classifier"]
    head = {"kernel": head["kernel"] * gain, "bias": (head["bias"] - centre) * gain}
    labels = ((logits - centre) * gain + rng.gumbel(size=logits.shape)).argmax(1)
    return variables | {"params": variables["params"] | {"classifier": head}}, labels


def images(rng: np.random.Generator, count: int, side: int) -> np.ndarray:
    """(count, side, side, 3) random fields of unit variance, with a photograph's 1/f spectrum."""
    from scipy import fft

    frequency = np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side)[None]) + 1 / side
    amplitude = (1 / frequency[None, ..., None]).astype(np.float32)
    fields = rng.standard_normal((count, side, side, 3), np.float32)
    for some in np.array_split(fields, -(-count // 64)):  # In place, to keep the peak low.
        some[:] = fft.irfft2(fft.rfft2(some, axes=(1, 2)) * amplitude, axes=(1, 2))
    fields /= fields[:256].std()
    return fields
