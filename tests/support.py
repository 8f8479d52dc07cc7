"""Helpers shared by the tests."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import lucid

ROOT = Path(__file__).parent.parent
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-10}


def noise(seed, *shape, dtype="float64"):
    """Repeatable values in [-1, 1)."""
    return np.asarray(np.random.default_rng(seed).uniform(-1, 1, shape), dtype)


def leaf(values):
    """A tensor that requires a gradient, holding a copy of the values."""
    return lucid.Tensor(np.array(values), requires_grad=True)


def as_array(value):
    """The array in a lucid tensor, a PyTorch tensor or anything that NumPy takes."""
    if isinstance(value, lucid.Tensor):
        return value.data
    return value.detach().numpy() if hasattr(value, "detach") else np.asarray(value)


def assert_close(actual, expected, tolerance=None):
    """Equal shapes, and errors small beside the largest expected value.

    The tolerance defaults to the one for the actual value's dtype.
    """
    assert actual is not None, "no value"
    actual, expected = as_array(actual), as_array(expected)
    assert actual.shape == expected.shape
    if tolerance is None:
        tolerance = TOLERANCES.get(actual.dtype.name, 0)
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def on_each_thread_count(compute):
    """Return `compute()`, an array or a sequence, checked to be the same on 1, 2 and 3 threads."""
    results = []
    for threads in (1, 2, 3):
        lucid.set_num_threads(threads)
        results.append(compute())
    first, *others = [r if isinstance(r, tuple | list) else [r] for r in results]
    for other in others:
        for ours, theirs in zip(first, other, strict=True):
            np.testing.assert_array_equal(as_array(ours), as_array(theirs), strict=True)
    return results[0]


def check_gradients(function, *tensors, step=1e-6, tolerance=1e-6):
    """Compare backward with central differences, for float64 leaves that `function()` reads.

    `function` takes no arguments and returns a tensor or a sequence of them.
    """

    def outputs():
        result = function()
        return list(result) if isinstance(result, tuple | list) else [result]

    for tensor in tensors:
        tensor.grad = None
    recorded = outputs()
    weights = [noise(1000 + i, *out.shape) for i, out in enumerate(recorded)]
    for out, weight in zip(recorded, weights, strict=True):
        if out.requires_grad:
            out.backward(gradient=weight, retain_graph=True)

    def loss():
        with lucid.no_grad():
            return sum(np.sum(out.data * w) for out, w in zip(outputs(), weights, strict=True))

    for position, tensor in enumerate(tensors):
        numeric = np.zeros(tensor.shape)
        for index in np.ndindex(tensor.shape):
            middle = tensor.data[index]
            tensor.data[index] = middle + step
            above = loss()
            tensor.data[index] = middle - step
            numeric[index] = (above - loss()) / (2 * step)
            tensor.data[index] = middle
        assert tensor.grad is not None, f"tensor {position} got no gradient"
        np.testing.assert_allclose(
            tensor.grad, numeric, tolerance, tolerance, err_msg=f"tensor {position}", strict=True
        )


def run_python(code, *, cwd=None, timeout=300, **environment):
    """Run code in a fresh interpreter that imports this lucid, and return the finished process."""
    if "QEMU_CPU" in os.environ:
        import pytest  # Children import this module, and should start quickly.

        pytest.skip("an emulated Python cannot start another")
    path = os.pathsep.join([str(Path(lucid.__file__).parent.parent), str(ROOT)])
    return subprocess.run(
        [sys.executable, "-P", "-c", textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
