"""The tables of the `superres` experiment, from whichever of its parts have run."""

from collections.abc import Sequence
from typing import Any

from benchmarks.common.superres.cells import Seeds, cells, headings
from benchmarks.common.superres.maps import KINDS
from benchmarks.common.superres.scores import METRICS
from benchmarks.superres import printed
from uq_jax.table import Table


def by_map(figures: dict[str, Any]) -> dict[str, Seeds]:
    """Each map's scores, under a name such as "aleatoric, defaults" or "BayesCap"."""

    def of(seeds: list[Any], kind: str) -> Seeds:
        return [{name: maps[kind] for name, maps in seed["scores"].items()} for seed in seeds]

    ours, rivals = figures.get("cupid", {}), figures.get("rivals", {})
    found = {f"{kind}, {name}": of(seeds, kind) for name, seeds in ours.items() for kind in KINDS}
    return found | {name: of(seeds, "variance") for name, seeds in rivals.items()}


def tables(figures: dict[str, Any]) -> list[Table]:
    """The paper's Tables 14, 3 with 25, 24 and 27."""
    found = [_quality(figures["generator"])] if "generator" in figures else []
    if maps := by_map(figures):
        tests = next(iter(maps.values()))[0]
        found += [_agreement(maps, test) for test in printed.SETS if test in tests]
        found += [_correlations(maps)] if "cupid" in figures else []
        found += [_costs(figures)]
    return found


def _joined(values: Sequence[float]) -> str:
    return " / ".join(f"{value:.3f}" for value in values)


def _quality(found: dict[str, Any]) -> Table:
    columns, rows = ["set"], {test: [test] for test in found["generator"]}
    for metric, values in printed.TABLE_14.items():
        columns += [f"{metric}, {whose}" for whose in ("bicubic", "ours", "printed")]
        for test, row in rows.items():
            row += [found[whose][test][metric] for whose in ("bicubic", "generator")]
            row.append(values[printed.SETS.index(test)])
    title = "The generator, on luminance (Table 14's is an adversarial ESRGAN: not comparable)"
    return Table(columns, list(rows.values()), title)


def _agreement(maps: dict[str, Seeds], test: str) -> Table:
    metrics = [f"{name} L{power}" for power in (1, 2) for name in METRICS]
    rows = [
        [
            name,
            *cells(seeds, test, metrics),
            _joined(printed.TABLE_3[name.partition(",")[0]][printed.SETS.index(test)]),
        ]
        for name, seeds in maps.items()
    ]
    size = "a stand-in, at reduced size" if test == "IXI" else "at reduced size"
    columns = ["map", *headings(metrics), "printed Pearson / AUSE / UCE, L1"]
    return Table(columns, rows, f"{test}: how each map follows the error (Tables 3, 25; {size})")


def _correlations(maps: dict[str, Seeds]) -> Table:
    metrics = [f"{name} L{power}" for power in (1, 2) for name in ("Spearman", "Pearson")]
    rows = [
        [test, name, *cells(seeds, test, metrics), _joined(values)]
        for name, seeds in maps.items()
        for test, values in zip(
            printed.SETS, printed.TABLE_24.get(name.partition(",")[0], ()), strict=False
        )
        if test in seeds[0]
    ]
    title = "Ranks against values (at reduced size; Table 24's plug-in is after the upsampling)"
    return Table(["set", "map", *metrics, "printed, in that order"], rows, title)


def _costs(figures: dict[str, Any]) -> Table:
    ours = {f"CUPID, {name}": seeds for name, seeds in figures.get("cupid", {}).items()}
    rows = [
        [
            name,
            seeds[0]["setting"] or None,
            *(round(seeds[0][phase], 1) for phase in ("training", "testing")),
            *printed.TABLE_27[name.partition(",")[0]],
        ]
        for name, seeds in (ours | figures.get("rivals", {})).items()
    ]
    return Table(
        [
            "method",
            "chosen",
            "training or tuning",
            "testing",
            "printed training",
            "printed testing",
        ],
        rows,
        "Processor seconds of the first seed, with compilation; testing is of all sets (Table 27's "
        "are clock seconds: not comparable)",
    )
