"""A class that packages test for, and that cannot be made."""

from lucid.torch._errors import unsupported
from lucid.torch.nn.modules.module import Module

__all__ = ["DistributedDataParallel"]


class DistributedDataParallel(Module):
    """Not supported. `lucid.distributed` trains plain lucid models in several processes."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        unsupported("torch.nn.parallel.DistributedDataParallel")
