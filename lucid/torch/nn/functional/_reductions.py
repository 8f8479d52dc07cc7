"""How losses are reduced. `size_average` and `reduce` are the old way to give `reduction`."""

import warnings

from lucid import Tensor

Old = bool | None


def chosen_reduction(size_average: Old, reduce: Old, reduction: str) -> str:
    """The reduction that the old arguments ask for, or else `reduction`."""
    if size_average is None and reduce is None:
        return reduction
    if reduce is not None and not reduce:
        reduction = "none"
    else:
        reduction = "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are outdated: pass {reduction=}", stacklevel=4)
    return reduction


def checked_reduction(size_average: Old, reduce: Old, reduction: str) -> str:
    """`chosen_reduction`, if it is one of the usual three."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")
    return reduction


def reduced(losses: Tensor, reduction: str, size_average: Old = None, reduce: Old = None) -> Tensor:
    """The losses, their sum or their mean."""
    reduction = checked_reduction(size_average, reduce, reduction)
    return losses if reduction == "none" else losses.sum() if reduction == "sum" else losses.mean()
