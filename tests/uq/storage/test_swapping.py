"""Saves that overlap, are killed, lose power, or go to a file system that refuses things."""

import errno
import itertools
import os
import shutil
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from uq_jax.storage import folders, packing

on_posix = pytest.mark.skipif(os.name != "posix", reason="syncs folders and compares inodes")


def save(folder, number):
    folders.save(folder, "demo", 1, {"a": np.full(3, number)}, {"number": number})


def load(folder):
    """The number of the save, whose arrays and settings must belong together."""
    arrays, settings, _ = folders.load(folder, "demo", 1)
    assert arrays["a"].tolist() == [settings["number"]] * 3
    return settings["number"]


@pytest.fixture(scope="module")
def packed():
    return [packing.pack({"a": np.full(3, number)}) for number in range(3)]


@pytest.fixture
def saved(tmp_path, monkeypatch, packed):
    """Save 0. For speed, Orbax's part is done beforehand, and nothing waits for the disk."""
    monkeypatch.setattr(packing, "pack", lambda arrays: packed[arrays["a"][0]])
    monkeypatch.setattr(packing, "unpack", lambda files, _: {"a": np.full(3, packed.index(files))})
    monkeypatch.setattr(os, "fsync", lambda _: None)
    save(tmp_path / "fit", 0)
    return tmp_path / "fit"


def before_step(monkeypatch, step, action):
    """Call `action` before a save's operation number `step` on the disk. Lists what it gave."""
    count, results = itertools.count(), []

    def counted(operation):
        def call(*arguments, **keywords):
            if next(count) == step:
                results.append(action())
            return operation(*arguments, **keywords)

        return call

    for name in ("fsync", "replace", "mkdir", "unlink", "rmdir"):
        monkeypatch.setattr(os, name, counted(getattr(os, name)))
    return results


def test_a_second_save_at_any_step_of_the_first_leaves_one_whole_fit(saved, monkeypatch):
    winners = []
    for step in itertools.count():
        with monkeypatch.context() as patch:
            interrupted = before_step(patch, step, lambda: save(saved, 2))
            save(saved, 1)
        if not interrupted:
            break
        winners.append(load(saved))
        assert len(os.listdir(saved)) == 2
    assert set(winners) == {1, 2}


def test_a_kill_at_any_step_leaves_a_whole_fit_and_no_obstacle(saved, tmp_path, monkeypatch):
    survivors = []
    for step in itertools.count():
        killed = tmp_path / str(step)
        with monkeypatch.context() as patch:
            copied = before_step(patch, step, lambda to=killed: shutil.copytree(saved, to))
            save(saved, 1)
        if not copied:
            break
        survivors.append(load(killed))
        save(killed, 2)
        assert len(os.listdir(killed)) == 2
        save(saved, 0)
    assert survivors == sorted(survivors) and set(survivors) == {0, 1}


def test_three_threads_save_while_a_fourth_loads(tmp_path):
    save(tmp_path, 0)
    with ThreadPoolExecutor(3) as pool:
        saves = [pool.submit(save, tmp_path, number) for number in range(1, 7)]
        while not all(each.done() for each in saves):
            load(tmp_path)
    assert [each.exception() for each in saves] == [None] * 6
    assert load(tmp_path) > 0 and len(os.listdir(tmp_path)) == 2


def test_three_programs_save_while_a_fourth_loads(saved, tmp_path):
    script = """
import sys
from pathlib import Path
from uq_jax.storage import manifests, swapping
source, target = map(Path, sys.argv[1:])
fields = manifests.read(source)
files = manifests.checked_files(source, fields)
print(flush=True), input()
for _ in range(20):
    name = swapping.new_name()
    swapping.swap_in(target, name, manifests.encode(fields | {"folder": name}, files), files)
"""
    programs = []
    for number in range(3):
        save(source := tmp_path / str(number), number)
        call = [sys.executable, "-c", script, source, saved]
        programs.append(subprocess.Popen(call, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for program in programs:
        with program.stdout:
            program.stdout.readline()
    for program in programs:
        with program.stdin:
            program.stdin.write(b"\n")
    while any(program.poll() is None for program in programs):
        load(saved)
    assert [program.returncode for program in programs] == [0] * 3
    assert load(saved) in range(3) and len(os.listdir(saved)) == 2


@on_posix
def test_all_is_synced_before_the_swap_and_the_swap_before_the_old_arrays_go(saved, monkeypatch):
    events = []

    def record(module, name, event):
        call = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: events.append(event(*a)) or call(*a, **k))

    def inodes(*entries):
        return {entry.stat().st_ino for entry in entries}

    record(os, "fsync", lambda descriptor: os.fstat(descriptor).st_ino)
    record(os, "replace", lambda *_: "swap")
    record(shutil, "rmtree", lambda *_: "remove")
    save(saved, 1)
    swap, remove = events.index("swap"), events.index("remove")
    assert set(events[:swap]) >= inodes(saved, *saved.rglob("*"))
    assert set(events[swap:remove]) >= inodes(saved)

    events.clear()
    save(deep := saved.parent / "new/folders/fit", 1)
    assert set(events) >= inodes(deep, *deep.parents[:3])


def refuse(monkeypatch, module, name, code, when=lambda *_: True):
    call = getattr(module, name)

    def refusing(*arguments, **keywords):
        if when(*arguments):
            raise OSError(code, os.strerror(code))
        return call(*arguments, **keywords)

    monkeypatch.setattr(module, name, refusing)


@on_posix
def test_a_bucket_that_renames_no_folder_and_has_no_locks_or_folder_sync(tmp_path, monkeypatch):
    import fcntl

    def in_bucket(source, _):
        return Path(source).is_relative_to(tmp_path) and Path(source).is_dir()

    for name in ("rename", "replace"):
        refuse(monkeypatch, os, name, errno.ENOTSUP, in_bucket)
    refuse(monkeypatch, os, "fsync", errno.EINVAL, lambda d: stat.S_ISDIR(os.fstat(d).st_mode))
    for module, name in ((fcntl, "flock"), (fcntl, "lockf"), (os, "link"), (os, "symlink")):
        refuse(monkeypatch, module, name, errno.ENOSYS)
    for number in (1, 2):
        save(tmp_path / "fit", number)
    assert load(tmp_path / "fit") == 2 and len(os.listdir(tmp_path / "fit")) == 2


def test_as_on_windows_no_folder_opens_and_a_reader_bars_the_swap(saved, monkeypatch):
    tries = itertools.count()
    refuse(monkeypatch, os, "open", errno.EACCES, lambda p, *_: p == saved)
    refuse(monkeypatch, os, "replace", errno.EACCES, lambda *_: next(tries) < 2)
    save(saved, 1)
    assert load(saved) == 1


@pytest.mark.parametrize(("name", "code"), [("fsync", errno.ENOSPC), ("replace", errno.ENOSYS)])
def test_a_full_disk_or_a_mount_that_renames_no_file_loses_nothing(saved, monkeypatch, name, code):
    tries = itertools.count()
    refuse(monkeypatch, os, name, code, lambda *_: next(tries) == 0)
    with pytest.raises(OSError, match="any older fit there is as it was"):
        save(saved, 1)
    assert load(saved) == 0 and len(os.listdir(saved)) == 2
