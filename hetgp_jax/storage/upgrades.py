"""From the contents of each version of the format to those of the next."""

from typing import Any

import numpy as np

from hetgp_jax.rows import familiarity
from hetgp_jax.rows.layout import Layout
from hetgp_jax.rows.scaling import Affine
from hetgp_jax.storage import tables
from uq_jax.storage.formats import Contents

# Version 1 kept each column's least and greatest value. New rows may lie so many deviations beyond.
_MARGINS = np.array([[-1], [1]])
_NO_NOTES: dict[str, Any] = {
    **dict.fromkeys(("prediction", "target", "time", "encoding", "latest", "digest")),
    "spellings": {},
    "missing": [],
    "level": 0.95,
}


def to_version_2(contents: Contents) -> Contents:
    """Version 1 has nothing by which its correction could fade off the data, so that never does.

    It had no supports, one shape of noise, and one inflation for all outputs.
    """
    arrays, settings = contents
    settings = _unwrapped(settings) if "gp" in settings else settings
    settings = {"output_names": (), "table": None, "command": _NO_NOTES} | settings
    outputs, _, columns = arrays["params/mean/inducing"].shape
    shapes = {"rates": [columns], "line": [columns], "agreeing": [2], "variance": []}
    added = {f"fading/{name}": np.zeros([outputs, *shapes[name]], np.float32) for name in shapes}
    added["fading/loudest"] = np.full(outputs, np.inf, np.float32)
    added["scaling/inflation"] = np.full(outputs, arrays["scaling/inflation"])
    added["familiar"] = _familiar(arrays, settings)
    changed = {
        "preset": settings["preset"] | {"local_noise_shape": False, "find_support": False},
        "supports": [{"low": None, "high": None, "whole": False}] * outputs,
    }
    return Contents(arrays | added, settings | changed)


def _unwrapped(settings: dict[str, Any]) -> dict[str, Any]:
    """The command's model of version 1, `hetgp-table`, held the settings of a fit under `gp`.

    It kept no spellings, and read no date with a year of two digits first.
    """
    unknown: dict[str, Any] = {"decimal": None, "unit": None, "stated_unit": "", "codes": []}
    unknown |= {"abbreviated": False, "orders": ["day-first", "month-first"], "middle_year": None}
    spellings = {settings["prediction"]: unknown | {"kind": "number"}}
    for column in settings["columns"]:
        spellings[column["name"]] = unknown | {"kind": column["kind"]}
        if column["kind"] == "date":
            spellings[column["name"]]["middle_year"] = 1970 + int(column["fill"] // 365.2425)
    columns = [c | {"cycles": [], "known": [], "open": c["other"] > 0} for c in settings["columns"]]
    notes = {"prediction": settings["prediction"], "missing": settings["missing"]}
    return settings["gp"] | {
        "column_names": [column["name"] for column in columns],
        "table": {"columns": columns, "unused": []},
        "command": _NO_NOTES | notes | {"spellings": spellings},
    }


def _familiar(arrays: dict[str, Any], settings: dict[str, Any]) -> np.ndarray:
    ranges = []
    for place, name in enumerate(("x", "prediction")):
        affine = Affine(arrays[f"scaling/{name}/centre"], arrays[f"scaling/{name}/weight"])
        seen = arrays[f"scaling/seen/{place}"][:, : len(affine.centre)]
        ranges.append(affine.unscaled(seen + _MARGINS))
    encoding = settings["table"] and tables.restored(settings["table"], settings["column_names"])
    layout = Layout(ranges[0].shape[1], (), (), encoding=encoding)
    return familiarity.of_cells(layout.table, *ranges)
