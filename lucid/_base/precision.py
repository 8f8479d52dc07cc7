"""Whether float32 matrix products may trade precision for speed."""

from typing import Literal, get_args

from lucid import _kernels
from lucid._base.checks import check_choice

__all__ = ["get_float32_matmul_precision", "set_float32_matmul_precision"]

Precision = Literal["highest", "high", "medium"]

_precision: Precision = "highest"


def set_float32_matmul_precision(precision: Precision) -> None:
    """Set how exactly float32 matrix products are computed, for the whole process.

    "highest", the default, and "high" compute in float32. At "medium", matmul, linear layers,
    convolution, attention and recurrent layers may round their operands to 16 bits and sum in 32,
    forward and backward, where that is faster on this CPU. A product then errs by less than 1% of
    its norm. Tensors stay float32, and float64 is never affected.
    """
    global _precision
    _precision = check_choice("precision", precision, get_args(Precision))
    _kernels.request_product_format("fastest" if precision == "medium" else "float32")


def get_float32_matmul_precision() -> Precision:
    """Return "highest", "high" or "medium"; see `set_float32_matmul_precision`."""
    return _precision
