"""The training loop: rounds of steps on the device between held-out losses and checkpoints."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from cupid_jax.plugins import standard
from cupid_jax.plugins.adapter import Variables
from cupid_jax.pure import presets, step
from cupid_jax.pure.model import Info, Params
from cupid_jax.pure.presets import Settings
from cupid_jax.pure.step import Options, State
from cupid_jax.rows.activations import Cache
from cupid_jax.rows.checks import Shapes
from cupid_jax.splitting import Split
from cupid_jax.training import windows
from cupid_jax.training.batches import Feed
from cupid_jax.training.schedule import History, Progress, Schedule
from uq_jax.hardware.compiling import once_jit, quick_jit
from uq_jax.hardware.devices import Devices
from uq_jax.rows import batches
from uq_jax.storage import folders
from uq_jax.storage.resuming import Checkpoint
from uq_jax.warning import warn

_ROUND_STEPS, _ROUND_BYTES = 25, 2**28  # The most in one call to the device.
_STANDARD = (standard.DensePlugin, standard.ConvPlugin, standard.TokenPlugin)


class Moving(NamedTuple):
    """The parts of a `State` that a step changes, and whose memory is reused."""

    variables: Variables
    opt_state: Any
    seed: Any

    @classmethod
    def of(cls, state: State) -> Self:
        variables = Variables(state.params.weights, state.params.buffers)
        return cls(variables, state.opt_state, state._seed)

    def put_in(self, state: State) -> State:
        params = state.params.replace(**self.variables._asdict())
        return dataclasses.replace(state, params=params, opt_state=self.opt_state, _seed=self.seed)


def start(key: jax.Array, parts: Split, feed: Feed, options: Options, settings: Settings) -> State:
    """`cupid.init` on the first of the training rows."""
    sample = feed.leading()
    # One program is quicker, but a user's objects may not be hashable, and signs need values.
    ours = options.plugin is None and options.extra_loss is None and options.terms is None
    whole = ours and not presets.of(options.preset).reads_signs
    share = len(sample.y) / feed.rows
    state = (_quick_start if whole else step.start)(key, parts, sample, options, share)
    held = jax.tree.leaves(state.opt_state)
    if any(jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key) for leaf in held):
        raise TypeError(
            "fit cannot train with an optimizer that holds a random key. Pass another, or use "
            "cupid.init and cupid.train_step."
        )
    params = state.params.replace(lambda_1=settings.lambda_1, lambda_2=settings.lambda_2)
    return dataclasses.replace(state, params=params)


def train(
    state: State,
    parts: Split,
    feed: Feed,
    schedule: Schedule,
    checkpoint: Checkpoint,
    saved: Mapping[str, np.ndarray],
    progress: bool,
) -> tuple[Params, History]:
    """Train from `state`, or from what was `saved`, to the best plug-in on held-out rows."""
    size, flat = feed.devices.share(schedule.batch_size), len(feed.shapes.activation) == 2
    devices = feed.devices.for_steps(schedule.batch_size) if flat else feed.devices

    def placed(rows: Cache, axis: int = 0) -> Cache:
        if devices != feed.devices:  # One exchange of rows stands for many of gradients.
            rows = jax.tree.map(
                lambda *each: np.concatenate(each, axis), *feed.devices.gather(rows)
            )
        return devices.shard(rows, axis)

    our_loss = state.extra_loss is None and state.params._terms is None
    # A user's plug-in or loss may need whole images.
    by_patch = type(state.params.plugin) is standard.ConvPlugin and our_loss
    patch = windows.patch_size(feed.shapes) if by_patch else None
    held = feed.held(size, schedule.settings.held_batches, patch)
    length = _round_length(held[0], feed.shapes, devices)
    held = [placed(batch) for batch in held]
    # Our uncertainty branch overfits long before the reconstruction is learned, and shares no
    # weights with it, so each keeps its own best.
    apart = isinstance(state.params.plugin, _STANDARD) and our_loss
    params, moving, done = _resumed(state, schedule, saved)
    nothing = Moving(Variables(None, None), None, None)
    fixed = nothing.put_in(dataclasses.replace(state, params=params))
    fixed, parts, moving = devices.replicate((fixed, parts, _on_host(moving)))

    def look(done: Progress) -> Progress:
        losses = [_evaluate(moving.put_in(fixed), parts, *batch) for batch in held]
        # Every process uses the first one's values, so that rounding cannot part them.
        info = Info(*feed.devices.first(np.mean(jax.device_get(losses), axis=0)))
        if not np.isfinite(info.loss):
            _diverged(done.step)
            return done._replace(last=done.step)
        bar.set_postfix(held_out_loss=f"{info.loss:.3g}", refresh=False)
        rest = info.epistemic if apart else info.loss
        return schedule.looked(done, _on_host(moving.variables), float(rest), info)

    stream = feed.minibatches(schedule, size, int(done.step), patch)
    rounds = _rounds(stream, int(done.step), length, (schedule.interval, checkpoint.every), placed)
    hidden = None if progress else True
    with tqdm(total=int(done.last), desc="plug-in", unit="step", disable=hidden) as bar:
        done = done if saved else look(done)
        upcoming = next(rounds) if done.step < done.last else None
        while upcoming is not None and done.step < done.last:
            (stacked, available), before = upcoming, done.step
            rates = schedule.rates(done, length).astype(np.float32)
            count = int(min(available, done.last - done.step))
            moving = _advance(devices, moving, fixed, parts, stacked, rates, count)
            done = done._replace(step=before + count)
            # The next batches are gathered and sent while the device works on these.
            upcoming = next(rounds) if done.step < done.last else None
            if done.step % schedule.interval == 0 or done.step == done.last:
                done = look(done)
                bar.total = int(done.last)
                bar.update(int(done.step) - bar.n)
            if checkpoint.due(before, done.step) or done.step == done.last:
                checkpoint.save({"scales": params.scales, "state": moving, "progress": done})
    checkpoint.finish()

    weights, buffers = done.rest.variables
    if apart:
        noise = done.noise.variables.weights[standard.UNCERTAINTY]
        weights = {**weights, standard.UNCERTAINTY: noise}
    weights, buffers = feed.devices.first((weights, buffers))
    return jax.device_put(params.replace(weights=weights, buffers=buffers)), done.history


def _resumed(
    state: State, schedule: Schedule, saved: Mapping[str, np.ndarray]
) -> tuple[Params, Moving, Progress]:
    """Where training starts: at `state`, or at the last checkpoint."""
    moving = _on_host(Moving.of(state))
    done = schedule.start(moving.variables)
    kept = {"scales": state.params.scales, "state": moving, "progress": done}
    kept = folders.fill(kept, saved) if saved else kept
    return (
        state.params.replace(scales=kept["scales"], _extra_loss=None),
        kept["state"],
        kept["progress"],
    )


def _round_length(batch: Cache, shapes: Shapes, devices: Devices) -> int:
    """The most steps in one call. On a CPU, convolutions inside a loop are several times slower."""
    if devices.platform == "cpu" and len(shapes.activation) > 2:
        return 1
    return int(
        np.clip(_ROUND_BYTES // sum(a.nbytes for a in jax.tree.leaves(batch)), 1, _ROUND_STEPS)
    )


def _rounds(
    stream: Iterator[Cache],
    taken: int,
    length: int,
    stops: tuple[int, ...],
    placed: Callable[..., Cache],
) -> Iterator[tuple[Cache, int]]:
    """`length` batches on the devices, and how many of them come before a multiple of a stop."""
    while True:
        count = min(length, *(stop - taken % stop for stop in stops))
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *itertools.islice(stream, count))
        yield placed(batches.pad(stacked, length), axis=1), count
        taken += count


def _steps(
    devices: Devices,
    moving: Moving,
    fixed: State,
    parts: Split,
    stacked: Cache,
    rates: Any,
    count: Any,
) -> Moving:
    def one(index: Any, moving: Moving) -> Moving:
        batch, rate = batches.take((stacked, rates), index)
        state, _ = step.train_step(moving.put_in(fixed), parts, *batch, rate=rate)
        return devices.whole(Moving.of(state))

    return one(0, moving) if len(rates) == 1 else jax.lax.fori_loop(0, count, one, moving)


_advance = quick_jit(_steps, static_argnums=0, donate_argnums=1)
_evaluate = quick_jit(step.evaluate)
_quick_start = once_jit(step.start, static_argnums=3)


def _on_host(tree: Any) -> Any:
    """A copy that outlives the buffers."""
    return jax.tree.map(np.array, tree)


def _diverged(steps: int) -> None:
    if steps <= _ROUND_STEPS:
        raise FloatingPointError(
            f"The loss is NaN or infinite after {steps} steps. Check any plugin, terms or "
            "extra_loss that you passed, or lower the optimizer's learning rate."
        )
    warn(
        f"The loss became NaN or infinite by step {steps}, so training stopped with the best "
        "plug-in before that. Lower the optimizer's learning rate."
    )
