"""Saved fits."""

import json
import os
import subprocess
import sys

import chex
import numpy as np
import pytest

import hetgp_jax as hetgp


def test_a_loaded_fit_is_the_same_and_compiles_nothing(gp, new, tmp_path, compilations):
    strata = np.where(new.x[:, 2] > 0, "north", "south")
    saved = gp.calibrate(*new, strata=strata)
    expected = saved.predict(new.x, new.prediction).interval(strata=strata)
    saved.save(tmp_path / "out" / "model")
    loaded = hetgp.load(tmp_path / "out" / "model")
    compilations.clear()
    np.testing.assert_array_equal(
        loaded.predict(new.x, new.prediction).interval(strata=strata), expected
    )
    assert not compilations
    chex.assert_trees_all_equal(loaded, saved)


def test_a_fit_saved_on_four_devices_just_before_exit_loads_here(gp, tmp_path):
    gp.save(tmp_path / "first")
    code = (
        "import os, jax, hetgp_jax; assert jax.device_count() == 4; gp = hetgp_jax.load('first');"
        "params = jax.device_put(gp.params, jax.devices()[3]); import dataclasses;"
        "dataclasses.replace(gp, params=params).save('second'); os._exit(0)"
    )
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    chex.assert_trees_all_equal(hetgp.load(tmp_path / "second"), gp)


def test_a_failed_save_leaves_the_older_one(gp, small_gp, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    gp.save(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "replace", full_disk)
        small_gp.save(tmp_path)
    chex.assert_trees_all_equal(hetgp.load(tmp_path), gp)


def test_saving_among_other_files_is_refused(gp, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(OSError, match="other files"):
        gp.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("fault", ["truncated", "flipped bit", "version"])
def test_a_damaged_or_newer_fit_is_refused(gp, tmp_path, fault):
    gp.save(tmp_path)
    largest = max((p for p in tmp_path.glob("arrays*/**/*") if p.is_file()), key=os.path.getsize)
    content, manifest = largest.read_bytes(), tmp_path / "manifest.json"
    if fault == "version":
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 999}))
    else:
        largest.write_bytes(content[:-1] + (bytes([content[-1] ^ 1]) if "bit" in fault else b""))
    with pytest.raises(ValueError, match=f"{tmp_path.name}.*(version 999|damaged)"):
        hetgp.load(tmp_path)
