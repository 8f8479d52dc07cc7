"""The device "gpu", on MLX. Importing this plugs it into the engine."""

from lucid._engine import define_device
from lucid._gpu.array import GpuArray, to_device
from lucid._gpu.dispatch import rule_for, summed
from lucid._gpu.runtime import active_memory, announce, empty_cache, has_gpu, synchronize

__all__ = ["active_memory", "announce", "empty_cache", "has_gpu", "synchronize", "to_device"]

define_device(GpuArray, rule_for, summed)
