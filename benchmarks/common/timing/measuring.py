"""Clocks and counters, with the standard library alone."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any


def timed(fn: Callable[..., Any], *args: Any, **options: Any) -> tuple[float, Any]:
    """The wall-clock seconds of a call, and its result. `fn` must wait for its device."""
    start = time.perf_counter()
    result = fn(*args, **options)
    return time.perf_counter() - start, result


def medians(calls: Mapping[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """Each call's median seconds. They take turns, so that a slow moment falls on all alike."""
    turns = [{name: timed(call)[0] for name, call in calls.items()} for _ in range(repeats)]
    return {name: statistics.median(turn[name] for turn in turns) for name in calls}


def peak_megabytes() -> float:
    """The most host memory that this process has held, on Linux."""
    # `ru_maxrss` would start from the size of the process that launched this one.
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


@contextlib.contextmanager
def compilations() -> Iterator[list[float]]:
    """A list that gains the seconds of each XLA compilation in the block."""
    from jax import monitoring

    seen: list[float] = []

    def listen(event: str, duration_secs: float, **_: Any) -> None:
        if event == "/jax/core/compile/backend_compile_duration":
            seen.append(duration_secs)

    monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        monitoring.unregister_event_duration_listener(listen)
