"""A machine without CUDA, as programs ask about it."""

from typing import Any

from lucid.torch import amp as _amp
from lucid.torch._absent import OutOfMemoryError
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, decorator, placeholders, submodule

__all__ = [
    "OutOfMemoryError",
    "amp",
    "device_count",
    "empty_cache",
    "get_rng_state_all",
    "ipc_collect",
    "is_available",
    "is_bf16_supported",
    "is_current_stream_capturing",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "seed",
    "seed_all",
    "set_rng_state_all",
]

is_available = is_initialized = is_bf16_supported = is_current_stream_capturing = constant(False)
device_count = memory_allocated = max_memory_allocated = constant(0)
memory_reserved = max_memory_reserved = constant(0)
manual_seed = manual_seed_all = seed = seed_all = set_rng_state_all = constant(None)
empty_cache = ipc_collect = constant(None)
_initialized = False


def get_rng_state_all() -> list[Any]:
    """Return the generators' states, of which there are none."""
    return []


class _Autocast(_amp.autocast):
    def __init__(
        self, enabled: bool = True, dtype: object = None, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class _GradScaler(_amp.GradScaler):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


amp = submodule(
    __name__,
    "amp",
    autocast=_Autocast,
    GradScaler=_GradScaler,
    custom_fwd=decorator,
    custom_bwd=decorator,
)
submodule(amp.__name__, "autocast_mode", autocast=_Autocast)
submodule(amp.__name__, "grad_scaler", GradScaler=_GradScaler)
globals().update(
    placeholders(
        "torch.cuda",
        "FloatTensor DoubleTensor HalfTensor BFloat16Tensor LongTensor IntTensor ByteTensor "
        "BoolTensor Event Stream StreamContext CUDAGraph graph device current_device set_device "
        "synchronize",
    )
)
__getattr__ = missing_from("torch.cuda")
