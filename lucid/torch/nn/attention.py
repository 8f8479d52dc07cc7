"""The choice of attention kernel. There is one here, so choosing changes nothing."""

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders, submodule

__all__ = ["SDPBackend", "sdpa_kernel"]
__getattr__ = missing_from("torch.nn.attention")


class SDPBackend(enum.Enum):
    """PyTorch's kernels."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@contextmanager
def sdpa_kernel(
    backends: SDPBackend | Sequence[SDPBackend], set_priority: bool = False
) -> Iterator[None]:
    """Accept a choice of kernels."""
    yield


_FLEX = "AuxRequest BlockMask and_masks create_block_mask flex_attention noop_mask or_masks"
submodule(
    __name__,
    "flex_attention",
    _DEFAULT_SPARSE_BLOCK_SIZE=128,
    **placeholders("torch.nn.attention.flex_attention", _FLEX),
)
