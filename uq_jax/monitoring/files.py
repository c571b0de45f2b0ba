"""The format `monitor`: a state as one JSON file, which a scheduled job can keep beside it."""

import hashlib
import json
import os
import uuid
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from uq_jax.monitoring.evidence import Crossing, Evidence
from uq_jax.monitoring.history import Recent, Tally, Trace
from uq_jax.monitoring.panels import Panel
from uq_jax.monitoring.reference import Reference
from uq_jax.monitoring.state import State, Terms
from uq_jax.storage import disk
from uq_jax.storage.formats import by_name

_FORMAT, _VERSION = "monitor", 1
_OPENING = json.dumps({"format": _FORMAT})[:-1].encode()


class Saved(NamedTuple):
    """A file's contents. `notes` are the command's, in JSON's types."""

    false_alarm: float
    state: State
    notes: dict[str, Any]


def save(path: str | os.PathLike[str], terms: Terms, state: State, notes: dict[str, Any]) -> None:
    """Replace the file `path` in one step, if it is not there or holds a monitor's state."""
    refuse_foreign(file := Path(path).expanduser().resolve())
    fields = {
        "format": _FORMAT,
        "format_version": _VERSION,
        "calibration": f"{terms.reference.fingerprint:016x}",
        "false_alarm": terms.false_alarm,
        "notes": notes,
        "arrays": {name: array.tolist() for name, array in by_name(_NAMES, state).items()},
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        disk.write(draft, json.dumps(fields | {"checksum": _checksum(fields)}).encode())
        disk.patiently(lambda: draft.replace(file))
    finally:
        draft.unlink(missing_ok=True)
    disk.sync_folder(file.parent)


def load(path: str | os.PathLike[str], reference: Reference) -> Saved:
    """What `save` wrote for a calibration with this `reference`. All is checked."""
    file = Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(
            f"There is no file {path}. Pass the one that `monitor.save` wrote, or start afresh."
        )
    content = disk.patiently(file.read_bytes)
    if not content.startswith(_OPENING):
        raise ValueError(f"{path} is not the state of a monitor. Pass one, or a new path.")
    damaged = ValueError(f"{path} is damaged. Restore a copy, or start a new monitor.")
    try:
        fields = json.loads(content)
    except ValueError as error:
        raise damaged from error
    if (version := fields.get("format_version", _VERSION)) != _VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads version {_VERSION}. "
            "Upgrade cupid-jax."
        )
    if fields.pop("checksum", None) != _checksum(fields):
        raise damaged
    if fields["calibration"] != f"{reference.fingerprint:016x}":
        raise ValueError(
            f"{path} was gathered for another fit or calibration, so its evidence does not apply. "
            "Use that one, or start a new monitor in a new file."
        )
    state = jax.tree.map(
        lambda name, like: np.array(fields["arrays"][name], like.dtype).reshape(like.shape),
        _NAMES,
        State.start(reference),
    )
    return Saved(fields["false_alarm"], state, fields["notes"])


def refuse_foreign(file: Path) -> None:
    """Refuse to write over anything but a monitor's state or an empty file."""
    if file.is_dir():
        raise FileExistsError(f"{file} is a folder, and a monitor is saved as a file. Name one.")
    if file.exists():
        with file.open("rb") as stream:
            if stream.read(len(_OPENING)) not in (b"", _OPENING):
                raise FileExistsError(
                    f"{file} is not the state of a monitor, so it was left alone. Pass a new path."
                )


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _panel(name: str) -> Panel:
    evidence = Evidence(
        rows=f"{name}/rows_bet_on",
        counts=f"{name}/counts",
        wealth=f"{name}/wealth",
        dated=f"{name}/dated",
        crossing=Crossing(row=f"{name}/crossed", began=f"{name}/began", bet=f"{name}/bet"),
    )
    return Panel(rows=f"{name}/rows", waiting=f"{name}/waiting", evidence=evidence)


def _recent(name: str) -> Recent:
    return Recent(
        rows=f"{name}/rows", counts=f"{name}/counts", places=f"{name}/places", sums=f"{name}/sums"
    )


_NAMES = State(
    scores=_panel("scores"),
    columns=_panel("columns"),
    answers=_panel("answers"),
    losses=_panel("losses"),
    expected=_recent("expected"),
    observed=_recent("observed"),
    trace=Trace(
        stride="trace/stride",
        peaks="trace/peaks",
        expected=Tally(counts="trace/expected/counts", sums="trace/expected/sums"),
        observed=Tally(counts="trace/observed/counts", sums="trace/observed/sums"),
    ),
)
