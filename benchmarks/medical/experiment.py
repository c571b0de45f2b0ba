"""CUPID's Tables 1, 10, 12 and 16: finding a ResNet-18's errors on medical images."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.common.medical import comparison, grading
from benchmarks.common.medical.comparison import DEFAULT_CUT, PAPERS_CUT, PRESET
from benchmarks.common.medical.grading import ERROR_METRICS, ERRORS
from benchmarks.medical import printed
from benchmarks.runner import Claim, Experiment, Run
from benchmarks.summaries import spread, verdict
from uq_jax.table import Table

_FROM_IMAGES = "CUPID, default cut, from images"
_CLASSIFIER = ("accuracy", "class AUC")
_COLUMNS = ["score", *ERROR_METRICS, *_CLASSIFIER, "training s", "test s"]
_BEST = {"skin": "epistemic", "glaucoma": "aleatoric"}  # According to Table 1.
_PRINTED: dict[str, Any] = {"skin": printed.HAM10000, "glaucoma": printed.GLV2}


def _measure(problem: str, run: Run) -> dict[str, Any]:
    from benchmarks.common.medical import fits, problems, rivals

    task = getattr(problems, problem)(run)
    defaults, paper = fits.default_options(run), fits.paper_options(run)
    whole = partial(fits.from_images, task, "pooled", **defaults)
    methods = {_FROM_IMAGES: comparison.repeated(run, _FROM_IMAGES, whole, run.seeds[:1])}
    for name, cut, options in [
        (DEFAULT_CUT, "pooled", defaults),
        (PAPERS_CUT, "stage4", defaults),
        (PRESET, "stage4", paper),
    ]:
        fit = partial(fits.from_activations, task, cut, **options)
        methods[name] = comparison.repeated(run, name, fit)
    return {
        "task": task.describe(),
        "pixels": _pixel_noise(task.images.x),
        "methods": methods | rivals.measure(task, run.seeds),
    }


def _pixel_noise(x: np.ndarray) -> list[float]:
    """Table 10: the variance of all pixels from 0 to 1, and their squared mean over it in dB."""
    mean, square = np.mean([(image.mean(), np.square(image).mean()) for image in map(_unit, x)], 0)
    return [square - mean**2, 10 * np.log10(mean**2 / (square - mean**2))]


def _unit(image: np.ndarray) -> np.ndarray:
    return image / 255


def _scores_table(figures: dict[str, Any]) -> Table:
    rows = [
        [
            comparison.label(method, score),
            *grading.cells(runs, score, ERRORS, range(len(ERROR_METRICS))),
            *(spread(run[name] for run in runs) for name in _CLASSIFIER),
            *comparison.seconds(runs),
        ]
        for method, score, runs in comparison.scores(figures)
    ]
    name = figures["task"]["name"]
    mark = "a stand-in for GLV2, at reduced size" if name == "ODIR" else "at reduced size"
    mark = "at full size" if figures["task"]["side"] == 512 else mark
    return Table(_COLUMNS, rows, f"{name}, {mark}: {comparison.sizes(figures['task'])}")


def _printed_table(problem: str) -> Table:
    columns = _COLUMNS if problem == "glaucoma" else [*_COLUMNS[:4], *_CLASSIFIER]
    rows = [[name, *row] for name, row in _PRINTED[problem].items()]
    return Table(columns, rows, f"{printed.PIXELS[problem][0]}, as printed")


def _tables(figures: dict[str, Any]) -> list[Table]:
    tables = []
    for problem, part in figures.items():
        score = _BEST[problem]
        best = {ERRORS: _PRINTED[problem][f"CUPID {score}"][0]}
        title = f"{part['task']['name']}: `{score}` with the defaults, and the choice of its cut"
        tables += [comparison.cut_table(part, score, best, title), _scores_table(part)]
        tables.append(_printed_table(problem))
    rows = [
        [part["task"]["name"], *part["pixels"], *printed.PIXELS[p]] for p, part in figures.items()
    ]
    columns = ["images", "variance", "SNR, dB", "printed for", "its variance", "its SNR"]
    return [*tables, Table(columns, rows, "The pixels (Table 10), at reduced size")]


def _claims(figures: dict[str, Any]) -> list[Claim]:
    if set(figures) != set(_BEST):
        return []
    skin, eyes = figures["skin"], figures["glaucoma"]
    leads = comparison.leads
    return [
        leads(
            skin, "Table 1", "Epistemic has the best AUC for errors on skin", "epistemic", ERRORS
        ),
        leads(eyes, "Table 1", "Aleatoric has the best AUC on glaucoma", "aleatoric", ERRORS),
        _dominant_kind(figures),
        Claim(
            "CUPID",
            "Table 10",
            "Fundus images have more pixel variance and a lower SNR than skin images",
            verdict([eyes["pixels"][0] > skin["pixels"][0], eyes["pixels"][1] < skin["pixels"][1]]),
            "Variance {:.3f} and {:.1f} dB, against {:.3f} and {:.1f} dB. ".format(
                *eyes["pixels"], *skin["pixels"]
            )
            + "The figure counts a fundus image's black surround as noise.",
        ),
        _accuracy(skin),
        leads(eyes, "Table 16", "Aleatoric has the best rAULC on glaucoma", "aleatoric", ERRORS, 3),
        Claim(
            "CUPID",
            "Tables 16, 26",
            "Epistemic has the lowest UCE, and CUPID tests faster than the sampling methods",
            "not comparable",
            "The paper does not say how it scales a score for UCE. Our rivals sample only the "
            "last layers, where the paper's repeat the whole network.",
        ),
    ]


def _dominant_kind(figures: dict[str, Any]) -> Claim:
    outcomes, evidence = [], []
    for problem, part in figures.items():
        for method, name in ((PRESET, "reduced preset"), (PAPERS_CUT, "defaults")):
            auc = {s: grading.mean(part["methods"][method], s) for s in _BEST.values()}
            if method == PRESET:
                outcomes.append(max(auc, key=auc.__getitem__) == _BEST[problem])
            evidence.append(f"{problem}, {name}: {auc['aleatoric']:.3f} and {auc['epistemic']:.3f}")
    claim = "Epistemic finds errors better than aleatoric on skin, and the reverse on glaucoma"
    text = f"AUC of aleatoric and epistemic. {'; '.join(evidence)}."
    return Claim("CUPID", "Table 1", claim, verdict(outcomes), text)


def _accuracy(skin: dict[str, Any]) -> Claim:
    found = {m: np.mean([run["accuracy"] for run in runs]) for m, runs in skin["methods"].items()}
    others = ", ".join(f"{name} {found[name]:.3f}" for name in ("PostNet", "BNN", "DEC"))
    return Claim(
        "CUPID",
        "Table 12",
        "On skin, the frozen network is more accurate than the rivals that train their own",
        "not comparable",
        f"It has {found[PRESET]:.3f}; {others}. Ours start from its features, not from scratch.",
    )


def _pictures(figures: dict[str, Any]) -> dict[str, Any]:
    panels = {f"errors on {part['task']['name']}": (part, ERRORS) for part in figures.values()}
    return {"auc": comparison.picture(panels)}


EXPERIMENT = Experiment(
    summary="CUPID finds a ResNet-18's errors on skin lesions and glaucoma, beside eight rivals.",
    parts={problem: partial(_measure, problem) for problem in _BEST},
    tables=_tables,
    pictures=_pictures,
    claims=_claims,
    method=(
        "HAM10000's 48x48 images are split by lesion, and ODIR's, which stand in for GLV2, by "
        "patient. One seed is fitted from images, for all four scores; the plug-in's own two "
        "depend only on the cut, so its three seeds start from kept activations. Spearman's "
        "correlation is with 1 less the probability of the true class. UCE is of a score scaled to "
        "span 0 to 1, and is not comparable with the paper's.\n\n" + comparison.METHOD
    ),
)
