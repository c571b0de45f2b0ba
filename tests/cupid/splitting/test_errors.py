"""What cannot be split is refused, with the cause and the mend."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from model_zoo import ZOO, ConvNet, Residual, matrices, nnx_net, normal, variables_of

from cupid_jax.splitting import split, tag

X = normal(4)(3)
A, C = matrices((4, 8), (8, 3))
KEY = jax.random.key(0)


def mlp(x):
    return jnp.tanh(x @ A) @ C


@pytest.mark.parametrize(
    ("kind", "at", "message"),
    [
        ("linen_compact", "blok_1", "Near names: 'block_1'"),
        ("linen_setup", "block_1", "Near names: 'encoder/block_1'"),
        ("plain", "zzz", "can be made: 'input', 'hidden', 'dense_2:input'"),
        ("head_only", "hidden", "No module or tag was found"),
        ("shared_layer", "shared", "called 2 times. Pick one call: 'shared#0', 'shared#1'"),
        ("shared_layer", "shared#2", "called 2 times"),
        ("linen_scans", "upper/dense", "body of a scan.*nearest.*'middle', 'classifier:input'"),
        ("masked_attention", "input", "not floating point.*'embed'"),
    ],
)
def test_a_cut_that_cannot_be_made_names_those_that_can(kind, at, message):
    model, inputs, _, _ = ZOO[kind]()
    with pytest.raises(ValueError, match=message):
        split(model, inputs(2), at)


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (ConvNet(dropout=True), {}, "dropout"),
        (ConvNet(dropout=True), {"rngs": {"dropout": KEY}}, "dropout"),
        (ConvNet(batch_statistics=True), {}, "batch statistics"),
        (ConvNet(batch_statistics=True), {"mutable": ["batch_stats"]}, "batch statistics"),
    ],
)
def test_a_linen_model_in_training_mode_is_refused(net, options, message):
    inputs = normal(4, 4, 2)
    variables = variables_of(ConvNet(), inputs)

    def model(x):
        output = net.apply(variables, x, **options)
        return output[0] if "mutable" in options else output

    for form in (model, net.bind(variables, **options)):
        with pytest.raises(ValueError, match=f"(?=.*training mode).*{message}"):
            split(form, inputs(1))


class Box:
    """Hides a module where no copy reaches."""

    def __init__(self, net):
        self.nested = [net]

    def __call__(self, x):
        return self.nested[0](x)


@pytest.mark.parametrize("wrap", [lambda net: net, lambda net: lambda x: net(x), Box])
@pytest.mark.parametrize(
    ("live", "message"),
    [({"deterministic": False}, "dropout"), ({"use_running_average": False}, "batch statistics")],
)
def test_an_nnx_model_in_training_mode_is_refused_and_unchanged(wrap, live, message):
    net = nnx_net()
    net.set_attributes(**live)
    before = jax.tree.leaves(nnx.state(net))

    with pytest.raises(ValueError, match=f"(?=.*training mode).*{message}"):
        split(wrap(net), X)

    assert all(a is b for a, b in zip(before, jax.tree.leaves(nnx.state(net)), strict=True))


@pytest.mark.parametrize("x", [X, X[:1], np.ones((2, 4))], ids=["rows", "one", "alike"])
@pytest.mark.parametrize(
    "model",
    [
        lambda x: mlp(x - x.mean(0, keepdims=True)),
        lambda x: mlp(x / abs(x).max()),
        lambda x: mlp(x.cumsum(0)),
        lambda x: mlp(x + 0.05 * x[::-1]).astype(jnp.bfloat16),
    ],
    ids=["centred", "scaled", "running", "slightly"],
)
def test_a_model_that_mixes_rows_is_refused(model, x):
    with pytest.raises(ValueError, match="mixes"):
        split(model, x)


@pytest.mark.parametrize(
    ("scaled", "x"),
    [
        (lambda x: x / x.max(), np.array([[255, 9, 0, 70], [3, 255, 80, 1]], np.uint8)),
        (lambda x: x / x.max(), np.array([[1, 0, 0, 1], [0, 1, 1, 1]])),
        (lambda x: x / jax.lax.cummax(x.max(1, keepdims=True)), np.eye(2, 4, dtype=np.uint8) * 255),
        (lambda x: x - x.min(), np.eye(2, 4, dtype=np.float32)[::-1] * [0, 1, 1, 1]),
        (lambda x: jnp.where(x.max() > 1, x / 255, x), np.abs(X) * 10 + 5),
        (lambda x: jnp.where(x.max() > 100, x / 255, x), X / 100),
    ],
    ids=["pixels", "bits", "running", "least", "bright", "dark"],
)
def test_mixing_is_found_though_the_rows_given_hide_it(scaled, x):
    with pytest.raises(ValueError, match="mixes the rows"):
        split(lambda x: mlp(scaled(jnp.asarray(x))), x)


def test_a_loop_that_would_never_end_on_wild_rows_is_spared_them():
    def doubled_past_ten(row):
        return jax.lax.while_loop(lambda row: row.max() < 10, lambda row: 2 * row, row)

    assert split(lambda x: mlp(jax.vmap(doubled_past_ten)(x)), np.abs(X)).at == "dense_1:input"


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (Residual(), TypeError, r"net\.bind\(variables\)"),
        (Residual().apply, TypeError, r"net\.bind\(variables\)"),
        (jax.vmap(eqx.nn.Dropout()), ValueError, "training mode, with live dropout"),
        (lambda x: Residual()(x), TypeError, r"net\.bind\(variables\)"),
        ({"params": A}, TypeError, "must be a function"),
        (lambda x: (mlp(x), x), TypeError, r"one array, got tuple.*model\(x\)\[0\]"),
        (lambda x: {"logits": mlp(x)}, TypeError, r"model\(x\)\['logits'\]"),
        (lambda x: mlp(x).argmax(1), TypeError, "logits or real values"),
        (lambda x: np.tanh(x), TypeError, "jax.jit can trace"),
        (lambda x: mlp(x).sum(), ValueError, "one row for each row"),
        (lambda x: A.T @ x, ValueError, "jax.vmap"),
        (lambda x: mlp(x.reshape(3, 4)), ValueError, "any batch size"),
        (lambda x: x @ x.T, ValueError, "mixes the rows"),
        (lambda x: jnp.ones(x.shape), ValueError, "does not depend on x"),
        (lambda x: mlp(x) * jnp.nan, ValueError, "NaN"),
        (lambda x: mlp(x + 1e-6 * jax.random.normal(KEY, x.shape)), ValueError, "random noise"),
        (jnp.tanh, ValueError, "no dense or conv layer.*'input'"),
    ],
)
def test_what_is_not_a_usable_model_is_refused(model, error, message):
    with pytest.raises(error, match=message):
        split(model, X)


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        (X[:0], ValueError, "no rows"),
        ({}, ValueError, "no arrays"),
        ({"a": X, "b": X[:2]}, ValueError, r"x\[a\] \(3, 4\), x\[b\] \(2, 4\)"),
        ((X, 0.5), ValueError, r"x\[1\] has no batch axis"),
        (np.array([["a"]]), TypeError, "must hold numbers"),
    ],
)
def test_what_is_not_a_batch_is_refused(x, error, message):
    with pytest.raises(error, match=message):
        split(mlp, x)


def test_the_halves_refuse_other_shapes():
    parts = split(mlp, X)
    features = parts.backbone(X)

    with pytest.raises(ValueError, match=r"float32\[5\].*split on rows of float32\[4\]"):
        parts.backbone(np.ones((2, 5)))
    with pytest.raises(ValueError, match=r"shapes \[\(3, 8\)\], got \[\(3, 2, 4\)\]"):
        parts.head(features.replace(activation=features.activation.reshape(3, 2, 4)))
    with pytest.raises(TypeError, match=r"features\.replace"):
        parts.head(features.activation)


def test_bad_names_are_refused():
    with pytest.raises(TypeError, match="at must be a name"):
        split(mlp, X, at=2)
    with pytest.raises(ValueError, match="'input'"):
        tag(X, "input")
