"""The usual windows for spectra, which are periodic by default."""

from lucid._base.checks import check_flag, check_int
from lucid._base.dtypes import DTypeLike
from lucid._tensor import Tensor
from lucid.signal import windows


def _checked(window_length: int, periodic: bool) -> tuple[int, bool]:
    return check_int("window_length", window_length, 0), not check_flag("periodic", periodic)


def hann_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Hann's window, a raised cosine that ends at zero."""
    M, sym = _checked(window_length, periodic)
    return windows.hann(M, sym=sym, dtype=dtype, requires_grad=requires_grad)


def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Hamming's window, `alpha - beta cos(2πn / window_length)`."""
    M, sym = _checked(window_length, periodic)
    return windows.general_cosine(
        M, a=(alpha, beta), sym=sym, dtype=dtype, requires_grad=requires_grad
    )


def blackman_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Blackman's window of three cosines."""
    M, sym = _checked(window_length, periodic)
    return windows.blackman(M, sym=sym, dtype=dtype, requires_grad=requires_grad)


def bartlett_window(
    window_length: int,
    periodic: bool = True,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return a triangular window."""
    M, sym = _checked(window_length, periodic)
    return windows.bartlett(M, sym=sym, dtype=dtype, requires_grad=requires_grad)


def kaiser_window(
    window_length: int,
    periodic: bool = True,
    beta: float = 12.0,
    *,
    dtype: DTypeLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """Return Kaiser's window. A larger `beta` gives lower side lobes and a wider main lobe."""
    M, sym = _checked(window_length, periodic)
    return windows.kaiser(M, beta=beta, sym=sym, dtype=dtype, requires_grad=requires_grad)
