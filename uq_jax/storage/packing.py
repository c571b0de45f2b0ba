"""Named arrays to the files of one Orbax checkpoint, and back. No other module calls Orbax.

Orbax works in a temporary folder. It renames folders, which mounted buckets refuse, syncs only
some of its files, and misreads paths with brackets and some other characters.
"""

import tempfile
import threading
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

_ONE_AT_A_TIME = threading.Lock()  # Orbax numbers its operations with one counter for the process.


def pack(arrays: Mapping[str, np.ndarray]) -> dict[str, bytes]:
    """The contents of a checkpoint's files, by their relative paths. No array may be empty."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "arrays")
        with _ONE_AT_A_TIME, _checkpointer() as checkpointer:
            checkpointer.save(folder, dict(arrays))
        files = {name: file.read_bytes() for name, file in listing(folder).items()}
    # The marker names the local path, which a shared fit should not.
    return _indexed(files) | {"commit_success.txt": b""}


def unpack(files: Mapping[str, bytes], names: Collection[str]) -> dict[str, np.ndarray]:
    """The inverse of `pack`, for the arrays with these `names`."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in _indexed(files).items():
            file = Path(scratch, name)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        return restore(Path(scratch), names)


def restore(folder: Path, names: Collection[str]) -> dict[str, np.ndarray]:
    """`unpack` for files that lie in `folder`. It writes nothing."""
    import orbax.checkpoint as ocp

    as_numpy = {name: ocp.RestoreArgs(restore_type=np.ndarray) for name in names}
    with _ONE_AT_A_TIME, _checkpointer() as checkpointer:
        restored = checkpointer.restore(folder, restore_args=as_numpy)
    return {name: np.asarray(restored[name]) for name in names}


def listing(folder: Path) -> dict[str, Path]:
    """The files under `folder`, by their relative paths."""
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {file.relative_to(folder).as_posix(): file for file in files}


def _indexed(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """With an index at the top. Under a path with brackets, Orbax leaves only the process's own."""
    if "manifest.ocdbt" in files:
        return dict(files)
    return {name.removeprefix("ocdbt.process_0/"): content for name, content in files.items()}


def _checkpointer() -> Any:
    """Orbax for this process alone. By default it would wait for all under `jax.distributed`."""
    import orbax.checkpoint as ocp

    me = ocp.multihost.process_index()
    alone = ocp.options.MultiprocessingOptions(me, {me}, barrier_sync_key_prefix=f"process{me}")
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
