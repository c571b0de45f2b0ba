"""The format `cupid`: a fit without its model. `load` is given that, and checks it."""

import dataclasses
import os
from typing import Any

import jax
import numpy as np

from cupid_jax import plugins
from cupid_jax.outputs.layout import Layout
from cupid_jax.plugins import adapter
from cupid_jax.pure.model import Params
from cupid_jax.rows.checks import shapes_of
from cupid_jax.splitting import Split
from cupid_jax.splitting.parts import input_structure, with_answers
from cupid_jax.storage import fingerprint, schema, upgrades
from cupid_jax.storage.record import Record
from uq_jax.storage import folders
from uq_jax.storage.formats import Contents, Format, by_name, from_names

FORMAT = Format("cupid", (upgrades.from_1_to_2,))
_PLUGINS = {name: getattr(plugins, name) for name in plugins.__all__}


def save(path: str | os.PathLike[str], record: Record) -> None:
    """Write `record` to the folder `path`."""
    params, probe = record.params, jax.tree.leaves(record.probe)
    settings = {
        "at": record.parts.at,
        "plugin": _of_plugin(params.plugin),
        "layout": schema.of_layout(params.layout),
        "preset": params.preset,
        "lambda_1": float(params.lambda_1),
        "lambda_2": float(params.lambda_2),
        "pooling": schema.of_pooling(record.pooling),
        "column_names": record.columns,
        "views": len(record.bank.spaces),
        "opinions": len(record.bank.opinions),
        "inputs": len(probe),
        **schema.of_calibration(record.calibration),
    }
    arrays = {
        # The plug-in's variables go under the names that its module gives them.
        **folders.named_leaves({"weights": params.weights, "buffers": params.buffers}),
        **by_name(schema.SCALES, params.scales),
        **by_name(schema.HISTORY, record.history),
        **by_name(schema.bank(settings["views"], settings["opinions"]), record.bank),
        **by_name(schema.calibration(settings, params.layout), record.calibration),
        **by_name(schema.probe(len(probe)), probe),
        **by_name(schema.FINGERPRINT, fingerprint.take(record.parts, record.probe)),
    }
    FORMAT.save(path, Contents(arrays, settings))


def load(path: str | os.PathLike[str], parts: Split, plugin: adapter.Plugin | None) -> Record:
    """The record in the folder `path`, around the model `parts` and any `plugin` of the user's."""
    arrays, settings = contents = FORMAT.load(path)
    layout = schema.to_layout(settings["layout"])
    probe = _same_model(path, contents, parts, layout)
    plugin = _to_plugin(path, settings["plugin"]) if plugin is None else plugin
    shapes = shapes_of(parts, layout.kind, with_answers(parts, probe))
    structure, (weights, buffers) = adapter.outline(plugin, shapes.activation)
    params = Params(
        **_variables(path, arrays, {"weights": weights, "buffers": buffers}),
        scales=from_names(schema.SCALES, arrays),
        plugin=structure,
        layout=layout,
        preset=settings["preset"],
        lambda_1=settings["lambda_1"],
        lambda_2=settings["lambda_2"],
    )
    return Record(
        parts=parts,
        params=jax.device_put(params),
        history=from_names(schema.HISTORY, arrays),
        bank=jax.device_put(
            from_names(schema.bank(settings["views"], settings["opinions"]), arrays)
        ),
        probe=probe,
        calibration=from_names(schema.calibration(settings, layout), arrays),
        pooling=schema.to_pooling(settings["pooling"]),
        columns=tuple(settings["column_names"]),
    )


def _same_model(path: Any, contents: Contents, parts: Split, layout: Layout) -> Any:
    """The probe, once `parts` has been seen to treat it as the saved model did."""
    arrays, settings = contents

    def refusal(cause: str) -> ValueError:
        return ValueError(
            f"{path} was fitted for another base model, or another cut (there {settings['at']!r}, "
            f"here {parts.at!r}): {cause}. Split the model that it was fitted for, or fit again."
        )

    leaves = from_names(schema.probe(settings["inputs"]), arrays)
    try:
        probe = input_structure(parts).unflatten(leaves)
        found = fingerprint.take(parts, probe)
    except (TypeError, ValueError) as cause:
        raise refusal("it takes other inputs") from cause
    # An interval is in the output's own units, so the output must agree to within its errors.
    error = float(arrays[schema.SCALES.error].max()) if "interval" in layout.kind.offers else np.inf
    if part := fingerprint.difference(from_names(schema.FINGERPRINT, arrays), found, error):
        raise refusal(f"there is a difference in its {part}")
    return probe


def _variables(path: Any, arrays: dict[str, np.ndarray], outline: dict[str, Any]) -> dict[str, Any]:
    stored = {k: v.shape for k, v in arrays.items() if k.partition("/")[0] in outline}
    if stored != {k: np.shape(v) for k, v in folders.named_leaves(outline).items()}:
        raise ValueError(
            f"{path} holds the weights of another plug-in. Pass the one that was fitted."
        )
    return folders.fill(outline, arrays)


def _of_plugin(plugin: Any) -> dict[str, Any] | None:
    """One of our plug-ins by its public name and fields; None for a user's."""
    if type(plugin) not in _PLUGINS.values():
        return None
    fields = sorted({field.name for field in dataclasses.fields(plugin)} - {"parent", "name"})
    return {"name": type(plugin).__name__, "fields": {f: getattr(plugin, f) for f in fields}}


def _to_plugin(path: Any, described: dict[str, Any] | None) -> adapter.Plugin:
    if described is None:
        raise ValueError(f"{path} was fitted with your own plug-in. Pass it again as plugin=.")
    return _PLUGINS[described["name"]](**described["fields"])
