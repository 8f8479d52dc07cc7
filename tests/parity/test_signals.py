import numpy as np
import pytest

import lucid
from tests.support import as_array, leaf, noise

torch = pytest.importorskip("torch")

REAL = noise(1, 2, 5, 40)
COMPLEX = REAL + 1j * noise(2, 2, 5, 40)


def assert_same(call, *arrays):
    """`call(library, *tensors)` gives the same values and gradients in both libraries."""
    found = []
    for library, make in [(lucid, leaf), (torch, lambda x: torch.tensor(x, requires_grad=True))]:
        out = call(library, *(inputs := [make(x) for x in arrays]))
        (abs(out + 3 + 2j) * make(noise(9, *out.shape))).sum().backward()
        found.append([out, *(x.grad for x in inputs)])
    for ours, theirs in zip(*found, strict=True):
        theirs = as_array(theirs.resolve_conj())
        np.testing.assert_allclose(as_array(ours), theirs, 1e-9, 1e-9, strict=True)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms(kind, norm):
    x = REAL if kind in ("rfft", "ihfft") else COMPLEX
    for suffix, size, axis in [
        ("", 7, 1),
        ("", None, -1),
        ("2", (6, 9), (2, 1)),
        ("n", (-1, 12), None),
    ]:

        def call(library, x, name=kind + suffix, size=size, axis=axis):
            return getattr(library.fft, name)(x, size, axis, norm)

        assert_same(call, x)


@pytest.mark.parametrize("name", ["real", "imag", "conj", "angle", "view_as_real"])
def test_parts(name):
    assert_same(lambda library, z: getattr(library, name)(z), COMPLEX)


def test_wholes():
    assert_same(
        lambda library, x, y: library.complex(x, y) * library.polar(x + 2, y), REAL, REAL[0]
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"center": False},
        {"center": False, "align_to_window": True},
        {"pad_mode": "circular", "normalized": True},
        {"pad_mode": "constant", "onesided": False},
    ],
)
@pytest.mark.parametrize(("n_fft", "hop", "width"), [(8, 2, 8), (11, 3, 6)])
def test_stft(n_fft, hop, width, options):
    def call(library, x, window):
        return library.stft(x, n_fft, hop, width, window, return_complex=True, **options)

    assert_same(call, REAL[0], noise(3, width))


@pytest.mark.parametrize("options", [{}, {"length": 70}, {"normalized": True}, {"center": False}])
@pytest.mark.parametrize("n_fft", [5, 8, 9])
def test_istft(n_fft, options):
    def call(library, x, window):
        return library.istft(x, n_fft, 2, window=window, **options)

    assert_same(call, COMPLEX, noise(3, n_fft) + 2)


@pytest.mark.parametrize("size", [0, 1, 2, 9, 16])
@pytest.mark.parametrize("flag", [False, True])
def test_windows(size, flag):
    for name in lucid.signal.windows.__all__:
        options = {"sym": flag, **({"a": [0.4, 0.3, 0.2]} if name == "general_cosine" else {})}
        ours, theirs = (
            getattr(each.signal.windows, name)(size, **options) for each in (lucid, torch)
        )
        np.testing.assert_allclose(ours.data, theirs, atol=2e-6, strict=True, err_msg=name)
    for name in ("hann", "hamming", "blackman", "bartlett", "kaiser"):
        ours, theirs = (getattr(each, f"{name}_window")(size, flag) for each in (lucid, torch))
        np.testing.assert_allclose(ours.data, theirs, atol=2e-6, strict=True, err_msg=name)
