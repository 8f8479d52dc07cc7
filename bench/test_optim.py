import itertools

import numpy as np
import pytest

from bench.library import noise

MANY_SMALL = [4096] * 200
FEW_LARGE = [1_000_000] * 16
SMALL_MLP = [784 * 127, 127, 127 * 10, 10]
CLIP_PEERS = ["torch", "torch:foreach"]
STEP_PEERS = [*CLIP_PEERS, "torch:fused"]


def parameters_with_gradients(lib, sizes):
    parameters = []
    for seed, size in enumerate(sizes):
        parameter = lib.nn.Parameter(lib.tensor(noise(seed, size)))
        grad = lib.tensor(noise(1000 + seed, size))
        parameter.grad = grad.data if lib.is_lucid else grad
        parameters.append(parameter)
    return parameters


def clipper(lib):
    if lib.is_lucid:
        return lib.nn.utils.clip_grad_norm
    return lambda *args: lib.nn.utils.clip_grad_norm_(*args, foreach=bool(lib.variant))


def adam(lib, parameters, **options):
    if lib.variant:
        options[lib.variant] = True
    return lib.module.optim.Adam(parameters, **options)


def measure_clip_grad_norm(lib, measure, sizes):
    parameters, clip = parameters_with_gradients(lib, sizes), clipper(lib)
    # A limit that keeps falling makes every call scale the gradients.
    limits = (100 * 0.99999**call for call in itertools.count())
    measure(
        lambda: (clip(parameters, next(limits)), parameters[0].grad), traffic=3 * 4 * sum(sizes)
    )


def measure_adam(lib, measure, sizes):
    parameters = parameters_with_gradients(lib, sizes)
    optimizer = adam(lib, parameters)

    def step():
        optimizer.step()
        return parameters[0]

    measure(step, traffic=7 * 4 * sum(sizes), tolerance=1e-5)


def measure_clip_and_adam(lib, measure, sizes):
    parameters, clip = parameters_with_gradients(lib, sizes), clipper(lib)
    if lib.is_lucid:
        policy = lib.nn.utils.GradientClipping.by_global_norm(1.0)
        optimizer = adam(lib, parameters, grad_clipping=policy)
    else:
        optimizer = adam(lib, parameters)

    def step():
        if not lib.is_lucid:
            clip(parameters, 1.0)
        optimizer.step()
        return parameters[0], optimizer.state[parameters[0]]["exp_avg"]

    measure(step, traffic=8 * 4 * sum(sizes))


@pytest.mark.row("clip_grad_norm, 200 tensors of 4,096", target=5, peers=CLIP_PEERS)
def test_clip_grad_norm_many_small(lib, measure):
    measure_clip_grad_norm(lib, measure, MANY_SMALL)


@pytest.mark.row("clip_grad_norm, 16 tensors of a million", target=1.1, peers=CLIP_PEERS)
def test_clip_grad_norm_few_large(lib, measure):
    measure_clip_grad_norm(lib, measure, FEW_LARGE)


@pytest.mark.row("clip_grad_norm, small MLP", peers=CLIP_PEERS)
def test_clip_grad_norm_small_mlp(lib, measure):
    measure_clip_grad_norm(lib, measure, SMALL_MLP)


@pytest.mark.row("Adam step, 200 tensors of 4,096", target=3, peers=STEP_PEERS)
def test_adam_many_small(lib, measure):
    measure_adam(lib, measure, MANY_SMALL)


@pytest.mark.row("Adam step, 16 tensors of a million", target=1, peers=STEP_PEERS)
def test_adam_few_large(lib, measure):
    measure_adam(lib, measure, FEW_LARGE)


@pytest.mark.row("Adam step, small MLP", peers=STEP_PEERS)
def test_adam_small_mlp(lib, measure):
    measure_adam(lib, measure, SMALL_MLP)


@pytest.mark.row("clip and Adam, 200 tensors of 4,096", target=4, peers=STEP_PEERS)
def test_clip_and_adam_many_small(lib, measure):
    measure_clip_and_adam(lib, measure, MANY_SMALL)


@pytest.mark.row("clip and Adam, 16 tensors of a million", target=1.2, peers=STEP_PEERS)
def test_clip_and_adam_few_large(lib, measure):
    measure_clip_and_adam(lib, measure, FEW_LARGE)


@pytest.mark.row("clip and Adam, small MLP", peers=STEP_PEERS)
def test_clip_and_adam_small_mlp(lib, measure):
    measure_clip_and_adam(lib, measure, SMALL_MLP)


@pytest.mark.row("sparse embedding step, 500,000 rows", target=2)
@pytest.mark.parametrize("optimizer_name", ["SparseAdam", "Adagrad", "SGD"])
@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_sparse_embedding_step(lib, measure, optimizer_name):
    layer = lib.nn.Embedding(500_000, 64, _weight=lib.tensor(noise(0, 500_000, 64)), sparse=True)
    optimizer = getattr(lib.module.optim, optimizer_name)(layer.parameters(), lr=1e-3)
    # Enough batches that their rows have left the cache when they come again.
    batches = np.random.default_rng(0).integers(500_000, size=(100, 64, 64))
    batches, grad = itertools.cycle(map(lib.tensor, batches)), lib.tensor(noise(1, 64, 64, 64))

    def step():
        optimizer.zero_grad()
        indices = next(batches)
        layer(indices).backward(gradient=grad)
        optimizer.step()
        return layer.weight[:64]

    measure(step)
