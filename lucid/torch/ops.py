"""`torch.ops.aten`, for the operators that are also functions of the package."""

from collections.abc import Callable
from typing import Any

from lucid.torch._errors import missing_from
from lucid.torch._fast import FAST_FUNCTIONS, FAST_METHODS
from lucid.torch._namespaces import submodule
from lucid.torch._tensor import Tensor

__all__ = ["aten"]


class _Operator:
    """The arguments choose among the overloads, so `add.Tensor` is `add`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __getattr__(self, overload: str) -> "_Operator":
        if overload.startswith("_"):
            raise AttributeError(overload)
        return self


def _slice(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return x[(*[slice(None)] * range(x.ndim)[dim], slice(start, end, step))]


_FUNCTIONS = FAST_FUNCTIONS | {"slice": _slice} | {k: FAST_METHODS[k] for k in ("view", "expand")}
aten = submodule(__name__, "aten", **{name: _Operator(f) for name, f in _FUNCTIONS.items()})
__getattr__ = missing_from("torch.ops")
