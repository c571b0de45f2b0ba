import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from uq_jax.storage import folders

ARRAYS = {"a/time": np.array([1.7e9 + 0.25]), "empty": np.zeros((0, 3)), "one": np.int32(7)}


@pytest.fixture
def saved(tmp_path):
    folders.save(tmp_path / "fit", "demo", 1, ARRAYS, {"name": "old"})
    return tmp_path / "fit"


def test_arrays_keep_their_values_shapes_and_types(saved):
    arrays, settings, _ = folders.load(saved, "demo", 1)
    assert settings == {"name": "old"}
    for name, value in ARRAYS.items():
        np.testing.assert_array_equal(arrays[name], value, strict=True)


def test_a_second_save_replaces_the_first(saved):
    folders.save(saved, "demo", 1, ARRAYS, {"name": "new"})
    assert folders.load(saved, "demo", 1)[1] == {"name": "new"}
    assert len(list(saved.iterdir())) == 2


def test_a_failed_save_leaves_the_older_one(saved):
    with pytest.raises(TypeError):
        folders.save(saved, "demo", 1, ARRAYS, {"name": object()})
    assert folders.load(saved, "demo", 1)[1] == {"name": "old"}
    assert len(list(saved.iterdir())) == 2


def test_a_kill_just_before_the_swap_leaves_the_older_one(saved):
    script = (
        "import os, sys, numpy; from uq_jax.storage import folders\n"
        "os.fsync = lambda _: os._exit(9)\n"
        "folders.save(sys.argv[1], 'demo', 1, {'a': numpy.ones(2)}, {'name': 'new'})"
    )
    assert subprocess.run([sys.executable, "-c", script, saved], env=os.environ).returncode == 9
    assert folders.load(saved, "demo", 1)[1] == {"name": "old"}
    folders.save(saved, "demo", 1, ARRAYS, {"name": "new"})
    assert len(list(saved.iterdir())) == 2


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_with_other_files_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(FileExistsError, match=name):
        folders.save(tmp_path, "demo", 1, ARRAYS, {})
    assert [(f.name, f.read_text()) for f in tmp_path.iterdir()] == [(name, "{}")]


@pytest.mark.parametrize("fault", ["flip", "truncate", "delete"])
def test_damage_to_any_file_is_found(saved, tmp_path, fault):
    files = [f.relative_to(saved) for f in saved.rglob("*") if f.is_file() and f.stat().st_size]
    assert len(files) > 2
    for index, file in enumerate(files):
        copy = shutil.copytree(saved, tmp_path / f"copy{index}")
        content = bytearray((copy / file).read_bytes())
        content[len(content) // 2] ^= 1
        (copy / file).write_bytes(content if fault == "flip" else content[: len(content) // 2])
        if fault == "delete":
            (copy / file).unlink()
        with pytest.raises((ValueError, OSError), match=f"copy{index}"):
            folders.load(copy, "demo", 1)


def test_another_version_or_kind_is_named(saved):
    with pytest.raises(ValueError, match="holds a 'demo' fit"):
        folders.load(saved, "other", 1)
    manifest = json.loads((saved / "manifest.json").read_text())
    (saved / "manifest.json").write_text(json.dumps(manifest | {"format_version": 999}))
    with pytest.raises(ValueError, match="format version 999"):
        folders.load(saved, "demo", 1)
