"""In-place operators and item assignment, with and without a graph."""

import tracemalloc

import numpy as np
import pytest

import lucid
from tests.support import assert_close, check_gradients, leaf, noise

WRITES = {
    "method": lambda x: x.mul_(10),
    "function": lambda x: x.exp_(),
    "operator": lambda x: x.__isub__(lucid.ones(2)),
    "item": lambda x: x.__setitem__(0, 20.0),
    "slice": lambda x: x[1:].add_(5),
    "element": lambda x: x[1].add_(5),
    "zero": lambda x: x.zero(),
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@each_write
def test_backward_refuses_a_saved_tensor_that_was_written_to(write):
    w, x = leaf([1.0, 1.0]), lucid.tensor([2.0, 3.0])
    loss = (w * x).sum() + w.sum()
    write(x)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        loss.backward()
    assert w.grad is None


@each_write
def test_a_write_to_what_backward_does_not_read_is_allowed(write):
    w, x = leaf([1.0, 1.0]), lucid.tensor([2.0, 3.0])
    loss = (w + x).sum()
    write(x)
    loss.backward()
    assert w.grad.tolist() == [1, 1]


@each_write
def test_a_read_only_tensor_is_refused(write):
    with pytest.raises(ValueError, match="read-only"):
        write(lucid.ones(1).broadcast_to(2))


def test_a_hand_written_update_changes_the_parameter():
    parameter = alias = lucid.nn.Parameter([1.0, 2.0])
    memory = parameter.data
    with lucid.no_grad():
        alias -= 0.5 * np.ones(2)
        parameter.sub_(1)
    assert alias is parameter and parameter.data is memory and parameter.is_leaf
    assert memory.tolist() == [-0.5, 0.5]


def test_a_recorded_write_leaves_saved_values_intact():
    def function():
        h = x.exp()
        square = h * h
        h += x
        h[1] = h[0] * square[2]
        h *= h
        return h + square

    x = leaf(noise(1, 3))
    check_gradients(function, x)


def test_a_leaf_is_rebound_by_an_operator_and_refuses_other_recorded_writes():
    x = total = leaf([1.0, 2.0])
    total += 1
    assert total.tolist() == [2, 3]
    for write in (lambda: x.add_(1), lambda: x[0].mul_(2), lambda: x.__setitem__(0, 5)):
        with pytest.raises(RuntimeError, match="leaf that requires a gradient"):
            write()
    assert x.tolist() == [1, 2] and x.is_leaf


def nested_assignment(h, x):
    h[1][2] = x[0, 0] * 3


def augmented_slice(h, x):
    h[:, 1:] *= x[:, :1]


def two_views_in_turn(h, x):
    left, right = h[:, :2], h.T[1:]
    left *= x[:, 1:]
    right += x.T[:2]
    left *= 2
    return left


def flattened(h, x):
    h.ravel()[::-2] += x.ravel()[:3]


def diagonal(h, x):
    view = h.diagonal() if isinstance(h, lucid.Tensor) else np.einsum("ii->i", h[:, :2])
    view += x[0, 0]


def overlapping(h, x):
    h[:, 1:] += h[:, :-1]


def swapped_rows(h, x):
    h[[0, 1]] = h[[1, 0]] * x


def view_read_after_a_write(h, x):
    row = h[0]
    h *= x
    h[0, 1] = 7
    return row * row


def sibling_of_a_temporary(h, x):
    whole = (h * 2).T[::-1]
    part = whole[1:]
    part += x.T[:2]
    return whole


def base_changes_layout(h, x):
    base = h.T * 1
    column = base[:, 1]
    base[...] = x.T * base
    base -= x.T
    return column


@pytest.mark.parametrize("recorded_before", [True, False])
@pytest.mark.parametrize(
    "write",
    [
        nested_assignment,
        augmented_slice,
        two_views_in_turn,
        flattened,
        diagonal,
        overlapping,
        swapped_rows,
        view_read_after_a_write,
        sibling_of_a_temporary,
        base_changes_layout,
    ],
)
def test_views_see_writes_as_in_numpy_with_or_without_a_graph(write, recorded_before):
    def run(x):
        h = (
            x * x
            if recorded_before
            else x * 0 + 2
            if type(x) is np.ndarray
            else lucid.full_like(x, 2)
        )
        extra = write(h, x)
        return [h] if extra is None else [h, extra]

    x = leaf(noise(1, 2, 3))
    with lucid.no_grad():
        unrecorded = run(x)
    for ours, plain, expected in zip(run(x), unrecorded, run(x.data), strict=True):
        assert_close(ours, expected)
        assert_close(plain, expected)
    check_gradients(lambda: [*run(x), x], x)


def test_a_write_keeps_the_dtype_and_the_shape_or_changes_nothing():
    x, counts = lucid.ones(2), lucid.arange(2)
    x += np.full(2, 0.5)
    assert x.dtype == lucid.Float32
    with pytest.raises(ValueError, match=r"must have shape \(2,\), got \(3, 2\)"):
        x += lucid.ones(3, 2)
    with pytest.raises(TypeError, match="must fit dtype int64, got float32"):
        counts /= 2
    with pytest.raises(IndexError):
        x[[0, 2]] = 9
    assert x.tolist() == [1.5, 1.5] and counts.tolist() == [0, 1]


def test_logical_operators_write_in_place():
    masks = lucid.tensor([[True, False], [True, False]])
    row = masks[0]
    row |= lucid.tensor([False, True])
    row &= [False, True]
    row ^= True
    row |= True
    assert masks.tolist() == [[True, True], [True, False]]


def decode(weight, steps):
    """Fill a buffer row by row, from the rows before, and keep the views that were read."""
    buffer, rows = lucid.zeros(steps, len(weight), dtype=weight.dtype), []
    for step in range(steps):
        rows.append(buffer[step - 1])
        buffer[step] = (rows[-1] * weight + 1).tanh()
        buffer[step, :1] *= weight[1:2]
    return buffer, lucid.stack(rows)


def test_a_decoder_gets_the_gradient_of_each_row_as_it_was_read():
    weight = leaf(noise(1, 2))
    check_gradients(lambda: decode(weight, 12), weight)
    buffer, rows = decode(weight, 12)
    assert_close(rows, buffer.roll(1, 0))


@pytest.mark.unsanitized
def test_a_decoder_takes_memory_in_step_with_its_length():
    weight = leaf(noise(1, 64))
    tracemalloc.start()
    try:
        sum(out.sum() for out in decode(weight, 400)).backward()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40 * 400 * 64 * 8


@pytest.mark.parametrize(
    "keep", [lambda x: x.data, np.asarray, lucid.tensor, lambda x: x.broadcast_to(2)]
)
def test_what_shared_the_memory_keeps_its_values_after_a_recorded_write(keep):
    x, buffer = leaf(3.0), lucid.zeros(2)
    buffer[0] = x
    kept = keep(buffer)
    buffer[1] = x
    assert kept.tolist() == [3, 0] and buffer.tolist() == [3, 3]
