"""A saved folder: arrays written by Orbax beside a versioned, checksummed JSON manifest.

A save writes a new `arrays-<id>` folder, then replaces `manifest.json`, which names that folder, in
one atomic step. Whenever the process dies, the manifest names a complete set of arrays.
"""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from uq_jax.warning import warn

_MANIFEST = "manifest.json"
_OPENERS = {
    "cupid": "cupid_jax.load",
    "cupid-export": "cupid_jax.load_exported",
    "hetgp": "hetgp_jax.load in Python",
    "hetgp-table": "the command `hetgp-jax predict`",
}
_WRITTEN_BY_US = re.compile(r"arrays-[0-9a-f]{32}.*")


def save(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    arrays: Mapping[str, Any],
    settings: Mapping[str, Any],
) -> None:
    """Write `arrays` and JSON-ready `settings` to the folder `path`, over an older save if any."""
    if jax.process_index() != 0:  # Orbax writes host arrays from there alone.
        warn(
            f"Only process 0 saves, so process {jax.process_index()} wrote nothing to {path}. Call "
            "`save` under `if jax.process_index() == 0`."
        )
        return
    refuse_foreign(folder := _folder(path), kind)
    folder.mkdir(parents=True, exist_ok=True)
    hosted = {name: np.asarray(value) for name, value in arrays.items()}
    name = f"arrays-{uuid.uuid4().hex}"
    try:
        with _checkpointer() as checkpointer:
            # Orbax refuses empty arrays; the manifest's shapes are enough to rebuild them.
            checkpointer.save(folder / name, {k: v for k, v in hosted.items() if v.size})
        for marker in (folder / name).glob("commit_success.txt"):
            marker.write_bytes(b"")  # It names the local path, which a shared fit should not.
        manifest = {
            "format": kind,
            "format_version": version,
            "settings": dict(settings),
            "arrays": {k: {"shape": v.shape, "dtype": v.dtype.name} for k, v in hosted.items()},
            "folder": name,
            "files": _file_checksums(folder / name),
        }
        manifest = json.loads(json.dumps(manifest))  # Checksum it as `load` will see it.
        with open(folder / f"{name}.json", "w", encoding="utf-8") as draft:
            json.dump({**manifest, "checksum": _checksum(manifest)}, draft, indent=1)
            draft.flush()
            os.fsync(draft.fileno())
    except BaseException:
        _remove([entry for entry in folder.iterdir() if entry.name.startswith(name)])
        raise
    os.replace(draft.name, folder / _MANIFEST)
    _remove([e for e in folder.iterdir() if _WRITTEN_BY_US.fullmatch(e.name) and e.name != name])


def load(
    path: str | os.PathLike[str], kind: str, newest: int
) -> tuple[dict[str, np.ndarray], dict[str, Any], int]:
    """The arrays, settings and version, up to `newest`, that `save` wrote. All is checked."""
    import orbax.checkpoint as ocp

    folder = _folder(path)
    manifest = _read_manifest(folder)
    if manifest["format"] != kind:
        raise ValueError(
            f"{folder} holds a {manifest['format']!r} fit, not a {kind!r} one. "
            f"Open it with {_OPENERS.get(manifest['format'], 'the call that wrote it')}."
        )
    if (version := manifest["format_version"]) not in range(1, newest + 1):
        raise ValueError(
            f"{folder} has format version {version}, and this release reads up to version "
            f"{newest}. Upgrade cupid-jax."
        )
    if manifest.pop("checksum", None) != _checksum(manifest):
        raise _damaged(folder, f"{_MANIFEST} does not match its checksum")
    stored = folder / manifest["folder"]
    found = _file_checksums(stored)
    for file, checksum in manifest["files"].items():
        if found.get(file) != checksum:
            fault = "does not match its checksum" if file in found else "is missing"
            raise _damaged(folder, f"{manifest['folder']}/{file} {fault}")
    arrays = {k: np.empty(v["shape"], v["dtype"]) for k, v in manifest["arrays"].items()}
    as_numpy = {k: ocp.RestoreArgs(restore_type=np.ndarray) for k, v in arrays.items() if v.size}
    with _checkpointer() as checkpointer:
        restored = checkpointer.restore(stored, restore_args=as_numpy)
    return arrays | {k: np.asarray(v) for k, v in restored.items()}, manifest["settings"], version


def exists(path: str | os.PathLike[str]) -> bool:
    """Whether a save to `path` has been completed."""
    return (_folder(path) / _MANIFEST).is_file()


def named_leaves(tree: Any, prefix: str = "") -> dict[str, Any]:
    """The leaves of `tree` by their paths, such as `prefix/trunk/kernel`."""
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(tree)}


def fill(template: Any, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Any:
    """The inverse of `named_leaves`: `template` with each leaf taken from `arrays`."""
    return jax.tree.map_with_path(lambda path, _: arrays[_name(prefix, path)], template)


def _folder(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"{path} is a URL. Pass a local folder, or one where a bucket is mounted.")
    return Path(path).expanduser().resolve()


def _checkpointer() -> Any:
    """Orbax for this process alone. By default it would wait for all under `jax.distributed`."""
    import orbax.checkpoint as ocp

    me = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"process{me}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _name(prefix: str, path: tuple[Any, ...]) -> str:
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}".strip("/")


def _read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / _MANIFEST).is_file():
        raise FileNotFoundError(
            f"There is no saved fit at {folder}: it has no {_MANIFEST}. "
            "Pass the folder that `save` wrote."
        )
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
    except ValueError as error:
        raise _damaged(folder, f"{_MANIFEST} is not valid JSON") from error
    if not isinstance(manifest, dict) or not {"format", "format_version"} <= manifest.keys():
        raise _damaged(folder, f"{_MANIFEST} names no format")
    return manifest


def refuse_foreign(path: str | os.PathLike[str], kind: str) -> None:
    """Refuse to write anywhere but an empty folder or an earlier save of the same kind."""
    if not (folder := _folder(path)).exists():
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} is a file. A fit is saved as a folder: choose a new path.")
    names = {e.name for e in folder.iterdir() if not _WRITTEN_BY_US.fullmatch(e.name)}
    names.discard(".DS_Store")
    try:
        if _read_manifest(folder)["format"] == kind:
            names.discard(_MANIFEST)
    except (OSError, ValueError):
        pass  # A manifest that is not ours stays among the foreign names.
    if names:
        raise FileExistsError(
            f"{folder} holds other files, such as {min(names)}, so nothing was written. "
            "Save to a new or empty folder."
        )


def _damaged(folder: Path, fault: str) -> ValueError:
    return ValueError(f"The fit at {folder} is damaged: {fault}. Restore a copy, or fit again.")


def _checksum(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _file_checksums(folder: Path) -> dict[str, str]:
    return {
        file.relative_to(folder).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(folder.rglob("*"))
        if file.is_file()
    }


def _remove(entries: list[Path]) -> None:
    for entry in entries:
        if entry.is_dir():
            shutil.rmtree(entry)
        else:
            entry.unlink()
