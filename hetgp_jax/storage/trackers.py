"""The stored name of each array of a tracker, which a fit with `time=` has."""

from hetgp_jax.tracking.averages import Averages, Regression
from hetgp_jax.tracking.bias import Bias, Followed
from hetgp_jax.tracking.coverage import Coverage
from hetgp_jax.tracking.noise import Noise
from hetgp_jax.tracking.output import Output
from hetgp_jax.tracking.series import Series
from hetgp_jax.tracking.tracker import Tracker


def _averages(name: str) -> Averages:
    return Averages(values=f"tracker/{name}/values", counts=f"tracker/{name}/counts")


def _regression(name: str) -> Regression:
    return Regression(
        gram=f"tracker/{name}/gram",
        cross=f"tracker/{name}/cross",
        coefficients=f"tracker/{name}/coefficients",
        whitening=f"tracker/{name}/whitening",
    )


def _followed(name: str) -> Followed:
    return Followed(level=_averages(f"{name}/level"), off_line=_averages(f"{name}/off_line"))


NAMES = Tracker(
    series=Series(
        columns="tracker/series/columns", origin="tracker/series/origin", keys="tracker/series/keys"
    ),
    outputs=Output(
        columns="tracker/columns",
        size_per_deviation="tracker/size_per_deviation",
        bias=Bias(
            quick=_regression("bias/quick"),
            slow=_regression("bias/slow"),
            residual=_followed("bias/residual"),
            correction=_followed("bias/correction"),
            blend=_regression("bias/blend"),
            misses=_averages("bias/misses"),
        ),
        noise=Noise(
            errors=_averages("noise/errors"),
            log_noise=_averages("noise/log_noise"),
            log_doubt=_averages("noise/log_doubt"),
            blend=_regression("noise/blend"),
        ),
        coverage=Coverage(
            sums="tracker/coverage/sums",
            scores="tracker/coverage/scores",
            steps="tracker/coverage/steps",
        ),
    ),
    firm="tracker/firm",
    rows_a_step="tracker/rows_a_step",
    longest_block="tracker/longest_block",
)
