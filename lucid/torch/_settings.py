"""Settings of the whole process, and questions about objects."""

from collections.abc import Callable
from typing import Any

import lucid
from lucid._base.dtypes import default_float
from lucid.torch._bridge import TensorBase
from lucid.torch._ops.draws import Generator, default_generator
from lucid.torch._printing import set_printoptions
from lucid.torch._types import (
    MPS,
    check_device,
    device,
    dtype,
    dtype_for_type,
    dtype_of,
    entered_devices,
    to_numpy_dtype,
)
from lucid.torch.storage import UntypedStorage

__all__ = [
    "_assert",
    "_assert_async",
    "_check",
    "are_deterministic_algorithms_enabled",
    "default_generator",
    "get_default_device",
    "get_default_dtype",
    "get_float32_matmul_precision",
    "get_num_interop_threads",
    "get_num_threads",
    "get_rng_state",
    "initial_seed",
    "is_deterministic_algorithms_warn_only_enabled",
    "is_storage",
    "is_tensor",
    "manual_seed",
    "seed",
    "set_default_device",
    "set_default_dtype",
    "set_default_tensor_type",
    "set_float32_matmul_precision",
    "set_flush_denormal",
    "set_num_interop_threads",
    "set_num_threads",
    "set_printoptions",
    "set_rng_state",
    "typename",
    "use_deterministic_algorithms",
]

get_num_threads, set_num_threads = lucid.get_num_threads, lucid.set_num_threads
get_float32_matmul_precision = lucid.get_float32_matmul_precision
set_float32_matmul_precision = lucid.set_float32_matmul_precision
seed, initial_seed = default_generator.seed, default_generator.initial_seed
get_rng_state = default_generator.get_state

# These change no result, and are only handed back.
_noted = {"deterministic": False, "warn_only": False}


def manual_seed(seed: int) -> Generator:
    """Start the shared random stream from `seed`, and return its generator."""
    return default_generator.manual_seed(seed)


def set_rng_state(new_state: TensorBase) -> None:
    """Continue the shared random stream from what `get_rng_state` gave."""
    default_generator.set_state(new_state)


def get_default_dtype() -> dtype:
    """Return the dtype of new float tensors."""
    return dtype_of(default_float())


def set_default_dtype(d: dtype) -> None:
    """Set the dtype of new float tensors, for plain lucid too."""
    lucid.set_default_dtype(to_numpy_dtype(d))


def set_default_tensor_type(t: Any) -> None:
    """`set_default_dtype` for a class such as `DoubleTensor`, or its name."""
    set_default_dtype(dtype_for_type(t))


def get_default_device() -> device:
    """Return the device on which this thread makes new tensors."""
    return MPS if (name := entered_devices.get()[-1]) == "mps" else device(name)


def set_default_device(device: device | str | None) -> None:
    """Let this thread make new tensors on "cpu" or "mps"."""
    name = "mps" if check_device(device) == "gpu" else "cpu"
    entered_devices.set((name, *entered_devices.get()[1:]))


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Note the wish. All of lucid's algorithms are deterministic."""
    _noted.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """Return the `mode` last given to `use_deterministic_algorithms`."""
    return _noted["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """Return the `warn_only` last given to `use_deterministic_algorithms`."""
    return _noted["warn_only"]


def get_num_interop_threads() -> int:
    """Return 1: ops run one after another."""
    return 1


def set_num_interop_threads(count: int) -> None:
    """Do nothing: ops run one after another."""


def set_flush_denormal(mode: bool) -> bool:
    """Return False, which means that the setting is not available."""
    return False


def is_tensor(obj: object) -> bool:
    """Return whether `obj` is one of this layer's tensors."""
    return isinstance(obj, TensorBase)


def is_storage(obj: object) -> bool:
    """Return whether `obj` is a storage."""
    return isinstance(obj, UntypedStorage)


def typename(obj: Any) -> str:
    """Return a tensor's `type()`, or the full name of another object's class."""
    if is_tensor(obj):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    return f"{named.__module__}.{named.__qualname__}".removeprefix("builtins.")


def _assert(condition: object, message: str = "") -> None:
    """`assert`, as a function."""
    if not condition:
        raise AssertionError(message)


def _assert_async(condition: object, message: str = "") -> None:
    """Raise RuntimeError unless a tensor's only element is non-zero."""
    _check(condition, lambda: message)


def _check(cond: object, message: Callable[[], str] | None = None) -> None:
    """Raise RuntimeError with `message()` unless `cond` holds."""
    if not cond:
        raise RuntimeError("a condition does not hold" if message is None else message())
