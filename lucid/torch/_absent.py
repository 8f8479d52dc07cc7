"""Modules for what is not here, with the names that programs import or ask on any machine."""

import contextlib
import enum
from collections.abc import Iterator
from typing import Any

from lucid.torch._bridge import disabled_torch_function
from lucid.torch._namespaces import constant, decorator, placeholders, submodule
from lucid.torch._tensor import Tensor
from lucid.torch._types import DTYPES, device, dtype
from lucid.torch.mps import device_count, is_available, synchronize

__all__ = ["NAMES", "OutOfMemoryError", "record_function"]

_no, _nothing = constant(False), constant(None)
_NO_DEVICE = {"is_available": _no, "device_count": constant(0)}
_NO_DEVICE |= dict.fromkeys(("empty_cache", "manual_seed", "manual_seed_all"), _nothing)


@contextlib.contextmanager
def record_function(name: str, args: str | None = None) -> Iterator[None]:
    """Name a block for a profiler that is not running."""
    yield


def current_accelerator(check_available: bool = False) -> device | None:
    """Return the device "mps" if it is available, or else None."""
    return device("mps") if is_available() else None


class ProfilerActivity(enum.Enum):
    """What programs ask `profile` for, which then refuses."""

    CPU, XPU, MTIA, CUDA, HPU, PrivateUse1 = range(6)


class OutOfMemoryError(RuntimeError):
    """Never raised; programs catch it."""


def _autocast_dtype(device_type: str) -> dtype:
    """Return the dtype that `autocast` would choose for a kind of device."""
    return DTYPES["bfloat16" if device_type == "cpu" else "float16"]


def _parse_to(*args: Any, **options: Any) -> tuple[device | None, dtype | None, bool, object]:
    """Return the device, dtype, `non_blocking` and memory format in the arguments of `to`."""
    for each in args:
        if isinstance(each, Tensor):
            options |= {"device": each.device, "dtype": each.dtype}
        elif isinstance(each, bool):
            options["non_blocking"] = each
        elif each is not None:
            options["dtype" if isinstance(each, dtype) else "device"] = each
    place = None if options.get("device") is None else device(options["device"])
    waits_not = options.get("non_blocking", False)
    return place, options.get("dtype"), waits_not, options.get("memory_format")


# For each module: what it answers, and the names that can be imported but not called.
_MODULES: dict[str, tuple[dict[str, Any], str]] = {
    "__config__": (dict.fromkeys(("show", "parallel_info"), constant("lucid.torch")), ""),
    "accelerator": (
        _NO_DEVICE
        | {each.__name__: each for each in (is_available, device_count, synchronize)}
        | {"current_accelerator": current_accelerator},
        "",
    ),
    "mtia": (_NO_DEVICE, ""),
    "xpu": (_NO_DEVICE | {"is_current_stream_capturing": _no}, ""),
    "cpu": ({"is_available": constant(True), "synchronize": _nothing}, ""),
    "fx": ({"wrap": decorator}, "Graph GraphModule Node Proxy Tracer symbolic_trace"),
    "onnx": ({"is_in_onnx_export": _no}, "export"),
    "profiler": (
        {"record_function": record_function, "kineto_available": _no}
        | {"ProfilerActivity": ProfilerActivity},
        "profile",
    ),
    "_C": (
        dict.fromkeys(("_log_api_usage_once", "_get_tracing_state"), _nothing)
        | dict.fromkeys(("_jit_set_profiling_mode", "_jit_set_profiling_executor"), _no)
        | dict.fromkeys(("_is_tracing", "_are_functorch_transforms_active"), _no)
        | {"_DisableFuncTorch": contextlib.nullcontext, "_jit_set_fusion_strategy": _nothing}
        | {"_disabled_torch_function_impl": disabled_torch_function},
        "",
    ),
}

NAMES = {
    "is_autocast_enabled": _no,
    "is_autocast_cpu_enabled": _no,
    "is_autocast_cache_enabled": constant(True),
    "clear_autocast_cache": _nothing,
    "get_autocast_dtype": _autocast_dtype,
    "get_autocast_cpu_dtype": constant(_autocast_dtype("cpu")),
    "get_autocast_gpu_dtype": constant(_autocast_dtype("cuda")),
    "_disable_dynamo": decorator,
    "OutOfMemoryError": OutOfMemoryError,
}

for _name, (_answers, _lacking) in _MODULES.items():
    submodule("lucid.torch", _name, **_answers, **placeholders(f"torch.{_name}", _lacking))
submodule("lucid.torch._C", "_nn", _parse_to)
submodule("lucid.torch._C", "_functorch", is_functorch_wrapped_tensor=_no, is_batchedtensor=_no)
