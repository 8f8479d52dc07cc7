"""Single layers, forward and backward."""

import numpy as np
import pytest

from bench.library import noise


def both_passes(lib, function, x, *parameters):
    grad = lib.tensor(np.asarray(noise(9, *function(x).shape)))

    def step():
        for tensor in x, *parameters:
            tensor.grad = None
        out = function(x)
        out.backward(gradient=grad)
        return out, (x if x.requires_grad else parameters[0]).grad

    return step


def inputs(lib, shape):
    return lib.tensor(3 * noise(1, *shape), requires_grad=True)


def labels(lib, classes, count):
    return lib.tensor(np.random.default_rng(2).integers(classes, size=count))


@pytest.mark.row("cross-entropy (rows, classes)")
@pytest.mark.parametrize("shape", [(64, 10), (2048, 65), (700, 10000)], ids=str)
def test_cross_entropy(lib, measure, shape):
    target = labels(lib, shape[1], shape[0])
    measure(both_passes(lib, lambda x: lib.functional.cross_entropy(x, target), inputs(lib, shape)))


@pytest.mark.row("losses on 500,000 values")
@pytest.mark.parametrize("name", ["mse_loss", "binary_cross_entropy_with_logits"])
def test_pair_loss(lib, measure, name):
    loss, target = getattr(lib.functional, name), lib.tensor(np.abs(noise(2, 1000, 500)))
    measure(both_passes(lib, lambda x: loss(x, target), inputs(lib, (1000, 500))))


@pytest.mark.row("embedding (indices, table rows, width)")
@pytest.mark.parametrize("case", [(2048, 100, 64), (4096, 20000, 200)], ids=str)
def test_embedding(lib, measure, case):
    count, rows, width = case
    layer = lib.fill(lib.nn.Embedding(rows, width))
    measure(both_passes(lib, layer, labels(lib, rows, count), layer.weight))


@pytest.mark.row("activations on (1000, 500)")
@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "softmax"])
def test_activation(lib, measure, name):
    function, axis = getattr(lib.functional, name), [-1] * (name == "softmax")
    measure(both_passes(lib, lambda x: function(x, *axis), inputs(lib, (1000, 500))))


@pytest.mark.row("dropout on (1000, 500)")
def test_dropout(lib, measure):
    step = both_passes(lib, lib.nn.Dropout(0.1), inputs(lib, (1000, 500)))
    measure(lambda: step()[:0])  # The libraries draw different masks, so nothing is compared.


@pytest.mark.row("layer norm (rows, width)")
@pytest.mark.parametrize("shape", [(2048, 256), (197, 768), (12544, 100)], ids=str)
def test_layer_norm(lib, measure, shape):
    layer = lib.fill(lib.nn.LayerNorm(shape[1]))
    measure(both_passes(lib, layer, inputs(lib, shape), *layer.parameters()))
