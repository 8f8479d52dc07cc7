"""Windows and short-time Fourier transforms."""

from typing import Any

import lucid
from lucid import Tensor
from lucid.torch._ops.creation import chosen, finished
from lucid.torch._ops.table import both, function


def _window(name: str) -> None:
    @function(name)
    def window(window_length: int, *args: Any, **options: Any) -> Tensor:
        own = {key: options.pop(key) for key in ("periodic", "alpha", "beta") if key in options}
        made: Any = options
        return finished(getattr(lucid, name)(window_length, *args, dtype=chosen(made), **own), made)


for _name in ("bartlett", "blackman", "hamming", "hann", "kaiser"):
    _window(f"{_name}_window")


@both()
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    if return_complex is None:
        return_complex = any(x is not None and x.data.dtype.kind == "c" for x in (input, window))
        if not return_complex:
            raise RuntimeError("stft of a real signal needs return_complex")
    framing = (n_fft, hop_length, win_length, window, center, pad_mode)
    return lucid.stft(input, *framing, normalized, onesided, return_complex, align_to_window)


@both()
def istft(input: Tensor, *args: Any, **options: Any) -> Tensor:
    return lucid.istft(input, *args, **options)
