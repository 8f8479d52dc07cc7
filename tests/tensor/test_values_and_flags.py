"""Values that do not fit, flags, tensors without axes, and what `.data` takes."""

import numpy as np
import pytest

import lucid
from tests.support import leaf

MISFITS = [
    ("uint8", [256, 1]),
    ("uint8", -1),
    ("int8", np.array([1, 128])),
    ("int32", 2.5),
    ("int32", float("nan")),
    ("int64", 2.0**63),
    ("int64", 2**70),
    ("int16", lucid.tensor([0.5, 1.0])),
    ("float32", 1j),
]


@pytest.mark.parametrize(("dtype", "value"), MISFITS, ids=repr)
def test_a_value_that_does_not_fit_is_refused_by_every_write(dtype, value):
    x = lucid.ones(2, dtype=dtype)
    for write in (
        lambda: x.__setitem__(..., value),
        lambda: x.masked_fill([True, True], value),
        lambda: lucid.full_like(x, value),
        lambda: lucid.full((2,), value, dtype),
    ):
        with pytest.raises((ValueError, TypeError, OverflowError)):
            write()
    assert x.tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_values_that_fit_are_taken():
    x = lucid.zeros(3, dtype="uint8")
    x[:] = [255.0, 0.0, 7.0]
    assert x.tolist() == [255, 0, 7]
    assert lucid.zeros(1).half().masked_fill([True], -1e9).tolist() == [-np.inf]
    assert lucid.tensor([1.9], dtype=int).tolist() == [1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: lucid.arange(300, dtype="uint8"),
        lambda: lucid.linspace(-1, 1, 3, dtype="uint8"),
        lambda: lucid.tensor([300.0], dtype="uint8"),
        lambda: lucid.full((1,), 1e5, "float16"),
        lambda: lucid.random.permutation(200, "int8"),
        lambda: lucid.random.permutation(3000, "float16"),
        lambda: lucid.random.uniform(0, 1e6, dtype="float16"),
        lambda: lucid.tensor([0]).scatter_add(0, [0], [0.5]),
    ],
)
def test_new_values_that_do_not_fit_are_refused(make):
    with pytest.raises(ValueError, match="must fit dtype"):
        make()


FLAGGED = {
    "keepdims": lambda x, flag: x.sum(0, flag),
    "descending": lambda x, flag: x.sort(0, flag),
    "largest": lambda x, flag: x.topk(1, 0, flag),
    "return_inverse": lambda x, flag: x.unique(return_inverse=flag),
    "floor": lambda x, flag: x.div(2, flag),
    "requires_grad": lambda x, flag: lucid.zeros(1, requires_grad=flag),
    "keep_grad": lambda x, flag: lucid.random.randn(1, keep_grad=flag),
    "retain_graph": lambda x, flag: x.sum().backward(retain_graph=flag),
    "create_graph": lambda x, flag: lucid.autograd.grad(x.sum(), x, create_graph=flag),
    "equal_nan": lambda x, flag: lucid.allclose(x, x, equal_nan=flag),
    "replacement": lambda x, flag: lucid.random.multinomial(x, 1, flag),
}


@pytest.mark.parametrize("name", FLAGGED)
def test_text_and_fractions_are_no_flags(name):
    for flag in (0, 1, np.True_, None):
        FLAGGED[name](leaf([1.0, 2.0]), flag)
    for flag in ("False", 0.5):
        with pytest.raises(TypeError, match=f"{name} must be True or False"):
            FLAGGED[name](leaf([1.0, 2.0]), flag)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_tensor_without_axes_counts_as_one_value(axis):
    for name in ("sum", "mean", "prod", "min", "logsumexp", "cumsum", "cumprod", "flip", "squeeze"):
        x = leaf(3.0)
        out = getattr(x, name)(axis)
        out.backward()
        assert (out.shape, out.item(), x.grad) == ((), 3, 1), name
    assert (x.argmax(axis).item(), x.any(axis).item(), x.var(axis).item()) == (0, True, 0)
    assert [each.tolist() for each in (*x.sort(axis), *x.topk(1, axis))] == [3, 0, 3, 0]
    with pytest.raises(IndexError, match="axis"):
        x.sum(1)


def test_data_and_grad_take_tensors_and_stay_arrays():
    x = leaf([1.0, 2.0])
    x.data, x.grad = lucid.tensor([3.0, 4.0]), lucid.ones(2)
    (x * x).sum().backward()
    assert type(x.data) is type(x.grad) is np.ndarray and x.grad.tolist() == [7, 9]
    x.data = np.float32(5)
    assert type(x.data) is np.ndarray and x.shape == ()
    for wrong in ("text", None, np.array([1])):
        with pytest.raises(TypeError, match="data must be"):
            x.data = wrong
    assert x.item() == 5


@pytest.mark.parametrize("read", [lambda x, at: x[at], lambda x, at: x.gather(0, at)])
def test_float16_gradients_keep_counting(read):
    x = leaf(np.zeros(2, "float16"))
    read(x, np.zeros(4096, int)).sum().backward()
    assert x.grad.tolist() == [4096, 0] and x.grad.dtype == "float16"
    x.grad = None
    sum((x * 1).float().sum() for _ in range(2100)).backward()
    assert x.grad.tolist() == [2100, 2100]


def test_bfloat16_becomes_float32():
    torch, ml_dtypes = pytest.importorskip("torch"), pytest.importorskip("ml_dtypes")
    for values in (torch.tensor([1.5]).bfloat16(), np.array([1.5], ml_dtypes.bfloat16)):
        x = lucid.tensor(values)
        assert x.tolist() == [1.5] and x.dtype == lucid.Float32


def test_a_list_of_integers_never_becomes_floats_unasked():
    for dtype in None, "uint64":
        assert lucid.tensor([[1], [2**63 + 1]], dtype=dtype).tolist() == [[1], [2**63 + 1]]
    assert lucid.tensor([np.uint64(2**53 + 1), -1]).tolist() == [2**53 + 1, -1]
    assert lucid.tensor([2**63, -1], dtype="float64").tolist() == [2.0**63, -1]
    assert lucid.tensor([2**63, 0.5]).dtype == lucid.Float32
    with pytest.raises(OverflowError):
        lucid.tensor([2**63, 1], dtype="int64")


def test_a_dtype_in_the_place_of_a_flag_is_named():
    with pytest.raises(TypeError, match=r"requires_grad must be True or False, got .*float32"):
        lucid.tensor([1.0], np.float32)


@pytest.mark.parametrize("name", ["nan", "posinf", "neginf"])
def test_a_replacement_for_nan_must_fit(name):
    with pytest.raises(ValueError, match=f"{name} must fit dtype float16, got 1000000000"):
        lucid.ones(1, dtype="float16").nan_to_num(**{name: 1e9})
