"""The saved format `hetgp`: the name of every array and setting, and the way to and from them."""

from typing import Any, NamedTuple

from hetgp_jax.answers.fading import Fading
from hetgp_jax.gp.gaussians import Posterior
from hetgp_jax.gp.sparse import SparseGP
from hetgp_jax.kernels import ColumnKernel, SquaredExponential
from hetgp_jax.likelihoods import Gaussian, LocalMixture, Mixture
from hetgp_jax.pure.model import Params
from hetgp_jax.pure.presets import Preset
from hetgp_jax.rows.novelty import Novelty
from hetgp_jax.rows.scaling import Affine, Scaling
from hetgp_jax.storage import notes, tables, trackers, upgrades
from hetgp_jax.storage.notes import Notes
from hetgp_jax.supports.link import Link
from hetgp_jax.supports.support import Support
from hetgp_jax.tracking.tracker import Tracker
from uq_jax.conformal import Scores
from uq_jax.frames.encoding import Encoding
from uq_jax.monitoring import reference
from uq_jax.monitoring.reference import Reference
from uq_jax.storage.formats import Contents, Format, by_name, from_names

# `Preset`'s fields are public, and so are stored under their own names.
_PRESET = (
    *("inducing_points", "noise_inducing_points", "column_kernel", "learned_noise_shape"),
    *("prediction_as_input", "robust_scaling", "widening", "batch_size", "step_size"),
    *("learning_rate", "warm_up", "wind_down", "max_steps", "tolerance"),
    *("local_noise_shape", "find_support"),
)
_SCALING = Scaling(
    x=Affine(centre="scaling/x/centre", weight="scaling/x/weight"),
    prediction=Affine(centre="scaling/prediction/centre", weight="scaling/prediction/weight"),
    offset="scaling/offset",
    unit="scaling/unit",
    inflation="scaling/inflation",
    checked="scaling/checked",
    seen=("scaling/seen/0", "scaling/seen/1"),
)
_FADING = Fading(
    rates="fading/rates",
    line="fading/line",
    agreeing="fading/agreeing",
    variance="fading/variance",
    loudest="fading/loudest",
)
_NOVELTY = Novelty(
    centre="novelty/centre",
    axes="novelty/axes",
    variances="novelty/variances",
    rest="novelty/rest",
    size="novelty/size",
)
_LINK = Link(
    knots="link/knots",
    heights="link/heights",
    slopes="link/slopes",
    low="link/low",
    high="link/high",
    half="link/half",
    trusted="link/trusted",
    cushion="link/cushion",
    middle="link/middle",
    leaning="link/leaning",
)


FORMAT = Format("hetgp", upgrades=(upgrades.to_version_2,))


class Record(NamedTuple):
    """All that is saved of a fit, in the order of `FittedGP`'s fields."""

    params: Params
    fading: Fading
    scaling: Scaling
    link: Link | None
    correction_share: Any
    scores: Scores | None
    tracker: Tracker | None
    familiar: Any
    novelty: Novelty | None
    reference: Reference | None
    preset: Preset
    output_shape: tuple[int, ...]
    column_names: tuple[str, ...]
    output_names: tuple[str, ...]
    supports: tuple[Support, ...]
    encoding: Encoding | None
    notes: Notes


def contents(record: Record) -> Contents:
    """`record` as it is saved."""
    strata = None if record.scores is None else record.scores.names
    signals = reference.settings(record.reference)
    arrays = {
        **by_name(_params(record.preset), record.params),
        **by_name(_FADING, record.fading),
        **by_name(_SCALING, record.scaling),
        **by_name(record.link and _LINK, record.link),
        "correction_share": record.correction_share,
        **by_name(_scores(strata), record.scores),
        **by_name(record.tracker and trackers.NAMES, record.tracker),
        "familiar": record.familiar,
        **by_name(record.novelty and _NOVELTY, record.novelty),
        **by_name(reference.stored_names(signals), record.reference),
    }
    settings = {
        "preset": {name: getattr(record.preset, name) for name in _PRESET},
        "output_shape": record.output_shape,
        "column_names": record.column_names,
        "output_names": record.output_names,
        "supports": [{"low": s.low, "high": s.high, "whole": s.whole} for s in record.supports],
        "strata": strata,
        "signals": signals,
        "table": record.encoding and tables.stored(record.encoding),
        "command": notes.stored(record.notes),
    }
    return Contents(arrays, settings)


def record(contents: Contents) -> Record:
    """The inverse of `contents`."""
    arrays, settings = contents
    preset = Preset(**settings["preset"])
    return Record(
        params=from_names(_params(preset), arrays),
        fading=from_names(_FADING, arrays),
        scaling=from_names(_SCALING, arrays),
        link=from_names(_LINK, arrays) if _LINK.knots in arrays else None,
        correction_share=arrays["correction_share"],
        scores=from_names(_scores(settings["strata"]), arrays),
        tracker=from_names(trackers.NAMES, arrays)
        if trackers.NAMES.rows_a_step in arrays
        else None,
        familiar=arrays["familiar"],
        novelty=from_names(_NOVELTY, arrays) if _NOVELTY.centre in arrays else None,
        reference=from_names(reference.stored_names(settings.get("signals")), arrays),
        preset=preset,
        output_shape=tuple(settings["output_shape"]),
        column_names=tuple(settings["column_names"]),
        output_names=tuple(settings["output_names"]),
        supports=tuple(Support(s["low"], s["high"], s["whole"]) for s in settings["supports"]),
        encoding=settings["table"] and tables.restored(settings["table"], settings["column_names"]),
        notes=notes.restored(settings["command"]),
    )


def _params(preset: Preset) -> Params:
    mixture = _named(Mixture, "params/likelihood", "tail", "skew", "logits", "shifts")
    if preset.local_noise_shape:
        mixture = LocalMixture(overall=mixture, slopes="params/likelihood/slopes")
    return Params(
        mean=_gp("params/mean", preset),
        noise=_gp("params/noise", preset),
        noise_level="params/noise_level",
        likelihood=mixture if preset.learned_noise_shape else Gaussian(),
    )


def _gp(prefix: str, preset: Preset) -> SparseGP:
    kernel = _named(SquaredExponential, f"{prefix}/kernel", "log_amplitude", "log_length")
    if preset.column_kernel:
        fields = "log_amplitude", "log_length", "log_slope", "log_relevance", "reach"
        kernel = _named(ColumnKernel, f"{prefix}/kernel", *fields)
    inducing: Any = f"{prefix}/inducing"
    posterior = _named(Posterior, f"{prefix}/posterior", "mean", "covariance")
    return SparseGP(kernel=kernel, inducing=inducing, posterior=posterior)


def _named(public_class: Any, prefix: str, *fields: str) -> Any:
    return public_class(**{field: f"{prefix}/{field}" for field in fields})


def _scores(strata: Any) -> Scores | None:
    if strata is None:
        return None
    return Scores(values="scores/values", codes="scores/codes", names=tuple(strata))
