import pytest

from bench.library import noise

CASES = {
    "nearest 2x, channels-last (8, 64, 32, 32)": ("nearest", (8, 64, 32, 32), 64, True),
    "nearest 2x, channels-last (1, 88, 20, 20)": ("nearest", (1, 88, 20, 20), 40, True),
    "bilinear (8, 3, 150, 150) to 224": ("bilinear", (8, 3, 150, 150), 224, False),
    "bicubic (2, 3, 300, 451) to 224": ("bicubic", (2, 3, 300, 451), 224, False),
}


@pytest.mark.row("interpolate, forward and backward")
@pytest.mark.parametrize("case", CASES)
def test_interpolate(lib, measure, case):
    mode, (batch, channels, *old), new, channels_last = CASES[case]

    def images(seed, sizes):
        if channels_last:
            return noise(seed, batch, *sizes, channels).transpose(0, 3, 1, 2)
        return noise(seed, batch, channels, *sizes)

    x, seed = lib.tensor(images(1, old), requires_grad=True), lib.tensor(images(2, (new, new)))

    def step():
        x.grad = None
        out = lib.functional.interpolate(x, (new, new), mode=mode)
        out.backward(gradient=seed)
        return out, x.grad

    measure(step)
