import dataclasses
import os
import subprocess
import sys

import chex
import jax.numpy as jnp
import numpy as np
import pytest
from problems import curve, curve_fit, digit_fit, digit_model, digit_parts, digits

import cupid_jax as cupid
from uq_jax.storage import folders


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("out") / "new folder" / "fit"
    digit_fit().save(path)
    return path


def test_a_classifier_loads_whole_and_compiles_nothing(saved, compilations):
    x = digits()[2][0]
    before = digit_fit().predict(x)
    compilations.clear()
    loaded = cupid.load(saved, digit_parts())
    after = loaded.predict(x)
    assert not compilations
    chex.assert_trees_all_equal(after, before)
    np.testing.assert_array_equal(after.risk, before.risk)
    np.testing.assert_array_equal(after.label_set(0.99), before.label_set(0.99))
    assert loaded.threshold(0.05) == digit_fit().threshold(0.05)


def test_a_regression_loads_with_its_strata(tmp_path):
    x, y, _ = curve(200, 3)
    fitted = curve_fit().calibrate(x, y, strata=x[:, 0] > 0)
    fitted.save(tmp_path)
    results = [f.predict(x) for f in (fitted, cupid.load(tmp_path, fitted.parts))]
    np.testing.assert_array_equal(*(u.interval(0.9, strata=x[:, 0] > 0) for u in results))


def test_another_model_or_cut_is_refused(saved):
    model, parts, x = digit_model(), digit_parts(), digits()[0][0][:2]
    others = [
        dataclasses.replace(parts, weights=tuple(1.001 * w for w in parts.weights)),
        cupid.split(lambda x: model(1 - x), x),
        cupid.split(lambda x: model(x)[:, ::-1], x),
        cupid.split(model, x, "first"),
        curve_fit().parts,
    ]
    for other in others:
        with pytest.raises(ValueError, match=r"new folder.*another base model"):
            cupid.load(saved, other)


def test_the_bank_is_bounded_and_can_be_left_out(tmp_path):
    (x, y), test = digits()[0], digits()[2][0]
    for size in (50, 0):
        fitted = cupid.fit(digit_parts(), x, y, task="classification", max_steps=25, bank_size=size)
        fitted.save(tmp_path)
        arrays = folders.load(tmp_path, "cupid", 2)[0]
        kept = [np.unique(a, axis=0) for name, a in arrays.items() if name.endswith("points")]
        assert all(0.7 * size <= len(points) <= size for points in kept)
    fitted = cupid.load(tmp_path, digit_parts()).calibrate(*digits()[1])
    assert np.median(fitted.predict(1 - test).novelty_p_value) < 0.01


SCRIPT = """
import sys, jax, jax.numpy as jnp, numpy as np, cupid_jax as cupid
x = np.random.default_rng(0).normal(size=(40, 2)).astype("f")
everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P())
weight = jax.device_put(jnp.ones((2, 1)), everywhere)
fitted = cupid.fit(cupid.split(lambda x: jnp.tanh(x) @ weight, x), x, x[:, 0], task="regression",
                   max_steps=25)
np.save(sys.argv[1] + "/expected.npy", fitted.predict(x).epistemic)
fitted.save(sys.argv[1] + "/fit")
"""


def test_saved_on_four_devices_and_loaded_on_one(tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path], env=environment, check=True)
    x = np.random.default_rng(0).normal(size=(40, 2)).astype("f")
    loaded = cupid.load(tmp_path / "fit", cupid.split(lambda x: jnp.tanh(x) @ jnp.ones((2, 1)), x))
    np.testing.assert_allclose(
        loaded.predict(x).epistemic, np.load(tmp_path / "expected.npy"), 1e-3
    )
