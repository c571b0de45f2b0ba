"""What a `Split` promises once it is made: names, gradients, other shapes, snapshots, taps."""

import pickle

import cloudpickle
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx
from model_zoo import ZOO, Block, Residual, matrices, nnx_net, normal, sentences, variables_of

from cupid_jax.splitting import Features, layers, split, tag

X = normal(4)(3)
A, B, C = matrices((4, 8), (8, 8), (8, 3))


def rejoined(parts, x):
    return parts.head(parts.backbone(x))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def names(model, x=X):
    return [layer.name for layer in layers(model, x)]


def test_layers_gives_names_shapes_and_shares():
    listed = layers(lambda x: tag(x @ A, "hidden") @ B @ C, X)

    assert [(layer.name, layer.shape) for layer in listed] == [
        ("input", (3, 4)),
        ("hidden", (3, 8)),
        ("dense_2:input", (3, 8)),
    ]
    close([layer.share for layer in listed], np.array([0, 32, 32 + 64]) / (32 + 64 + 24))
    assert str(listed).splitlines()[-2].split() == ["hidden", "(3,", "8)", "26.7%"]


def test_default_cut_is_the_input_of_the_last_layer():
    net = nnx_net()
    parts = split(net, X[:1])

    assert parts.at == "classifier:input"
    assert parts.at in names(net)
    close(net.classifier(parts.backbone(X).activation), net(X))
    assert parts.backbone(X).carry == ()


def test_a_residual_does_not_bypass_a_cut_at_a_layers_input():
    def model(x):
        h = jnp.tanh(x @ A)
        return h + (h[:, None] @ B)[:, 0]

    parts = split(model, X)
    features = parts.backbone(X)

    assert features.carry == ()
    close(parts.head(features.replace(activation=0 * features.activation)), 0)


def test_default_cut_comes_before_a_final_scan_and_ignores_resizing():
    def model(x):
        h = jax.lax.scan(lambda h, _: (jnp.tanh(h @ B), None), x @ A, length=2)[0]
        return jax.image.resize(h, (len(h), 16), "linear")

    parts = split(model, X)

    assert parts.at == "scan_0:input"
    close(parts.backbone(X).activation, X @ A)


def test_a_layer_beside_the_cut_runs_in_the_backbone():
    model, inputs, at, _ = ZOO["two_towers"]()
    features = jax.eval_shape(split(model, inputs(2), at).backbone, inputs(5))
    assert [array.shape for array in features.carry] == [(5, 8)]


def test_input_and_tuple_outputs_are_picked_by_name():
    def model(x):
        h, gate = tag((x["values"] @ A, jnp.tanh(x["values"][:, :1])), "pair")
        return (h * gate * x["mask"]) @ C

    x = {"values": X, "mask": X[:, :1] > 0}

    assert split(model, x, "input").at == "input[values]"
    close(split(model, x, "pair[0]").backbone(x).activation, X @ A)
    with pytest.raises(ValueError, match=r"several arrays.*'pair\[0\]', 'pair\[1\]'"):
        split(model, x, "pair")


def test_head_keeps_custom_gradients():
    model, _, at, _ = ZOO["custom_gradients"]()
    parts = split(model, X, at)
    gradient = lambda function: jax.jit(jax.grad(lambda x: function(x).sum()))(X)
    close(gradient(lambda x: rejoined(parts, x)), gradient(model))


def test_features_can_be_cached_on_the_host_and_gathered():
    model, inputs, at, _ = ZOO["two_towers"]()
    parts, x = split(model, inputs(2), at), inputs(3)
    cached = jax.tree.map(lambda *a: np.concatenate(a), parts.backbone(x), parts.backbone(x))
    rows = np.array([4, 0, 2])
    close(parts.head(jax.tree.map(lambda a: a[rows], cached)), model(x)[rows % 3])


def test_head_takes_activations_from_elsewhere_in_any_float_dtype():
    parts = split(lambda m: m @ A.astype(jnp.bfloat16), X.astype(jnp.bfloat16), "input")
    output = parts.head(Features(X))

    assert output.dtype == jnp.bfloat16
    np.testing.assert_allclose(np.float32(output), X @ A, atol=0.05)


def test_eager_calls_compile_once(compilations):
    parts = split(lambda x: jnp.tanh(x @ A) @ C, X)
    rejoined(parts, X)
    compilations.clear()
    rejoined(jax.tree.map(lambda weight: weight, parts), X + 1)
    assert compilations == []


@pytest.mark.parametrize(
    ("kind", "other"),
    [
        ("unet", normal(12, 4, 1)(3)),
        ("masked_attention", sentences(3, length=9)),
        ("numpy_float64", normal(2, 4)(3)),
    ],
)
def test_another_example_shape_is_traced_again_with_the_same_weights(kind, other):
    model, inputs, at, _ = ZOO[kind]()
    parts = split(model, inputs(2), at)
    run = jax.jit(rejoined)

    close(run(parts, other), jax.jit(model)(other))
    close(run(jax.tree.map(np.zeros_like, parts), other), 0)


class Trainer:
    def __init__(self, net):
        self.net = net

    def predict(self, x):
        return self.net(x)


@pytest.mark.parametrize(
    "wrap", [lambda net: net, lambda net: lambda x: net(x), lambda net: Trainer(net).predict]
)
def test_later_training_does_not_change_a_split(wrap):
    net, longer = nnx_net(), normal(2, 4)(3)
    before = net(X), net(longer)
    parts = split(wrap(net), X, "blocks/0")

    nnx.update(net, jax.tree.map(lambda weight: weight + 1, nnx.state(net, nnx.Param)))
    net.train()

    close(rejoined(parts, X), before[0])
    close(rejoined(parts, longer), before[1])
    assert type(net.embed) is nnx.Linear


def test_rebinding_a_variable_does_not_change_a_split():
    weights = {"a": A}
    parts = split(lambda x: x @ weights["a"], X)
    weights["a"] = 2 * A
    close(rejoined(parts, X[None]), X[None] @ A)


def test_a_change_that_the_snapshot_cannot_see_is_an_error_at_a_new_shape():
    weight = np.array(A)
    parts = split(lambda x: x @ weight, X)
    weight *= 2

    close(rejoined(parts, X), X @ A)
    with pytest.raises(ValueError, match="changed since it was split"):
        parts.backbone(X[None])


def test_marks_neither_miss_nor_enter_the_cache_of_nn_jit():
    net = Residual(nn.jit(Block))
    variables = variables_of(net, normal(4))
    model = lambda x: net.apply(variables, x)
    jax.make_jaxpr(model)(X[:1])

    assert {"block_0/up", "block_1/up"} <= set(names(model))
    assert "cupid" not in str(jax.make_jaxpr(model)(X[:2]))


def test_several_modules_are_named_after_their_variables():
    encoder, decoder = nnx_net(), nnx.Linear(3, 2, rngs=nnx.Rngs(0))
    assert {"encoder/blocks/1", "encoder", "decoder"} <= set(names(lambda x: decoder(encoder(x))))


def test_modules_that_cannot_be_marked_keep_their_automatic_cuts():
    net = eqx.nn.MLP(4, 3, 8, 1, key=jax.random.key(0))
    arrays, rest = eqx.partition(net, eqx.is_array)
    parts = split(lambda x: jax.vmap(eqx.combine(arrays, rest))(x), X)

    assert parts.at == "dense_1:input"
    close(rejoined(parts, X), jax.vmap(net)(X))


def test_taps_lie_at_one_and_two_thirds_of_the_backbone():
    def hidden(x):
        values = [x @ A]
        for _ in range(5):
            values.append(jnp.tanh(values[-1]) @ B)
        return values

    parts = split(lambda x: hidden(x)[-1] @ C, X)
    features, taps = parts._backbone_with_taps(X)

    close(features.activation, hidden(X)[5])
    close(np.stack(taps), np.tanh([hidden(X)[1], hidden(X)[3]]))
    assert split(lambda x: (x / 255) @ A @ C, X)._backbone_with_taps(X)[1] == ()


def test_taps_have_channels_last_whatever_the_layout():
    model, inputs, _, _ = ZOO["equinox_conv"]()
    parts = split(model, inputs(2), "layers/2")
    features, taps = jax.eval_shape(parts._backbone_with_taps, inputs(3))

    assert (features.activation.shape, parts.channel_axis) == ((3, 5, 6, 6), 1)
    assert [tap.shape for tap in taps] == [(3, 6, 6, 4)]


def test_fixed_random_features_are_not_taken_for_dropout():
    model = lambda x: jnp.cos(x @ jax.random.normal(jax.random.key(0), (4, 8))) @ C
    close(rejoined(split(model, X), X), model(X))


@pytest.mark.parametrize("style", ["apply", "bound", "nnx"])
def test_a_split_goes_through_cloudpickle(style):
    net = Residual()
    variables = variables_of(net, normal(4))
    model = {
        "apply": lambda x: net.apply(variables, x),
        "bound": net.bind(variables),
        "nnx": nnx_net(),
    }[style]
    parts = split(model, X)
    copied = pickle.loads(cloudpickle.dumps(parts))

    assert copied.at == parts.at
    np.testing.assert_array_equal(rejoined(copied, X), rejoined(parts, X))


def test_a_model_that_changed_after_the_split_is_not_pickled():
    weights = np.array(A)
    parts = split(lambda x: x @ weights, X)
    weights += 1
    with pytest.raises(ValueError, match="changed since it was split"):
        cloudpickle.dumps(parts)
