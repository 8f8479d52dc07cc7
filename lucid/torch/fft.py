"""Discrete Fourier transforms."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import lucid.fft
from lucid import Tensor
from lucid.torch._bridge import translated
from lucid.torch._errors import missing_from
from lucid.torch._ops.creation import Options, chosen, finished
from lucid.torch._ops.table import Dims

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]
__all__ += [kind + axes for kind in _KINDS for axes in ("", "2", "n")]


def _along_one(name: str) -> Callable[..., Any]:
    rule = getattr(lucid.fft, name)

    def transform(
        input: Tensor, n: int | None = None, dim: int = -1, norm: str | None = None
    ) -> Tensor:
        return rule(input, n, dim, norm)

    return translated(transform, name)


def _along_several(name: str, usual: Dims) -> Callable[..., Any]:
    rule = getattr(lucid.fft, name)

    def transform(
        input: Tensor, s: Sequence[int] | None = None, dim: Dims = usual, norm: str | None = None
    ) -> Tensor:
        return rule(input, s, dim, norm)

    return translated(transform, name)


for _kind in _KINDS:
    globals()[_kind] = _along_one(_kind)
    globals()[f"{_kind}2"] = _along_several(f"{_kind}2", (-2, -1))
    globals()[f"{_kind}n"] = _along_several(f"{_kind}n", None)


@translated
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Move the zero frequency to the middle."""
    return lucid.fft.fftshift(input, dim)


@translated
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Undo `fftshift`."""
    return lucid.fft.ifftshift(input, dim)


@translated
def fftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """Return the frequency of each bin of `fft`."""
    return finished(lucid.fft.fftfreq(n, d, dtype=chosen(options)), options)


@translated
def rfftfreq(n: int, d: float = 1.0, **options: Unpack[Options]) -> Tensor:
    """Return the frequency of each bin of `rfft`."""
    return finished(lucid.fft.rfftfreq(n, d, dtype=chosen(options)), options)


__getattr__ = missing_from("torch.fft")
