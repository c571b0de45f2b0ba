"""Any activation and any output: images, tokens, masks and other sizes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from model_zoo import ZOO
from problems import assert_same, digit_model, digits
from sklearn.metrics import roc_auc_score

import cupid_jax as cupid
from cupid_jax import outputs, plugins
from cupid_jax.outputs.layout import Layout

KEY = jax.random.key(0)
# The rest of the zoo differs from these only in how it is wrapped, which is over once it is split.
KINDS = """
    linen_compact linen_remat linen_scans batch_norm shared_layer
    unet masked_attention nnx equinox equinox_conv custom_gradients two_towers head_only
""".split()  # noqa: SIM905


def bound(net, x):
    return net.bind(jax.jit(net.init)(KEY, x))


@pytest.mark.usefixtures("quick_compiler")
@pytest.mark.parametrize("name", KINDS)
def test_a_plugin_learns_at_an_inner_cut_of_every_kind_of_model(name):
    case = ZOO[name]()
    x = case.inputs(48)
    before = np.asarray(case.model(x), np.float32)
    y = before.argmax(axis=-1) if case.task == "classification" else before + 0.1
    fitted = cupid.fit(cupid.split(case.model, x, case.at), x, y, task=case.task, max_steps=25)
    assert fitted.history.epistemic[-1] < fitted.history.epistemic[0]
    u = fitted.predict(x)
    expected = jax.nn.softmax(before) if case.task == "classification" else before
    np.testing.assert_allclose(u.prediction, expected, atol=0.02 if name == "bfloat16" else 1e-4)
    assert u.aleatoric.shape == u.epistemic.shape == y.shape and u.novelty.shape == (48,)
    assert np.isfinite([u.aleatoric, u.epistemic]).all() and np.isfinite(u.novelty).all()
    np.testing.assert_array_equal(np.asarray(case.model(x), np.float32), before)


@pytest.mark.parametrize(
    ("task", "activation", "output", "axis", "per_position"),
    [
        ("regression", (7, 5), (7,), -1, True),
        ("regression", (4, 5), (8,), -1, False),
        ("regression", (16, 5), (32, 32), -1, False),
        ("regression", (8, 8, 5), (32, 32, 3), -1, True),
        ("regression", (8, 8, 5), (17, 2), -1, False),
        ("regression", (5, 8, 8), (3, 32, 32), 1, True),
        ("regression", (5, 20), (2, 20), 1, True),
        ("classification", (16, 5), (32, 32, 3), -1, False),
        ("classification", (16, 5), (8, 3), -1, True),
        ("classification", (4, 4, 5), (3,), -1, False),
    ],
)
def test_outputs_are_a_map_only_if_they_line_up(task, activation, output, axis, per_position):
    layout = Layout.of(
        outputs.KINDS["values" if task == "regression" else "logits"],
        (1, *activation),
        (1, *output),
        axis,
    )
    assert layout.per_position == per_position


class Upscaler(nn.Module):
    @nn.compact
    def __call__(self, x):
        h = nn.Conv(6, (1, 1), name="features")(x)
        return nn.Conv(2, (1, 1))(nn.tanh(h.repeat(2, axis=1).repeat(2, axis=2)))


def test_the_aleatoric_map_finds_noisy_pixels_at_any_size():
    rng = np.random.default_rng(0)
    model = bound(Upscaler(), np.zeros((1, 8, 8, 1)))

    def draw(rows, height, width):
        x = rng.normal(size=(rows, height, width, 1))
        clean = np.asarray(model(x))
        bright = (x > 0.5).repeat(2, axis=1).repeat(2, axis=2)
        noisy = np.broadcast_to(
            bright | (np.arange(2 * width) >= 1.5 * width)[:, None], clean.shape
        )
        return x, clean + rng.normal(size=clean.shape) * np.where(noisy, 0.5, 0.1), noisy

    x, y, _ = draw(100, 8, 8)
    fitted = cupid.fit(
        cupid.split(model, x[:2], "features"), x, y, task="regression", max_steps=200
    )
    assert isinstance(fitted.params.plugin, plugins.ConvPlugin)
    fitted = fitted.calibrate(*draw(30, 8, 8)[:2])
    for size in ((8, 8), (6, 12)):
        x, y, noisy = draw(30, *size)
        u = fitted.predict(x)
        np.testing.assert_allclose(u.prediction, model(x), atol=1e-5)
        assert roc_auc_score(noisy.ravel(), u.aleatoric.ravel()) > 0.9
        low, high = u.interval(0.9)
        assert 0.86 < np.mean((low <= y) & (y <= high)) < 0.94


def test_channels_first_images_get_a_map_in_their_own_layout():
    rng = np.random.default_rng(0)
    first, last = (rng.normal(size=s).astype("f") for s in ((4, 1, 1, 1), (2, 4, 1, 1)))
    conv = lambda x, kernel: jax.lax.conv(x, kernel, (1, 1), "SAME")
    model = lambda x: conv(jnp.tanh(conv(x, first)), last)
    x = rng.normal(size=(64, 1, 6, 8)).astype("f")
    deviation = np.where(x > 0, 1, 0.1) * np.array([1, 100]).reshape(1, 2, 1, 1)
    y = np.asarray(model(x)) + deviation * rng.normal(size=deviation.shape)
    u = cupid.fit(cupid.split(model, x[:2]), x, y, task="regression", max_steps=150).predict(x)
    assert np.median(np.abs(np.log(np.sqrt(u.aleatoric) / deviation))) < 0.3


@pytest.mark.filterwarnings("error:Tokens must")
def test_masked_tokens_change_nothing_and_other_lengths_work():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60, 6, 4)).astype("f")
    model = bound(nn.Sequential([nn.Dense(8), nn.tanh, nn.Dense(3)]), x)
    parts, y = cupid.split(model, x[:2]), rng.integers(3, size=(60, 6))
    mask = np.arange(6) < rng.integers(1, 7, (60, 1))

    def result(x, y):
        fitted = cupid.fit(parts, x, y, task="classification", mask=mask, max_steps=25)
        return fitted, fitted.calibrate(x + 0.01, y, mask=mask).predict(x, mask=mask)

    fitted, a = result(x, y)
    _, b = result(np.where(mask[..., None], x, 50), np.where(mask, y, np.nan))
    assert isinstance(fitted.params.plugin, plugins.TokenPlugin)
    for name in ("aleatoric", "epistemic", "risk"):
        np.testing.assert_array_equal(getattr(a, name)[mask], getattr(b, name)[mask])
    np.testing.assert_array_equal(a.novelty, b.novelty)
    assert a.label_set(0.8)[mask][np.arange(mask.sum()), y[mask]].mean() >= 0.8

    longer = fitted.predict(
        np.pad(x, ((0, 0), (0, 3), (0, 0))), mask=np.pad(mask, ((0, 0), (0, 3)))
    )
    np.testing.assert_allclose(longer.aleatoric[:, :6][mask], a.aleatoric[mask], rtol=1e-4)
    np.testing.assert_allclose(longer.novelty, a.novelty, atol=0.02)
    with pytest.warns(UserWarning, match="mask="):
        fitted.predict(x)


@pytest.mark.filterwarnings("error:Tokens must")
def test_unlabelled_pixels_change_nothing(tmp_path):
    case = ZOO["unet"]()
    x, rng = case.inputs(40), np.random.default_rng(0)
    parts, y = cupid.split(case.model, x, case.at), np.asarray(case.model(x)).argmax(axis=-1)
    mask = rng.random(y.shape) < 0.5
    fits = [
        cupid.fit(parts, x, labels, task="classification", mask=mask, max_steps=25)
        for labels in (y, np.where(mask, y, 255))
    ]
    fits[1].calibrate(x + 1e-3, y, mask=mask).save(tmp_path)
    loaded = cupid.load(tmp_path, parts)
    assert_same(fits[0].predict(x), loaded.predict(x))
    assert loaded.predict(x).risk.shape == y.shape
    assert loaded.threshold(0.5) > 0


def test_memory_is_linear_in_the_batch_for_large_outputs():
    x = np.zeros((2, 64, 64, 3), np.float32)
    parts = cupid.split(bound(Upscaler(), x), x, "features")

    def temporary(rows):
        x, y = np.zeros((rows, 64, 64, 3), "f"), np.zeros((rows, 128, 128, 2), "f")
        state = jax.eval_shape(lambda: cupid.init(KEY, parts, x, y, task="regression"))
        return (
            cupid.train_step.lower(state, parts, x, y)
            .compile()
            .memory_analysis()
            .temp_size_in_bytes
        )

    small, large = temporary(2), temporary(8)
    assert large < 4.5 * small and large < 200e6


@pytest.mark.parametrize(
    ("shape", "task", "blocks", "lambdas"),
    [
        ((4,), "classification", 2, (0.001, 0.01)),
        ((4, 4, 2), "classification", 16, (0.01, 0.009)),
        ((4, 4, 2), "regression", 4, (0.0001, 0.01)),
    ],
)
def test_the_papers_settings_follow_the_task(shape, task, blocks, lambdas):
    x = np.random.default_rng(0).normal(size=(4, *shape)).astype("f")
    pooled = lambda h: h.reshape(len(h), -1) if task == "classification" else h
    model = bound(nn.Sequential([pooled, nn.Dense(2)]), x)
    parts, y = cupid.split(model, x, "input"), np.zeros(4, int) if task == "classification" else x
    found = []

    def start():
        state = cupid.init(KEY, parts, x, y, task=task, preset="paper")
        found.extend([state.params.plugin.blocks, state.params.lambda_1, state.params.lambda_2])
        return state

    state = jax.eval_shape(start)
    assert found == [blocks, *lambdas]
    assert jax.eval_shape(cupid.apply, state.params, parts, x).aleatoric.shape == y.shape


def test_an_rrdb_trunk_learns():
    x = np.random.default_rng(0).normal(size=(8, 4, 4, 2)).astype("f")
    parts = cupid.split(bound(nn.Dense(2), x), x, "input")
    plugin = plugins.PaperPlugin((2,), (1, 1), blocks=1)
    fitted = cupid.fit(
        parts,
        x,
        x,
        task="regression",
        preset="paper",
        plugin=plugin,
        optimizer=optax.adam(1e-3),
        max_steps=20,
    )
    assert fitted.history.epistemic[-1] < 0.8 * fitted.history.epistemic[0]


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU's loops are slow")
@pytest.mark.parametrize("blocks", [1, 2])
def test_an_rrdb_trunk_is_not_a_loop_on_a_cpu(blocks):
    plugin, m = plugins.PaperPlugin(blocks=blocks), jnp.zeros((1, 2, 2, 3))
    lowered = jax.jit(plugin.apply).lower(jax.eval_shape(plugin.init, KEY, m), m).as_text()
    assert "stablehlo.convolution" in lowered
    assert "stablehlo.while" not in lowered


def test_a_sweep_compares_layers_on_held_out_rows():
    x, y = digits()[2]
    result = cupid.sweep(
        digit_model(),
        *digits()[0],
        task="classification",
        at=["first", None],
        validation=(x, y),
        foreign=x.transpose(0, 2, 1, 3),
        max_steps=100,
    )
    assert result.table["layer"] == ["first", "last:input", "max softmax"]
    first, last, _ = result.table["epistemic AUROC"]
    assert result.best("epistemic") is result.fits["first" if first >= last else "last:input"]
    u = result.fits["first"].predict(x)
    expected = roc_auc_score(u.prediction.argmax(axis=1) != y, u.epistemic)
    assert result.table["epistemic AUROC"][0] == pytest.approx(expected)
    other = result.fits["first"].predict(x.transpose(0, 2, 1, 3))
    expected = roc_auc_score(np.arange(2 * len(x)) >= len(x), np.r_[u.novelty, other.novelty])
    assert result.table["foreign AUROC"][0] == pytest.approx(expected)
    assert result.table["novelty AUROC"][0] == pytest.approx(
        roc_auc_score(u.prediction.argmax(axis=1) != y, u.novelty)
    )
    assert min(result.table["risk AUROC"]) > 0.85
    for score, column in (("risk", "risk AUROC"), ("novelty", "foreign AUROC")):
        assert result.best(score) is [*result.fits.values()][np.argmax(result.table[column][:2])]
    assert list(result.plot().axes[0].lines[1].get_ydata()) == result.table["epistemic AUROC"][:2]
    with pytest.raises(ValueError, match="second"):
        cupid.sweep(digit_model(), x, y, task="classification", at=["first", "secnod"])
