"""Small models of every kind that `split` takes. `ZOO[name]()` builds one as a `Case`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from flax import nnx

from cupid_jax.splitting import tag

CLASSES = 3


class Case(NamedTuple):
    model: Callable
    inputs: Callable[..., Any]  # inputs(rows, seed=0) is a batch
    at: str  # an inner cut
    task: str = "classification"


def normal(*shape, dtype=np.float32):
    return lambda rows, seed=0: (
        np.random.default_rng(seed).normal(size=(rows, *shape)).astype(dtype)
    )


def sentences(rows, seed=0, length=5):
    rng = np.random.default_rng(seed)
    mask = np.arange(length) < rng.integers(2, length + 1, (rows, 1))
    return {"tokens": rng.integers(0, 11, (rows, length)), "mask": mask}


def matrices(*shapes):
    rng = np.random.default_rng(1)
    return [jnp.asarray(rng.normal(size=s) / np.sqrt(s[-2]), jnp.float32) for s in shapes]


def random_like(tree, seed=2):
    """Seeded values for a tree of shapes: no compilation, and no zero that could hide a fault."""
    rng = np.random.default_rng(seed)

    def fill(path, leaf):
        values = rng.normal(size=leaf.shape) / np.sqrt(max(np.prod(leaf.shape[:-1]), 2))
        is_variance = "var" in jax.tree_util.keystr(path)
        return jnp.asarray((np.exp(values) if is_variance else values).astype(leaf.dtype))

    return jax.tree.map_with_path(fill, tree)


def variables_of(net, inputs):
    return random_like(jax.eval_shape(net.init, jax.random.key(0), inputs(2)))


def applied(net, inputs, at, task="classification"):
    variables = variables_of(net, inputs)
    return Case(lambda x: net.apply(variables, x), inputs, at, task)


class Block(nn.Module):
    dtype: Any = None

    @nn.compact
    def __call__(self, h):
        inner = nn.gelu(nn.Dense(12, dtype=self.dtype, name="up")(h))
        return h + nn.Dense(h.shape[-1], dtype=self.dtype, name="down")(inner)


class Residual(nn.Module):
    block: Any = Block
    outputs: int = CLASSES
    dtype: Any = None

    @nn.compact
    def __call__(self, x):
        h = nn.Dense(8, dtype=self.dtype, name="embed")(x)
        for i in range(2):
            h = self.block(self.dtype, name=f"block_{i}")(h)
        return nn.Dense(self.outputs, dtype=self.dtype, name="classifier")(nn.tanh(h))


class WithSetup(nn.Module):
    def setup(self):
        self.encoder = Residual(outputs=6)
        self.scale = jnp.linspace(1.0, 2.0, 6)[None]
        self.classifier = nn.Dense(CLASSES)

    def __call__(self, x):
        return self.classifier(nn.relu(self.encoder(x)) * self.scale)


class Step(nn.Module):
    @nn.compact
    def __call__(self, h, _):
        return h + nn.tanh(nn.Dense(8, name="dense")(h)), None


class Scans(nn.Module):
    @nn.compact
    def __call__(self, x):
        stack = nn.scan(Step, variable_axes={"params": 0}, split_rngs={"params": True}, length=2)
        h, _ = stack(name="lower")(nn.Dense(8, name="embed")(x), None)
        h, _ = stack(name="upper")(nn.Dense(8, name="middle")(h), None)
        return nn.Dense(CLASSES, name="classifier")(h)


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(CLASSES)(nn.RNN(nn.GRUCell(6), name="rnn")(x)[:, -1])


class ConvNet(nn.Module):
    batch_statistics: bool = False
    dropout: bool = False

    @nn.compact
    def __call__(self, x):
        for i in range(2):
            x = nn.Conv(4, (3, 3), name=f"conv_{i}")(x)
            x = nn.relu(nn.BatchNorm(not self.batch_statistics, name=f"norm_{i}")(x))
        h = nn.Dropout(0.5, deterministic=not self.dropout)(x.mean((1, 2)))
        return nn.Dense(CLASSES, name="classifier")(h)


class Shared(nn.Module):
    @nn.compact
    def __call__(self, x):
        shared = nn.Dense(4, name="shared")
        return nn.Dense(CLASSES)(nn.tanh(shared(nn.tanh(shared(x)))))


class UNet(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, x):
        skips = []
        for i in range(2):
            skips.append(nn.relu(nn.Conv(self.width << i, (3, 3), name=f"down_{i}")(x)))
            x = nn.max_pool(skips[-1], (2, 2), (2, 2))
        x = nn.Conv(4 * self.width, (3, 3), name="bottleneck")(x)
        for i, skip in enumerate(reversed(skips)):
            x = jax.image.resize(x, (*skip.shape[:3], x.shape[-1]), "bilinear")
            x = nn.relu(nn.Conv(self.width, (3, 3), name=f"up_{i}")(jnp.concatenate([x, skip], -1)))
        return nn.Conv(CLASSES, (1, 1), name="classifier")(x)


class Attention(nn.Module):
    @nn.compact
    def __call__(self, h, mask):
        return h + nn.MultiHeadAttention(2, name="attention")(nn.LayerNorm()(h), mask=mask)


class Transformer(nn.Module):
    tied: bool = False

    @nn.compact
    def __call__(self, x):
        embed = nn.Embed(11, 8, name="embed")
        positions = np.sin(np.arange(x["tokens"].shape[1])[:, None] / np.arange(1, 9))
        h = embed(x["tokens"]) + positions[None]
        for i in range(2):
            h = Attention(name=f"block_{i}")(h, x["mask"][:, None, None, :])
        if self.tied:
            return embed.attend(h)
        return nn.Dense(CLASSES, name="classifier")(h.mean(1, where=x["mask"][..., None]))


class NnxBlock(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(8, 8, rngs=rngs)
        self.norm = nnx.BatchNorm(8, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, h):
        return h + self.dropout(nnx.relu(self.norm(self.linear(h))))


class NnxNet(nnx.Module):
    def __init__(self, rngs):
        self.embed = nnx.Linear(4, 8, rngs=rngs)
        self.blocks = nnx.List([NnxBlock(rngs), NnxBlock(rngs)])
        self.classifier = nnx.Linear(8, CLASSES, rngs=rngs)

    def __call__(self, x):
        h = self.embed(x)
        for block in self.blocks:
            h = block(h)
        return self.classifier(h)


class NnxStack(nnx.Module):
    """A scan over stacked layers, then a rematerialised one."""

    def __init__(self, rngs):
        self.stack = nnx.Linear(4, 4, use_bias=False, rngs=rngs)
        self.stack.kernel = nnx.Param(matrices((2, 4, 4))[0])
        self.embed = nnx.Linear(4, 8, rngs=rngs)
        self.classifier = nnx.Linear(8, CLASSES, rngs=rngs)

    def __call__(self, x):
        step = nnx.scan(lambda h, layer: layer(h), in_axes=(nnx.Carry, 0), out_axes=nnx.Carry)
        h = nnx.remat(lambda layer, h: layer(h))(self.embed, step(x, self.stack))
        return self.classifier(jnp.tanh(h))


def nnx_net():
    net = NnxNet(nnx.Rngs(0))
    net.eval()
    return net


def nnx_in(wrap):
    return lambda: Case(wrap(nnx_net()), normal(4), "blocks/0")


def equinox_mlp(wrap):
    return lambda: Case(
        wrap(eqx.nn.MLP(4, CLASSES, 8, 2, key=jax.random.key(0))), normal(4), "layers/1"
    )


def equinox_conv():
    keys = jax.random.split(jax.random.key(0), 3)
    net = eqx.nn.Sequential(
        [
            eqx.nn.Conv2d(2, 4, 3, padding=1, key=keys[0]),
            eqx.nn.Lambda(jax.nn.relu),
            eqx.nn.Conv2d(4, 5, 3, padding=1, key=keys[1]),
            eqx.nn.Lambda(lambda h: h.mean((1, 2))),
            eqx.nn.Linear(5, CLASSES, key=keys[2]),
        ]
    )
    return Case(lambda x: jax.vmap(net)(x), normal(2, 6, 6), "layers/1")


def bound():
    net = WithSetup()
    return Case(net.bind(variables_of(net, normal(4))), normal(4), "encoder/block_0")


def jitted_linen():
    case = applied(Residual(), normal(4), "block_0")
    return case._replace(model=jax.jit(case.model))


def plain():
    a, b, c = matrices((4, 8), (8, 8), (8, CLASSES))
    return Case(lambda x: jnp.tanh(tag(jnp.tanh(x @ a), "hidden") @ b) @ c, normal(4), "hidden")


def numpy_float64():
    a, b, c = (np.asarray(m, np.float64) for m in matrices((4, 8), (8, 8), (8, CLASSES)))
    model = lambda x: jnp.tanh(jnp.tanh(x @ a) @ b) @ c
    return Case(model, normal(4, dtype=np.float64), "dense_1:input")


@jax.custom_vjp
def halve_gradient(h):
    return h


halve_gradient.defvjp(lambda h: (h, None), lambda _, cotangent: (cotangent / 2,))


@jax.custom_jvp
def soft_sign(h):
    return h / (1 + abs(h))


soft_sign.defjvps(lambda tangent, _, h: tangent / (1 + abs(h)) ** 2)


def custom_gradients():
    a, b, c = matrices((4, 8), (8, 8), (8, CLASSES))

    @jax.jit
    def model(x):
        h = tag(soft_sign(halve_gradient(x @ a)), "hidden")
        return soft_sign(halve_gradient(h @ b)) @ c

    return Case(model, normal(4), "hidden")


def control_flow():
    a, b, stack, c = matrices((4, 8), (8, 8), (2, 8, 8), (8, CLASSES))

    def one(x):
        h = jax.lax.while_loop(lambda h: h @ h > 1, lambda h: h / 2, x @ a)
        h = tag(jax.lax.cond(x[0] > 0, lambda h: h @ b, jnp.sin, h), "hidden")
        return jax.lax.scan(lambda h, w: (jnp.tanh(h @ w), None), h, stack)[0] @ c

    return Case(jax.vmap(one), normal(4), "hidden")


def two_towers():
    a, b, c = matrices((4, 8), (2, 8), (16, CLASSES))

    def model(x):
        left, right = x
        return jnp.concatenate([tag(jnp.tanh(left @ a), "left"), jnp.tanh(right @ b)], -1) @ c

    return Case(model, lambda rows, seed=0: (normal(4)(rows, seed), normal(2)(rows, seed)), "left")


def squeezed():
    case = applied(Residual(outputs=1), normal(4), "block_0", "regression")
    return case._replace(model=lambda x: case.model(x).squeeze())


def head_only():
    a, b = matrices((6, 8), (8, CLASSES))
    return Case(lambda m: jnp.tanh(m @ a) @ b, normal(6), "input")


def linen(net, at, inputs=None):
    return functools.partial(applied, net, inputs or normal(4), at)


ZOO: dict[str, Callable[[], Case]] = {
    "linen_compact": linen(Residual(), "block_0"),
    "linen_setup": linen(WithSetup(), "encoder/block_1/up"),
    "linen_bound": bound,
    "linen_jit": linen(Residual(nn.jit(Block)), "block_1/up"),
    "linen_remat": linen(Residual(nn.remat(Block)), "block_1/up"),
    "linen_scans": linen(Scans(), "middle"),
    "linen_recurrent": linen(Recurrent(), "rnn", normal(5, 2)),
    "linen_under_jax_jit": jitted_linen,
    "batch_norm": linen(ConvNet(), "norm_0", normal(6, 6, 2)),
    "shared_layer": linen(Shared(), "shared#1"),
    "unet": linen(UNet(), "bottleneck", normal(8, 8, 1)),
    "masked_attention": linen(Transformer(), "block_0", sentences),
    "tied_embeddings": linen(Transformer(tied=True), "block_0", sentences),
    "bfloat16": linen(Residual(dtype=jnp.bfloat16), "block_0"),
    "nnx": nnx_in(lambda net: net),
    "nnx_in_lambda": nnx_in(lambda net: lambda x: net(2 * x)),
    "nnx_jit": nnx_in(lambda net: functools.partial(nnx.jit(lambda m, x: m(x)), net)),
    "nnx_under_jax_jit": nnx_in(lambda net: jax.jit(lambda x: net(x))),
    "nnx_scan_remat": lambda: Case(NnxStack(nnx.Rngs(0)), normal(4), "embed"),
    "equinox": equinox_mlp(lambda net: lambda x: jax.vmap(net)(x)),
    "equinox_vmap": equinox_mlp(jax.vmap),
    "equinox_filter_jit": equinox_mlp(lambda net: eqx.filter_jit(eqx.filter_vmap(net))),
    "equinox_conv": equinox_conv,
    "plain": plain,
    "numpy_float64": numpy_float64,
    "custom_gradients": custom_gradients,
    "control_flow": control_flow,
    "two_towers": two_towers,
    "one_output": squeezed,
    "head_only": head_only,
}
