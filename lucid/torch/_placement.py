"""Running this layer's functions, which make their constants on the CPU, on the device "mps"."""

from collections.abc import Callable, Iterator
from typing import Any

from lucid import Tensor
from lucid._base.devices import composing
from lucid._tensor.moving import beside
from lucid.torch._types import DTYPES, MPS

__all__ = ["call_with_devices"]

# These decide on the device and the dtype of their results, or hand back lengths on the CPU.
_PLACE_THEIR_RESULTS = frozenset(
    """to cpu type_as tensor as_tensor asarray legacy_new double cdouble result_type
    _pack_padded _pack_list _pad_packed""".split()  # noqa: SIM905
)
_WIDE = (DTYPES["float64"], DTYPES["complex128"])


def _tensors(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for part in value:
            yield from _tensors(part)


def call_with_devices(
    function: Callable[..., Any], name: str, operands: list[Any], options: dict[str, Any]
) -> Any:
    """Call a function of lucid's tensors, so that its results lie where those do."""
    arguments = [*operands, *options.values()]
    given = list(_tensors(arguments))
    model = next((x for x in given if x.is_gpu()), None)
    if model is None or name in _PLACE_THEIR_RESULTS:
        return function(*operands, **options)
    if name.startswith("new") or name.endswith("_like"):
        return function(*operands, **options | {"device": options.get("device") or MPS})
    for each in arguments:
        if any(each is dtype for dtype in _WIDE):
            raise TypeError(f"device 'mps' has no {each}; use its 32-bit form")
    if any(x.ndim and x.is_cpu() for x in given):
        return function(*operands, **options)  # Its ops know which operands may be elsewhere.

    def placed(value: Any) -> Any:
        if isinstance(value, Tensor):
            return value if any(value is x for x in given) else beside(value, model)
        if type(value) in (tuple, list) or hasattr(value, "_make"):
            return getattr(value, "_make", type(value))(map(placed, value))
        return value

    with composing():
        return placed(function(*operands, **options))
