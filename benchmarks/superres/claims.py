"""The verdicts on what the paper says of super-resolution in section 4.3 and its appendix."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.common.superres.bench import NATURAL
from benchmarks.common.superres.cells import Seeds
from benchmarks.common.superres.maps import KINDS
from benchmarks.runner import Claim
from benchmarks.summaries import error_of_difference, gained, verdict
from benchmarks.superres.tables import by_map

_PRESET = "paper preset"  # The verdicts are on it, and the defaults stand beside it.
_SAMPLERS = ("in-noise", "med-noise", "med-dropout")
_EDGES = 0.3  # A moderate rank correlation.


def claims(figures: dict[str, Any]) -> list[Claim]:
    """None until both CUPID and its rivals have been scored on every set."""
    if not {"cupid", "rivals"} <= set(figures) or "IXI" not in by_map(figures)["BayesCap"][0]:
        return []
    maps, fits, rivals = by_map(figures), list(figures["cupid"]), list(figures["rivals"])
    on_preset = [
        *(_beats_rivals(maps, fits, rivals, metric) for metric in ("Pearson", "AUSE", "UCE")),
        _order(maps, fits, NATURAL, "On natural images the aleatoric map is the better.", KINDS),
        _order(maps, fits, ["IXI"], "On brain scans the epistemic map is the better.", KINDS[::-1]),
        _higher(maps, fits, "Pearson L1", "Pearson L2", "Maps follow L1 error better than L2."),
        _higher(maps, fits, "Spearman L1", "Pearson L1", "Maps follow ranks better than values."),
    ]
    return [*on_preset, _samplers(maps), _edges(figures["cupid"]), _units(maps), _time(figures)]


def _mean(seeds: Seeds, tests: Sequence[str], metric: str = "Pearson L1") -> float:
    return float(np.mean([seed[test][metric] for seed in seeds for test in tests]))


def _beats_rivals(maps: dict[str, Seeds], fits: list[str], rivals: list[str], name: str) -> Claim:
    sign, digits = (1, 3) if name == "Pearson" else (-1, 4)
    cases, evidence = [], []
    rivals = [rival for rival in rivals if (name, rival) != ("AUSE", "BayesCap")]
    for test in NATURAL:
        found = {label: _mean(seeds, [test], f"{name} L1") for label, seeds in maps.items()}
        best = rivals[np.argmax([sign * found[rival] for rival in rivals])]
        ours = {fit: found[f"aleatoric, {fit}"] for fit in fits}
        a, b = ([s[test][f"{name} L1"] for s in maps[m]] for m in (f"aleatoric, {_PRESET}", best))
        cases.append(gained(sign * (ours[_PRESET] - found[best]), error_of_difference(a, b)))
        listed = (f"{k} {value:.{digits}f}" for k, value in (ours | {best: found[best]}).items())
        evidence.append(f"{test}: {', '.join(listed)}")
    claim = f"On natural images the aleatoric map has a better {name} than five rivals"
    claim += ", but for BayesCap, which ties or leads." if name == "AUSE" else "."
    if name == "UCE":
        evidence.append("the rivals' strengths were chosen for Pearson, which ignores scale")
    outcome = "not comparable" if name == "UCE" else verdict(cases)
    return Claim("CUPID", "Table 3", claim, outcome, "; ".join(evidence) + ".")


def _order(
    maps: dict[str, Seeds], fits: list[str], tests: Sequence[str], claim: str, kinds: Sequence[str]
) -> Claim:
    found = {fit: [_mean(maps[f"{kind}, {fit}"], tests) for kind in kinds] for fit in fits}
    evidence = "; ".join(f"{fit} {a:.3f} against {b:.3f}" for fit, (a, b) in found.items())
    cases = verdict([found[_PRESET][0] > found[_PRESET][1]])
    return Claim("CUPID", "Table 3", claim, cases, f"Pearson: {evidence}.")


def _samplers(maps: dict[str, Seeds]) -> Claim:
    better = ("BayesCap", "in-rotate")
    found = {name: _mean(maps[name], NATURAL) for name in better + _SAMPLERS}
    return Claim(
        "CUPID",
        "Table 3",
        "On natural images, noise and dropout do worse than BayesCap and rotations.",
        verdict(found[a] > found[b] for a, b in itertools.product(better, _SAMPLERS)),
        f"Mean Pearson: {', '.join(f'{name} {value:.3f}' for name, value in found.items())}.",
    )


def _higher(maps: dict[str, Seeds], fits: list[str], high: str, low: str, claim: str) -> Claim:
    found = {
        name: [_mean(maps[name], NATURAL[:2], metric) for metric in (high, low)]
        for name in (f"{kind}, {fit}" for fit in fits for kind in KINDS)
    }
    evidence = "; ".join(f"{name} {a:.3f} and {b:.3f}" for name, (a, b) in found.items())
    cases = verdict(a > b for name, (a, b) in found.items() if _PRESET in name)
    return Claim("CUPID", "Table 24", claim, cases, f"{high} and {low}: {evidence}.")


def _edges(fits: dict[str, Any]) -> Claim:
    found = {fit: np.array([seed["edges"] for seed in seeds]) for fit, seeds in fits.items()}
    evidence = "; ".join(f"{fit} {values.mean():.2f}" for fit, values in found.items())
    return Claim(
        "CUPID",
        "Figure 8",
        "The reconstruction differs from the activation most at edges and textures.",
        verdict(found[_PRESET] > _EDGES),
        f"Spearman of the size of m' - m with the input's gradient, on Set5: {evidence}. "
        f"We ask for {_EDGES} at every seed.",
    )


def _units(maps: dict[str, Seeds]) -> Claim:
    ause, uce = (
        [_mean(maps["aleatoric, defaults"], NATURAL[:2], f"{name} L{power}") for power in (1, 2)]
        for name in ("AUSE", "UCE")
    )
    return Claim(
        "CUPID",
        "Table 25",
        "L2 error gives the lower AUSE, and L1 error the lower UCE.",
        "not comparable",
        f"From L1 to L2, AUSE goes from {ause[0]:.4f} to {ause[1]:.4f} and UCE from {uce[0]:.4f} "
        f"to {uce[1]:.4f}. Both have the error's units, so squaring small errors lowers them "
        "whatever the map. The paper does not say how it scales UCE.",
    )


def _time(figures: dict[str, Any]) -> Claim:
    ours, rivals = figures["cupid"]["defaults"][0], figures["rivals"]
    others = {name: rivals[name][0]["testing"] for name in ("in-rotate", *_SAMPLERS)}
    cap = rivals["BayesCap"][0]["training"]
    return Claim(
        "CUPID",
        "Table 27",
        "CUPID trains sooner than BayesCap, and tests sooner than methods that run many passes.",
        "not comparable",
        f"Processor seconds with the defaults: training {ours['training']:.0f} against {cap:.0f}; "
        f"testing {ours['testing']:.0f} against {min(others.values()):.0f} to "
        f"{max(others.values()):.0f}. The sizes and steps are ours, not the paper's.",
    )
