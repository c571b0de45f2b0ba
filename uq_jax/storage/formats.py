"""Saved formats: their versions, and the names under which values are stored.

A format is kept apart from the code that uses it. Every stored name is spelled out where it is
converted, so renaming a field changes no file. To change a format, change its conversion and add
one upgrade step, which rewrites the contents of the version before.
"""

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax

from uq_jax.storage import folders


class Contents(NamedTuple):
    """All that a saved folder holds: named arrays, and settings that JSON can hold."""

    arrays: dict[str, Any]
    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Format:
    """One kind of saved folder.

    Attributes:
        name: As the manifest gives it.
        upgrades: The steps from version 1 to version 2, from 2 to 3, and so on.
    """

    name: str
    upgrades: tuple[Callable[[Contents], Contents], ...] = ()

    @property
    def version(self) -> int:
        """The version that is written."""
        return len(self.upgrades) + 1

    def save(self, path: str | os.PathLike[str], contents: Contents) -> None:
        """Write `contents` to the folder `path`, over an older save of this format if any."""
        folders.save(path, self.name, self.version, *contents)

    def load(self, path: str | os.PathLike[str]) -> Contents:
        """The contents of a save of any version, as the present version would hold them."""
        arrays, settings, version = folders.load(path, self.name, self.version)
        return self.upgraded(Contents(arrays, settings), version)

    def upgraded(self, contents: Contents, version: int) -> Contents:
        """`contents` of that `version`, as the present one would hold them."""
        for upgrade in self.upgrades[version - 1 :]:
            contents = upgrade(contents)
        return contents


def by_name(names: Any, value: Any) -> dict[str, Any]:
    """The arrays of the pytree `value`. `names` is its twin, with a stored name at each leaf."""
    arrays: dict[str, Any] = {}
    jax.tree.map(arrays.__setitem__, names, value)
    return arrays


def from_names(names: Any, arrays: Mapping[str, Any]) -> Any:
    """The inverse of `by_name`: the pytree `names`, with each name replaced by its array."""
    return jax.tree.map(arrays.__getitem__, names)
