"""How a default fit grows with rows, columns, inducing points and devices."""

import functools
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from benchmarks.common.timing.processes import call
from benchmarks.runner import Run

METHODS = ("HetGP", "CUPID")
FEW, MANY, STREAMED = 50_000, 500_000, 10_000_000
UNEVEN = 20_003  # Rows that neither two nor four divides.
ONE_DEVICE, TWO_PROCESSES = "1 device", "2 processes"


def _fit(run: Run, method: str, **options: Any) -> dict[str, Any]:
    fit = functools.partial(call, "scale.worker.fit", method=method, **options)
    return run.step(f"{method} {options}", fit)


def rows(run: Run) -> dict[str, Any]:
    """For each method and number of rows, a first and a second fit."""
    sizes = (5000, FEW) if run.quick else (5000, FEW, MANY)
    return {m: {n: _fit(run, m, rows=n, again=not run.quick) for n in sizes} for m in METHODS}


def stream(run: Run) -> dict[str, Any]:
    """For each method, a fit on batches that are never all in memory."""
    size = 4 * FEW if run.quick else STREAMED
    return {method: {size: _fit(run, method, rows=size, streamed=True)} for method in METHODS}


def columns(run: Run) -> dict[str, Any]:
    """For each method and number of columns, a fit."""
    sizes = () if run.quick else (8, 64, 512)
    return {m: {n: _fit(run, m, rows=FEW, columns=n) for n in sizes} for m in METHODS}


def points(run: Run) -> dict[str, Any]:
    """For each number of inducing points, a HetGP fit."""
    sizes = () if run.quick else (32, 128, 512)
    return {"HetGP": {n: _fit(run, "HetGP", rows=FEW, points=n) for n in sizes}}


def on_two_processes(**options: Any) -> dict[str, Any]:
    """The first process's figures, for a fit that two share over the loopback address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def member(rank: int) -> dict[str, Any]:
        group = {"port": port, "size": 2, "rank": rank}
        return call("scale.worker.fit", devices=1, group=group, **options)

    with ThreadPoolExecutor(2) as pool:
        first, _ = pool.map(member, range(2))
    return first


def _across_devices(method: str, quick: bool) -> dict[str, Any]:
    fit = functools.partial(call, "scale.worker.fit")
    layouts: dict[str, Any] = {ONE_DEVICE: functools.partial(fit, devices=1)}
    if not quick:
        layouts |= {f"{n} devices": functools.partial(fit, devices=n) for n in (2, 4)}
    layouts[TWO_PROCESSES] = on_two_processes
    with tempfile.TemporaryDirectory() as root:
        folders = [f"{root}/{name}" for name in layouts]
        found = {
            name: layout(method=method, rows=UNEVEN, save=folder)
            for (name, layout), folder in zip(layouts.items(), folders, strict=True)
        }
        loaded = call("scale.worker.reload", method=method, folders=folders)
    for figures, change in zip(found.values(), loaded["changes"], strict=True):
        figures["change"] = change
    found[ONE_DEVICE]["compilations"] = loaded["compilations"]
    return found


def devices(run: Run) -> dict[str, Any]:
    """For each method and layout of devices, a fit, and how it changes when one device loads it."""
    methods = METHODS[: 1 if run.quick else None]
    return {m: run.step(m, functools.partial(_across_devices, m, run.quick)) for m in methods}
