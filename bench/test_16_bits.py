"""Products at precision "medium", which are not exact, and so are kept apart from the other rows.

The peer is the faster of PyTorch's float32 and its bfloat16 autocast. The targets are against
lucid's own float32.
"""

import contextlib

import pytest

import lucid
from bench.library import noise
from bench.recurrent_cases import SHAPES, training_step
from bench.test_conv import forward_and_backward
from bench.test_transformer import training_pass


def format_at_medium():
    lucid.set_float32_matmul_precision("medium")
    name = lucid._kernels.get_product_format()
    lucid.set_float32_matmul_precision("highest")
    return name


FORMAT = format_at_medium()


def row(name, **targets):
    return pytest.mark.row(
        f'In 16 bits ("medium", here {FORMAT}): {name}',
        peers=["torch", "torch:autocast"],
        also=["lucid:float32"],
        also_target=targets.get(FORMAT),
    )


@pytest.fixture
def measure_rounded(lib, measure):
    context = contextlib.nullcontext
    if lib.variant == "autocast":
        torch = lib.module
        if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
            pytest.skip("PyTorch has no fast bfloat16 on this CPU")

        def context():
            return torch.autocast("cpu", torch.bfloat16)

    def run(step):
        def rounded_step():
            with context():
                return step()

        # Autocast rounds results and states too, so its errors are several times lucid's.
        measure(rounded_step, tolerance=0.1)

    lucid.set_float32_matmul_precision("medium" if lib.is_lucid and not lib.variant else "highest")
    yield run
    lucid.set_float32_matmul_precision("highest")


@row("matmul (m, n, k)", int16=1.35, bfloat16=1.6)
@pytest.mark.parametrize("shape", [(769, 771, 773), (1000,) * 3], ids=str)
def test_matmul(lib, measure_rounded, shape):
    m, n, k = shape
    a, b = lib.tensor(noise(1, m, k)), lib.tensor(noise(2, k, n))
    measure_rounded(lambda: a @ b)


@row("recurrent training", int16=1.25, bfloat16=1.4)
@pytest.mark.parametrize("shape", SHAPES[2:4], ids=str)
@pytest.mark.parametrize("batch", ["packed", "dense"])
@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrent_training(lib, measure_rounded, kind, batch, shape):
    measure_rounded(training_step(lib, kind, shape, batch == "packed"))


@row("Transformer encoder layer, no dropout")
def test_encoder_layer(lib, measure_rounded):
    measure_rounded(training_pass(lib, 1024, 0.0)[0])


@row("Conv2d, forward and backward (in, out, kernel, stride)")
@pytest.mark.parametrize("sizes", [(128, 128, 3, 1), (128, 256, 3, 2), (512, 512, 1, 1)], ids=str)
def test_conv(lib, measure_rounded, sizes):
    layer = lib.nn.Conv2d(*sizes, padding=sizes[2] // 2)
    measure_rounded(forward_and_backward(lib, layer, (8, sizes[0], 28, 28)))
