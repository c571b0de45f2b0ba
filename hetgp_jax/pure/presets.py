"""The choices that `fit` makes: ours, and the paper's."""

import dataclasses
import math
from typing import Any

from uq_jax import checks

MAX_INDUCING_POINTS = 2048
MAX_BATCH_SIZE = 16_384
MAX_STEPS = 1_000_000
# Numbers in one batch's inputs and kernel matrices, and in the posteriors of all outputs.
MAX_BATCH_VALUES = 2**25
MAX_MODEL_VALUES = 2**26
# The mean's inducing points by default. With fewer, boosted trees find more of the mean; the larger
# number costs four times as much, and pays only on a table with enough rows.
INDUCING_POINTS, MORE_INDUCING_POINTS, ROWS_FOR_MORE = 128, 256, 6000


@dataclasses.dataclass(frozen=True)
class Preset:
    """The defaults. Change one with `fit(..., preset=Preset(inducing_points=256))`.

    Attributes:
        inducing_points: Of the residual mean. By default 128, or 256 past 6,000 rows. A step's cost
            grows with their square.
        noise_inducing_points: Of the log noise.
        column_kernel: `ColumnKernel`, or else the paper's squared exponential.
        learned_noise_shape: The `Mixture` likelihood, or else the paper's Gaussian.
        prediction_as_input: Whether the GPs see the black box's output as one more column.
        robust_scaling: Scales that wild values cannot set, or else the paper's ranges.
        widening: Variances are multiplied by 1 + widening / N, for what the kernels and the noise
            shape learned from the same N rows.
        batch_size: Tables with more rows than this train on minibatches.
        step_size: Of the natural step on a full batch; minibatches take 0.8 times this.
        learning_rate: Of Adam.
        warm_up: Whether 40 steps that are lenient to the mean come first: see `loss`.
        wind_down: Whether 40 to 60 last steps anneal the rates, and refit the noise level.
        max_steps: The most steps between those two, rounded up to a multiple of 20.
        tolerance: Those steps stop once 20 of them, or 60 on minibatches, gain less than this in
            nats a row. With None all `max_steps` are taken.
        local_noise_shape: Whether a learned shape follows the input, as `LocalMixture`'s does.
        find_support: Whether to look for bounds and whole numbers if `fit` is given no `support`.
    """

    inducing_points: int | None = None
    noise_inducing_points: int = 64
    column_kernel: bool = True
    learned_noise_shape: bool = True
    prediction_as_input: bool = True
    robust_scaling: bool = True
    widening: float = 12
    batch_size: int = 1024
    step_size: float = 1.0
    learning_rate: float = 0.12
    warm_up: bool = True
    wind_down: bool = True
    max_steps: int = 360
    tolerance: float | None = 0.004
    local_noise_shape: bool = True
    find_support: bool = True

    def __post_init__(self) -> None:
        limits = {
            "inducing_points": MAX_INDUCING_POINTS,
            "noise_inducing_points": MAX_INDUCING_POINTS,
            "batch_size": MAX_BATCH_SIZE,
            "max_steps": MAX_STEPS,
        }
        for name, limit in limits.items():
            if name == "inducing_points" and self.inducing_points is None:
                continue
            value = checks.positive_int(name, getattr(self, name))
            if value > limit:
                raise ValueError(f"{name} can be at most {limit:,}, not {value:,}.")
            object.__setattr__(self, name, value)  # A NumPy integer could not be saved as JSON.
        if not 0 <= self.widening < math.inf:
            raise ValueError(f"widening must be 0 or more, not {self.widening}.")
        object.__setattr__(self, "widening", float(self.widening))
        for name in ("step_size", "learning_rate", "tolerance"):
            if name == "tolerance" and self.tolerance is None:
                continue
            if not 0 < (number := float(getattr(self, name))) <= 1:
                raise ValueError(f"{name} must be above 0 and at most 1, not {number}.")
            object.__setattr__(self, name, number)


def sized(preset: Preset, rows: int, columns: int, outputs: int) -> Preset:
    """`preset` with its inducing points chosen for a table, unless memory could run out."""
    usual = INDUCING_POINTS if rows <= ROWS_FOR_MORE else MORE_INDUCING_POINTS
    points = preset.inducing_points or usual
    both = min(points, rows), min(preset.noise_inducing_points, rows)
    batch = min(preset.batch_size, rows)
    if (values := batch * (sum(both) + columns)) > MAX_BATCH_VALUES:
        raise ValueError(
            f"A batch of {batch:,} rows, times {sum(both):,} inducing points and {columns:,} "
            f"columns, is {values:,} numbers, and the limit is {MAX_BATCH_VALUES:,}. Lower "
            "batch_size or inducing_points."
        )
    if (values := outputs * sum(each * (each + columns) for each in both)) > MAX_MODEL_VALUES:
        raise ValueError(
            f"{outputs} outputs with {sum(both):,} inducing points in {columns:,} columns need "
            f"{values:,} numbers, and the limit is {MAX_MODEL_VALUES:,}. Fit fewer outputs at "
            "once, or lower inducing_points."
        )
    return dataclasses.replace(preset, inducing_points=points)


def choose(preset: Any, **changes: int | None) -> Preset:
    """The preset that `fit` was asked for, with those `changes` that are not None."""
    if not isinstance(preset, Preset):
        preset = PRESETS[checks.choice("preset", preset, PRESETS)]
    given: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    return dataclasses.replace(preset, **given)


PRESETS = {
    None: Preset(),
    "paper": Preset(
        inducing_points=50,
        noise_inducing_points=50,
        column_kernel=False,
        learned_noise_shape=False,
        prediction_as_input=False,
        robust_scaling=False,
        widening=0,
        batch_size=4096,
        step_size=0.1,
        learning_rate=0.01,
        warm_up=False,
        wind_down=False,
        max_steps=1000,
        tolerance=None,
        local_noise_shape=False,
        find_support=False,
    ),
}
