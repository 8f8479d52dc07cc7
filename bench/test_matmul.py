import pytest

from bench.library import noise

SHAPES = [(200,) * 3, (256,) * 3, (333, 257, 401), (512,) * 3, (769, 771, 773), (1000,) * 3]


@pytest.mark.row("matmul (m, n, k)", target=0.9, peers=["numpy", "torch"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_matmul(lib, measure, shape):
    m, n, k = shape
    a, b = noise(1, m, k), noise(2, k, n)
    if lib.name != "numpy":
        a, b = lib.tensor(a), lib.tensor(b)
    measure(lambda: a @ b, flops=2 * m * n * k)
