"""`jax.jit` for the library's own top-level calls, with XLA's options tuned for a CPU.

Such calls cannot be traced inside another `jit`. Accelerators keep XLA's defaults.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax

# A training step is hundreds of small loops around a few matrix products. Optimising those loops
# hard takes longer than a whole fit, and does not make the step any faster.
_QUICK: dict[str, Any] = {
    "xla_backend_optimization_level": 1,
    "xla_cpu_parallel_codegen_split_count": 2,
    "xla_cpu_prefer_vector_width": 512,
    "xla_llvm_disable_expensive_passes": True,
}
_FUSING: dict[str, Any] = {}
if jax.__version_info__ < (0, 11):
    _QUICK["xla_cpu_use_fusion_emitters"] = False  # Later releases drop the older, quicker ones.
    # XLA fuses a convolutional network into one cache-friendly kernel when its only result comes
    # from a sum. With this it also fuses one whose activations are results, and halves its time.
    _FUSING["xla_cpu_experimental_ynn_fusion_type"] = ",".join(
        f"LIBRARY_FUSION_TYPE_{kind}"
        for kind in ("ELTWISE", "REDUCE", "INDIVIDUAL_DOT", "INDIVIDUAL_CONVOLUTION")
    )


def _jit(options: dict[str, Any], fn: Callable[..., Any], **settings: Any) -> Any:
    @functools.cache
    def jitted() -> Any:  # Asking for the backend on import would start it.
        tuned = options if options and jax.default_backend() == "cpu" else None
        return jax.jit(fn, compiler_options=tuned, **settings)

    def call(*arguments: Any, **keywords: Any) -> Any:
        return jitted()(*arguments, **keywords)

    call.lower = lambda *a, **k: jitted().lower(*a, **k)  # type: ignore[attr-defined]
    return call


quick_jit = functools.partial(_jit, _QUICK)
# For a program that runs once, and briefly.
once_jit = functools.partial(_jit, _QUICK | {"xla_backend_optimization_level": 0})


def fusing_jit(jitted: Callable[..., Any], **settings: Any) -> Callable[..., Any]:
    """A `jitted` function with more fusion, until the first time that XLA cannot run it so."""
    fused, usable = _jit(_FUSING, jitted, **settings), bool(_FUSING)

    def call(*arguments: Any) -> Any:
        nonlocal usable
        if usable and jax.default_backend() == "cpu":
            try:
                return jax.block_until_ready(fused(*arguments))
            except jax.errors.JaxRuntimeError:  # Some memory layouts are refused only as it runs.
                usable = False
        return jitted(*arguments)

    return call
