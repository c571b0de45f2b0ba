import json
import os
import shutil
import tempfile

import numpy as np
import pytest

from uq_jax.storage import folders, manifests, packing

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


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", f"arrays-{'0' * 32} copy"])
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


def assert_loads(folder, name="old"):
    arrays, settings, _ = folders.load(folder, "demo", 1)
    assert settings == {"name": name}
    np.testing.assert_equal(arrays, ARRAYS)


@pytest.mark.parametrize("name", ["exp[lr=0.1]/gp", "50% of {é} #数据", "a\\b"])
def test_odd_characters_in_a_path_lose_nothing(saved, name):
    moved = shutil.copytree(saved, saved.parent / name)
    assert_loads(moved)
    folders.save(moved, "demo", 1, ARRAYS, {"name": "new"})
    assert_loads(moved, "new")


def test_what_orbax_leaves_unfinished_under_brackets_still_opens(tmp_path, monkeypatch):
    (scratch := tmp_path / "[tmp]").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(scratch))
        folders.save(tmp_path / "fit", "demo", 1, ARRAYS, {"name": "old"})
        assert_loads(tmp_path / "fit")
        patch.setattr(packing, "_indexed", dict)  # As release 0.1 saved under such a path.
        folders.save(tmp_path / "older", "demo", 1, ARRAYS, {"name": "old"})
    assert_loads(tmp_path / "older")


def test_a_file_managers_litter_is_passed_over_and_left_alone(saved):
    names = {"Thumbs.db", "._manifest.json", ".DS_Store", "Desktop.ini", "._manifest.ocdbt"}
    for folder in [saved, *(entry for entry in saved.rglob("*") if entry.is_dir())]:
        for name in names:
            (folder / name).write_text("litter")
    assert_loads(saved)
    folders.save(saved, "demo", 1, ARRAYS, {"name": "new"})
    assert_loads(saved, "new")
    assert len(set(os.listdir(saved)) - names) == 2
    assert {(saved / name).read_text() for name in names} == {"litter"}


def test_a_path_under_a_file_or_in_a_read_only_folder_is_refused(tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt is a file"):
        folders.refuse_foreign(tmp_path / "notes.txt/run/1", "demo")
    monkeypatch.setattr(os, "access", lambda *_: False)  # `chmod` would not stop root.
    with pytest.raises(PermissionError, match="is read-only"):
        folders.refuse_foreign(tmp_path / "run/1", "demo")


def test_loading_needs_nowhere_to_write(saved, monkeypatch):
    def state():
        return {entry: entry.stat().st_mtime_ns for entry in [saved, *saved.rglob("*")]}

    before = state()
    monkeypatch.setattr(tempfile, "tempdir", str(saved / "manifest.json"))
    assert_loads(saved)
    assert state() == before


@pytest.mark.parametrize(
    ("module", "step", "loaded"),
    [(manifests, "checked_files", "new"), (packing, "restore", "old")],
)
def test_a_load_that_a_save_interrupts_gives_a_whole_fit(saved, monkeypatch, module, step, loaded):
    def after_a_save(*arguments):
        monkeypatch.undo()
        folders.save(saved, "demo", 1, ARRAYS, {"name": "new"})
        return getattr(module, step)(*arguments)

    monkeypatch.setattr(module, step, after_a_save)
    assert_loads(saved, loaded)
