"""The device "mps", which is lucid's "gpu"."""

import importlib
import importlib.util
import sys

import lucid
from lucid._base import devices
from lucid.torch._errors import missing_from

__all__ = [
    "current_allocated_memory",
    "device_count",
    "empty_cache",
    "is_available",
    "manual_seed",
    "synchronize",
]
__getattr__ = missing_from("torch.mps")


def _is_built() -> bool:
    """Return whether this is a Mac with the extra `gpu`."""
    return sys.platform == "darwin" and importlib.util.find_spec("mlx") is not None


def is_available() -> bool:
    """Return whether there is a Metal GPU. Elsewhere "mps" works too, but should not be chosen."""
    return _is_built() and bool(importlib.import_module("mlx.core").metal.is_available())


def device_count() -> int:
    """Return the number of Metal GPUs, which is 0 or 1."""
    return int(is_available())


def synchronize() -> None:
    """Wait until every tensor on the device has been computed."""
    if devices.gpu_is_loaded():
        devices.synchronize()


def current_allocated_memory() -> int:
    """Return the bytes that computed tensors take on the device."""
    return devices.gpu_memory() if devices.gpu_is_loaded() else 0


def empty_cache() -> None:
    """Give the device's idle buffers back to the system."""
    devices.empty_gpu_cache()


def manual_seed(seed: int) -> None:
    """Seed the random stream, which both devices share, if "mps" is available or in use."""
    if devices.gpu_is_loaded() or is_available():
        lucid.random.seed(int(seed) % 2**64)
