"""`signal.windows`."""

from collections.abc import Callable
from typing import Any

from lucid import Tensor
from lucid.signal import windows as _own
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch._ops.creation import Options, chosen, finished

__all__ = ["windows"]


def _window(name: str) -> Callable[..., Any]:
    def window(M: int, **given: Any) -> Tensor:
        if M < 0:
            raise ValueError(f"M must be at least 0, got {M}")
        options: Any = {key: given.pop(key) for key in Options.__optional_keys__ & given.keys()}
        return finished(getattr(_own, name)(M, dtype=chosen(options), **given), options)

    return translated(window, name)


windows = submodule(__name__, "windows", *map(_window, _own.__all__))

__getattr__ = missing_from("torch.signal")
