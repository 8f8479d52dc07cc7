"""Moving, mixing, views and writes, indices, and the rest of what a tensor does on the GPU."""

import copy
import multiprocessing
import operator
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import lucid
from lucid import autograd, nn
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from tests.gpu.test_ops import assert_agree
from tests.support import noise


def gpu(values, requires_grad=False, dtype=None):
    return lucid.tensor(values, requires_grad, dtype=dtype, device="gpu")


def floats(seed, *shape):
    return noise(seed, *shape, dtype="float32")


def computed(values):
    """Integers that the host does not know."""
    return gpu(values) + 0


def same_on_both(program, tolerance=1e-5):
    assert_agree(program("gpu"), program("cpu"), "the results", tolerance)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    "make",
    [
        lambda **d: lucid.Tensor([[1, 2]], **d),
        lambda **d: lucid.ones(2, 3, requires_grad=True, **d),
        lambda **d: lucid.empty(0, 3, **d),
        lambda **d: lucid.full((2,), 7, lucid.Int8, **d),
        lambda **d: lucid.arange(5, **d),
        lambda **d: lucid.linspace(0, 1, 4, **d),
        lambda **d: lucid.eye(2, dtype=lucid.Complex64, **d),
        lambda **d: lucid.diag(lucid.ones(2, requires_grad=True), **d),
        lambda **d: lucid.ones_like(lucid.zeros(2), **d),
        lambda **d: lucid.random.randn(3, dtype=lucid.Float16, **d),
        lambda **d: lucid.random.permutation(5, **d),
        lambda **d: nn.Parameter(np.ones((2, 3), ">f4")[:, ::-2], **d),
    ],
)
def test_creation(make):
    made = make(device="gpu")
    lucid.random.seed(0)
    expected = make()
    assert (made.device, made.is_gpu(), made.is_cpu()) == ("gpu", True, False)
    assert made.eval() is made is made.to("gpu")
    assert (made.requires_grad, type(made)) == (expected.requires_grad, type(expected))
    assert_agree([made], [expected], "values", 0)


def test_what_is_made_from_a_tensor_stays_on_its_device():
    x = gpu([0.5, 1.0])
    for make in lucid.Tensor, nn.Parameter, lucid.zeros_like, lucid.empty_like, lucid.diag:
        assert (make(x).device, make(x, device="cpu").device) == ("gpu", "cpu")
    assert lucid.random.bernoulli(x).is_gpu() and lucid.random.normal(x, 1).is_gpu()
    assert repr(x) == "Tensor([0.5, 1. ], device='gpu')"


@pytest.mark.parametrize("first, second", [("cpu", "gpu"), ("gpu", "cpu")])
def test_moving_keeps_the_path_of_every_derivative(first, second):
    x = lucid.tensor([1.0, 2.0], True, device=first)
    y = ((x * 2).to(second) ** 3).sum()
    slope = autograd.grad(y, x, create_graph=True)
    assert (slope.device, slope.tolist()) == (first, [24, 96])
    (slope.sum().to(second) + y).backward()
    assert lucid.tensor(x.grad).device == first
    assert x.grad.tolist() == [48 + 24, 96 + 96]


@pytest.mark.parametrize(
    "mix",
    [
        operator.add,
        lambda x, y: y @ x,
        lambda x, y: x * y.data,
        lambda x, y: lucid.stack([x, y]),
        lambda x, y: x.__setitem__(..., y),
        lambda x, y: y.add_(x),
        lambda x, y: y[x.long()],
        lambda x, y: F.embedding(y.long(), x[None]),
        lambda x, y: nn.Linear(2, 2)(x),
    ],
)
def test_mixing_devices_names_both(mix):
    x, y = gpu([0.0, 0.0]), lucid.zeros(2)
    with pytest.raises(RuntimeError, match=r"'cpu' and .* 'gpu'|'gpu' and .* 'cpu'"):
        mix(x, y)


@pytest.mark.parametrize("home, away", [("cpu", "gpu"), ("gpu", "cpu")])
def test_scalars_follow_the_other_operand(home, away):
    x, scale = lucid.tensor([1.0, 2.0], True, device=home), lucid.tensor(3.0, True, device=away)
    y = scale * x + np.float64(1)
    assert (y.device, y.dtype, y.tolist()) == (home, lucid.Float32, [4, 7])
    y.sum().backward()
    assert (lucid.tensor(scale.grad).device, scale.grad.item()) == (away, 3)
    total = lucid.zeros((), device=home)
    total += scale.detach()
    assert (total.device, total.item()) == (home, 3)


@pytest.mark.parametrize(
    "call, name",
    [
        (lambda: gpu(np.zeros(2)), "float64"),
        (lambda: lucid.zeros(2, dtype=lucid.Complex128).to("gpu"), "complex128"),
        (lambda: gpu([1.0]).double(), "float64"),
        (lambda: gpu([]).double(), "float64"),
        (lambda: lucid.ones_like(gpu([1]), lucid.Float64), "float64"),
        (lambda: F.one_hot(gpu([1]), 2, lucid.Float64), "float64"),
    ],
)
def test_a_dtype_that_metal_lacks_is_refused(call, name):
    with pytest.raises(TypeError, match=f"'gpu' has no {name}"):
        call()


SPECIAL = [0, -0.0, 1, -1, 0.1, 2.5, -7, 3e4, np.inf, -np.inf, np.nan]
BINARY = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "ge", "eq", "and_", "xor"]
UNARY = [
    "abs",
    "sign",
    "exp",
    "log",
    "sqrt",
    "sigmoid",
    "tanh",
    "round",
    "floor",
    "sum",
    "mean",
    "max",
    "argmin",
    "argsort",
    "cumsum",
]


def outcome(call, *arrays, device):
    try:
        return lucid.tensor(call(*[lucid.tensor(x, device=device) for x in arrays]).numpy())
    except (TypeError, ValueError, ZeroDivisionError, OverflowError) as error:
        return type(error)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", "float16", "float32"])
def test_dtypes_and_special_values(dtype):
    values = np.array(SPECIAL if "float" in dtype else [1, 3, 100, -1, -7, -(2**31), 1, 0])
    with np.errstate(invalid="ignore"):
        values = values.astype(dtype)
    calls = {name: (getattr(lucid, name), values) for name in UNARY}
    for name in BINARY:
        function = getattr(operator, name)
        calls[name] = function, values[:, None], values[:-1]
        calls[f"{name} with a zero"] = function, values, values[::-1]
        calls[f"{name} with floats"] = function, values, np.float32([2.5])
        for number in 2, -1, 0.5, 1e5:
            calls[f"{name} {number}"] = lambda x, f=function, n=number: f(x, n), values
    for name, call in calls.items():
        actual, expected = outcome(*call, device="gpu"), outcome(*call, device="cpu")
        if isinstance(expected, type):
            assert actual is expected, name
        else:
            assert actual.dtype == expected.dtype, name
            tolerance = 2e-3 if dtype == "float16" else 2e-5
            np.testing.assert_allclose(actual.data, expected.data, tolerance, 1e-7, err_msg=name)


@st.composite
def indexed_arrays(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    index = draw(hnp.basic_indices(shape, allow_newaxis=True))
    index, axis = list(index if isinstance(index, tuple) else [index]), 0
    for place, part in enumerate(index):
        if part is ...:
            axis += len(shape) - sum(each is not None and each is not ... for each in index)
        elif part is None:
            index[place] = draw(st.sampled_from([None, None, np.True_, np.False_]))
        else:
            size, kind, axis = shape[axis], draw(st.sampled_from("..ib")), axis + 1
            if kind == "i" and size:
                sizes = st.sampled_from([(1,), (2,), (3, 1)])
                index[place] = draw(hnp.arrays(int, sizes, elements=st.integers(-size, size - 1)))
            elif kind == "b":
                index[place] = draw(hnp.arrays(bool, size))
    return floats(0, *shape), tuple(index)


@settings(max_examples=40)
@given(indexed_arrays(), st.booleans())
def test_reading_and_writing_at_any_index(case, index_is_moved):
    array, index = case
    try:
        shape = array[index].shape
    except IndexError:
        with pytest.raises(IndexError):
            gpu(array)[index]
        return

    def program(device):
        where = tuple(
            lucid.tensor(part, device=device) if index_is_moved and np.ndim(part) else part
            for part in index
        )
        x, values = (lucid.tensor(a, True, device=device) for a in (array, floats(1, *shape)))
        read, written, whole = x[where], x * 1, (x * 50).long().detach()
        written[where], whole[where] = values, (values * 50).long()
        (read.square().sum() + written.square().sum()).backward()
        return read, written, whole, x.grad, values.grad

    same_on_both(program)


VIEWS = {
    "row": lambda x: x[1],
    "element": lambda x: x[1, 2],
    "strided": lambda x: x[::-1, 1::2],
    "whole": lambda x: x[...],
    "reshaped": lambda x: x.reshape(2, 6)[1],
    "transposed": lambda x: x.T[1:],
    "diagonal": lambda x: x.diagonal(1),
    "piece": lambda x: x.chunk(2, 1)[1].unbind()[2],
}


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("records", [False, True])
def test_writes_pass_between_a_base_and_its_views(name, records):
    def program(device):
        leaf = lucid.tensor(floats(0, 3, 4), records, device=device)
        base = leaf * 1
        view, other = VIEWS[name](base), base.ravel()
        earlier = base.sin() if records else base.clone()
        view.mul_(view.exp())
        base[0] += 2
        view[...] = view.sum()
        base *= 3
        if not records:
            return base, view, other, earlier
        total = view.sin().sum() + other.square().sum() + earlier.sum()
        (autograd.grad(total, leaf, create_graph=True).square().sum() + total).backward()
        return base, view, other, earlier, leaf.grad

    same_on_both(program, 1e-4)


def test_a_broadcast_tensor_refuses_writes():
    with pytest.raises(ValueError, match="read-only"):
        gpu([1.0]).broadcast_to((2, 2))[0].add_(1)


def test_a_later_write_spoils_no_gradient():
    x = gpu([1.0, 2.0], True)
    y = x.square().sum()
    with lucid.no_grad():
        x.mul_(10)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        autograd.grad(y, x, create_graph=True)
    y.backward()
    assert x.grad.tolist() == [2, 4]


def test_arithmetic_on_data_and_grad_stays_on_the_device(reads):
    x = gpu([1.0, 2.0], True)
    tail = x[1:]
    x.square().sum().backward()
    x.grad *= 2
    x.data -= np.float64(0.25) * x.grad / np.sqrt(np.ones_like(x.grad))
    x.data[0] = 5
    assert not reads
    assert (x.tolist(), tail.tolist(), x.is_gpu()) == ([5, 0], [0], True)
    assert (np.linalg.norm(x.data), x.data.max(), (x.data + np.ones(2)).tolist()) == (5, 5, [6, 1])
    np.add.at(x.data, [1, 1], 1)
    assert np.from_dlpack(x).tolist() == [5, 2]
    # A write to a copy would be lost.
    for write in lambda: np.asarray(x).fill(0), lambda: np.put(x, 0, 1), lambda: x.data.sort():
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_copies_and_pickles():
    x = nn.Parameter([1.0, 2.0], device="gpu")
    x.sum().backward()
    for twin in copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
        twin.data += 1
        assert (twin.device, twin.tolist(), twin.grad.tolist()) == ("gpu", [2, 3], [1, 1])
    assert x.tolist() == [1, 2]


BAD_VALUES = {
    "take": (IndexError, lambda x, bad: x[bad]),
    "setitem": (IndexError, lambda x, bad: x.clone().__setitem__((..., bad), 0)),
    "gather": (IndexError, lambda x, bad: x.gather(1, bad[:, None])),
    "scatter": (IndexError, lambda x, bad: x.scatter(1, bad[:, None], 1)),
    "scatter_add": (IndexError, lambda x, bad: x.scatter_add(1, bad[:, None], 1)),
    "amax": (IndexError, lambda x, bad: x.scatter_reduce(1, bad[:, None], 1, "amax")),
    "embedding": (IndexError, lambda x, bad: F.embedding(bad, x)),
    "one_hot": (IndexError, lambda x, bad: F.one_hot(bad, 3)),
    "cross_entropy": (IndexError, F.cross_entropy),
    "fractional labels": (ValueError, lambda x, bad: F.nll_loss(x, (bad != 0) / 2)),
    "division": (ZeroDivisionError, lambda x, bad: 5 // bad),
    "bce": (ValueError, lambda x, bad: F.binary_cross_entropy(x[:, 0], bad.float())),
    "bernoulli": (ValueError, lambda x, bad: lucid.random.bernoulli(bad)),
    "crf": (IndexError, lambda x, bad: nn.CRF(3).to(x.device)(x, bad)),
    "ctc": (ValueError, lambda x, bad: F.ctc_loss(x, bad, 2, 2, blank=1)),
    "lengths": (ValueError, lambda x, bad: rnn.pack_padded_sequence(x.T, bad, False, False)),
    "unpad": (ValueError, lambda x, bad: rnn.unpad_sequence(x.T, bad)),
}


@pytest.mark.parametrize("name", BAD_VALUES)
@pytest.mark.parametrize("value", [2**40, -(2**40), 4])
@pytest.mark.parametrize("make", [lucid.tensor, gpu, computed])
def test_bad_values_are_reported_as_on_the_cpu(name, value, make):
    error, call = BAD_VALUES[name]
    bad = make([0, value])
    x = lucid.zeros(2, 3, device=bad.device)
    with pytest.raises(error):
        call(x, bad)
        x.eval()
    assert x.tolist() == [[0] * 3] * 2


def test_an_index_from_the_host_is_refused_at_once_and_another_names_its_line(reads):
    x = gpu([1.0, 2.0])
    with pytest.raises(IndexError, match="from -2 to 1, got 7"):
        x[gpu([[0, 7]])[:, 1]]
    picked = x[computed([7])]
    assert not reads
    with pytest.raises(IndexError, match=r"from -2 to 1.*test_tensors\.py:\d+"):
        picked.item()


class Cube(autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3, x + 1

    @staticmethod
    def backward(ctx, grad, unused):
        return 3 * ctx.saved_tensors[0].square() * grad + unused


def test_hooks_functions_and_checkpoints():
    layer = nn.Sequential(nn.Linear(3, 3), nn.Dropout(0.3))

    def program(device):
        lucid.random.seed(0)
        model, seen = copy.deepcopy(layer).to(device), []
        x = lucid.tensor(floats(0, 2, 3), True, device=device)
        curved = autograd.grad(Cube.apply(x)[0].sum(), x, create_graph=True)
        model.register_full_backward_hook(lambda _, grads, out: (grads[0] * 2,))
        model.register_forward_hook(lambda _, inputs, out: out + 1)
        hidden = autograd.checkpoint(model, x + curved)
        hidden.register_hook(lambda _, grad: seen.append(grad) or grad * 3)
        x.register_hook(lambda _, grad: np.asarray(grad) + 1)
        hidden.square().sum().backward(retain_grad=True)
        assert {lucid.tensor(each).device for each in (*seen, x.grad)} == {device}
        return x.grad, hidden.grad, model[0].weight.grad

    same_on_both(program)


def test_watchers_see_each_op_once():
    model, counts = nn.Sequential(nn.Linear(3, 4), nn.GELU(), nn.BatchNorm1d(4)), []
    for device in "cpu", "gpu":
        with lucid.count_flops() as counter:
            out = model.to(device)(lucid.ones(2, 3, device=device))
        counts.append((counter.total, out.flops))
    assert counts[0] == counts[1]
    with autograd.detect_anomaly(), pytest.raises(RuntimeError, match="log made a NaN"):
        gpu([-1.0]).log()


def test_tensors_that_are_not_computed_yet_pass_between_threads():
    start = gpu([1.0, 2.0]) * 2

    def work(count):
        x = start
        for _ in range(count):
            x = x + 1
        return x * 1, x.sum().item()

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(work, range(100, 106)))
    expected = [([2 + n, 4 + n], 6 + 2 * n) for n in range(100, 106)]
    assert [(x.tolist(), total) for x, total in results] == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_process_is_refused_and_the_warning_comes_once():
    result = python(
        "import lucid, os, warnings\n"
        "warnings.simplefilter('always')\n"
        "x = lucid.ones(2, device='gpu') + lucid.ones(2).to('gpu')\n"
        "from lucid._gpu import has_gpu\n"
        "if not os.fork():\n"
        "    try: x.tolist()\n"
        "    except RuntimeError as error: print(error, flush=True)\n"
        "    os._exit(0)\n"
        "os.wait(); print(has_gpu, x.tolist())"
    )
    assert "forked process" in result.stdout and "[2.0, 2.0]" in result.stdout
    assert result.stderr.count("MetalNotSupportedWarning") == ("False" in result.stdout)
