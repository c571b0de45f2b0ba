"""The training loop: minibatches, the learning rate, and when to stop."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from cupid_jax import training
from cupid_jax.encoding import Cache
from cupid_jax.model import Info, Params
from cupid_jax.plugins import standard
from cupid_jax.presets import Settings
from cupid_jax.splitting import Split
from cupid_jax.training import State
from uq_jax import batches

_WARM_UP, _INTERVAL, _PATIENCE = 20, 25, 300  # Steps.
_ANNEALED_SHARE = 0.4
_STANDARD = (standard.DensePlugin, standard.ConvPlugin, standard.TokenPlugin)

_evaluate = jax.jit(training.evaluate)


class History(NamedTuple):
    """The losses on held-back rows, after each of `steps` steps."""

    steps: np.ndarray
    epistemic: np.ndarray
    aleatoric: np.ndarray


class _Best:
    """The weights that have done best by one held-out loss, and when it last clearly fell."""

    def __init__(self) -> None:
        self.loss, self.step, self._mark = math.inf, 0, math.inf
        self.weights: Any = None

    def offer(self, loss: Any, weights: Any, step: int) -> None:
        if loss < self.loss:
            self.loss, self.weights = loss, weights
        if loss + 0.01 * abs(loss) < self._mark:
            self.step, self._mark = step, loss


def minibatches(
    cache: Cache, refill: Callable[[], Cache] | None, size: int, rng: np.random.Generator
) -> Iterator[Cache]:
    """Endless shuffled batches of `size` rows. After each pass, `refill` gives other rows."""
    while True:
        order = rng.permutation(len(cache.y))
        # The last batch is filled up from the first, so that every batch has one shape.
        for rows in np.resize(order, (math.ceil(len(order) / size), size)):
            yield batches.take(cache, rows)
        if refill is not None:
            del cache
            cache = refill()


def train(
    state: State,
    parts: Split,
    stream: Iterator[Cache],
    held: Cache,
    settings: Settings,
    *,
    rows: int,
    schedule: bool,
    progress: bool,
) -> tuple[Params, History]:
    """Train on a `stream` over `rows` rows, and return the plug-in that did best on `held`.

    The rate is constant until the held-out losses stall or most of the steps are spent, and then
    falls to zero. The paper's preset has no such fall, and no `schedule` leaves the rate alone.
    """
    paper, size = state.params.preset == "paper", settings.batch_size
    epoch = math.ceil(rows / size)
    last = math.ceil(min(max(settings.epochs * epoch, settings.min_steps), settings.max_steps))
    interval = min(epoch, 1000) if paper else _INTERVAL
    patience = 10 * interval if paper else _PATIENCE
    fall = last if paper else round((1 - _ANNEALED_SHARE) * last)
    count = min(math.ceil(len(held.y) / size), settings.held_batches)
    checks = [batches.take(held, r) for r in np.resize(np.arange(len(held.y)), (count, size))]
    # Our uncertainty branch overfits long before the reconstruction is learned, and shares no
    # weights with it, so each keeps its own best.
    apart = isinstance(state.params.plugin, _STANDARD) and state.extra_loss is None
    rest, noise, history = _Best(), _Best(), []

    with tqdm(total=last, desc="plug-in", unit="step", disable=not progress) as bar:
        for step in itertools.count():
            if step % interval == 0 or step == last:
                info = Info(*np.mean([_evaluate(state, parts, *c) for c in checks], axis=0))
                if not np.isfinite(info.loss):
                    _diverged(step)
                    break
                history.append((step, info.epistemic, info.aleatoric))
                rest.offer(info.epistemic if apart else info.loss, state.params.weights, step)
                noise.offer(info.aleatoric, state.params.weights, step)
                if step < fall and step - max(rest.step, noise.step) >= patience:
                    fall, last = step, step if paper else round(step / (1 - _ANNEALED_SHARE))
                bar.total = last
                bar.set_postfix(held_out_loss=f"{info.loss:.3g}", refresh=False)
                bar.update(step - bar.n)
            if step >= last:
                break
            rate = settings.decay ** (step // epoch)
            if not paper:
                rate = min((step + 1) / _WARM_UP, 1.0, (last - step) / max(last - fall, 1))
            state, _ = training.train_step(
                state, parts, *next(stream), rate=rate if schedule else 1.0
            )

    weights = rest.weights
    if apart:
        weights = {**weights, standard.UNCERTAINTY: noise.weights[standard.UNCERTAINTY]}
    return state.params.replace(weights=weights), History(
        *map(np.array, zip(*history, strict=True))
    )


def _diverged(step: int) -> None:
    if step <= _INTERVAL:
        raise FloatingPointError(
            f"The loss is NaN or infinite after {step} steps. Check any plugin or extra_loss that "
            "you passed, or lower the optimizer's learning rate."
        )
    warnings.warn(
        f"The loss became NaN or infinite by step {step}, so training stopped with the best "
        "plug-in before that. Lower the optimizer's learning rate.",
        stacklevel=4,
    )
