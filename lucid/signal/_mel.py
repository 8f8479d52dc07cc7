"""Spectrograms, on the linear and the mel scale."""

import math

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice, check_flag, check_int, check_number
from lucid._base.dtypes import DTypeLike, compute_dtype, numpy_dtype
from lucid._engine import warn_user
from lucid._functions.creation import tensor
from lucid._functions.elementwise import where
from lucid._ops import fourier
from lucid._tensor import Tensor, apply, as_tensor, beside
from lucid._tensor.fields import Operand
from lucid.signal._periodic import hann_window
from lucid.signal._stft import precision_of, stft

# Slaney's scale is linear up to 1 kHz, which is 15 mels, and then grows 6.4-fold in 27 mels.
_KNEE_HERTZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


def _mel_points(low: float, high: float, count: int, scale: str) -> Array:
    """Frequencies from `low` to `high`, evenly spaced in mels."""
    if scale == "htk":
        return 700 * np.expm1(np.linspace(math.log1p(low / 700), math.log1p(high / 700), count))
    ratios = np.array([low, high]) / _KNEE_HERTZ
    ends = np.minimum(ratios, 1) * _KNEE_MELS + np.log(np.maximum(ratios, 1)) / _LOG_STEP
    mels = np.linspace(ends[0], ends[1], count)
    above = np.exp((mels - _KNEE_MELS) * _LOG_STEP)
    return _KNEE_HERTZ * np.where(mels < _KNEE_MELS, mels / _KNEE_MELS, above)


def melscale_fbanks(
    n_freqs: int,
    f_min: float,
    f_max: float,
    n_mels: int,
    sample_rate: int,
    norm: str | None = None,
    mel_scale: str = "htk",
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Return triangular filters (n_freqs, n_mels), evenly spaced in mels from `f_min` to `f_max`.

    The `n_freqs` bins reach from zero to half the sample rate. `mel_scale` is "htk" or "slaney".
    Each triangle has a height of one, or with `norm="slaney"` an area of one.
    """
    bins = np.linspace(
        0, check_int("sample_rate", sample_rate, 1) // 2, check_int("n_freqs", n_freqs, 1)
    )
    f_min = check_number("f_min", f_min, 0, open_high=True)
    f_max = check_number("f_max", f_max, f_min, open_low=True, open_high=True)
    check_choice("norm", norm, (None, "slaney"))
    check_choice("mel_scale", mel_scale, ("htk", "slaney"))
    points = _mel_points(f_min, f_max, check_int("n_mels", n_mels, 1) + 2, mel_scale)
    lows, peaks, highs = points[:-2], points[1:-1], points[2:]
    rising, falling = (
        (bins[:, None] - lows) / (peaks - lows),
        (highs - bins[:, None]) / (highs - peaks),
    )
    filters = np.minimum(rising, falling).clip(0)
    if empty := np.count_nonzero(~filters.any(0)):
        warn_user(f"{empty} of {n_mels} mel filters cover no bin; use fewer mels or a larger n_fft")
    if norm:
        filters *= 2 / (highs - lows)
    return tensor(filters, dtype=numpy_dtype(float if dtype is None else dtype))


def spectrogram(
    waveform: Operand,
    n_fft: int = 400,
    win_length: int | None = None,
    hop_length: int | None = None,
    window: Operand | None = None,
    power: float = 2.0,
    normalized: bool = False,
    center: bool = True,
    pad_mode: str = "reflect",
) -> Tensor:
    """Return `|stft| ** power`, of shape (..., frequencies, frames), for signals (..., time).

    By default the window is Hann's and the hop is half of it. `normalized` divides the spectra
    by the window's norm. Silence has a gradient of zero.
    """
    x, power = (
        as_tensor("waveform", waveform),
        check_number("power", power, 0, open_low=True, open_high=True),
    )
    width = (
        check_int("n_fft", n_fft, 1)
        if win_length is None
        else check_int("win_length", win_length, 1)
    )
    if window is None:
        window = beside(hann_window(width, dtype=precision_of(x)), x)
    if check_flag("normalized", normalized):
        window = (weights := as_tensor("window", window)) / abs(weights).square().sum().sqrt()
    hop = max(width // 2, 1) if hop_length is None else hop_length
    # Frames first, which is their order in memory.
    spectra = stft(x, n_fft, hop, width, window, center, pad_mode).mT
    if power == 2:
        real, imag = apply(fourier.split_complex, spectra)
        return (real.square() + imag.square()).mT
    sizes = abs(spectra)
    return (sizes if power == 1 else where(sizes == 0, 0, where(sizes == 0, 1, sizes) ** power)).mT


def mel_spectrogram(
    waveform: Operand,
    sample_rate: int = 16000,
    n_fft: int = 400,
    win_length: int | None = None,
    hop_length: int | None = None,
    f_min: float = 0.0,
    f_max: float | None = None,
    n_mels: int = 128,
    window: Operand | None = None,
    power: float = 2.0,
    normalized: bool = False,
    center: bool = True,
    pad_mode: str = "reflect",
    norm: str | None = None,
    mel_scale: str = "htk",
) -> Tensor:
    """Return the `spectrogram` of real signals through `melscale_fbanks`: (..., n_mels, frames).

    `f_max` defaults to half the sample rate.
    """
    x, n_freqs = as_tensor("waveform", waveform), check_int("n_fft", n_fft, 1) // 2 + 1
    if x.data.dtype.kind == "c":
        raise TypeError(f"waveform must be real, got {x.data.dtype}")
    top = check_int("sample_rate", sample_rate, 1) // 2 if f_max is None else f_max
    dtype = compute_dtype(x.data.dtype)
    filters = melscale_fbanks(
        n_freqs, f_min, top, n_mels, sample_rate, norm, mel_scale, dtype=dtype
    )
    powers = spectrogram(
        x, n_fft, win_length, hop_length, window, power, normalized, center, pad_mode
    )
    return (powers.mT @ beside(filters, x)).mT


def amplitude_to_db(
    input: Operand, multiplier: float = 10.0, amin: float = 1e-10, top_db: float | None = None
) -> Tensor:
    """Return `multiplier * log10(max(input, amin))`: 10 suits powers, and 20 magnitudes.

    `top_db` raises each spectrogram, the last two axes, to at most that far below its own peak.
    """
    x, amin = as_tensor("input", input), check_number("amin", amin, 0, open_low=True)
    levels = x.clip(amin).log() * (check_number("multiplier", multiplier) / math.log(10))
    if top_db is None:
        return levels
    peaks = levels.max(range(-min(x.ndim, 2), 0), keepdims=True)
    return levels.maximum(peaks - check_number("top_db", top_db, 0))
