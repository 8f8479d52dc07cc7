"""Switches of back ends. They can be set, and have no effect."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import constant, submodule
from lucid.torch.mps import _is_built
from lucid.torch.mps import is_available as mps_is_available

__all__ = ["cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "openmp", "opt_einsum"]


@contextmanager
def _no_effect(*args: object, **switches: object) -> Iterator[None]:
    yield


_no, _nothing = constant(False), constant(None)
_ATTENTION_KERNELS = ("flash", "mem_efficient", "math", "cudnn")

cudnn = submodule(
    __name__,
    "cudnn",
    is_available=_no,
    is_acceptable=_no,
    version=_nothing,
    flags=_no_effect,
    enabled=True,
    benchmark=False,
    deterministic=False,
    allow_tf32=True,
    fp32_precision="none",
    conv=SimpleNamespace(fp32_precision="tf32"),
    rnn=SimpleNamespace(fp32_precision="tf32"),
)
cuda = submodule(
    __name__,
    "cuda",
    is_built=_no,
    sdp_kernel=_no_effect,
    matmul=SimpleNamespace(allow_tf32=False, fp32_precision="none"),
    **{f"enable_{kernel}_sdp": _nothing for kernel in _ATTENTION_KERNELS},
    **{f"{kernel}_sdp_enabled": constant(True) for kernel in _ATTENTION_KERNELS},
)
mps = submodule(__name__, "mps", is_available=mps_is_available, is_built=_is_built)
mkl = submodule(__name__, "mkl", is_available=_no)
mkldnn = submodule(__name__, "mkldnn", is_available=_no, flags=_no_effect, enabled=False)
openmp = submodule(__name__, "openmp", is_available=_no)
opt_einsum = submodule(
    __name__, "opt_einsum", is_available=_no, set_flags=_nothing, enabled=False, strategy=None
)
mha = submodule(__name__, "mha", get_fastpath_enabled=_no, set_fastpath_enabled=_nothing)
__getattr__ = missing_from("torch.backends")
