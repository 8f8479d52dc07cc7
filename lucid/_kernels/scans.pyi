from typing import overload

from numpy.typing import NDArray

_Timeline = tuple[NDArray | None, int, bool]

@overload
def linear_scan(
    a: NDArray,
    b: NDArray,
    initial: NDArray | None,
    reverse: bool,
    h: None = None,
    for_a: bool = True,
) -> NDArray: ...
@overload
def linear_scan(
    a: NDArray, b: NDArray, initial: NDArray | None, reverse: bool, h: NDArray, for_a: bool = True
) -> tuple[NDArray | None, NDArray, NDArray | None]: ...
def min_gru(
    inputs: NDArray,
    initial: NDArray,
    timeline: _Timeline,
    reverse: bool,
    positive: bool,
    h: NDArray | None = None,
    grads: tuple[NDArray, ...] | None = None,
) -> tuple[NDArray, NDArray]: ...
def causal_conv(
    x: NDArray,
    weight: NDArray,
    bias: NDArray | None,
    initial: NDArray,
    timeline: _Timeline,
    grads: tuple[NDArray, ...] | None = None,
) -> tuple[NDArray, ...]: ...
def selective_scan(
    x: NDArray,
    delta: NDArray,
    a: NDArray,
    b: NDArray,
    c: NDArray,
    initial: NDArray,
    timeline: _Timeline,
    grads: tuple[NDArray, ...] | None = None,
) -> tuple[NDArray, ...]: ...
