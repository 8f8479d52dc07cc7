"""Runs a function or a module beside its twin in PyTorch."""

import copy

import numpy as np
import pytest

from lucid import Tensor, interop, nn
from tests.support import TOLERANCES, as_array, noise

torch = pytest.importorskip("torch")


def _assert_agree(ours, theirs, what):
    ours, theirs = as_array(ours), as_array(theirs)
    tolerance = TOLERANCES[ours.dtype.name]
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 10, err_msg=what, strict=True)


def _share_new_weights(ours, theirs):
    for seed, parameter in enumerate(ours.to("cpu", "float64").parameters(), 50):
        parameter.data += noise(seed, *parameter.shape) / 4
    theirs.double().load_state_dict(interop.torch_state(ours))


def _gradients_by_torch_name(module):
    twin = copy.deepcopy(module)
    for parameter in twin.parameters():
        parameter.data = parameter.grad
    return interop.torch_state(twin)


def assert_same_as_torch(ours, theirs, *arrays, **constants):
    """Compare the result and every gradient. Modules first get equal float64 weights."""
    if isinstance(ours, nn.Module):
        _share_new_weights(ours, theirs)
    our_inputs = [Tensor(x.copy(), requires_grad=x.dtype.kind == "f") for x in arrays]
    their_inputs = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    their_constants = {
        name.replace("mem_", "memory_"): torch.tensor(value)
        for name, value in constants.items()
        if value is not None
    }
    out, expected = ours(*our_inputs, **constants), theirs(*their_inputs, **their_constants)
    expected = expected[0] if isinstance(expected, tuple) else expected
    _assert_agree(out, expected, "result")

    seed = noise(99, *out.shape, dtype=out.data.dtype)
    out.backward(gradient=seed)
    expected.backward(torch.tensor(seed))
    for position, (mine, other) in enumerate(zip(our_inputs, their_inputs, strict=True)):
        if mine.requires_grad:
            _assert_agree(mine.grad, other.grad, f"gradient of input {position}")
    if isinstance(ours, nn.Module):
        grads = _gradients_by_torch_name(ours)
        for name, parameter in theirs.named_parameters():
            _assert_agree(grads[name], parameter.grad, f"gradient of {name}")
