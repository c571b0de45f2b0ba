"""The parts of the `superres` experiment."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.common.superres import scores
from benchmarks.common.superres.bench import SMALL_SETS, Bench
from benchmarks.common.superres.maps import Maps
from benchmarks.models.generator import bicubic
from benchmarks.runner import Run
from benchmarks.summaries import timed
from benchmarks.superres import drawing, methods
from benchmarks.superres.methods import Method


def generator(run: Run) -> dict[str, Any]:
    """Table 14, beside bicubic interpolation."""
    bench = Bench(run)

    def quality(enlarge: Callable[[Any], Any], small: Any, large: Any) -> dict[str, float]:
        both = scores.luminance(np.asarray(enlarge(small))[0]), scores.luminance(large[0])
        return {"PSNR": scores.psnr(*both), "SSIM": scores.ssim(*both)}

    return {
        label: {
            name: scores.average(quality(enlarge, *pair) for pair in pairs.values())
            for name, pairs in bench.tests.items()
        }
        for label, enlarge in (("bicubic", jax.jit(bicubic)), ("generator", bench.model))
    }


def rivals(run: Run) -> dict[str, Any]:
    """For each rival, the figures of each seed."""
    bench = Bench(run)
    return {
        name: [_rival(bench, name, seed)["figures"] for seed in seeds]
        for name in methods.RIVALS
        for seeds in [run.seeds[:1] if name == "in-rotate" else run.seeds]
    }


def ours(run: Run) -> dict[str, Any]:
    """The same for CUPID. It also draws every method's maps."""
    bench = Bench(run)

    def one(name: str, seed: int) -> dict[str, Any]:
        found = _tried(bench, methods.OURS[name], seed)
        if name == "defaults" and seed == run.seeds[0]:
            others = {rival: _rival(bench, rival, seed)["shown"] for rival in methods.RIVALS}
            picture = drawing.maps(bench, found["shown"], others)
            picture.savefig(run.out / "superres_maps.jpg", pil_kwargs={"quality": 88})
        return found["figures"]

    return {
        name: [run.step(f"{name}, seed {seed}", partial(one, name, seed)) for seed in run.seeds]
        for name in methods.OURS
    }


def _rival(bench: Bench, name: str, seed: int) -> dict[str, Any]:
    size = bench.size
    tried = partial(_tried, bench, methods.RIVALS[name], seed)
    return bench.kept(f"{name}-{seed}", (size.sides, size.patches, size.bayescap), tried)


def _tried(bench: Bench, make: Callable[[Bench, int], Method], seed: int) -> dict[str, Any]:
    """A method's `figures`, and its maps of the images that are `shown`."""
    residuals = bench.residuals  # So that the generator's own cost is no method's.
    method, training = timed(partial(make, bench, seed))
    testing, shown, found = 0.0, {}, {}
    for name, pairs in bench.tests.items():
        maps, seconds = timed(partial(_each, method, pairs))
        testing += seconds
        title = drawing.shown(name, pairs)
        shown[name] = maps[title]
        found[name] = scores.over_images(residuals[name], maps, ranks=name in SMALL_SETS)
        if method.moved:
            shown[name] = maps[title] | {"moved": np.asarray(method.moved(pairs[title].small))}
    figures = {"scores": found, "training": training, "testing": testing, "setting": method.setting}
    if method.moved:
        images = [pair.small for pair in bench.tests["Set5"].values()]
        figures["edges"] = np.mean([scores.follows_edges(x[0], method.moved(x)) for x in images])
    return {"figures": figures, "shown": shown}


def _each(method: Method, pairs: dict[str, Any]) -> dict[str, Maps]:
    return {title: method.maps(pair.small) for title, pair in pairs.items()}
