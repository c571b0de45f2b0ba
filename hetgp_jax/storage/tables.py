"""The stored name of each setting of a table's encoding."""

from collections.abc import Mapping, Sequence
from typing import Any

from uq_jax.frames.encoding import Column, Encoding


def stored(encoding: Encoding) -> dict[str, Any]:
    columns = [
        {"name": c.name, "kind": c.kind, "levels": c.levels, "fill": c.fill, "other": c.other}
        | {"cycles": c.cycles, "known": c.known, "open": c.is_open}
        for c in encoding.columns
    ]
    return {"columns": columns, "unused": encoding.unused}


def restored(table: Mapping[str, Any], names: Sequence[str]) -> Encoding:
    """The inverse of `stored`, for a table whose columns had these `names`."""
    columns = tuple(
        Column(
            name=c["name"],
            kind=c["kind"],
            levels=tuple(c["levels"]),
            fill=c["fill"],
            other=c["other"],
            cycles=tuple(c["cycles"]),
            known=tuple(c["known"]),
            is_open=c["open"],
        )
        for c in table["columns"]
    )
    return Encoding(tuple(names), columns, tuple((name, why) for name, why in table["unused"]))
