"""Trading channels for pixels."""

from lucid._base.checks import check_int
from lucid._tensor import Tensor, check_tensor

__all__ = ["pixel_shuffle", "pixel_unshuffle"]


def _reordered(x: Tensor, parts: tuple[int, ...], order: tuple[int, ...]) -> Tensor:
    """Cut the last three axes into `parts`, and put those in `order`."""
    leading = x.ndim - 3
    axes = (*range(leading), *(leading + axis for axis in order))
    return x.reshape(*x.shape[:leading], *parts).transpose(axes)


def pixel_shuffle(input_: Tensor, upscale_factor: int) -> Tensor:
    """Turn (..., C * r * r, H, W) into (..., C, H * r, W * r), where `r` is the factor."""
    input_, r = check_tensor("input_", input_), check_int("upscale_factor", upscale_factor, 1)
    if input_.ndim < 3 or input_.shape[-3] % (r * r):
        raise ValueError(
            f"pixel_shuffle: input_ must have shape (..., C * {r * r}, H, W), got {input_.shape}"
        )
    *leading, depth, height, width = input_.shape
    blocks = _reordered(input_, (depth // (r * r), r, r, height, width), (0, 3, 1, 4, 2))
    return blocks.reshape(*leading, depth // (r * r), height * r, width * r)


def pixel_unshuffle(input_: Tensor, downscale_factor: int) -> Tensor:
    """Turn (..., C, H * r, W * r) into (..., C * r * r, H, W): the inverse of `pixel_shuffle`."""
    input_, r = check_tensor("input_", input_), check_int("downscale_factor", downscale_factor, 1)
    if input_.ndim < 3 or input_.shape[-2] % r or input_.shape[-1] % r:
        raise ValueError(
            f"pixel_unshuffle: input_ must have shape (..., C, H * {r}, W * {r}), "
            f"got {input_.shape}"
        )
    *leading, channels, height, width = input_.shape
    blocks = _reordered(input_, (channels, height // r, r, width // r, r), (0, 2, 4, 1, 3))
    return blocks.reshape(*leading, channels * r * r, height // r, width // r)
