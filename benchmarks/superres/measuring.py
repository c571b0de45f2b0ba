"""The parts of the `superres` experiment, and the super-resolution part of `ablations`."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

import cupid_jax as cupid
from benchmarks.ablations import variants
from benchmarks.common.superres import scores
from benchmarks.common.superres.bench import AFTER, BEFORE, Study
from benchmarks.models.generator import bicubic
from benchmarks.runner import Run
from benchmarks.summaries import timed
from benchmarks.superres import drawing, methods
from benchmarks.superres.methods import Maps, Method
from benchmarks.superres.rivals import backbone

_SMALL_SETS = ("Set5", "Set14")  # The only ones in the paper's Tables 15 and 21 to 25.
_apply = jax.jit(cupid.apply)


def generator(run: Run) -> dict[str, Any]:
    """Table 14, beside bicubic interpolation."""
    study = Study(run)

    def quality(enlarge: Callable[[Any], Any], small: Any, large: Any) -> dict[str, float]:
        both = scores.luminance(np.asarray(enlarge(small))[0]), scores.luminance(large[0])
        return {"PSNR": scores.psnr(*both), "SSIM": scores.ssim(*both)}

    return {
        label: {
            name: scores.average(quality(enlarge, *pair) for pair in pairs.values())
            for name, pairs in study.tests.items()
        }
        for label, enlarge in (("bicubic", jax.jit(bicubic)), ("generator", study.model))
    }


def rivals(run: Run) -> dict[str, Any]:
    """For each rival, the figures of each seed."""
    study = Study(run)
    return {
        name: [_rival(study, name, seed)["figures"] for seed in seeds]
        for name in methods.RIVALS
        for seeds in [run.seeds[:1] if name == "in-rotate" else run.seeds]
    }


def ours(run: Run) -> dict[str, Any]:
    """The same for CUPID. It also draws every method's maps."""
    study = Study(run)

    def one(name: str, seed: int) -> dict[str, Any]:
        found = _tried(study, methods.OURS[name], seed)
        if name == "defaults" and seed == run.seeds[0]:
            others = {rival: _rival(study, rival, seed)["shown"] for rival in methods.RIVALS}
            picture = drawing.maps(study, found["shown"], others)
            picture.savefig(run.out / "superres_maps.jpg", pil_kwargs={"quality": 88})
        return found["figures"]

    return {
        name: [run.step(f"{name}, seed {seed}", partial(one, name, seed)) for seed in run.seeds]
        for name in methods.OURS
    }


def ablations(run: Run) -> dict[str, Any]:
    """For each variant and seed, the scores of both maps."""
    study = Study(run)
    found: dict[str, Any] = {}
    for at in (BEFORE, AFTER):
        together = partial(_variants_at, study, at, study.split(at))
        seeds = [run.step(f"{at}, seed {seed}", partial(together, seed)) for seed in run.seeds]
        found |= {name: [seed[name] for seed in seeds] for name in seeds[0]}
    return {name: found[name] for name in variants.VARIANTS if name in found}


def _rival(study: Study, name: str, seed: int) -> dict[str, Any]:
    size = study.size
    tried = partial(_tried, study, methods.RIVALS[name], seed)
    return study.kept(f"{name}-{seed}", (size.sides, size.patches, size.bayescap), tried)


def _tried(study: Study, make: Callable[[Study, int], Method], seed: int) -> dict[str, Any]:
    """A method's `figures`, and its maps of the images that are `shown`."""
    residuals = study.residuals  # So that the generator's own cost is no method's.
    method, training = timed(partial(make, study, seed))
    testing, shown, found = 0.0, {}, {}
    for name, pairs in study.tests.items():
        maps, seconds = timed(partial(_each, method, pairs))
        testing += seconds
        title = drawing.shown(name, pairs)
        shown[name] = maps[title]
        found[name] = _scored(residuals[name], maps, ranks=name in _SMALL_SETS)
        if method.moved:
            shown[name] = maps[title] | {"moved": np.asarray(method.moved(pairs[title].small))}
    figures = {"scores": found, "training": training, "testing": testing, "setting": method.setting}
    if method.moved:
        images = [pair.small for pair in study.tests["Set5"].values()]
        figures["edges"] = np.mean([scores.follows_edges(x[0], method.moved(x)) for x in images])
    return {"figures": figures, "shown": shown}


def _each(method: Method, pairs: dict[str, Any]) -> dict[str, Maps]:
    return {title: method.maps(pair.small) for title, pair in pairs.items()}


def _scored(residuals: dict[str, Any], maps: dict[str, Maps], ranks: bool) -> dict[str, Any]:
    """For each kind of map, the mean of its metrics over a set's images."""
    return {
        kind: scores.average(
            scores.agreement(residuals[title], each[kind], ranks=ranks)
            for title, each in maps.items()
        )
        for kind in next(iter(maps.values()))
    }


def _variants_at(study: Study, at: str, parts: cupid.Split, seed: int) -> dict[str, Any]:
    """Train the variants at one layer side by side, so that they share each run of the backbone."""
    chosen = {name: variant for name, variant in variants.VARIANTS.items() if variant.at == at}
    if study.run.quick:
        chosen = dict(itertools.islice(chosen.items(), 3))
    schedule = study.size.ablation
    stream = study.batches(schedule, seed)
    first = next(stream)
    states = {name: variants.start(v, study, parts, first, seed) for name, v in chosen.items()}
    for small, large in itertools.islice(stream, schedule.steps):
        features = backbone(parts, small)
        for name, state in states.items():
            states[name], _ = jax.block_until_ready(cupid.train_step(state, parts, features, large))

    found: dict[str, Any] = {name: {} for name in chosen}
    for test in filter(_SMALL_SETS.__contains__, study.tests):
        encoded = {title: backbone(parts, pair.small) for title, pair in study.tests[test].items()}
        for name, variant in chosen.items():
            maps = {
                title: variant.trained(methods.cupid_maps(_apply(states[name].params, parts, each)))
                for title, each in encoded.items()
            }
            found[name][test] = _scored(study.residuals[test], maps, ranks=False)
    return found
