"""Each method as a function from an image to its maps, once it is trained or tuned."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.common.superres.bench import BEFORE, Bench
from benchmarks.common.superres.maps import START, Maps, cupid_maps, deviation
from benchmarks.models.generator import adam
from benchmarks.superres import rivals
from cupid_jax.plugins import PaperPlugin
from cupid_jax.pure import model
from uq_jax import metrics
from uq_jax.rows import batches

_FIRST_LAYER = "trunk/Conv_0"
# The CUPID paper's settings are noise of 0.005% and dropout of 0.3, at a layer it does not name.
_NOISE, _RATES = (5e-5, 0.02, 0.2), (0.02, 0.3)
PERTURBATIONS = {
    "in-noise": (rivals.noise, ("input",), _NOISE),
    "med-noise": (rivals.noise, (_FIRST_LAYER, BEFORE), _NOISE),
    "med-dropout": (rivals.dropout, (_FIRST_LAYER, BEFORE), _RATES),
}


class Method(NamedTuple):
    """A trained method.

    Attributes:
        maps: From one image (1, H, W, 3), maps (4 H, 4 W) by name.
        setting: What was chosen for it, if anything.
        moved: For CUPID, |m' - m| at each pixel of the same image, (H, W).
    """

    maps: Callable[[np.ndarray], Maps]
    setting: str = ""
    moved: Callable[[np.ndarray], Any] | None = None


class _ShortRun(PaperPlugin):
    """Its log variance starts near the generator's, which a short run has no steps to reach."""

    def __call__(self, m: jax.Array) -> tuple[jax.Array, jax.Array]:
        rebuilt, log_variance = super().__call__(m)
        return rebuilt, START + 0.1 * log_variance


def ours(bench: Bench, seed: int, **options: Any) -> Method:
    """CUPID before the upsampling, with the library's defaults apart from `options`."""
    training, held = bench.patches(seed)
    if bench.run.quick:
        options = {"max_steps": 50, "bank_size": 0} | options
    fitted = cupid.fit(
        bench.split(BEFORE),
        *training,
        task="regression",
        validation=tuple(held),
        key=seed,
        progress=False,
        **options,
    )
    return Method(
        lambda x: cupid_maps(fitted.predict(x)), moved=partial(_moved, fitted.params, fitted.parts)
    )


@jax.jit
def _moved(params: cupid.Params, parts: cupid.Split, x: np.ndarray) -> jax.Array:
    result = model.forward(params, parts, x)
    return abs(result.reconstruction[0] - result.activation).mean(axis=(0, -1))


def paper(bench: Bench, seed: int) -> Method:
    """`preset="paper"`. Below the paper's sizes it has one RRDB, and few, larger steps."""
    if bench.run.full:
        return ours(bench, seed, preset="paper")
    schedule = bench.size.paper
    return ours(
        bench,
        seed,
        preset="paper",
        plugin=_ShortRun(outputs=(3,), upscale=(4, 4), blocks=1),
        optimizer=adam(schedule),
        batch_size=schedule.batch_size,
        max_steps=schedule.steps,
        bank_size=0,
    )


def bayescap(bench: Bench, seed: int) -> Method:
    """BayesCap, trained on the patches that CUPID gets."""
    (small, large), schedule = bench.patches(seed)[0], bench.size.bayescap
    outputs, rng = batches.map_rows(bench.model, small, 8), np.random.default_rng(seed)
    draws = (rng.integers(len(small), size=schedule.batch_size) for _ in itertools.count())
    stream = ((outputs[rows], large[rows]) for rows in draws)
    cap = rivals.BayesCap(bench.size.generator.width, blocks=16 if bench.run.full else 3)
    variables = rivals.train_bayescap(cap, stream, schedule, jax.random.key(seed))
    return _from_variance(lambda x: rivals.bayescap_variance(cap, variables, bench.model(x)))


def rotation(bench: Bench, seed: int) -> Method:
    """It draws nothing, so every seed gives the same."""
    return _from_variance(partial(rivals.rotation_variance, bench.model))


def perturbation(name: str, bench: Bench, seed: int) -> Method:
    """One of `PERTURBATIONS`, at the layer and strength that do best on the held-out images."""
    perturb, places, strengths = PERTURBATIONS[name]
    settings = list(itertools.product(places, strengths))[: 1 if bench.run.quick else None]

    def method(at: str, strength: float, seed: int) -> Method:
        variance = partial(rivals.perturbed_variance, perturb, bench.split(at), strength)
        drawn = _from_variance(lambda x: variance(x, jax.random.key(seed)))
        return drawn._replace(setting=f"{strength:g} at {at}")

    found = bench.kept(
        f"{name}-settings", settings, lambda: [_held_out(bench, method(*s, 0)) for s in settings]
    )
    return method(*settings[np.argmax(found)], seed)


def _from_variance(variance: Callable[[np.ndarray], Any]) -> Method:
    return Method(lambda x: {"variance": deviation(variance(x))})


def _held_out(bench: Bench, method: Method) -> float:
    found = [
        metrics.pearson(np.abs(bench.model(x) - y)[0].mean(axis=-1), method.maps(x)["variance"])
        for x, y in bench.validation
    ]
    return float(np.mean(found))


RIVALS: dict[str, Callable[[Bench, int], Method]] = {
    "BayesCap": bayescap,
    "in-rotate": rotation,
    **{name: partial(perturbation, name) for name in PERTURBATIONS},
}
OURS: dict[str, Callable[[Bench, int], Method]] = {"defaults": ours, "paper preset": paper}
