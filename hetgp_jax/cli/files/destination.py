"""The commands' output files: whole or not at all, and never in the place of an input."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def check(option: str, path: Path, table: Path, model: Path) -> None:
    """Refuse, before any work, a file that cannot be written or would replace an input."""
    if path.is_file() and table.exists() and path.samefile(table):
        raise ValueError(f"{option} {path} is the input table. Choose another file.")
    if path.resolve().is_relative_to(model.resolve()):
        raise ValueError(f"{option} {path} lies in the model's folder. Choose a file outside it.")
    if path.is_dir():
        raise ValueError(f"{option} {path} is a folder. Name a file.")
    if not path.exists() and not path.resolve().parent.is_dir():
        raise ValueError(f"{option} {path} is in a folder that does not exist. Make it first.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
        with path.open("wb") as file:
            yield file
        return
    final = path.resolve()
    draft = final.with_name(f".hetgp-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            if final.exists():
                shutil.copymode(final, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
