"""Sparse steps, LBFGS and weight averaging."""

import numpy as np
import pytest

import lucid
from lucid import nn
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")


def twin_layers(name, *sizes, **options):
    theirs = getattr(torch.nn, name)(*sizes, **options).double()
    ours = getattr(nn, name)(*sizes, **options).to("float64")
    ours.load_state_dict(theirs.state_dict())
    return (lucid, ours), (torch, theirs)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SparseAdam", {}),
        ("SparseAdam", {"betas": (0.5, 0.7), "eps": 1e-2, "maximize": True}),
        ("SGD", {}),
        ("SGD", {"momentum": 0.9}),
        ("Adagrad", {"lr_decay": 0.1, "initial_accumulator_value": 0.3}),
    ],
)
def test_sparse_steps_and_taking_over_their_state(name, options):
    sides = twin_layers("Embedding", 30, 5, padding_idx=2, sparse=True)
    optimizers = [getattr(lib.optim, name)(x.parameters(), lr=0.1, **options) for lib, x in sides]
    for step in range(12):
        indices = np.random.default_rng(step).integers(30, size=(3, 4))
        for (library, layer), optimizer in zip(sides, optimizers, strict=True):
            optimizer.zero_grad()
            layer(library.tensor(indices)).sin().sum().backward()
            optimizer.step()
        if step == 5 and "momentum" not in options:  # PyTorch's velocity is a sparse tensor.
            optimizers[0] = getattr(lucid.optim, name)(sides[0][1])
            optimizers[0].load_state_dict(optimizers[1].state_dict())
    assert_close(sides[0][1].weight, sides[1][1].weight, 1e-10)


@pytest.mark.parametrize("options", [{"lr": 0.3}, {"line_search_fn": "strong_wolfe", "lr": 4.0}])
def test_lbfgs(options):
    sides, results = twin_layers("Linear", 6, 3), []
    for library, layer in sides:
        optimizer = library.optim.LBFGS(layer.parameters(), max_iter=5, history_size=4, **options)
        x, y = library.tensor(noise(0, 20, 6)), library.tensor(noise(1, 20, 3))

        def closure(optimizer=optimizer, layer=layer, x=x, y=y):
            optimizer.zero_grad()
            loss = ((layer(x).tanh() - y) ** 2).sum()
            loss.backward()
            return loss

        losses = [optimizer.step(closure).item() for _ in range(3)]
        results.append(
            (np.array(losses), layer.weight, optimizer.state[layer.weight]["func_evals"])
        )
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs, 1e-8)


@pytest.mark.parametrize("decay", [None, 0.8])
@pytest.mark.parametrize("use_buffers", [False, True])
def test_averaged_model_and_update_bn(decay, use_buffers):
    results = []
    for library in (lucid, torch):
        swa, norm = library.optim.swa_utils, library.nn.BatchNorm1d(3)
        batches = [library.tensor(noise(seed, 5, 3, dtype="float32")) for seed in range(4)]
        blend = decay and swa.get_ema_multi_avg_fn(decay)
        averaged = swa.AveragedModel(norm, multi_avg_fn=blend, use_buffers=use_buffers)
        optimizer = library.optim.SGD(norm.parameters(), lr=0.1)
        for batch in batches:
            norm(batch).exp().sum().backward()
            optimizer.step()
            averaged.update_parameters(norm)
        before = averaged.eval()(batches[0])
        swa.update_bn([(batch, None) for batch in batches], averaged)
        results.append((before, averaged(batches[0])))
    for ours, theirs in zip(*results, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("strategy", ["cos", "linear"])
@pytest.mark.parametrize("epochs", [0, 1, 5])
def test_swa_rates(strategy, epochs):
    histories = []
    for library, layer in twin_layers("Linear", 1, 1):
        optimizer = library.optim.SGD(layer.parameters(), lr=0.5)
        scheduler = library.optim.swa_utils.SWALR(optimizer, 0.1, epochs, strategy)
        histories.append([])
        for _ in range(8):
            histories[-1].append(optimizer.param_groups[0]["lr"])
            optimizer.step()
            scheduler.step()
    assert_close(*histories)
