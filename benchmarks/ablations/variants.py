"""The paper's plug-in and loss with one thing changed at a time, on the library's pure layer."""

import dataclasses
import itertools
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import cupid_jax as cupid
from benchmarks.common.superres import scores
from benchmarks.common.superres.bench import AFTER, BEFORE, SMALL_SETS, Bench
from benchmarks.common.superres.maps import START, backbone, cupid_maps
from benchmarks.data.superres import SCALE, Pair
from benchmarks.models.generator import adam, leaky
from benchmarks.runner import Run
from cupid_jax.plugins.standard import to_positions

_apply = jax.jit(cupid.apply)


@dataclasses.dataclass(frozen=True)
class Variant:
    """The defaults are those of the paper's Table 13."""

    at: str = BEFORE
    blocks: int = 4
    lambda_1: float = 1e-4
    lambda_2: float = 0.01
    rebuilds: bool = True
    perceptual: bool = False

    def trained(self, maps: dict[str, Any]) -> dict[str, Any]:
        """The maps of the branches that this variant trains."""
        kept = {"aleatoric": self.lambda_2 > 0, "epistemic": self.rebuilds}
        return {kind: found for kind, found in maps.items() if kept[kind]}


BASE = "as in the paper"
VARIANTS = {
    BASE: Variant(),
    "after upsampling": Variant(at=AFTER),
    "no deviation term": Variant(lambda_1=0.0),
    "aleatoric branch alone": Variant(rebuilds=False),
    "epistemic branch alone": Variant(lambda_2=0.0),
    **{f"{blocks} blocks": Variant(blocks=blocks) for blocks in (3, 5, 6)},
    "lambda_1 = 0.001": Variant(lambda_1=1e-3),
    "lambda_1 = 0.00001": Variant(lambda_1=1e-5),
    "perceptual term": Variant(perceptual=True),
}


class SharedTrunk(nn.Module):
    """Both branches on one trunk of plain residual blocks, which is what the authors' code has."""

    width: int
    blocks: int
    upscale: int
    rebuilds: bool

    @nn.compact
    def __call__(self, m: jax.Array) -> tuple[jax.Array, jax.Array]:
        def conv(h: jax.Array) -> jax.Array:
            return nn.Conv(self.width, (3, 3))(h)

        hidden = nn.Dense(self.width)(m)
        for _ in range(self.blocks):
            hidden += 0.2 * conv(leaky(conv(hidden)))
        head = nn.Dense(3 * self.upscale**2, kernel_init=nn.initializers.zeros)
        log_variance = START + head(leaky(conv(hidden)))
        log_variance = to_positions(log_variance, (self.upscale, self.upscale))
        if not self.rebuilds:
            return m, log_variance
        return nn.Dense(m.shape[-1])(leaky(nn.Dense(2 * self.width)(hidden))), log_variance


def perceptual_distance(variables: Any, a: jax.Array, b: jax.Array) -> jax.Array:
    """LPIPS's form, without its learned weights, on a ResNet-18's stem and first stage."""
    from benchmarks.models import pretrained, resnet

    def features(images: jax.Array) -> list[jax.Array]:
        found = [pretrained.normalise(255 * images)]
        for name, layer in (("stem", resnet.Stem()), ("stage1", resnet.Stage(64))):
            own = {kind: layers[name] for kind, layers in variables.items()}
            found.append(layer.apply(own, found[-1]))  # type: ignore[arg-type]
        return [h * jax.lax.rsqrt((h**2).sum(axis=-1, keepdims=True) + 1e-6) for h in found[1:]]

    pairs = zip(features(a), features(b), strict=True)
    return jnp.stack([((p - q) ** 2).sum(axis=-1).mean() for p, q in pairs]).mean()


def _perceptual_term(variables: Any, forward: cupid.Forward, y: jax.Array) -> jax.Array:
    """Eq. 38's last term, between the perturbed output and the target."""
    return perceptual_distance(variables, forward.perturbed[:, 0], y)


def start(
    variant: Variant, bench: Bench, parts: cupid.Split, batch: Pair, seed: int
) -> cupid.State:
    """The state before training, for `parts` cut where the variant asks."""
    extra_loss = None
    if variant.perceptual:
        from benchmarks.models import resnet

        extra_loss = jax.tree_util.Partial(_perceptual_term, resnet.load())
    width, upscale = 64 if bench.run.full else 16, SCALE if variant.at == BEFORE else 1
    state = cupid.init(
        jax.random.key(seed),
        parts,
        *batch,
        task="regression",
        preset="paper",
        plugin=SharedTrunk(width, variant.blocks, upscale, variant.rebuilds),
        optimizer=adam(bench.size.ablation),
        extra_loss=extra_loss,
    )
    params = state.params.replace(lambda_1=variant.lambda_1, lambda_2=variant.lambda_2)
    return dataclasses.replace(state, params=params)


def measure(run: Run) -> dict[str, Any]:
    """For each variant and seed, the scores of both maps."""
    bench = Bench(run)
    found: dict[str, Any] = {}
    for at in (BEFORE, AFTER):
        together = partial(_variants_at, bench, at, bench.split(at))
        seeds = [run.step(f"{at}, seed {seed}", partial(together, seed)) for seed in run.seeds]
        found |= {name: [seed[name] for seed in seeds] for name in seeds[0]}
    return {name: found[name] for name in VARIANTS if name in found}


def _variants_at(bench: Bench, at: str, parts: cupid.Split, seed: int) -> dict[str, Any]:
    """Train the variants at one layer side by side, so that they share each run of the backbone."""
    chosen = {name: variant for name, variant in VARIANTS.items() if variant.at == at}
    if bench.run.quick:
        chosen = dict(itertools.islice(chosen.items(), 3))
    schedule = bench.size.ablation
    stream = bench.batches(schedule, seed)
    first = next(stream)
    states = {name: start(v, bench, parts, first, seed) for name, v in chosen.items()}
    for small, large in itertools.islice(stream, schedule.steps):
        features = backbone(parts, small)
        for name, state in states.items():
            states[name], _ = jax.block_until_ready(cupid.train_step(state, parts, features, large))

    found: dict[str, Any] = {name: {} for name in chosen}
    for test in filter(SMALL_SETS.__contains__, bench.tests):
        encoded = {title: backbone(parts, pair.small) for title, pair in bench.tests[test].items()}
        for name, variant in chosen.items():
            maps = {
                title: variant.trained(cupid_maps(_apply(states[name].params, parts, each)))
                for title, each in encoded.items()
            }
            found[name][test] = scores.over_images(bench.residuals[test], maps, ranks=False)
    return found
