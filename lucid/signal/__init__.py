"""Short-time Fourier transforms, windows and mel spectrograms, all differentiable."""

from lucid.signal import windows
from lucid.signal._mel import amplitude_to_db, mel_spectrogram, melscale_fbanks, spectrogram
from lucid.signal._periodic import (
    bartlett_window,
    blackman_window,
    hamming_window,
    hann_window,
    kaiser_window,
)
from lucid.signal._stft import istft, stft

__all__ = [
    "amplitude_to_db",
    "bartlett_window",
    "blackman_window",
    "hamming_window",
    "hann_window",
    "istft",
    "kaiser_window",
    "mel_spectrogram",
    "melscale_fbanks",
    "spectrogram",
    "stft",
    "windows",
]
