"""Our CUPID on two ResNets and a denoiser, beside their plain forward passes."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.common.timing.measuring import compilations, medians, peak_megabytes, timed
from benchmarks.models.resnet import ResNet18
from benchmarks.speed.workers import networks
from uq_jax import metrics
from uq_jax.hardware.compiling import fusing_jit

PACKAGES = ("cupid-jax", "jax", "flax")
_PASSES, _PAPER_BATCH = 10, 4


class _Setting(NamedTuple):
    """A network on its images, and its fastest plain pass, with its seconds an image."""

    network: Any
    variables: Any
    x: np.ndarray
    y: np.ndarray
    plain: Callable[[np.ndarray], np.ndarray]
    batch: int
    seconds: float
    untuned: float  # How many times as long it takes with XLA's default options.

    def split(self, at: str) -> cupid.Split:
        return cupid.split(functools.partial(self.network.apply, self.variables), self.x[:2], at=at)


@functools.partial(jax.jit, static_argnums=0)
def _forward(network: Any, variables: Any, x: Any, key: Any = None) -> jax.Array:
    if key is None:
        return network.apply(variables, x)
    return network.apply(variables, x, dropout=True, rngs={"dropout": key})


_fused = fusing_jit(_forward, static_argnums=0)


def _logits(forward: Callable[[Any], Any], batch: int, x: np.ndarray) -> np.ndarray:
    return np.concatenate([forward(x[i : i + batch]) for i in range(0, len(x), batch)])


def _setting(network: Any, count: int, side: int, sizes: tuple[int, ...]) -> _Setting:
    rng = np.random.default_rng(0)
    x = networks.images(rng, count, side)
    variables = jax.device_put(networks.random_variables(network, x, rng))
    passes = {
        f"{name} {size}": functools.partial(
            _logits, functools.partial(form, network, variables), size
        )
        for name, form in (("default", _forward), ("fused", _fused))
        for size in sizes
    }
    found = medians({name: functools.partial(p, x[: max(sizes)]) for name, p in passes.items()}, 3)
    plain = passes[min(found, key=found.__getitem__)]
    untuned = min(found[f"default {size}"] for size in sizes) / min(found.values())
    seconds, logits = timed(plain, x)
    variables, y = networks.labelled(variables, logits, rng)
    return _Setting(network, variables, x, y, plain, plain.args[1], seconds / count, untuned)


def _fit(setting: _Setting, at: str, again: bool) -> tuple[cupid.Fitted, dict[str, Any]]:
    before = peak_megabytes()
    split_seconds, parts = timed(setting.split, at)
    fit = functools.partial(
        cupid.fit, parts, setting.x, setting.y, task="classification", progress=False
    )
    with compilations() as compiled:
        seconds, fitted = timed(lambda: jax.block_until_ready(fit(key=0)))
    figures = {
        "images": len(setting.x),
        "batch": setting.batch,
        "forward s": setting.seconds * len(setting.x),
        "untuned passes": setting.untuned,
        "forward MB": before,
        "split s": split_seconds,
        "first s": seconds,
        "compile s": sum(compiled),
        "fit MB": peak_megabytes(),
    }
    if again:
        figures["later s"] = timed(lambda: jax.block_until_ready(fit(key=1)))[0]
    return fitted, figures


def small(count: int, tested: int, repeats: int) -> dict[str, Any]:
    """`fit` on `count` images, and `predict` on `tested` others, for the small ResNet."""
    setting = _setting(networks.SmallResNet(), count, 32, (16, 256))
    fitted, figures = _fit(setting, "block4", again=True)
    rng = np.random.default_rng(1)
    x = networks.images(rng, tested, 32)
    plain = setting.plain
    first, familiar = timed(fitted.predict, x)
    steady = medians({"forward": lambda: plain(x), "predict": lambda: fitted.predict(x)}, repeats)

    few, keys = x[: max(setting.batch, 64)], list(jax.random.split(jax.random.key(0), _PASSES))

    def drawn(key: jax.Array, x: np.ndarray) -> jax.Array:
        return _fused(setting.network, setting.variables, x, key)

    def sample() -> list[np.ndarray]:
        return [_logits(functools.partial(drawn, k), setting.batch, few) for k in keys]

    sampled = medians({"once": lambda: plain(few), "all": sample}, 3)
    noise = fitted.predict(rng.standard_normal((256, 32, 32, 3), np.float32))
    novelty = np.r_[familiar.novelty, noise.novelty]
    # The fastest plain pass is the unit, so that a slow one cannot flatter `fit`.
    figures["forward s"] = min(figures["forward s"], steady["forward"] * count / tested)
    return figures | {
        "tested": tested,
        "tested forward s": steady["forward"],
        "first predict s": first,
        "predict s": steady["predict"],
        "dropout passes": sampled["all"] / sampled["once"],
        "noise AUROC": metrics.auroc(np.arange(len(novelty)) >= tested, novelty),
    }


def resnet18(count: int, steps: int) -> dict[str, Any]:
    """A default `fit` on `count` images, and `steps` steps of the authors' module and settings."""
    setting = _setting(ResNet18(classes=2), count, 96, (16, 64))
    fitted, figures = _fit(setting, "stage4", again=False)
    parts, y = fitted.parts, setting.y[:_PAPER_BATCH]
    batch = jax.jit(lambda parts, x: parts.backbone(x))(parts, setting.x[:_PAPER_BATCH]), y
    options: Any = {"task": "classification", "plugin": networks.PlainBlocks(), "preset": "paper"}
    start, state = timed(cupid.init, jax.random.key(0), parts, *batch, **options)

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(cupid.train_step(state, parts, *batch))

    first = timed(step)[0]
    return figures | {
        "module": {
            "parameters": sum(leaf.size for leaf in jax.tree.leaves(state.params.weights)),
            "start s": start + first,
            **medians({"step s": step}, steps),
        }
    }


def denoiser(count: int) -> dict[str, Any]:
    """A default `fit` on `count` images with outputs of 128x128x3."""
    rng, network = np.random.default_rng(0), networks.Denoiser()
    x = networks.images(rng, count, 128)
    variables = jax.device_put(networks.random_variables(network, x, rng))
    plain = functools.partial(_logits, functools.partial(_fused, network, variables), 8)
    y = plain(x) + rng.normal(0, 0.1, x.shape).astype(np.float32)
    forward = timed(plain, x)[0]
    parts = cupid.split(functools.partial(network.apply, variables), x[:2])
    seconds, _ = timed(cupid.fit, parts, x, y, task="regression", progress=False)
    return {"images": count, "forward s": forward, "first s": seconds}
