"""Runs every check on every row of the table of ops."""

import inspect

import numpy as np
import pytest

import lucid
from tests.support import assert_close, check_gradients, leaf
from tests.tensor.table import OPS

each_op = pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def scattered(x):
    """The same values, with the axes reversed in memory and gaps between the elements."""
    view = np.zeros((*x.shape[::-1], 2), x.dtype)[..., 1].T
    view[...] = x
    return view


def check_values(op, arrays, tolerance):
    before = [x.copy() for x in arrays]
    results = listed(op.function(*[lucid.tensor(x, requires_grad=True) for x in arrays]))
    expected = listed(op.reference(*[x.astype(np.float64) for x in arrays]))
    for result, value in zip(results, expected, strict=True):
        is_float = np.asarray(value).dtype.kind == "f"
        assert type(result.data) is np.ndarray
        assert result.data.dtype == (arrays[0].dtype if is_float else value.dtype)
        assert result.requires_grad == (is_float and op.differentiable)
        assert_close(result, value, tolerance if is_float else 0)
    for x, original in zip(arrays, before, strict=True):
        np.testing.assert_array_equal(x, original)


@each_op
def test_value_and_dtype(op):
    for shapes in op.shapes:
        arrays = op.inputs(shapes)
        check_values(op, arrays, 1e-12)
        check_values(op, [scattered(x) for x in arrays], 1e-12)
        check_values(op, [x.astype(np.float32) for x in arrays], 1e-5)
        if not op.name.startswith("linalg"):
            check_values(op, [x.astype(np.float16) for x in arrays], 1e-2)


@pytest.mark.parametrize("op", [op for op in OPS if op.differentiable], ids=lambda op: op.name)
def test_gradient(op):
    def gradients(arrays, wanted):
        tensors = [lucid.tensor(x, i in wanted) for i, x in enumerate(arrays)]
        outputs = [out for out in listed(op.function(*tensors)) if out.requires_grad]
        sum(out.sin().sum() for out in outputs).backward()
        return [tensors[i].grad for i in wanted]

    for shapes in op.shapes:
        arrays = op.inputs(shapes)
        leaves = [leaf(x) for x in arrays]
        check_gradients(lambda xs=leaves: op.function(*xs), *leaves)
        # The same again for one operand at a time, in another layout and precision.
        singles = [scattered(x.astype(np.float32)) for x in arrays]
        for i, expected in enumerate(gradients(arrays, range(len(arrays)))):
            [grad] = gradients(singles, [i])
            assert grad.dtype == np.float32 and grad.flags.writeable
            assert np.shares_memory(grad.ravel("K"), grad) or not grad.size, "it has gaps"
            np.testing.assert_allclose(grad, expected, rtol=1e-3, atol=1e-4)


def in_place_name(op):
    name = op.name.split()[0].removeprefix("Tensor.")
    return f"__i{name[2:]}" if name.startswith("__") else f"{name}_"


IN_PLACE = {
    in_place_name(op): op
    for op in reversed(OPS)
    if op.name.startswith("Tensor.") and op.differentiable
    if hasattr(lucid.Tensor, in_place_name(op))
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_in_place_form(name):
    op = IN_PLACE[name]
    arrays = op.inputs(op.shapes[0])
    bounds = (-0.5, 1) if name == "clip_" else ()
    expected = op.reference(*arrays)

    memory = arrays[0].copy()
    tensor = lucid.tensor(memory)
    assert getattr(tensor, name)(*arrays[1:], *bounds) is tensor
    assert_close(memory, expected)

    def recorded():
        tensor = leaves[0] * 1
        getattr(tensor, name)(*leaves[1:], *bounds)
        return tensor

    leaves = [leaf(x) for x in arrays]
    assert_close(recorded(), expected)
    check_gradients(recorded, *leaves)


# These compute nothing from a tensor's values, or give no tensor; other files test them.
NOT_OPS = """
    allclose arange count_flops empty empty_like eye flops_enabled full full_like get_default_dtype
    get_num_threads grad_enabled linspace ones ones_like set_default_dtype set_num_threads shape
    get_float32_matmul_precision set_float32_matmul_precision
    show_config tensor to_tensor zeros zeros_like empty_cache memory_stats
"""
NOT_OP_METHODS = """
    astype backward bool char device double dtype eval float flops half int is_cpu is_gpu
    is_leaf item long
    ndim numpy register_hook requires_grad requires_grad_ shape short size to tolist zero zero_grad
    __array__ __array_function__ __bool__ __complex__ __contains__ __deepcopy__ __dlpack__
    __dlpack_device__ __float__ __format__ __index__ __init__ __int__ __len__ __reduce__ __repr__
    __setstate__ __iand__ __ior__ __ixor__ __array_ufunc__
"""


def test_the_table_has_every_public_op():
    functions = {name for name in lucid.__all__ if inspect.isfunction(getattr(lucid, name))}
    methods = {
        name
        for name, member in inspect.getmembers(lucid.Tensor)
        if isinstance(member, property) or inspect.isfunction(member)
        if name.startswith("__") or not name.startswith("_")
    }
    public = functions - set(NOT_OPS.split())
    public |= {f"Tensor.{name}" for name in methods - {*NOT_OP_METHODS.split(), *IN_PLACE}}
    public |= {f"linalg.{name}" for name in lucid.linalg.__all__}
    public |= {f"einops.{name}" for name in lucid.einops.__all__}
    assert public == {op.name.split()[0] for op in OPS}
