import pytest

from bench.library import noise
from bench.recurrent_cases import lengths_for


@pytest.mark.row("pad_sequence of 256 (steps, size)", target=4)
@pytest.mark.parametrize("shape", [(50,), (100, 16), (200, 80)], ids=str)
def test_pad_sequence(lib, measure, shape):
    lengths = lengths_for(shape[0], 256)
    sequences = [lib.tensor(noise(b, n, *shape[1:])) for b, n in enumerate(lengths)]
    measure(lambda: lib.nn.utils.rnn.pad_sequence(sequences))


@pytest.mark.row("Pack and pad with backward (steps, batch, size)", target=4)
@pytest.mark.parametrize(
    "shape", [(64, 16, 64), (100, 32, 128), (100, 64, 500), (300, 8, 32), (3000, 8, 32)], ids=str
)
def test_pack_and_pad(lib, measure, shape):
    rnn, lengths = lib.nn.utils.rnn, lengths_for(*shape[:2])
    x, gradient = lib.tensor(noise(1, *shape), True), lib.tensor(noise(2, *shape))

    def step():
        x.grad = None
        pack = rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        padded, _ = rnn.pad_packed_sequence(pack)
        padded.backward(gradient=gradient)
        return padded, x.grad

    measure(step)
