"""The two devices, and what the rest of the library knows of the GPU's arrays.

The back end, `lucid._gpu`, builds on tensors and imports MLX, so it is loaded by name on first use.
"""

import functools
import importlib
import sys
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.modes import modes

__all__ = [
    "OWN_DEVICE",
    "DeviceArray",
    "MetalNotSupportedWarning",
    "MixedDevicesError",
    "UnknownDeviceError",
    "any_on_gpu",
    "check_device",
    "composing",
    "device_of",
    "empty_gpu_cache",
    "gpu_is_loaded",
    "gpu_memory",
    "on_host",
    "placed",
    "synchronize",
]


class _OwnDevice(str):
    __slots__ = ()


# The default of `device` arguments. It reads "cpu", and leaves what is on the GPU there.
OWN_DEVICE: str = _OwnDevice("cpu")


class UnknownDeviceError(ValueError):
    """A device other than "cpu" and "gpu" was asked for, or "gpu" without the `gpu` extra."""

    def __init__(self, device: Any) -> None:
        super().__init__(device)
        self.device = device

    def __str__(self) -> str:
        if isinstance(self.device, str) and self.device == "gpu":
            return "device 'gpu' needs MLX, which is missing; run: pip install 'lucid-cpu[gpu]'"
        return f"device must be 'cpu' or 'gpu', got {self.device!r}"


class MixedDevicesError(RuntimeError):
    """An op was given tensors with axes on both devices."""


class MetalNotSupportedWarning(UserWarning):
    """MLX found no GPU, so tensors on the device "gpu" use its slow CPU device."""


class DeviceArray:
    """The `.data` or `.grad` of a tensor on the GPU. `np.asarray` gives a read-only copy."""

    __slots__ = ()

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # The array that this is a view of, or this one.
    root: Any

    @abstractmethod
    def identity(self) -> object:
        """What an address is to NumPy's arrays: equal for two that are the same view, for now."""

    @abstractmethod
    def window_to(self, view: Any) -> Any:
        """What `lucid._ops.aliasing.Window.between` is for NumPy's arrays."""


@functools.cache
def _backend() -> Any:
    try:
        return importlib.import_module("lucid._gpu")
    except ImportError as error:
        if not (error.name or "").startswith(("mlx", "core")):
            raise
        raise UnknownDeviceError("gpu") from error


def check_device(device: Any) -> str | None:
    """Return "cpu", "gpu" if it can be used, or None for an argument that asks for no move."""
    if device is OWN_DEVICE or device is None:
        return None
    if not (isinstance(device, str) and device in ("cpu", "gpu")):
        raise UnknownDeviceError(device)
    if device == "gpu":
        _backend().announce()
    return device


def gpu_is_loaded() -> bool:
    """Whether this process has ever used the GPU."""
    return "lucid._gpu" in sys.modules


def any_on_gpu(tensors: Iterable[object]) -> bool:
    """Whether one of the tensors is there. It looks at none before the GPU has been used."""
    return gpu_is_loaded() and any(isinstance(getattr(x, "data", x), DeviceArray) for x in tensors)


def device_of(array: object) -> str:
    """Where an array lies."""
    return "gpu" if isinstance(array, DeviceArray) else "cpu"


def placed(array: Array, device: str | None) -> Array:
    """The array itself if it is on the device or that is None, or else a copy that is."""
    if device is None or device == device_of(array):
        return array
    return np.array(array) if device == "cpu" else _backend().to_device(np.asarray(array))


def on_host(array: "Array | DeviceArray") -> Array:
    """The array itself, or a copy of one on the GPU."""
    return np.array(array) if isinstance(array, DeviceArray) else array


def synchronize() -> None:
    """Wait until the GPU has computed every tensor."""
    _backend().synchronize()


def gpu_memory() -> int:
    """The bytes of the GPU's arrays."""
    return _backend().active_memory()


def empty_gpu_cache() -> None:
    """Free the GPU's idle buffers, if it has been used."""
    if gpu_is_loaded():
        _backend().empty_cache()


@contextmanager
def composing() -> Iterator[None]:
    """Let code that was written for the CPU compute on the GPU.

    The constants that it makes follow the other operands there, and float32 stands in for float64.
    """
    outer, modes.composing = modes.composing, True
    try:
        yield
    finally:
        modes.composing = outer
