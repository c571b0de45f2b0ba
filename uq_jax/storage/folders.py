"""A saved folder: one Orbax checkpoint of named arrays, beside a JSON manifest."""

import contextlib
import fnmatch
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from uq_jax.storage import manifests, packing, swapping
from uq_jax.warning import warn

# What file managers and file systems put in a folder unasked, in lower case.
_LITTER = (
    *(".ds_store", "._*", ".localized", "icon\r", "__macosx"),  # macOS
    *("thumbs.db", "ehthumbs.db", "desktop.ini", "*zone.identifier"),  # Windows
    *(".directory", ".trash-*", "lost+found", ".nfs*", ".fuse_hidden*"),  # Linux
    *(".ipynb_checkpoints", "@eadir"),  # Jupyter and Synology
)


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
    hosted = {name: np.asarray(value) for name, value in arrays.items()}
    # Orbax refuses empty arrays; the manifest's shapes are enough to rebuild them.
    files = packing.pack({name: array for name, array in hosted.items() if array.size})
    fields: dict[str, Any] = {
        "format": kind,
        "format_version": version,
        "settings": dict(settings),
        "arrays": {k: {"shape": v.shape, "dtype": v.dtype.name} for k, v in hosted.items()},
        "folder": swapping.new_name(),
    }
    swapping.swap_in(folder, fields["folder"], manifests.encode(fields, files), files)


def load(
    path: str | os.PathLike[str], kind: str, newest: int
) -> tuple[dict[str, np.ndarray], dict[str, Any], int]:
    """The arrays, settings and version, up to `newest`, that `save` wrote. All is checked."""
    folder = _folder(path)
    while True:
        manifest = manifests.read(folder)
        manifests.check(folder, manifest, kind, newest)
        try:
            return _arrays(folder, manifest), manifest["settings"], manifest["format_version"]
        except Exception:
            if swapping.current(folder) == manifest["folder"]:
                raise
            # Otherwise a save has replaced it meanwhile, so read that one.


def exists(path: str | os.PathLike[str]) -> bool:
    """Whether a save to `path` has been completed."""
    return (_folder(path) / manifests.NAME).is_file()


def refuse_foreign(path: str | os.PathLike[str], kind: str) -> None:
    """Refuse to write anywhere but a new or empty folder, or an earlier save of the same kind."""
    folder = _folder(path)
    nearest = next((place for place in (folder, *folder.parents) if place.exists()), None)
    if nearest is None:
        raise FileNotFoundError(f"There is no drive {folder.anchor}. Choose another path.")
    if not nearest.is_dir():
        raise FileExistsError(
            f"{nearest} is a file, and a fit is saved as a folder, so nothing can be written to "
            f"{folder}. Choose a new path."
        )
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(
            f"{nearest} is read-only, so nothing can be written to {folder}. Choose another path."
        )
    if nearest == folder and (names := _foreign_names(folder, kind)):
        raise FileExistsError(
            f"{folder} holds other files, such as {min(names)}, so nothing was written. "
            "Save to a new or empty folder."
        )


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


def _arrays(folder: Path, manifest: Mapping[str, Any]) -> dict[str, np.ndarray]:
    files = manifests.checked_files(folder, manifest)
    arrays = {k: np.empty(v["shape"], v["dtype"]) for k, v in manifest["arrays"].items()}
    stored = [name for name, array in arrays.items() if array.size]
    try:
        return arrays | packing.unpack(files, stored)
    except OSError:  # A server may have no room for temporary files, or nowhere to write at all.
        restored = packing.restore(folder / manifest["folder"], stored)
    manifests.checked_files(folder, manifest)  # No save has deleted any under Orbax's hands.
    return arrays | restored


def _foreign_names(folder: Path, kind: str) -> set[str]:
    names = {
        name
        for name in os.listdir(folder)
        if not swapping.WRITTEN_BY_US.fullmatch(name)
        and not any(fnmatch.fnmatchcase(name.lower(), pattern) for pattern in _LITTER)
    }
    with contextlib.suppress(OSError, ValueError):  # A manifest that is not ours stays among them.
        if manifests.format_of(manifests.read(folder)) == kind:
            names.discard(manifests.NAME)
    return names


def _name(prefix: str, path: tuple[Any, ...]) -> str:
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='/')}".strip("/")
