"""A build without `torch.distributed`. For several processes, see `lucid.distributed`."""

import enum
from types import SimpleNamespace

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, placeholders, submodule

__all__ = ["is_available", "is_initialized"]

is_available = is_initialized = is_torchelastic_launched = constant(False)
is_nccl_available = is_gloo_available = is_mpi_available = constant(False)

# Programs name these in imports and default arguments, and use them with several processes only.
ReduceOp = enum.Enum("ReduceOp", "SUM AVG PRODUCT MIN MAX BAND BOR BXOR")
group = SimpleNamespace(WORLD=None)
_collectives = placeholders(
    "torch.distributed",
    "all_gather all_gather_into_tensor all_gather_object all_reduce all_to_all all_to_all_single "
    "barrier broadcast broadcast_object_list gather reduce reduce_scatter scatter send recv "
    "init_process_group destroy_process_group new_group get_rank get_world_size ProcessGroup",
)
globals().update(_collectives)
submodule(submodule(__name__, "nn", **_collectives).__name__, "functional", **_collectives)
__getattr__ = missing_from("torch.distributed")
