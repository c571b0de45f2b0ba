"""The choices that `fit` makes: ours, and the paper's."""

import dataclasses

from uq_jax import checks

MAX_INDUCING_POINTS = 2048
MAX_BATCH_SIZE = 16_384


@dataclasses.dataclass(frozen=True)
class Preset:
    """The defaults. Change one with `fit(..., preset=Preset(inducing_points=256))`.

    Attributes:
        inducing_points: Of the residual mean. A step's cost grows with their square.
        noise_inducing_points: Of the log noise.
        column_kernel: `ColumnKernel`, or else the paper's squared exponential.
        learned_noise_shape: The `Mixture` likelihood, or else the paper's Gaussian.
        prediction_as_input: Whether the GPs see the black box's output as one more column.
        robust_scaling: Scales that wild values cannot set, or else the paper's ranges.
        batch_size: Tables with more rows than this train on minibatches.
        step_size: Of the natural step on a full batch; minibatches take 0.4 times this.
        learning_rate: Of Adam.
        max_steps: The most steps to take, rounded up to a multiple of 20.
        tolerance: Training winds down once 20 steps gain less than this, in nats a row. With None
            it takes `max_steps` steps at constant rates.
    """

    inducing_points: int = 128
    noise_inducing_points: int = 32
    column_kernel: bool = True
    learned_noise_shape: bool = True
    prediction_as_input: bool = True
    robust_scaling: bool = True
    batch_size: int = 1024
    step_size: float = 1.0
    learning_rate: float = 0.08
    max_steps: int = 400
    tolerance: float | None = 0.004

    def __post_init__(self) -> None:
        limits = {
            "inducing_points": MAX_INDUCING_POINTS,
            "noise_inducing_points": MAX_INDUCING_POINTS,
            "batch_size": MAX_BATCH_SIZE,
            "max_steps": 1_000_000,
        }
        for name, limit in limits.items():
            value = checks.positive_int(name, getattr(self, name))
            if value > limit:
                raise ValueError(f"{name} can be at most {limit:,}, not {value:,}.")
            object.__setattr__(self, name, value)  # A NumPy integer could not be saved as JSON.
        for name in ("step_size", "learning_rate", "tolerance"):
            if name == "tolerance" and self.tolerance is None:
                continue
            if not 0 < (number := float(getattr(self, name))) <= 1:
                raise ValueError(f"{name} must be above 0 and at most 1, not {number}.")
            object.__setattr__(self, name, number)


PRESETS = {
    "default": Preset(),
    "paper": Preset(
        inducing_points=50,
        noise_inducing_points=50,
        column_kernel=False,
        learned_noise_shape=False,
        prediction_as_input=False,
        robust_scaling=False,
        batch_size=4096,
        step_size=0.1,
        learning_rate=0.01,
        max_steps=1000,
        tolerance=None,
    ),
}
