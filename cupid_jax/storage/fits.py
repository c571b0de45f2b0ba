"""The saved form of a fit. The model is not in it: `load` is given that, and checks it."""

import dataclasses
import os
from typing import Any

import jax
import numpy as np

from cupid_jax import plugins
from cupid_jax.answers.calibration import Calibration
from cupid_jax.fitted import Fitted
from cupid_jax.plugins import adapter
from cupid_jax.pure.model import Params
from cupid_jax.rows import checks as inputs
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import input_structure
from cupid_jax.storage import fingerprint, names
from uq_jax.storage import folders
from uq_jax.storage.formats import Contents, Format, by_name, from_names

FORMAT = Format("cupid")
_PLUGINS = {name: getattr(plugins, name) for name in plugins.__all__}


def save(fitted: Fitted, path: str | os.PathLike[str]) -> None:
    """Write `fitted` to the folder `path`."""
    params, calibration = fitted.params, fitted._calibration
    arrays = {
        "weights": params.weights,
        "buffers": params.buffers,
        "probe": jax.tree.leaves(fitted._probe),
        "fingerprint": fingerprint.take(fitted.parts, fitted._probe),
    }
    settings = {
        "at": fitted.parts.at,
        "plugin": _describe(params.plugin),
        "layout": names.of_layout(params.layout),
        "preset": params.preset,
        "lambda_1": params.lambda_1,
        "lambda_2": params.lambda_2,
        "pooling": names.of_pooling(fitted._pooling),
        "column_names": fitted._columns,
        "views": len(fitted._bank.spaces),
        "inputs": len(arrays["probe"]),
        "strata": None if calibration is None else calibration.scores.names,
    }
    arrays = {
        **folders.named_leaves(arrays),
        **by_name(names.scales(), params.scales),
        **by_name(names.history(), fitted.history),
        **by_name(names.bank(len(fitted._bank.spaces)), fitted._bank),
        **by_name(
            names.calibration(settings["strata"], params.layout),
            calibration and calibration.arrays(),
        ),
    }
    FORMAT.save(path, Contents(arrays, settings))


def load(
    path: str | os.PathLike[str], parts: Split, *, plugin: adapter.Plugin | None = None
) -> Fitted:
    """Open what `fitted.save(path)` wrote.

    Args:
        path: The folder.
        parts: The same model with the same weights, split at the same place.
        plugin: The module that was passed to `fit`, if it was your own. Code is never saved.

    Raises:
        OSError, ValueError: The folder is missing or damaged, or is for another model.
    """
    inputs.check_parts(parts)
    arrays, settings = FORMAT.load(path)

    def part(name: str, template: Any) -> Any:
        return folders.fill(template, arrays, name)

    leaves = part("probe", [0] * settings["inputs"])
    probe = _same_model(path, parts, leaves, settings, arrays)
    layout = names.to_layout(settings["layout"])
    if plugin is None:
        if settings["plugin"] is None:
            raise ValueError(f"{path} was fitted with your own plug-in. Pass it again as plugin=.")
        plugin = _PLUGINS[settings["plugin"]["name"]](**_tuples(settings["plugin"]["fields"]))
    task = "classification" if layout.classification else "regression"
    structure, *variables = adapter.outline(plugin, inputs.shapes_of(parts, task, probe).activation)
    template = dict(zip(("weights", "buffers"), variables, strict=True))
    stored = {k: v.shape for k, v in arrays.items() if k.startswith(("weights/", "buffers/"))}
    if stored != {k: np.shape(v) for k, v in folders.named_leaves(template).items()}:
        raise ValueError(
            f"{path} holds the weights of another plug-in. Pass the one that was fitted."
        )
    params = Params(
        **part("", template),
        scales=from_names(names.scales(), arrays),
        plugin=structure,
        layout=layout,
        **{name: settings[name] for name in ("preset", "lambda_1", "lambda_2")},
    )
    bank = from_names(names.bank(settings["views"]), arrays)
    held = from_names(names.calibration(settings["strata"], layout), arrays)
    calibration = held and Calibration(**held)
    params, bank = jax.device_put((params, bank))
    history, pooling = from_names(names.history(), arrays), names.to_pooling(settings["pooling"])
    return Fitted(
        parts, params, history, bank, probe, calibration, pooling, tuple(settings["column_names"])
    )


def _same_model(
    path: Any, parts: Split, leaves: list[np.ndarray], settings: Any, arrays: dict[str, np.ndarray]
) -> Any:
    """The probe, once `parts` has been seen to treat it as the saved model did."""
    at, is_regression = settings["at"], not settings["layout"]["classification"]
    error = float(arrays["scales/error"].max()) if is_regression else np.inf
    refusal = (
        f"{path} was fitted for another base model, or another cut (there {at!r}, here "
        f"{parts.at!r}): {{}}. Split the model that it was fitted for, or fit again."
    )
    try:
        probe = input_structure(parts).unflatten(leaves)
        found = fingerprint.take(parts, probe)
    except (TypeError, ValueError) as cause:
        raise ValueError(refusal.format("it takes other inputs")) from cause
    if name := fingerprint.difference(folders.fill(found, arrays, "fingerprint"), found, error):
        raise ValueError(refusal.format(f"there is a difference in its {name}"))
    return probe


def _describe(plugin: Any) -> dict[str, Any] | None:
    if type(plugin) not in _PLUGINS.values():
        return None
    names = {field.name for field in dataclasses.fields(plugin)} - {"parent", "name"}
    return {"name": type(plugin).__name__, "fields": {n: getattr(plugin, n) for n in sorted(names)}}


def _tuples(value: Any) -> Any:
    """JSON's lists as tuples, which are hashable."""
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
