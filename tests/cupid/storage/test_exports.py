import collections
import functools
import os
import re
import subprocess
import sys

import flax.linen as nn
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from problems import assert_same

import cupid_jax as cupid
from uq_jax.storage import folders

pytestmark = pytest.mark.usefixtures("quick_compiler")
RNG = np.random.default_rng(0)
IMAGES = RNG.integers(0, 256, (300, 6, 6, 1), np.uint8)
TABLE = RNG.normal(size=(300, 4))
Text = collections.namedtuple("Text", ["tokens", "extra"])
TEXT = Text(RNG.integers(0, 9, (300, 5)), TABLE)
MASK = np.arange(5)[None] < RNG.integers(1, 6, (300, 1))


class ConvNet(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.BatchNorm(use_running_average=True)(nn.Conv(4, (3, 3))(x / 64 - 2))
        return 8 * nn.Dense(3)(nn.max_pool(nn.relu(x), (2, 2), (2, 2)).mean(axis=(1, 2)))


def calibrated(model, x, task, at=None, **mask):
    output = np.asarray(jax.jit(lambda x: model(x))(x), np.float32)
    y = output + np.random.default_rng(1).normal(0, output.std(), output.shape)
    y = y.argmax(axis=-1) if task == "classification" else y
    rows = lambda part: jax.tree.map(lambda a: a[part], (x, y, mask))
    (*known, masks), (*held, held_masks) = rows(slice(150)), rows(slice(150, None))
    fitted = cupid.fit(
        cupid.split(model, x, at), *known, task=task, max_steps=25, progress=False, **masks
    )
    return fitted.calibrate(*held, **held_masks, strata=np.arange(150) % 2)


@functools.cache
def linen_fit():
    net = ConvNet()
    return calibrated(
        net.bind(jax.jit(net.init)(jax.random.key(0), IMAGES)), IMAGES, "classification"
    )


@functools.cache
def nnx_fit():
    rngs = nnx.Rngs(0)
    last = nnx.Linear(4, 3, param_dtype=jnp.bfloat16, rngs=rngs)
    model = nnx.Sequential(nnx.Linear(4, 4, rngs=rngs), nnx.tanh, nnx.Dropout(0.5, rngs=rngs), last)
    model.eval()
    return calibrated(model, TABLE, "classification")


@functools.cache
def text_fit():
    table, weight = (jnp.asarray(a, "f") for a in (TABLE[:9], TABLE[9:13, :1]))
    model = lambda x: cupid.tag(jnp.tanh(table[x.tokens] + x.extra[:, None]), "mixed") @ weight
    return calibrated(model, TEXT, "regression", "mixed", mask=MASK)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("exports")
    linen_fit().export(path / "linen", IMAGES, IMAGES[:1, :4])
    nnx_fit().export(path / "nnx")
    text_fit().export(path / "text")
    return path


SERVER = """
import numpy as np, cupid_jax as cupid
for name in ("linen", "nnx"):
    served, x = cupid.load_exported(name), np.load(name + ".npy")
    for rows in (1, 7, 300):
        u = served.predict(x[:rows])
        np.savez(f"{name}{rows}", risk=u.risk, sets=u.label_set(0.9), p=u.novelty_p_value)
"""


def test_a_process_without_the_models_gives_the_same_risk(folder):
    cases = {"linen": (linen_fit(), IMAGES[::-1]), "nnx": (nnx_fit(), 1.3 * TABLE)}
    for name, (_, x) in cases.items():
        np.save(folder / name, x)
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([sys.executable, "-c", SERVER], cwd=folder, env=environment, check=True)
    for name, (fitted, x) in cases.items():
        live = fitted.predict(x)
        assert np.ptp(live.risk) > 0.05
        for rows in (1, 7, 300):
            served = np.load(folder / f"{name}{rows}.npz")
            np.testing.assert_allclose(served["risk"], live.risk[:rows], rtol=0, atol=1e-4)
            np.testing.assert_allclose(served["p"], live.novelty_p_value[:rows], atol=1.1 / 151)
            assert (served["sets"] != live.label_set(0.9)[:rows]).sum() <= 1  # The quantile's row.


def test_masks_strata_and_a_dict_in_place_of_the_models_own_input_class(folder):
    served, strata = cupid.load_exported(folder / "text"), np.arange(300) % 2
    live, u = text_fit().predict(TEXT, mask=MASK), served.predict(TEXT._asdict(), mask=MASK)
    assert_same(u, live, 1e-3)
    np.testing.assert_allclose(*(v.interval(0.9, strata=strata) for v in (u, live)), atol=1e-4)
    with pytest.warns(UserWarning, match="masked in every call"):
        assert np.abs(served.predict(TEXT).novelty - u.novelty).max() > 0.1
    with pytest.raises(ValueError, match=r"mask has shape \(300, 4\)"):
        served.predict(TEXT, mask=MASK[:, :4])
    with pytest.raises(ValueError, match=r"takes x/extra \(N, 4\), x/tokens \(N, 5\), and was"):
        served.predict({"tokens": TEXT.tokens})


def test_each_exported_shape_is_served_and_bad_rows_are_refused(folder):
    served = cupid.load_exported(folder / "linen")
    assert "['cpu', 'cuda', 'tpu']" in repr(served)
    assert served.threshold(0.9, 0.5) == linen_fit().threshold(0.9, 0.5) > 0
    small = IMAGES[:1, 2:]
    assert_same(served.predict(small.tolist()), linen_fit().predict(small), 1e-3)
    for x, message in [
        (IMAGES[:, :5], r"x \(N, 6, 6, 1\) or x \(N, 4, 6, 1\), and was given x \(N, 5, 6, 1\)"),
        (IMAGES / 255, "uint8, which cannot hold the values in row 0"),
        (np.where(np.arange(300)[:, None, None, None] == 3, np.nan, IMAGES), "NaN in row 3"),
        (IMAGES[:0], "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            served.predict(x)


def test_few_compilations_and_no_weights_in_the_program(folder, compilations):
    served = cupid.load_exported(folder / "nnx")
    for rows in range(1, 101):
        served.predict(TABLE[:rows])
    assert len(compilations) <= 4
    arrays, *_ = folders.load(folder / "nnx", "cupid-export", 2)
    kernel = next(np.asarray(w) for w in nnx_fit().parts.weights if w.shape == (4, 4)).tobytes()
    assert [name[:7] for name, a in arrays.items() if kernel in a.tobytes()] == ["weights"]


def test_a_program_that_this_jax_cannot_read_names_both_versions(folder, tmp_path):
    arrays, settings, _ = folders.load(folder / "nnx", "cupid-export", 2)
    newer = re.sub(b"(?<=ML\xefR).", b"\x7f", arrays["programs/0"].tobytes())  # MLIR's version.
    arrays["programs/0"] = np.frombuffer(newer, np.uint8)
    folders.save(tmp_path, "cupid-export", 2, arrays, settings | {"jax": "9.0"})
    with pytest.raises(ValueError, match=f"JAX 9.0, and JAX {jax.__version__} .* six months"):
        cupid.load_exported(tmp_path)


def test_a_saved_fit_is_neither_served_nor_overwritten(tmp_path):
    nnx_fit().save(tmp_path)
    with pytest.raises(FileExistsError):
        nnx_fit().export(tmp_path)
    with pytest.raises(ValueError, match="cupid-export"):
        cupid.load_exported(tmp_path)


def test_an_export_names_no_file_of_this_machine(folder):
    arrays, *_ = folders.load(folder / "linen", "cupid-export", 2)
    program = arrays["programs/0"].tobytes()
    assert b"stablehlo" in program.lower() and b".py" not in program


def test_an_operation_that_only_this_platform_has_narrows_the_export(tmp_path):
    only_here = jax.extend.core.Primitive("only_here")
    only_here.def_impl(lambda x: x)
    only_here.def_abstract_eval(lambda x: x)
    jax.interpreters.batching.defvectorized(only_here)
    here = jax.export.default_export_platform()
    jax.interpreters.mlir.register_lowering(only_here, lambda _, x: [x], platform=here)
    model = lambda x: only_here.bind(jnp.tanh(x)) @ jnp.asarray(TABLE[:4, :2], "f")
    fitted = calibrated(model, TABLE, "regression")
    with pytest.warns(UserWarning, match=f"runs on {here} only"):
        fitted.export(tmp_path)
    assert_same(cupid.load_exported(tmp_path).predict(TABLE), fitted.predict(TABLE), 1e-3)
