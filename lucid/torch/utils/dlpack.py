"""Sharing memory with other array libraries."""

from lucid.torch._errors import missing_from
from lucid.torch._fast import FAST_FUNCTIONS
from lucid.torch._namespaces import placeholders

__all__ = ["from_dlpack"]

from_dlpack = FAST_FUNCTIONS["from_dlpack"]
globals().update(placeholders("torch.utils.dlpack", "to_dlpack"))
__getattr__ = missing_from("torch.utils.dlpack")
