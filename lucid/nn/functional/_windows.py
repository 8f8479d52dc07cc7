"""Checks the arguments of convolution and pooling."""

from lucid._base.checks import check_choice
from lucid._tensor import Tensor, check_tensor
from lucid.nn.functional._image_checks import Sizes, ints_per_axis, listed

__all__: list[str] = []

Padding = Sizes | str

_SPATIAL_NAMES = {1: "L", 2: "H, W", 3: "D, H, W"}


def check_sizes(name: str, value: object, dims: int, minimum: int = 1) -> tuple[int, ...]:
    """Return `value` as one integer for each of `dims` spatial axes. `(n,)` counts as `n`."""
    if type(value) is tuple and len(value) == dims:
        for size in value:
            if type(size) is not int or size < minimum:
                break
        else:
            return value
    if type(value) is int and value >= minimum:
        return (value,) * dims
    sizes = listed(value)
    return ints_per_axis(name, sizes[0] if sizes and len(sizes) == 1 else value, dims, minimum)


def check_padding(value: Padding, dims: int) -> tuple[int, ...] | str:
    """Return a convolution's padding as "same", or as one integer for each axis."""
    if not isinstance(value, str):
        return check_sizes("padding", value, dims, 0)
    return value if check_choice("padding", value, ("same", "valid")) == "same" else (0,) * dims


def batched(layer: str, input_: Tensor, dims: int) -> Tensor:
    """Return the input with a batch axis, which a single image is given."""
    input_ = check_tensor("input_", input_)
    shape = input_.shape
    if len(shape) - dims not in (1, 2) or 0 in shape[-dims - 1 :]:
        names = _SPATIAL_NAMES[dims]
        raise ValueError(
            f"{layer}: input_ must have shape (N, C, {names}) or (C, {names}), "
            f"where only N may be 0, got {shape}"
        )
    return input_ if len(shape) == dims + 2 else input_[None]
