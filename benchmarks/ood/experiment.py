"""CUPID's Tables 2 and 16: telling a glaucoma network's own images from foreign ones."""

from functools import partial
from typing import Any

from benchmarks.common.medical import comparison, grading
from benchmarks.common.medical.comparison import DEFAULT_CUT, PAPERS_CUT, PRESET
from benchmarks.common.medical.grading import FOREIGN_METRICS
from benchmarks.ood import printed
from benchmarks.runner import Claim, Experiment, Run
from benchmarks.summaries import verdict
from uq_jax.table import Table

_BEST = ("epistemic", "epistemic", "aleatoric")  # On each foreign set, according to Table 2.


def _measure(run: Run) -> dict[str, Any]:
    from benchmarks.common.medical import fits, problems, rivals

    task, defaults = problems.foreign(run), fits.default_options(run)
    ours = {
        DEFAULT_CUT: partial(fits.from_images, task, "pooled", **defaults),
        PAPERS_CUT: partial(fits.from_images, task, "stage4", **defaults),
        PRESET: partial(fits.from_activations, task, "stage4", **fits.paper_options(run)),
    }
    methods = {name: comparison.repeated(run, name, fit) for name, fit in ours.items()}
    return {"task": task.describe(), "methods": methods | rivals.measure(task, run.seeds)}


def _columns(sets: Any) -> list[str]:
    return ["score", *(f"{name} {metric}" for name in sets for metric in FOREIGN_METRICS)]


def _tables(figures: dict[str, Any]) -> list[Table]:
    part = figures["foreign"]
    task, each = part["task"], len(FOREIGN_METRICS)
    rows = [
        [
            comparison.label(method, score),
            *(c for name in task["foreign"] for c in grading.cells(runs, score, name, range(each))),
            *comparison.seconds(runs),
        ]
        for method, score, runs in comparison.scores(part)
    ]
    best = {
        name: max(row[each * index] for row in printed.FOREIGN.values())
        for index, name in enumerate(task["foreign"])
    }
    counts = ", ".join(f"{rows:,} of {name}" for name, rows in task["foreign"].items())
    mark = " (a stand-in for GLV2)" if task["name"] == "ODIR" else ""
    title = f"{task['name']}{mark} at reduced size, against {counts}: {comparison.sizes(task)}"
    return [
        comparison.cut_table(part, "novelty", best, "`novelty`, and the choice of its cut"),
        Table([*_columns(task["foreign"]), "training s", "test s"], rows, title),
        Table(
            _columns(printed.FOREIGN_SETS),
            [[name, *row] for name, row in printed.FOREIGN.items()],
            "GLV2, as printed",
        ),
    ]


def _claims(figures: dict[str, Any]) -> list[Claim]:
    part, claims = figures["foreign"], []
    sets = list(part["task"]["foreign"])
    chosen = part["methods"][comparison.chosen_cut(part, "novelty", sets)]
    for name, theirs, score in zip(sets, printed.FOREIGN_SETS, _BEST, strict=True):
        text = f"{score.capitalize()} has the best AUC against {theirs}"
        text += "" if name == theirs else f" (here, {name} copies)"
        claim = comparison.leads(part, "Table 2", text, score, name)
        novelty = f" Our novelty score has {grading.mean(chosen, 'novelty', name):.3f}."
        claims.append(claim._replace(evidence=claim.evidence + novelty))
    best = {
        method: [max(grading.mean(runs, s, name) for s in runs[0]["scores"]) for name in sets]
        for method, runs in part["methods"].items()
        if method in ("Rate-in", "MC dropout", "IGRUE")
    }
    weak = [max(best[method]) < 0.9 for method in ("Rate-in", "MC dropout")]
    weak.append(best["IGRUE"][0] < 0.9 <= min(best["IGRUE"][1:]))
    text = "Rate-in and MC dropout are weak on foreign images, and IGRUE only on PAPILA"
    found = "; ".join(f"{m} {', '.join(f'{auc:.3f}' for auc in aucs)}" for m, aucs in best.items())
    evidence = f"AUC on {', '.join(sets)}: {found}. We count under 0.9 as weak."
    claims.append(Claim("CUPID", "Section 4.2", text, verdict(weak), evidence))
    text = "CUPID has the lowest or second lowest OOD-UCE"
    return [*claims, Claim("CUPID", "Table 16", text, "not comparable", "It is not defined there.")]


def _pictures(figures: dict[str, Any]) -> dict[str, Any]:
    part = figures["foreign"]
    return {"auc": comparison.picture({name: (part, name) for name in part["task"]["foreign"]})}


EXPERIMENT = Experiment(
    summary="CUPID tells a glaucoma network's own images from foreign ones, beside eight rivals.",
    parts={"foreign": _measure},
    tables=_tables,
    pictures=_pictures,
    claims=_claims,
    method=(
        "Every image is first reduced to CIFAR-10's 32x32, so that blur gives none away, and the "
        "network of [medical](medical.md) is fine-tuned anew on such images. ODIR stands in for "
        "GLV2, and darker, redder and flatter copies of its unseen images for PAPILA. A quarter of "
        "ACRIMA and CIFAR-10 is kept to choose the cut; no method is trained or calibrated on a "
        "foreign image. Both default fits start from images. AUPR depends on the share of foreign "
        "rows, and OOD-UCE is our definition: neither is comparable with the paper's.\n\n"
        + comparison.METHOD
    ),
)
