from typing import NamedTuple

import numpy as np
import pytest

from uq_jax.storage.formats import Contents, Format, by_name, from_names


def renamed(contents):
    return Contents({"b": contents.arrays["a"]}, contents.settings)


def doubled(contents):
    return Contents({"b": 2 * contents.arrays["b"]}, contents.settings | {"unit": "halves"})


VERSIONS = [Format("demo"), Format("demo", (renamed,)), Format("demo", (renamed, doubled))]


@pytest.mark.parametrize(("version", "arrays"), [(1, {"a": 3}), (2, {"b": 3}), (3, {"b": 6})])
def test_each_version_takes_only_the_upgrades_after_it(version, arrays, tmp_path):
    VERSIONS[version - 1].save(
        tmp_path, Contents(arrays, {"unit": "halves"} if version == 3 else {})
    )
    assert VERSIONS[-1].load(tmp_path) == ({"b": 6}, {"unit": "halves"})


def test_a_later_version_is_refused(tmp_path):
    VERSIONS[2].save(tmp_path, Contents({"b": 6}, {}))
    with pytest.raises(ValueError, match="version 3, and this release reads up to version 2"):
        VERSIONS[1].load(tmp_path)


def test_stored_names_do_not_follow_the_fields():
    class Pair(NamedTuple):
        first: object
        second: object

    names, value = Pair("old/left", "old/right"), Pair(np.float32(1), np.float32(2))
    assert by_name(names, value) == {"old/left": 1, "old/right": 2}
    assert from_names(names, by_name(names, value)) == value
