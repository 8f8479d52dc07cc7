"""The classes of named results."""

from lucid.torch._errors import missing_from
from lucid.torch._types import result_class

_NAMES = "cummax cummin kthvalue max median min mode nanmedian sort topk"

__all__ = [*_NAMES.split()]

globals().update({name: result_class(name, ("values", "indices")) for name in __all__})

__getattr__ = missing_from("torch.return_types")
