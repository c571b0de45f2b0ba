"""`manifest.json`: what a saved folder holds, and the checksums that show it to be whole."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from uq_jax.storage import disk, packing

NAME = "manifest.json"
_OPENERS = {
    "cupid": "cupid_jax.load",
    "cupid-export": "cupid_jax.load_exported",
    "hetgp": "hetgp_jax.load",
}
_FORMER_NAMES = {"hetgp-table": "hetgp"}  # In version 1, the command's model had its own name.


def encode(fields: Mapping[str, Any], files: Mapping[str, bytes]) -> bytes:
    """A manifest of JSON-ready `fields`, with a checksum for each of `files` and for itself."""
    manifest = {**fields, "files": {name: _sha256(content) for name, content in files.items()}}
    manifest = json.loads(json.dumps(manifest))  # Checksum it as `check` will see it.
    return json.dumps({**manifest, "checksum": _checksum(manifest)}, indent=1).encode()


def read(folder: Path) -> dict[str, Any]:
    """The manifest in `folder`, which has at least a format and a version."""
    if not (folder / NAME).is_file():
        raise FileNotFoundError(
            f"There is no saved fit at {folder}: it has no {NAME}. "
            "Pass the folder that `save` wrote."
        )
    try:
        manifest = json.loads(disk.patiently((folder / NAME).read_bytes))
    except ValueError as error:
        raise _damaged(folder, f"{NAME} is not valid JSON") from error
    if not isinstance(manifest, dict) or not {"format", "format_version"} <= manifest.keys():
        raise _damaged(folder, f"{NAME} names no format")
    return manifest


def format_of(manifest: Mapping[str, Any]) -> str:
    """The present name of its format."""
    return _FORMER_NAMES.get(name := str(manifest["format"]), name)


def check(folder: Path, manifest: Mapping[str, Any], kind: str, newest: int) -> None:
    """Refuse the manifest of another `kind` or of a version past `newest`, or a damaged one."""
    if (found := format_of(manifest)) != kind:
        raise ValueError(
            f"{folder} holds a {found!r} fit, not a {kind!r} one. "
            f"Open it with {_OPENERS.get(found, 'the call that wrote it')}."
        )
    if (version := manifest["format_version"]) not in range(1, newest + 1):
        raise ValueError(
            f"{folder} has format version {version}, and this release reads up to version "
            f"{newest}. Upgrade cupid-jax."
        )
    if manifest.get("checksum") != _checksum(manifest):
        raise _damaged(folder, f"{NAME} does not match its checksum")


def checked_files(folder: Path, manifest: Mapping[str, Any]) -> dict[str, bytes]:
    """The contents of the files that `manifest` lists. Any others beside them are passed over."""
    found, files = packing.listing(folder / manifest["folder"]), {}
    for name, checksum in manifest["files"].items():
        if name not in found:
            raise _damaged(folder, f"{manifest['folder']}/{name} is missing")
        files[name] = found[name].read_bytes()
        if _sha256(files[name]) != checksum:
            raise _damaged(folder, f"{manifest['folder']}/{name} does not match its checksum")
    return files


def _damaged(folder: Path, fault: str) -> ValueError:
    return ValueError(f"The fit at {folder} is damaged: {fault}. Restore a copy, or fit again.")


def _checksum(manifest: Mapping[str, Any]) -> str:
    fields = {name: value for name, value in manifest.items() if name != "checksum"}
    return _sha256(json.dumps(fields, sort_keys=True).encode())


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
