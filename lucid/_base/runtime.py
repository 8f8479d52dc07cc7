"""The settings of the C runtime, and their defaults from the environment."""

import os
import sys

import numpy as np

from lucid import _kernels
from lucid._base.checks import check_int
from lucid._base.devices import empty_gpu_cache
from lucid._base.threadpoolctl_hook import register_with_threadpoolctl
from lucid._base.version import __version__

__all__ = ["empty_cache", "get_num_threads", "memory_stats", "set_num_threads", "show_config"]

_MEBIBYTE = 1 << 20
_DEFAULT_CACHE_MEBIBYTES = 2048


def set_num_threads(count: int) -> None:
    """Set the most threads that a kernel uses, counting the caller. Results do not depend on it.

    A kernel takes fewer when its work is small, or when there are fewer free cores.
    """
    global _count_was_set
    _kernels.set_threads(check_int("count", count, 1, _kernels.max_threads()))
    _count_was_set = True


def get_num_threads() -> int:
    """Return the most threads that a kernel uses."""
    return _kernels.get_threads()


def threads_were_chosen() -> bool:
    """Whether the thread count came from `set_num_threads` or the environment, not the cores."""
    return _count_was_set


def empty_cache() -> None:
    """Give the buffers that are kept for reuse back to the system. No tensor is affected."""
    _kernels.empty_cache()
    empty_gpu_cache()


def memory_stats() -> dict[str, int]:
    """Return the sizes of lucid's buffers, which hold results of 16 KiB and more, and scratch.

    `allocated_bytes` are in use, and `peak_allocated_bytes` is the most that have been.
    `cached_bytes` are kept for reuse, up to `cache_limit_bytes`. Arrays that NumPy made, such as
    loaded data, are not counted.
    """
    allocated, peak = _kernels.used_bytes()
    return {
        "allocated_bytes": allocated,
        "peak_allocated_bytes": peak,
        "cached_bytes": _kernels.cached_bytes(),
        "cache_limit_bytes": _kernels.get_cache_limit(),
    }


def show_config() -> None:
    """Print the versions, the instruction set, the thread count and the buffer cache's size."""
    held, limit = _kernels.cached_bytes() / _MEBIBYTE, _kernels.get_cache_limit() // _MEBIBYTE
    print(
        f"lucid {__version__} (Python {sys.version.split()[0]}, NumPy {np.__version__})\n"
        f"instruction set: {_kernels.get_isa()} "
        f"(this CPU has {', '.join(_kernels.supported_isas())})\n"
        f"float32 products: {_kernels.get_product_format()}\n"
        f"threads: {get_num_threads()} (usable cores: {_kernels.count_usable_cores()})\n"
        f"buffer cache: {held:.1f} of {limit} MiB"
    )


def _environment_int(name: str, minimum: int, maximum: int) -> int | None:
    text = os.environ.get(name, "").strip()
    if not text:
        return None
    if not (text.isdecimal() and minimum <= int(text) <= maximum):
        raise ImportError(f"{name} must be an integer from {minimum} to {maximum}, got {text!r}")
    return int(text)


def _environment_threads() -> int | None:
    most = _kernels.max_threads()
    if own := _environment_int("LUCID_NUM_THREADS", 1, most):
        return own
    # OpenMP's variable may list a count per nesting level. It is not ours to refuse.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return min(int(outermost), most)
    return None


def _default_isa() -> str:
    supported = _kernels.supported_isas()
    requested = os.environ.get("LUCID_ISA", "").strip()
    if requested and requested.lower() not in supported:
        raise ImportError(
            f"LUCID_ISA must be an instruction set that this CPU has ({', '.join(supported)}), "
            f"got {requested!r}"
        )
    return requested.lower() or supported[-1]


def _default_cache_limit() -> int:
    mebibytes = _environment_int("LUCID_CACHE_MB", 0, 1 << 30)
    return (_DEFAULT_CACHE_MEBIBYTES if mebibytes is None else mebibytes) * _MEBIBYTE


_kernels.set_isa(_default_isa())
_kernels.set_cache_limit(_default_cache_limit())
_kernels.set_dynamic_teams(_environment_int("LUCID_DYNAMIC", 0, 1) != 0)
_count_was_set = False
if _requested := _environment_threads():
    set_num_threads(_requested)
else:
    _kernels.set_threads(min(_kernels.count_usable_cores(), _kernels.max_threads()))
register_with_threadpoolctl()
