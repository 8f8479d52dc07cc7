"""The short-time Fourier transform and its inverse."""

import numpy as np

from lucid import fft
from lucid._base.checks import check_choice, check_flag, check_int, check_optional_flag
from lucid._base.dtypes import compute_dtype
from lucid._functions.complex_numbers import conj, real, view_as_real
from lucid._functions.creation import ones
from lucid._ops import fourier
from lucid._tensor import Tensor, apply, as_tensor
from lucid._tensor.fields import Operand
from lucid.nn.functional import pad

_PAD_MODES = ("reflect", "constant", "replicate", "circular")
# Where the squared windows add up to less than this share of their peak, a sample is lost.
_LEAST_OVERLAP = 1e-11


def _is_complex(x: Tensor) -> bool:
    return x.data.dtype.kind == "c"


def precision_of(x: Tensor) -> np.dtype[np.generic]:
    """The real dtype in which signals or spectra are computed."""
    return compute_dtype(np.empty(0, x.data.dtype).real.dtype)


def _framing(
    n_fft: int, hop_length: int | None, win_length: int | None, window: Operand | None, x: Tensor
) -> tuple[int, int, Tensor]:
    """The hop, the window's own length, and the window in the middle of `n_fft` values."""
    check_int("n_fft", n_fft, 1)
    hop = max(n_fft // 4, 1) if hop_length is None else check_int("hop_length", hop_length, 1)
    width = n_fft if win_length is None else check_int("win_length", win_length, 1, n_fft)
    dtype = precision_of(x)
    weights = (
        ones(width, dtype=dtype, device=x.device) if window is None else as_tensor("window", window)
    )
    if weights.shape != (width,):
        raise ValueError(f"window must have shape (win_length,) = ({width},), got {weights.shape}")
    if weights.data.dtype.kind not in "fc":
        weights = weights.astype(dtype)
    spare = n_fft - width
    return hop, width, weights.pad([(spare // 2, spare - spare // 2)]) if spare else weights


def stft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = True,
    align_to_window: bool | None = None,
) -> Tensor:
    """Return the spectra (..., frequencies, frames) of signals (..., time).

    Args:
        hop_length: the step from frame to frame, by default `n_fft // 4`.
        window: `win_length` weights, by default `n_fft` ones, in the middle of each frame.
        center: pad the ends by `pad_mode`, so that frame t has its middle at `t * hop_length`.
        normalized: divide by the root of `n_fft`.
        onesided: leave out the negative frequencies, as is the default for real signals.
        return_complex: False gives `view_as_real` of the result.
        align_to_window: without `center`, start window t, not frame t, at `t * hop_length`.
    """
    x = as_tensor("input", input)
    hop, width, weights = _framing(n_fft, hop_length, win_length, window, x)
    check_choice("pad_mode", pad_mode, _PAD_MODES)
    center, aligned = (
        check_flag("center", center),
        check_optional_flag("align_to_window", align_to_window),
    )
    if center and aligned:
        raise ValueError("align_to_window needs center=False, got center=True")
    is_complex = _is_complex(x) or _is_complex(weights)
    onesided = not is_complex if onesided is None else check_flag("onesided", onesided)
    if onesided and is_complex:
        raise ValueError("onesided needs a real input and window, got a complex one")
    border = n_fft // 2 if center else (n_fft - width) // 2 if aligned else 0
    mode = pad_mode if center else "constant"
    least = max(n_fft - 2 * border, 1, {"reflect": border + 1, "circular": border}.get(mode, 0))
    if not x.ndim or x.shape[-1] < least:
        raise ValueError(
            f"input must have at least {least} samples on its last axis for n_fft={n_fft} and "
            f"these borders, got shape {x.shape}"
        )
    if x.data.dtype.kind not in "fc" or x.data.dtype.itemsize == 2:
        x = x.astype(compute_dtype(x.data.dtype))
    frames = apply(
        fourier.frames, pad(x, (border, border), mode) if border else x, size=int(n_fft), hop=hop
    )
    transform = fft.rfft if onesided else fft.fft
    spectra = transform(
        frames * weights, norm="ortho" if check_flag("normalized", normalized) else None
    ).mT
    is_pairs = return_complex is not None and not check_flag("return_complex", return_complex)
    return view_as_real(spectra) if is_pairs else spectra


def istft(
    input: Operand,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Operand | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """Return the signals whose `stft` with the same arguments is nearest to the input.

    `length` is that of the original, which the frames alone do not tell; samples past the last
    window are zero. Windows that leave a gap before there are refused. `return_complex` gives a
    complex signal, from spectra that are not `onesided`.
    """
    spectra = as_tensor("input", input)
    if not _is_complex(spectra):
        raise TypeError(f"input must be complex, got {spectra.data.dtype}; see view_as_complex")
    hop, width, weights = _framing(n_fft, hop_length, win_length, window, spectra)
    check_int("hop_length", hop, 1, width)
    return_complex = check_flag("return_complex", return_complex)
    if onesided is None:
        onesided = spectra.shape[-2:-1] != (n_fft,)
    bins = n_fft // 2 + 1 if check_flag("onesided", onesided) else n_fft
    if spectra.ndim < 2 or spectra.shape[-2] != bins or not spectra.shape[-1]:
        raise ValueError(
            f"input must have shape (..., {bins}, frames) for n_fft={n_fft}, got {spectra.shape}"
        )
    if return_complex and onesided:
        raise ValueError("return_complex needs all frequencies, got a onesided input")
    if _is_complex(weights) and not return_complex:
        raise ValueError("a complex window needs return_complex=True, got False")
    count, start = spectra.shape[-1], n_fft // 2 if check_flag("center", center) else 0
    total = int(n_fft + hop * (count - 1))
    length = total - 2 * start if length is None else check_int("length", length, 0)
    norm = "ortho" if check_flag("normalized", normalized) else None

    # Cutting comes before dividing, since the windows may add up to zero in what is cut.
    stop = max(start, min(start + length, total - (n_fft - width + 1) // 2))
    energy = real(weights * conj(weights))
    overlap = apply(fourier.overlap_add, energy.broadcast_to((count, n_fft)), hop=hop, length=total)
    overlap = overlap[start:stop]
    if (gaps := ~(overlap.data > _LEAST_OVERLAP * energy.data.max())).any():
        raise ValueError(
            "the windows must overlap to more than zero at every sample, got a gap at sample "
            f"{gaps.argmax()}; use center=True, a shorter hop or a window without zeros"
        )
    if return_complex:
        frames = fft.ifft(spectra.mT, norm=norm)
    else:
        frames = fft.irfft(spectra.mT, n_fft, norm=norm)
    signals = apply(fourier.overlap_add, frames * conj(weights), hop=hop, length=total)
    signals = signals[..., start:stop] / overlap
    missing = length - (stop - start)
    return pad(signals, (0, missing)) if missing else signals
