"""The choice of attention kernel. There is one here, so choosing changes nothing."""

import enum
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lucid.torch._errors import missing_from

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
