"""Wrappers for several devices."""

from lucid.torch._errors import missing_from
from lucid.torch.nn.parallel.data_parallel import DataParallel, data_parallel
from lucid.torch.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]
__getattr__ = missing_from("torch.nn.parallel")
