"""Large maps are trained on patches, and chunks of rows follow the device."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import cupid_jax as cupid
from cupid_jax import outputs
from cupid_jax.outputs.layout import Layout
from cupid_jax.pure import model, patches
from cupid_jax.rows import activations
from cupid_jax.rows.checks import Shapes
from cupid_jax.splitting import verification
from cupid_jax.splitting.traces import tracing
from cupid_jax.training import windows


def shapes(activation, output):
    layout = Layout.of(outputs.KINDS["values"], (1, *activation), (1, *output), -1)
    return Shapes(layout, (1, *activation), (1, *output))


@pytest.mark.parametrize(
    ("activation", "output", "size"),
    [
        ((128, 128, 8), (256, 256, 3), (48, 48)),
        ((8, 1024, 8), (8, 1024, 3), (8, 288)),
        ((32, 32, 32, 8), (32, 32, 32, 1), (13, 13, 14)),
        ((64, 64, 8), (256, 256, 3), None),
        ((128, 128, 8), (126, 126, 3), None),
        ((128, 128, 8), (3,), None),
    ],
)
def test_which_maps_get_patches(activation, output, size):
    assert windows.patch_size(shapes(activation, output)) == size


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_patch_is_rebuilt_in_place_and_scored_as_in_the_whole(channels_first):
    rng = np.random.default_rng(0)
    kernel, x = (rng.normal(size=s).astype("f") for s in ((2, 2, 3, 3), (2, 2, 12, 14)))
    first = lambda a: a if channels_first else jnp.moveaxis(a, -1, 1)
    own = lambda a: a if channels_first else jnp.moveaxis(a, 1, -1)
    layout = ("NCHW", "OIHW", "NCHW") if channels_first else ("NHWC", "OIHW", "NHWC")
    conv = lambda a: jax.lax.conv_general_dilated(a, kernel, (1, 1), "SAME", None, None, layout)
    net = lambda a: own(first(conv(cupid.tag(conv(a), "m"))).repeat(2, 2).repeat(2, 3))
    x = own(x)
    parts, y = cupid.split(net, x, "m"), own(rng.normal(size=(2, 2, 24, 28)))
    params = cupid.init(jax.random.key(0), parts, x, y, task="regression").params
    shaken = jax.tree.map(lambda w: w + 0.1 * rng.normal(size=w.shape), params.weights)
    params = params.replace(weights=shaken)

    # Row 1's patch starts at (3, 4). Two positions in, no convolution reads beyond it.
    places = np.array([[0], [3]]) + np.arange(8), np.array([[6], [4]]) + np.arange(8)
    batch = patches.Patched(model.as_frozen(parts, x), places), y, y > 0
    found, y_part, mask = jax.jit(patches.forward, static_argnums=3)(params, parts, batch, None)
    whole = jax.jit(model.forward)(params, parts, x)
    targets, counted = first(y)[1, :, 6:22, 8:24], first(mask)[1]
    np.testing.assert_array_equal(counted, targets > 0)
    np.testing.assert_allclose(first(y_part)[1][counted], targets[counted], rtol=1e-6)
    for read in (lambda f: f.log_variance, lambda f: f.output, lambda f: f.perturbed[:, 0]):
        inner, expected = first(read(found))[1, :, 4:12, 4:12], first(read(whole))[1]
        np.testing.assert_allclose(inner, expected[:, 10:18, 12:20], rtol=1e-3, atol=1e-3)


def test_a_fit_on_patches_finds_noise_by_content_and_by_place():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(24, 12, 12, 1)).repeat(8, 1).repeat(8, 2).astype("f")
    net = nn.Sequential([nn.Conv(4, (1, 1)), nn.tanh, nn.Conv(1, (1, 1))])
    net = net.bind(net.init(jax.random.key(0), x[:1]))
    noise = np.where(x > 0, 0.3, 0.1) * np.where(np.arange(96) < 72, 1, 3)[:, None]
    y, labelled = rng.normal(net(x), noise), rng.random(x.shape) < 0.5
    options = {"task": "regression", "mask": labelled, "max_steps": 200}
    fitted = cupid.fit(cupid.split(net, x[:2]), x, np.where(labelled, y, np.nan), **options)
    missed = np.abs(np.log(np.sqrt(fitted.predict(x[:4]).aleatoric) / noise[:4]))
    assert max(missed[:, :, :72].mean(), missed[:, :, 72:].mean()) < 0.2


def test_chunks_follow_an_accelerators_memory():
    x, of_images = np.empty((1, 224, 224, 3)), shapes((512,), (10,))
    sizes = [activations.rows_at_once(of_images, x, gib and gib * 2**30) for gib in (None, 12, 60)]
    assert sizes == [8, 32, 128]
    assert activations.rows_at_once(of_images, np.empty((1, 20)), 12 * 2**30) == 4096


@pytest.mark.parametrize(("backend", "share"), [("cpu", 0.001), ("gpu", 2**-7), ("tpu", 2**-4)])
def test_split_allows_the_rounding_of_each_device(backend, share, monkeypatch):
    x = np.ones((2, 3), "f")
    trace = tracing.trace(lambda x: x @ jnp.eye(3), tracing.Example.of(x), rows=2)
    monkeypatch.setattr(jax, "default_backend", lambda: backend)
    assert verification.tolerance(trace) == share


def test_only_a_narrow_table_gets_the_largest_chunks_on_a_cpu():
    flat = shapes((64,), (3,))
    inputs = np.empty((1, 20)), np.empty((1, 20), int), np.empty((1, 512)), np.empty((1, 20, 4))
    assert [activations.rows_at_once(flat, x, None) for x in inputs] == [1024, 256, 256, 256]
