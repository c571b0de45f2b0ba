"""Replaces the save in a folder, so that its manifest names whole arrays at every moment.

A save writes its manifest as a draft, `arrays-<id>.json`, and then its files in `arrays-<id>/`.
It takes effect in one step, by renaming the draft to `manifest.json`. Then it deletes the drafts of
other saves, be they killed or still under way. Without its draft a save can never take effect, so
its arrays can go. If it is still running, it ends as if it had come just before.

That needs no lock, which buckets may refuse and a kill may leave behind, and nobody ever waits.
"""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path

from uq_jax.storage import disk, manifests

# Arrays, their draft, or the temporary folder of Orbax that a killed save of release 0.1 left.
WRITTEN_BY_US = re.compile(r"(arrays-[0-9a-f]{32}(?:\.orbax-checkpoint-tmp[-0-9]*)?)(?:\.json)?")


def new_name() -> str:
    """A name for a folder of arrays that no other save has."""
    return f"arrays-{uuid.uuid4().hex}"


def current(folder: Path) -> str | None:
    """The name of the arrays that the manifest gives now, or None before the first save."""
    return manifests.read(folder).get("folder") if (folder / manifests.NAME).exists() else None


def swap_in(folder: Path, name: str, manifest: bytes, files: Mapping[str, bytes]) -> None:
    """Make `manifest`, and `files` in a new folder called `name`, the save in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    if (before := current(folder)) is None:
        for parent in folder.parents:
            disk.sync_folder(parent)
    draft, replaced = _draft(folder, name), set[str]()
    try:
        disk.write(draft, manifest)
        disk.write_tree(folder / name, files)
        disk.sync_folder(folder)
        earlier = {found[1] for e in folder.iterdir() if (found := WRITTEN_BY_US.fullmatch(e.name))}
        disk.patiently(lambda: os.replace(draft, folder / manifests.NAME))
        replaced = earlier
    except OSError as error:
        overtaken = not draft.exists() and current(folder) not in (before, None)
        if not overtaken:
            error.add_note(
                f"Nothing was saved to {folder}, and any older fit there is as it was. If it is on "
                "a mount that cannot rename a file, save to a local folder and copy that."
            )
            raise
    finally:
        _discard(folder, replaced | {name})


def _discard(folder: Path, names: set[str]) -> None:
    """Delete these saves, but for the one in effect. What resists is left to the next save."""
    withdrawn = []
    for name in names:
        with contextlib.suppress(OSError):
            _draft(folder, name).unlink(missing_ok=True)
            withdrawn.append(name)
    # Read only now: until its draft was gone, any of them could still take effect.
    kept = current(folder)
    disk.sync_folder(folder)
    for name in withdrawn:
        if name != kept:
            shutil.rmtree(folder / name, ignore_errors=True)


def _draft(folder: Path, name: str) -> Path:
    return folder / f"{name}.json"
