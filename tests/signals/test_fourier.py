import numpy as np
import pytest

import lucid
from lucid import fft, signal
from tests.support import assert_close, leaf, noise, run_python


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("n", [None, 1, 4, 9])
def test_transforms_equal_numpys(n, norm, dtype):
    x = noise(1, 3, 6, 5, dtype=dtype)
    for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
        ours, theirs = getattr(fft, name)(x, n, 1, norm), getattr(np.fft, name)(x, n, 1, norm)
        assert ours.data.dtype == theirs.dtype
        assert_close(ours, theirs, 50 * np.finfo(dtype).eps)
    for name in ("fftn", "ifftn", "rfftn", "irfftn"):
        options = (n and (n, 4), (2, 0), norm)
        expected = getattr(np.fft, name)(x, *options)
        assert_close(getattr(fft, name)(x, *options), expected, 50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("n", [1, 6, 7])
def test_helpers_equal_numpys(n):
    x = noise(1, n, 3)
    assert_close(fft.fftfreq(n, 0.1), np.fft.fftfreq(n, 0.1))
    assert_close(fft.rfftfreq(n, 0.1), np.fft.rfftfreq(n, 0.1))
    assert_close(fft.fftshift(x), np.fft.fftshift(x))
    assert_close(fft.ifftshift(x, 0), np.fft.ifftshift(x, 0))


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("length", [64, 77, 101])
@pytest.mark.parametrize(
    ("n_fft", "hop", "width"), [(16, 4, 16), (16, 3, 9), (15, 4, 10), (32, 1, 7)]
)
def test_the_inverse_gives_back_the_signal(n_fft, hop, width, length, normalized):
    x, window = leaf(noise(1, 2, 3, length)), leaf(signal.hann_window(width).double().data)
    options = {"window": window, "normalized": normalized}
    spectra = lucid.stft(x, n_fft, hop, width, **options)
    back = lucid.istft(spectra, n_fft, hop, width, length=length, **options)
    assert_close(back, x)
    back.sum().backward()
    assert_close(x.grad, np.ones(x.shape))
    assert window[0] == 0
    np.testing.assert_allclose(window.grad, 0, atol=1e-9)


def test_samples_past_the_last_window_are_zero():
    x, window = leaf(noise(1, 32)), signal.hann_window(8)
    back = lucid.istft(lucid.stft(x, 16, 4, 8, window), 16, 4, 8, window, length=50)
    assert_close(back[:32], x, 1e-6)
    assert back[36:].tolist() == [0] * 14
    back.sum().backward()
    assert np.isfinite(x.grad).all()


def test_a_complex_signal_and_window_come_back():
    x, window = noise(1, 40) + 1j * noise(2, 40), noise(3, 8) + 2j
    spectra = lucid.stft(x, 8, 3, window=window)
    assert_close(
        lucid.istft(spectra, 8, 3, window=window, length=40, return_complex=True), x, 1e-12
    )


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_silence_has_a_gradient_of_zero(power):
    x = leaf(np.zeros(300))
    signal.amplitude_to_db(
        signal.mel_spectrogram(x, n_fft=64, n_mels=8, power=power)
    ).sum().backward()
    assert not x.grad.any()


@pytest.mark.parametrize(
    ("scale", "middle"),
    [("htk", 700 * ((1 + 6400 / 700) ** 0.5 - 1)), ("slaney", 1000 * 6.4 ** (6 / 27))],
)
def test_a_mel_filter_peaks_halfway_in_mels(scale, middle):
    (heights,) = signal.melscale_fbanks(8001, 0, 6400, 1, 16000, mel_scale=scale).data.T
    assert_close(heights, np.interp(np.arange(8001), [0, middle, 6400], [0, 1, 0]))
    areas = signal.melscale_fbanks(8001, 20, 8000, 9, 16000, "slaney", scale).sum(0)
    assert_close(areas, np.ones(9))


def test_a_mel_spectrogram_filters_the_power_of_each_frame():
    x, window = noise(1, 2, 200), np.hanning(65)[:-1]
    frames = [np.pad(x, [(0, 0), (32, 32)], "reflect")[:, t : t + 64] for t in range(0, 201, 32)]
    powers = abs(np.fft.rfft(np.array(frames) * window)) ** 2
    filters = signal.melscale_fbanks(33, 0, 8000, 8, 16000, dtype=lucid.Float64).data
    mels = signal.mel_spectrogram(x, n_fft=64, n_mels=8)
    assert_close(mels, (powers @ filters).transpose(1, 2, 0))
    levels = 10 * np.log10(mels.data)
    assert_close(
        signal.amplitude_to_db(mels, top_db=9), levels.clip(levels.max((1, 2), keepdims=True) - 9)
    )


SPECTRA = lucid.complex(lucid.ones(5, 4), lucid.ones(5, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fft.rfft([1j]), "input must be real"),
        (lambda: fft.fft([1.0], 0), "n must be at least 1"),
        (lambda: fft.irfft([1j]), "lengths must be at least 1"),
        (lambda: fft.fft([1.0], norm="unit"), "norm must be one of"),
        (lambda: fft.fftn(SPECTRA, (2,), (0, 1)), "s and axis must be equally long"),
        (lambda: lucid.stft(lucid.ones(4), 8), "at least 5 samples"),
        (lambda: lucid.stft(lucid.ones(40), 8, window=lucid.ones(6)), r"window must have shape"),
        (lambda: lucid.istft(SPECTRA, 8, 8, window=signal.hann_window(8)), "gap at sample 4"),
        (lambda: lucid.istft(SPECTRA, 16), r"must have shape \(\.\.\., 9, frames\)"),
        (lambda: lucid.imag([1.0]), "input must be complex"),
        (lambda: lucid.view_as_complex([1.0]), r"must have shape \(\.\.\., 2\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_importing_lucid_loads_none_of_it():
    code = "import sys, lucid; print(*sys.modules)"
    loaded = {name.split(".")[-1] for name in run_python(code).stdout.split() if "lucid." in name}
    assert "_engine" in loaded
    assert not loaded & {"fft", "fourier", "special", "signal", "distributions", "variates"}
