"""CUPID's cost, beside the forward pass, MC dropout, and the paper's loop in PyTorch."""

from typing import Any

from benchmarks.common.timing.targets import Target, rounded
from benchmarks.runner import Run
from benchmarks.speed.environments import repeated
from uq_jax.table import Table

_EPOCHS, _BATCH = 15, 4  # Table 11.


def measure(run: Run) -> dict[str, Any]:
    count, tested, repeats = (256, 256, 1) if run.quick else (4096, 1024, 5)
    sizes: dict[str, Any] = {"count": count, "tested": tested, "repeats": repeats}
    figures = {"small": repeated(run, "small ResNet", "with_cupid.small", **sizes)}
    if not run.quick:
        count = 8000 if run.full else 2048
        figures["large"] = repeated(run, "ResNet-18", "with_cupid.resnet18", count=count, steps=9)
        figures["dense"] = repeated(run, "denoiser", "with_cupid.denoiser", count=256)
        figures["PyTorch"] = repeated(run, "PyTorch", "with_torch.steps", "torch", count=9)
    return figures


def _epochs(figures: dict[str, Any]) -> dict[str, float]:
    """Seconds for the paper's 15 epochs, from the time of a step."""
    large, torch = figures["large"], figures["PyTorch"]
    steps, module = _EPOCHS * large["images"] / _BATCH, large["module"]
    one_pass = (torch["step s"] - torch["cached step s"]) / 2 * steps / _EPOCHS
    return {
        "paper": steps * torch["step s"],
        "cached": one_pass + steps * torch["cached step s"],
        "ours": large["forward s"] + module["start s"] + steps * module["step s"],
    }


def _small(small: dict[str, Any]) -> Table:
    images, tested = f"{small['images']:,} images", f"{small['tested']:,} images"
    whole, part = small["forward s"], small["tested forward s"]
    rows = [
        (f"forward pass, {images}", whole, whole, small["forward MB"]),
        ("the same with XLA's default options", small["untuned passes"] * whole, whole, None),
        ("split", small["split s"], whole, None),
        ("first fit", small["first s"], whole, small["fit MB"]),
        ("of which XLA compiles", small["compile s"], whole, None),
        ("second fit", small["later s"], whole, None),
        (f"forward pass, {tested}", part, part, None),
        ("first predict", small["first predict s"], part, None),
        ("predict", small["predict s"], part, None),
        ("MC dropout, ten passes", small["dropout passes"] * part, part, None),
    ]
    return Table(
        ["", "seconds", "forward passes", "peak MB"],
        [[name, *map(rounded, (s, s / unit, peak))] for name, s, unit, peak in rows],
        f"CUPID on the small ResNet, whose plain pass is fastest in batches of {small['batch']}",
    )


def _large(figures: dict[str, Any]) -> Table:
    large, torch, epochs = figures["large"], figures["PyTorch"], _epochs(figures)
    module, paper = large["module"], epochs["paper"]
    rows = [
        ("PyTorch, the paper's loop", torch["step s"], paper, None, torch["peak MB"]),
        ("PyTorch, activations cached", torch["cached step s"], epochs["cached"], None, None),
        ("ours, the same module", module["step s"], epochs["ours"], module["start s"], None),
        ("ours, a default fit", None, large["first s"], large["compile s"], large["fit MB"]),
        ("one forward pass", None, large["forward s"], None, large["forward MB"]),
    ]
    return Table(
        ["", "step, ms", "whole, s", "times as fast", "compile, s", "peak MB"],
        [
            [name, *map(rounded, (step and 1000 * step, whole, paper / whole, *others))]
            for name, step, whole, *others in rows
        ],
        f"CUPID on ResNet-18, {large['images']:,} images of 96x96. The first three wholes are "
        f"extrapolated to 15 epochs. The module has {torch['parameters']:,} parameters in PyTorch "
        f"and {module['parameters']:,} in Flax",
    )


def tables(figures: dict[str, Any]) -> list[Table]:
    return [_small(figures["small"]), *([_large(figures)] if "large" in figures else [])]


def targets(figures: dict[str, Any]) -> list[Target]:
    small = figures["small"]
    predict = small["predict s"] / small["tested forward s"]
    fit = small["first s"] / small["forward s"]
    found = [
        Target("small ResNet: predict, in forward passes", predict, "at most", 1.15),
        Target("small ResNet: first fit, in forward passes", fit, "at most", 3),
        Target("small ResNet: novelty's AUROC on noise", small["noise AUROC"], "at least", 0.9),
    ]
    if "large" in figures:
        ratio = _epochs(figures)["paper"] / figures["large"]["first s"]
        what = "ResNet-18: the paper's 15 epochs in PyTorch, over a default fit"
        found.append(Target(what, ratio, "at least", 20))
    if dense := figures.get("dense"):
        what = (
            f"denoiser, {dense['images']} outputs of 128x128x3: first fit in seconds, where a pass "
            f"takes {rounded(dense['forward s'])}"
        )
        found.append(Target(what, dense["first s"], "at most", max(20 * dense["forward s"], 60)))
    return found
