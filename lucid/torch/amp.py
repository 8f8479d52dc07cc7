"""Mixed precision, where PyTorch would have it switched off."""

from collections.abc import Mapping
from contextlib import ContextDecorator
from typing import Any, Self, TypeVar

from lucid.torch._errors import missing_from, unsupported
from lucid.torch._namespaces import decorator, submodule
from lucid.torch._types import DTYPES, device

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_T = TypeVar("_T")
custom_fwd = custom_bwd = decorator


def is_autocast_available(device_type: str) -> bool:
    """Return whether `autocast` knows this kind of device."""
    return device_type not in ("meta", "lazy")


class autocast(ContextDecorator):
    """Does nothing, if it is disabled or for another device.

    Enabled for the CPU with a 16-bit dtype it would change results, and so it is refused.
    """

    def __init__(
        self,
        device_type: str,
        dtype: object = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"device_type must be a string such as 'cpu', got {device_type!r}")
        self.device, self.fast_dtype = device(device_type).type, dtype or DTYPES["bfloat16"]
        is_narrow = self.fast_dtype in (DTYPES["bfloat16"], DTYPES["float16"])
        self._enabled = enabled and is_narrow and self.device == "cpu"

    def __enter__(self) -> Self:
        if self._enabled:
            unsupported(f"autocast to {self.fast_dtype} on the CPU")
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class GradScaler:
    """A scaler that is switched off, as PyTorch's is for a device that the machine lacks."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled and str(device) == "cpu":
            unsupported("GradScaler, enabled on the CPU,")

    def scale(self, outputs: _T) -> _T:
        """Return the loss as it is."""
        return outputs

    def unscale_(self, optimizer: object) -> None:
        """Leave the gradients as they are."""

    def step(self, optimizer: Any, *args: object, **kwargs: object) -> Any:
        """Take the optimizer's step."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        """Keep the scale at one."""

    def get_scale(self) -> float:
        """Return 1."""
        return 1.0

    def is_enabled(self) -> bool:
        """Return False."""
        return False

    def state_dict(self) -> dict[str, Any]:
        """Return an empty dict."""
        return {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Ignore the state."""


submodule(__name__, "autocast_mode", autocast, is_autocast_available)
submodule(__name__, "grad_scaler", GradScaler)
__getattr__ = missing_from("torch.amp")
