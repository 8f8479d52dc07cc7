"""Every test here runs under Metal's limits, whichever device MLX has."""

import importlib.util
import re
import warnings

import pytest

import lucid
from tests.support import ROOT

collect_ignore_glob = [] if importlib.util.find_spec("mlx") else ["test_*.py"]

# Those whose `eval_gpu` only raises, or that `mlx.linalg` refuses on a GPU stream.
ONLY_ON_THE_CPU = {"QRF", "SVD", "Inverse", "Cholesky", "Eig", "Eigh", "LUF"}
# The kinds of dtype for which there are kernels, by the names in mlx.metallib of mlx-metal 0.32.5.
KERNELS = {
    "float": """ArcCosh ArcSinh ArcTanh ArcTan2 Erf ErfInv Expm1 Sigmoid Softmax LogSumExp
        Convolution""",
    "float complex": """ArcCos ArcSin ArcTan Cos Cosh Sin Sinh Tan Tanh Exp Log Log1p LogAddExp
        Round Sqrt Matmul AddMM""",
    "float int uint bool": "Floor Ceil ArgReduce",
    "int uint bool": "BitwiseBinary",
    "int uint": "BitwiseInvert",
    "bool": "LogicalAnd LogicalOr LogicalNot",
    # Earlier releases lack the others.
    "float int uint": "Arange Sort ArgSort Partition ArgPartition",
}
KINDS = {name: tuple(kinds.split()) for kinds, names in KERNELS.items() for name in names.split()}


def metal_refuses(name, dtypes):
    """Whether a primitive cannot run on Metal, from the dtypes of its inputs and then outputs."""
    names = [str(dtype).rpartition(".")[2] for dtype in dtypes]
    return (
        name in ONLY_ON_THE_CPU
        or "float64" in names
        or (name.startswith("Scatter") and dtypes[-1].size == 8)
        or not names[0].startswith(KINDS.get(name, ""))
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


MANUAL = (ROOT / "docs" / "gpu.md").read_text(encoding="utf-8")
LISTED = set(re.findall(r"`(\w+)`", MANUAL.partition("## What goes through")[2].partition("##")[0]))


@pytest.fixture(autouse=True)
def only_listed_ops_go_through_the_cpu(monkeypatch):
    from lucid._gpu import dispatch

    names, through_cpu = set(), dispatch._through_cpu

    def noted(op, needs, operands, options):
        result = through_cpu(op, needs, operands, options)  # It may only refuse the operands.
        arrays = [x for x in operands if hasattr(x, "shape")]
        kinds = {x.dtype.kind for x in arrays}
        is_rare = "c" in kinds or ("f" not in kinds and op in dispatch.FUNCTIONS)
        if not is_rare and all(x.size for x in arrays):
            names.add(op.name)
        return result

    monkeypatch.setattr(dispatch, "_through_cpu", noted)
    yield
    assert not names - LISTED


@pytest.fixture
def reads(monkeypatch):
    """The shape of each array that has come from the device to the host."""
    from lucid._gpu import runtime

    shapes, read = [], runtime._read
    monkeypatch.setattr(runtime, "_read", lambda value: shapes.append(value.shape) or read(value))
    return shapes
