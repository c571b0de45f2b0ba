"""The header is the row with the names that the command was given. Titles may stand above it."""

import itertools
import re
from collections.abc import Iterable, Sequence

from hetgp_jax.cli.files import sheet
from uq_jax.frames.levels import plain

# Each of these lines is split in every possible way.
MAX_TITLE_LINES = 100
# So many more are glanced at for a header that lies too deep, which takes well under a second.
_SEARCHED_LINES = 2_000


def merit(row: Sequence[str], expected: Sequence[str]) -> tuple[int, int]:
    """How many of the names a row has and then, to settle a tie, how many cells."""
    return len(set(map(plain, expected)).intersection(map(plain, row))), sum(map(bool, row))


def is_complete(row: Sequence[str], expected: Sequence[str]) -> bool:
    return set(map(plain, expected)).issubset(map(plain, row))


def check(source: str, best: Sequence[str], expected: Sequence[str], below: Iterable[str]) -> None:
    """Refuse, with the cause, unless the `best` row is complete.

    `below` are the lines past those that may be the header. They are read only to refuse.
    """
    if is_complete(best, expected):
        return
    for above, line in enumerate(itertools.islice(below, _SEARCHED_LINES), MAX_TITLE_LINES + 1):
        if all(plain(name) in plain(line) for name in expected):
            raise ValueError(
                f"{source} has {above:,} lines above its header, and the limit is "
                f"{MAX_TITLE_LINES}. Delete them."
            )
    if not "".join(best).strip(",;|\t "):
        raise ValueError(f"{source} is empty.")
    if all(re.fullmatch(r"[-+\d.,eE\s]*", cell) for cell in best):
        raise ValueError(
            f"{source} has no header: it starts with numbers. Add a first line that names each "
            f"column, among them {', '.join(map(repr, expected))}."
        )
    sheet.require(source, [name.strip() for name in best], expected)
