"""Making tensors, their dtypes, and how they meet Python and NumPy."""

import copy
import operator
import pickle

import numpy as np
import pytest

import lucid
from lucid import Float32, Float64, Int64, tensor
from tests.support import leaf, run_python


@pytest.mark.parametrize(
    ("make", "dtype", "values"),
    [
        (lambda: tensor([1.5]), Float32, [1.5]),
        (lambda: tensor([1]), Int64, [1]),
        (lambda: tensor([1], requires_grad=True), Float32, [1]),
        (lambda: tensor([True]), bool, [True]),
        (lambda: tensor([1j]), lucid.Complex64, [1j]),
        (lambda: tensor([]), Float32, []),
        (lambda: tensor([0.1], dtype=lucid.Double), Float64, [0.1]),
        (lambda: tensor([np.ones(1)]), Float64, [[1]]),
        (lambda: tensor([tensor(1.0), tensor(2.0)]), Float32, [1, 2]),
        (lambda: tensor(np.array([200], np.uint8)), lucid.UInt8, [200]),
        (lambda: tensor(np.array([3], ">f8")), Float64, [3]),
        (lambda: lucid.to_tensor(np.ones(1), dtype=lucid.Float), Float64, [1]),
        (lambda: lucid.zeros(1, 2), Float32, [[0, 0]]),
        (lambda: lucid.ones((2,), dtype=int), Int64, [1, 1]),
        (lambda: lucid.ones(()), Float32, 1),
        (lambda: lucid.empty(0, dtype="int16"), lucid.Short, []),
        (lambda: lucid.empty_like(np.ones(0, bool)), bool, []),
        (lambda: lucid.zeros_like(tensor([5])), Int64, [0]),
        (lambda: lucid.ones_like([5], dtype=np.float16), lucid.Half, [1]),
        (lambda: lucid.full(2, 7), Int64, [7, 7]),
        (lambda: lucid.full((1,), np.float64(0.5)), Float32, [0.5]),
        (lambda: lucid.full_like(tensor([1.0]), -lucid.inf), Float32, [-np.inf]),
        (lambda: lucid.arange(3), Int64, [0, 1, 2]),
        (lambda: lucid.arange(1, 0, -0.5), Float32, [1, 0.5]),
        (lambda: lucid.linspace(0, 1, 3), Float32, [0, 0.5, 1]),
        (lambda: lucid.eye(1, 3, 1), Float32, [[0, 1, 0]]),
        (lambda: tensor([1, 2, 3]) * 0.5, Float32, [0.5, 1, 1.5]),
        (lambda: tensor([1, 2]) < 1.5, bool, [True, False]),
        (lambda: tensor([True, False]) * 2.5, Float32, [2.5, 0]),
        (lambda: tensor([1, 2]) / tensor([2, 2]), Float32, [0.5, 1]),
        (lambda: tensor([7, -7]) // 2, Int64, [3, -4]),
        (lambda: tensor([2]) ** tensor([3]), Int64, [8]),
        (lambda: tensor([4]).sqrt(), Float32, [2]),
        (lambda: tensor([1, 2]).mean(), Float32, 1.5),
        (lambda: tensor([True, True]).sum(), Int64, 2),
        (lambda: tensor([[1, 2]]) @ tensor([3, 4]), Int64, [11]),
        (lambda: tensor([[1, 2]]) @ tensor([3.0, 4.0]), Float32, [11]),
        (lambda: tensor([1]) + tensor([1.0]).half(), lucid.Float16, [2]),
        (lambda: np.float64(2) * tensor([1.0]), Float32, [2]),
        (lambda: np.full(1, 2.0) * tensor([1.0]), Float64, [2]),
        (lambda: np.ones((1, 1), "f") @ tensor([3.0]), Float32, [3]),
        (lambda: np.ones(1) < tensor([3.0]), bool, [True]),
        (lambda: tensor(np.float64(2)) * tensor([1.0]), Float32, [2]),
        (lambda: lucid.add(1, 2), Int64, 3),
        (lambda: lucid.where([True, False], 1.0, 0), Float32, [1, 0]),
        (lambda: lucid.where([True, False], tensor([1, 2]), 0), Int64, [1, 0]),
        (lambda: lucid.where([True, False], True, False), bool, [True, False]),
        (lambda: lucid.concatenate([tensor([1]), tensor([0.5])]), Float32, [1, 0.5]),
        (lambda: tensor([1, 2]).masked_fill([1, 0], 9), Int64, [9, 2]),
        (lambda: tensor([2**60 + 1, 0]).masked_fill([0, 1], 2.0), Int64, [2**60 + 1, 2]),
        (lambda: tensor([-3, -2]).clip(0), Int64, [0, 0]),
        (lambda: tensor([-3, 2]).sign(), Int64, [-1, 1]),
        (lambda: tensor([1, 2]).repeat(2), Int64, [1, 1, 2, 2]),
        (lambda: tensor([3, 1, 3]).unique(sorted=False), Int64, [3, 1]),
        (lambda: tensor([1.0, np.nan, 2.0]).topk(2)[1], Int64, [1, 2]),
        (lambda: tensor([1.0, 3.0]).var(), Float32, 1),
        (lambda: tensor([1.0, 2.0, 3.0]).std(), Float32, 1),
        (lambda: tensor([-np.inf]).logsumexp(), Float32, -np.inf),
        (lambda: tensor([1.0, 0.0]).log() / 1, Float32, [0, -np.inf]),
        (lambda: lucid.linalg.norm(lucid.diag(tensor([3, 4]))), Float32, 4),
        (lambda: lucid.linalg.eig(tensor([[0, -1], [1, 0]]))[0], lucid.Complex64, [1j, -1j]),
        (lambda: lucid.meshgrid([1, 2], [3, 4, 5])[0], Int64, [[1, 1, 1], [2, 2, 2]]),
        (lambda: lucid.tensordot(tensor([1, 2]), tensor([3, 4]), 1), Int64, 11),
    ],
)
def test_dtype_and_values(make, dtype, values):
    result = make()
    assert (result.dtype, result.tolist()) == (dtype, values)


@pytest.mark.parametrize(
    ("name", "dtype"),
    {
        "bool": "?",
        "char": "i1",
        "short": "i2",
        "int": "i4",
        "long": "i8",
        "half": "f2",
        "float": "f4",
        "double": "f8",
    }.items(),
)
def test_a_cast_leaves_its_source_alone(name, dtype):
    x = leaf([1.5])
    pending = x * x
    for cast in (getattr(x, name)(), x.astype(dtype), x.to(np.dtype(dtype)), x.to(dtype)):
        np.testing.assert_array_equal(cast.data, np.array([1.5]).astype(dtype), strict=True)
        assert cast.requires_grad == dtype.startswith("f")
    pending.backward()
    assert (x.tolist(), x.grad.tolist()) == ([1.5], [3])


def test_dtype_objects():
    assert Float32 == lucid.Float == Float64 and Float32 != Float64 and lucid.Int != lucid.Float
    assert lucid.UInt8 != lucid.Int8 and Float32 != bool and Float32 != "nonsense"  # noqa: E721
    assert Float32 == np.float32 and np.dtype(Float32) == np.float32 and Float32 == "float32"
    assert lucid.Numeric(int, 64) == lucid.Long and {lucid.Long: 1}[Int64] == 1
    assert lucid.Int.is_bit_free and not Int64.is_bit_free
    assert pickle.loads(pickle.dumps(lucid.UInt8)) == lucid.types.UInt8


def test_default_dtype():
    lucid.set_default_dtype(Float64)
    try:
        made = [tensor(0.1), lucid.zeros(1), lucid.random.randn(1), lucid.arange(2) / 2]
        assert {x.dtype for x in made} == {lucid.get_default_dtype()} == {Float64}
    finally:
        lucid.set_default_dtype(Float32)


def test_what_shares_memory_and_what_copies():
    array = np.ones((2, 3), np.float32)
    x = tensor(array, requires_grad=True)
    assert x.data is array and np.asarray(x) is array
    assert np.shares_memory(np.from_dlpack(x), array)
    for copied in (
        x.numpy(),
        x.T.numpy(),
        x.detach().data,
        x.clone().data,
        np.array(x),
        x.tile(1).data,
    ):
        assert not np.shares_memory(copied, array)


def test_python_habits():
    assert type(tensor(2.0).item()) is float and tensor([[2.5]]).item() == 2.5
    assert (float(tensor([1.5])), int(tensor(1.5)), complex(tensor(2j))) == (1.5, 1, 2j)
    assert f"{tensor(1 / 3):.3f} {tensor([2]):3d} {tensor(0.5)}" == "0.333   2 0.5"
    assert "abc"[tensor(1)] == "b" and 2 in tensor([1, 2]) and len(tensor([1, 2])) == 2
    assert tensor([0, 1]).any() is True and tensor([0, 1]).all() is False and not tensor([0])
    x = lucid.ones(2, 3)
    assert {x: 1}[x] == 1 and x != None and x.eval() is x and x.to("cpu") is x  # noqa: E711
    assert (x.size, x.ndim, lucid.shape(x), x.device, x.is_cpu()) == (6, 2, (2, 3), "cpu", True)
    assert lucid.allclose(x, 1 + 1e-7) and not lucid.allclose(x, 1.1)
    assert np.sum(x) == 6 and np.concatenate([x, x]).shape == (4, 3) and np.exp(x).shape == (2, 3)
    assert x[lucid.newaxis, tensor(1), tensor(1) :].shape == (1, 2)


def test_repr():
    assert repr(tensor([1.0, 0.123456], True)) == "Tensor([1.    , 0.1235], requires_grad=True)"
    assert repr(tensor([[1], [2]]).int()) == "Tensor([[1],\n        [2]], dtype=lucid.Int32)"
    assert repr(lucid.zeros(0, 3)) == "Tensor([], shape=(0, 3))"
    assert repr(lucid.zeros(2000)) == "Tensor([0., 0., 0., ..., 0., 0., 0.], shape=(2000,))"


class Tagged(lucid.Tensor):
    def __init__(self, data, tag):
        super().__init__(data, requires_grad=True)
        self.tag = tag


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_what_is_the_tensors_own(duplicate):
    x, kept = Tagged([1.0, 2.0], ["tag"]), tensor([1.0], True, keep_grad=True)
    frozen, calls = leaf([1.0]).requires_grad_(False), []
    x.itself = x
    x.register_hook(lambda tensor, grad: calls.append(grad))
    y = x * kept
    y.backward(retain_graph=True)
    with lucid.no_grad():
        twins = duplicate({"x": x, "tied": x, "kept": kept, "y": y, "frozen": frozen})

    twin = twins["x"]
    assert type(twin) is Tagged and twin is twins["tied"] is twin.itself
    assert twin.tag == x.tag and twin.tag is not x.tag
    assert twin.tolist() == [1, 2] and not np.shares_memory(twin.data, x.data)
    assert twin.grad is None and twins["kept"].grad == 3 and twins["kept"].grad is not kept.grad
    assert twin.is_leaf and twins["y"].is_leaf and not twins["frozen"].requires_grad
    (twins["y"] + twin).backward()
    assert twin.grad.tolist() == x.grad.tolist() == [1, 1] and len(calls) == 1


X = lucid.ones(2, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tensor("text"), TypeError, "data must be .* got str"),
        (lambda: tensor([1, None]), TypeError, "data must be .* object"),
        (lambda: tensor([[1], [1, 2]]), ValueError, "data must be nested lists of equal"),
        (lambda: X[[[0], [0, 1]]], ValueError, "an index must be nested lists of equal"),
        (lambda: tensor([300], dtype=lucid.UInt8), OverflowError, "300"),
        (lambda: tensor([1], dtype="text"), TypeError, "dtype must be .* 'text'"),
        (lambda: tensor(np.arange(2), requires_grad=True), TypeError, "float .* got int64"),
        (lambda: tensor([1], device="tpu"), lucid.UnknownDeviceError, "'cpu'.* got 'tpu'"),
        (lambda: X.to("tpu"), lucid.UnknownDeviceError, "got 'tpu'"),
        (lambda: lucid.zeros(2, -1), ValueError, "shape must be at least 0, got -1"),
        (lambda: lucid.zeros(2.5), TypeError, "shape must be an integer, got 2.5"),
        (lambda: lucid.arange(0, 1, 0), ValueError, "step must not be zero"),
        (lambda: lucid.set_default_dtype(int), TypeError, "float type"),
        (lambda: lucid.Numeric(float, 8), ValueError, "bits must be .* got 8"),
        (lambda: X + None, TypeError, "NoneType"),
        (lambda: X + lucid.ones(2), ValueError, r"broadcast.*\(2, 3\) and \(2,\)"),
        (lambda: X.long() // 0, ZeroDivisionError, "zero"),
        (lambda: X @ X, ValueError, r"matmul needs .* got \(2, 3\) and \(2, 3\)"),
        (lambda: X.sum(2), ValueError, r"axis must be in \[-2, 2\)"),
        (lambda: X.sum((0, -2)), ValueError, "twice"),
        (lambda: X[:0].max(), ValueError, "at least one value"),
        (lambda: X.reshape(4, -1), ValueError, r"6 elements .* got \(4, -1\)"),
        (lambda: X.reshape(-1, -1), ValueError, r"6 elements"),
        (lambda: X.transpose((0,)), ValueError, "all 2 axes"),
        (lambda: X.flatten(1, 0), ValueError, "start_axis"),
        (lambda: X.split([1, 2]), ValueError, "add up to 2"),
        (lambda: X.broadcast_to((3, 3)), ValueError, "broadcasts to"),
        (lambda: X.pad(-1), ValueError, "pad_width must be at least 0"),
        (lambda: X.pad((1, 2, 3)), ValueError, "pad_width must be"),
        (lambda: X.topk(4), ValueError, "k must be at most 3"),
        (lambda: X.gather(1, [[3]]), IndexError, r"index must be in \[0, 3\), got 3"),
        (lambda: X.gather(1, [0]), ValueError, "index must fit"),
        (lambda: X.scatter_add(1, [[0, 1]], [[1.0]]), ValueError, "src must be"),
        (lambda: X[X], IndexError, "integers or booleans, got float32"),
        (lambda: lucid.concatenate([]), ValueError, "at least one tensor"),
        (lambda: lucid.concatenate([X, X.T]), ValueError, "only on axis 0"),
        (lambda: lucid.stack([X, X.T]), ValueError, "shapes must be equal"),
        (lambda: lucid.linalg.inv(X), ValueError, r"\(..., n, n\), got \(2, 3\)"),
        (lambda: lucid.linalg.inv(X @ X.T), np.linalg.LinAlgError, "Singular"),
        (lambda: lucid.linalg.norm(X, 3), ValueError, "ord must be one of"),
        (lambda: bool(X), ValueError, r"any\(\) or all\(\)"),
        (lambda: X.item(), ValueError, "one element"),
        (lambda: list(X.sum()), TypeError, "0-d"),
    ],
)
def test_bad_input_gets_a_clear_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_import_leaves_the_heavy_parts_for_later():
    done = run_python("""
        import sys, lucid
        heavy = "numpy.random", "lucid.optim", "lucid.linalg", "lucid.einops"
        print([x for x in heavy if x in sys.modules])
        print({"optim", "save", "zeros"} <= set(dir(lucid)), lucid.linalg.__name__)
    """)
    assert done.stdout == "[]\nTrue lucid.linalg\n", done.stderr


OPERATORS = "add sub mul truediv floordiv mod pow matmul and_ or_ xor eq ne lt le gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_an_array_on_the_left_gives_a_tensor(name):
    left, right, function = np.array([7, 2, 3]), np.array([2, 2, 4]), getattr(operator, name)
    # NumPy 2.0 squares for any exponent whose `__index__` is 2, without asking it.
    scalar = 3 if name == "pow" and np.lib.NumpyVersion(np.__version__) < "2.4.0" else 2
    for a, b in [(left, right), *([] if name == "matmul" else [(left[0], right), (left, scalar)])]:
        result = function(a, tensor(b))
        assert isinstance(result, lucid.Tensor)
        np.testing.assert_allclose(result.data, function(a, b), rtol=1e-6)


def test_an_array_is_updated_in_place_from_a_tensor():
    w = leaf([3.0, 4.0])
    data, grad = w.data, np.array([6.0, 8.0])
    w.grad = grad
    w.grad /= lucid.nn.utils.grad_norm(w)
    with pytest.raises(TypeError, match="requires a gradient"):
        w.grad += w
    with lucid.no_grad():
        w.data -= 0.5 * w
    assert w.data is data and data.tolist() == [1.5, 2]
    assert w.grad is grad and grad.tolist() == [0.6, 0.8]


def test_numpy_does_not_write_to_a_tensor():
    x = lucid.ones(2)
    for write in (lambda: np.exp(np.ones(2), out=x), lambda: np.add.at(x, [0], 1)):
        with pytest.raises(TypeError, match="cannot write to a tensor"):
            write()
    assert x.tolist() == [1, 1] and np.add.reduce(x) == 2


@pytest.mark.parametrize("tenth", [0.1, np.float64(0.1), np.array(0.1), tensor(np.array(0.1))])
def test_a_scalar_is_compared_in_the_tensors_precision(tenth):
    x = tensor([0.1])
    assert x == tenth and tenth == x and x <= tenth and not tenth < x
    assert x != np.array([0.1])


@pytest.mark.filterwarnings("error")
def test_comparing_with_a_number_out_of_range_does_not_warn():
    x = lucid.ones(1)
    assert x.half() > -1e9 and x.half() < 10**6 and x < 1e300 and x * 1e6 == 1e6
