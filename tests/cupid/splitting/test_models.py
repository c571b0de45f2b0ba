"""The halves equal the model, for every kind of model and for random architectures."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from model_zoo import ZOO, UNet, applied, normal, variables_of

from cupid_jax.splitting import layers, split


def rejoined(parts, x):
    return parts.head(parts.backbone(x))


def first_row(tree):
    return jax.tree.map(lambda leaf: leaf[:1], tree)


@pytest.mark.parametrize("kind", ZOO)
def test_halves_equal_the_model_under_jit(kind):
    model, inputs, at, _ = ZOO[kind]()
    parts = split(model, inputs(2), at)
    x = inputs(7, seed=1)
    # NNX's own transformations refuse a module that a jitted function closes over.
    expected = np.asarray(model(x) if kind.startswith("nnx") else jax.jit(lambda x: model(x))(x))

    seven, one = jax.jit(lambda p, x: (rejoined(p, x), rejoined(p, first_row(x))))(parts, x)

    assert parts.at == at
    assert (seven.shape, seven.dtype) == (expected.shape, expected.dtype)
    assert one.shape == expected[:1].shape
    np.testing.assert_allclose(np.float32(seven), np.float32(expected), atol=1e-4)
    np.testing.assert_allclose(np.float32(one), np.float32(expected[:1]), atol=1e-4)
    features = jax.eval_shape(parts.backbone, x)
    assert {len(leaf) for leaf in jax.tree.leaves(features)} == {7}


class RandomNet(nn.Module):
    """Each step reads one or two earlier values, so skips and branches cross any cut."""

    steps: tuple

    @nn.compact
    def __call__(self, x):
        shared = nn.Dense(4, name="shared")
        values = [nn.Dense(4, name="stem")(x)]
        for kind, first, second in self.steps:
            a, b = values[first], values[second]
            h = [
                lambda a, b: nn.Dense(4)(jnp.concatenate([a, b], -1)),
                lambda a, b: nn.Conv(4, (3,))(a) + b,
                lambda a, b: shared(a) * b,
                lambda a, b: nn.LayerNorm()(a) - b,
                lambda a, b: nn.remat(nn.Dense)(4)(a) + b.mean(1, keepdims=True),
                lambda a, b: nn.softmax(a @ nn.Dense(4)(b).mT) @ b,
            ][kind](a, b)
            values.append(jnp.tanh(h))
        return nn.Dense(2, name="out")(values[-1] + values[-2])


@pytest.mark.parametrize("seed", range(6))
def test_random_architectures_at_random_cuts(seed):
    rng = np.random.default_rng(seed)
    steps = tuple(
        (int(rng.integers(6)), i, int(rng.integers(i + 1))) for i in range(rng.integers(2, 6))
    )
    net, inputs = RandomNet(steps), normal(3, 2)
    variables = variables_of(net, inputs)
    model = lambda x: net.apply(variables, x)
    x = inputs(7, seed)
    names = [layer.name for layer in layers(model, x)]
    at = str(rng.choice([name for name in names if "input" not in name]))
    parts = split(model, x[:2], at)

    def intervened(x):
        """The model with that layer's output doubled, by Flax's own means."""
        name, _, call = at.partition("#")
        calls = []

        def double(method, args, kwargs, context):
            output = method(*args, **kwargs)
            if context.module.path != (name,) or context.method_name != "__call__":
                return output
            calls.append(name)
            return 2 * output if len(calls) - 1 == int(call or 0) else output

        with nn.intercept_methods(double):
            return model(x)

    @jax.jit
    def compare(parts, x):
        features = parts.backbone(x)
        doubled = parts.head(features.replace(activation=2 * features.activation))
        actual = parts.head(features), rejoined(parts, x[:1]), doubled
        return actual, (model(x), model(x[:1]), intervened(x))

    for actual, expected in zip(*compare(parts, x), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_unet_skips_are_carried_and_never_recomputed():
    model, inputs, at, _ = applied(UNet(width=8), normal(16, 16, 1), "bottleneck")
    x = inputs(2)
    parts = split(model, x, at)
    features = jax.eval_shape(parts.backbone, x)
    flops = lambda function, argument: jax.jit(function).lower(argument).cost_analysis()["flops"]

    halves = flops(parts.backbone, x) + flops(parts.head, features)

    assert [skip.shape for skip in features.carry] == [(2, 16, 16, 8), (2, 8, 8, 16)]
    assert 0.9 < halves / flops(model, x) < 1.1


class Wide:
    """Models of one 64 x 64 matrix, which is plain to see if it is printed as a constant."""

    w = jnp.asarray(np.random.default_rng(0).normal(size=(64, 64)), jnp.float32)

    def closure(self, x):
        return jnp.tanh(x @ self.w) @ self.w

    def jitted(self, x):
        return jax.jit(self.closure)(x)

    def scanned(self, x):
        return jax.lax.scan(lambda h, _: (self.closure(h), None), x, length=2)[0]

    def custom_gradient(self, x):
        function = jax.custom_vjp(lambda x: self.closure(x))
        function.defvjp(lambda x: (self.closure(x), None), lambda _, cotangent: (cotangent,))
        return jax.jit(function)(x)


@pytest.mark.parametrize("style", ["closure", "jitted", "scanned", "custom_gradient"])
def test_weights_are_arguments_of_the_compiled_code(style):
    model, x = getattr(Wide(), style), normal(64)(2)
    parts = split(model, x)

    assert [leaf.shape for leaf in jax.tree.leaves(parts)] == [(64, 64)]
    assert len(jax.jit(rejoined).lower(parts, x).as_text()) < 8_000  # the matrix is 32,768 digits
    assert not jax.jit(rejoined)(jax.tree.map(np.zeros_like, parts), x).any()
