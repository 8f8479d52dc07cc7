"""Every test here runs under Metal's limits, whichever device MLX has."""

import importlib.util
import warnings

import pytest

import lucid

collect_ignore_glob = [] if importlib.util.find_spec("mlx") else ["test_*.py"]

# Those whose `eval_gpu` only raises, or that `mlx.linalg` refuses on a GPU stream.
ONLY_ON_THE_CPU = {"QRF", "SVD", "Inverse", "Cholesky", "Eig", "Eigh", "LUF"}
# Metal has no kernel of these for complex numbers, or none in every release.
ONLY_REAL = {"Erf", "ErfInv", "Expm1", "Sigmoid", "Floor", "Ceil", "Softmax", "Convolution"}
ONLY_REAL |= {"ArgReduce", "Sort", "ArgSort", "LogSumExp"}


def metal_refuses(name, dtypes):
    """Whether a primitive cannot run on Metal, from the dtypes of its inputs and then outputs."""
    names = [str(dtype).rpartition(".")[2] for dtype in dtypes]
    return (
        name in ONLY_ON_THE_CPU
        or "float64" in names
        or (name.startswith("Scatter") and dtypes[-1].size == 8)
        or (name in ("Sort", "ArgSort", "Partition", "ArgPartition") and names[0] == "bool")
        or (name in ONLY_REAL and "complex64" in names)
    )


@pytest.fixture(autouse=True)
def primitives(monkeypatch):
    """The names of the MLX primitives that have run. One that Metal would refuse is an error."""
    import mlx.core as mx

    from lucid._gpu import runtime

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        lucid.zeros(1, device="gpu").eval()
    seen, refused, evaluate = set(), [], runtime._evaluate

    def note(event):
        if event["type"] == "primitive":
            seen.add(event["name"])
            dtypes = [dtype for _, _, dtype in event["inputs"] + event["outputs"]]
            if metal_refuses(event["name"], dtypes):
                refused.append((event["name"], dtypes))

    def inspected(values, wait=True):
        if values:
            mx.export_function(note, lambda _: values, mx.array(0))
        evaluate(values, wait)

    monkeypatch.setattr(runtime, "_evaluate", inspected)
    yield seen
    runtime.synchronize()
    assert not refused


@pytest.fixture
def reads(monkeypatch):
    """The shape of each array that has come from the device to the host."""
    from lucid._gpu import runtime

    shapes, read = [], runtime._read
    monkeypatch.setattr(runtime, "_read", lambda value: shapes.append(value.shape) or read(value))
    return shapes
