"""The backward pass: what it computes, what it refuses and what it holds on to."""

import gc
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid import autograd, linalg
from lucid._engine import at_end_of_pass
from tests.support import assert_close, check_gradients, leaf, noise, run_python


def gradient(function, values):
    x = leaf(np.array(values, float))
    function(x).sum().backward()
    return x.grad


def fill_from(x):
    out = lucid.zeros(x.shape)
    out[:] = x
    return out


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (lambda b: (lucid.zeros(2, 3) + b) * [[1, 2, 3], [4, 5, 6]], [0, 0, 0], [5, 7, 9]),
        (lambda x: x + x * 2 + x * 3, 1, 6),
        (lambda x: x.sum(0) * [1, 2], [[0, 0], [0, 0]], [[1, 2], [1, 2]]),
        (lambda x: x.mean(0) * [1, 2], [[0, 0], [0, 0]], [[0.5, 1], [0.5, 1]]),
        (lambda x: (h := x * 2) * h, 1, 8),
        (lambda x: x[[0, 0, 1]], [0, 0], [2, 1]),
        (linalg.det, [[1, 2], [3, 4]], [[4, -3], [-2, 1]]),
        (linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
        (linalg.cholesky, [[4]], [[0.25]]),
        (linalg.norm, [0, 0], [0, 0]),
        (lambda x: linalg.norm(x, 3), [0, 0], [0, 0]),
        (linalg.norm, [[2, 0, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]]),
        (lucid.cumprod, [2, 0, 3], [1, 8, 0]),
        (lucid.cumprod, [2, 0, 3, 0, 5], [1, 8, 0, 0, 0]),
        (lucid.prod, [2, 0, 3], [0, 6, 0]),
        (lambda x: lucid.maximum(x[0], x[1]), [1, 1], [0.5, 0.5]),
        (lucid.max, [3, 1, 3], [0.5, 0, 0.5]),
        (lucid.min, [3, np.nan, 1], [0, 1, 0]),
        (lucid.std, [2, 2], [0, 0]),
        (lucid.logsumexp, [1000, 1000, -np.inf], [0.5, 0.5, 0]),
        (lucid.abs, [-1, 0, 1], [-1, 0, 1]),
        (lambda x: x.clip(0, 1), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: x**0, [0, 2], [0, 0]),
        (lambda x: x ** lucid.tensor([0.0, 2.0]), [0, 0], [0, 0]),
        (lambda x: 0**x, [0, 2], [0, 0]),
        (lambda x: lucid.where(x > 0, x, np.inf) * [1, np.inf], [1, -1], [1, 0]),
        (fill_from, [1, 2], [1, 1]),
        (lambda x: x.float() * 3, [1], [3]),
    ],
)
def test_known_gradient(function, values, expected):
    assert_close(gradient(function, values), np.array(expected, float))


def test_kept_and_requested_gradients_count_each_path_once():
    x, other = leaf(0.0), leaf(1.0)
    h = x * 2
    h.keep_grad = True
    y = (h + h.tanh()) * other
    assert autograd.grad(y, x, retain_graph=True) == 4
    assert x.grad is None and h.grad is None and other.grad is None
    y.backward()
    assert (x.grad, h.grad, y.grad) == (4, 2, None)


def test_retain_grad_fills_every_tensor_and_a_seed_weighs_the_result():
    x = leaf([1.0, 2.0])
    h = x * x
    autograd.backward(h * 3, retain_grad=True, retain_graph=True)
    assert h.grad.tolist() == [3, 3] and x.grad.tolist() == [6, 12]
    x.zero_grad()
    h.backward(gradient=[1, 0])
    assert x.grad.tolist() == [2, 0]
    assert x.is_leaf and not h.is_leaf and not lucid.ones(1).is_leaf


def test_a_freed_graph_is_refused_and_a_retained_one_adds_up():
    x = leaf([3.0])
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(lucid.BackwardError, match=r"multiply.*retain_graph=True"):
        (y + x).backward()
    assert x.grad == 12


def test_bad_backward_calls():
    with pytest.raises(RuntimeError, match="requires a gradient"):
        lucid.ones(2).backward()
    with pytest.raises(ValueError, match=r"gradient must have shape \(2,\), got \(3,\)"):
        leaf([1.0, 2.0]).backward(gradient=np.ones(3))
    with pytest.raises(TypeError, match="gradient="):
        leaf([1.0, 2.0]).backward(lucid.ones(2))


@pytest.mark.parametrize("shape", [(6,), (2, 3)])
@pytest.mark.parametrize(
    "join", [lucid.add, lambda a, b: lucid.stack([a, b]), lambda a, b: a + b.clone()]
)
def test_each_leaf_owns_its_gradient(shape, join):
    a, b = leaf(np.zeros(shape)), leaf(np.zeros(shape))
    y = join(a.reshape(3, 2), b.reshape(3, 2))
    seed = np.ones(y.shape)
    y.backward(gradient=seed, retain_graph=True)
    (y * 2).backward()
    a.grad *= 0
    assert (b.grad == 3).all() and (seed == 1).all()


@pytest.mark.parametrize("width", [2, 300])
def test_rows_that_are_picked_again_add_up(width):
    rows, weights = np.array([[4, 1, 4, -1, 0], [4, 4, 1, -5, 4]]), noise(1, 2, 5, width)
    expected = np.einsum("ijr,ijc->rc", np.eye(5)[rows], weights)
    assert_close(
        gradient(lambda x: x[lucid.tensor(rows)] * weights, np.zeros((5, width))), expected
    )


def test_an_index_may_be_reused_before_backward():
    x, index = leaf([1.0, 2.0]), lucid.tensor([0])
    picked = x[index]
    index += 1
    picked.backward()
    assert x.grad.tolist() == [1, 0]


def test_unused_pieces_of_a_split_give_zeros():
    x = leaf(noise(1, 4, 2))
    check_gradients(lambda: (pieces := x.unbind())[0] * pieces[2], x)


def test_backward_of_a_loop_over_slices_makes_one_full_gradient():
    x = leaf(np.zeros((200, 200)))
    total = sum(x[t] for t in range(len(x))) + sum(x)
    tracemalloc.start()
    total.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (x.grad == 2).all() and peak < 1.5 * x.data.nbytes


def test_a_hook_fires_once_with_the_whole_gradient_and_may_replace_it():
    x, seen = leaf([1.0, 2.0]), []
    h = x * 1
    h.register_hook(lambda tensor, grad: seen.append((tensor.tolist(), grad.tolist())))
    remove = h.register_hook(lambda tensor, grad: grad * 10)
    y = h + h * 2
    del h
    y.backward(retain_graph=True)
    assert seen == [([1, 2], [3, 3])] and x.grad.tolist() == [30, 30]
    remove()
    remove()
    y.backward()
    assert len(seen) == 2 and x.grad.tolist() == [33, 33]


def test_a_hook_that_writes_to_its_gradient_changes_no_other():
    a, b = leaf([1.0]), leaf([1.0])
    a.register_hook(lambda tensor, grad: grad.fill(0))
    (a + b).backward()
    assert (a.grad, b.grad) == (0, 1)


def test_a_leaf_keeps_its_hooks_through_freezing():
    x = leaf([1.0])
    remove = x.register_hook(lambda tensor, grad: grad * 2)
    x.requires_grad_(False).requires_grad_(True).backward()
    remove()
    x.backward()
    assert x.grad == 3


def test_listeners_see_complete_gradients_and_the_end_of_the_pass():
    a, b, events = leaf(1.0), leaf(1.0), []

    def finish():
        events.append("end")

    for x in (a, b):
        x._node.listeners = (
            lambda x=x: events.append(float(x.grad)),
            lambda: at_end_of_pass(finish),
        )
    ((a * 2 + a) * 1 + b * 5).backward()
    assert sorted(events[:2]) == [3, 5] and events[2:] == ["end"]
    with pytest.raises(RuntimeError, match="during a backward pass"):
        at_end_of_pass(finish)


def test_grad_modes_nest_decorate_and_survive_errors():
    x = leaf(1.0)
    with pytest.raises(KeyError), lucid.no_grad():
        assert not (x * 2).requires_grad and lucid.ones(1, requires_grad=True).requires_grad
        assert lucid.enable_grad()(lambda: x * 2)().requires_grad
        assert not lucid.grad_enabled()
        with ThreadPoolExecutor(1) as pool:
            inherits = getattr(sys.flags, "thread_inherit_context", False)
            assert pool.submit(lucid.grad_enabled).result() != inherits
        raise KeyError
    assert lucid.grad_enabled()


def test_no_grad_covers_the_body_of_a_generator_and_not_its_caller():
    @lucid.no_grad()
    def modes():
        sent = yield lucid.grad_enabled()
        yield sent, lucid.grad_enabled()

    running = modes()
    assert next(running) is False and lucid.grad_enabled()
    assert running.send("hello") == ("hello", False)
    assert list(running) == [] and lucid.grad_enabled()


def test_a_graph_100000_deep_runs_and_frees_on_a_small_stack():
    done = run_python("""
        import threading, weakref
        import lucid

        def work():
            x = lucid.zeros(1, requires_grad=True)
            for differentiate in (False, True):
                y = (x + 0).exp()
                first_saved = weakref.ref(y.data)
                for _ in range(100_000):
                    y = y + 1
                if differentiate:
                    y.backward()
                del y
                print(x.grad, first_saved())

        threading.stack_size(1 << 18)
        threading.Thread(target=work).start()
    """)
    assert (done.returncode, done.stdout) == (0, "None None\n[1.] None\n"), done.stderr


def test_backward_releases_what_the_graph_saved():
    hidden = leaf([1.0, 2.0]).exp()
    loss, saved = hidden.sum(), weakref.ref(hidden.data)
    del hidden
    assert saved() is not None
    loss.backward()
    assert saved() is None


def train(seed, steps):
    x, w = lucid.tensor(noise(seed, 300, 40)), leaf(noise(seed + 1, 40, 300))
    for _ in range(steps):
        h = (x @ w).tanh()
        h.register_hook(lambda tensor, grad: None)
        h[0] *= 2
        (h.split(100)[0] - 0.5).square().mean().backward()
        with lucid.no_grad():
            w -= 0.1 * w.grad
        w.zero_grad()
    return w.data


def test_memory_stays_flat_without_the_garbage_collector():
    peaks = []
    gc.disable()
    tracemalloc.start()
    try:
        for steps in (3, 30):
            tracemalloc.reset_peak()
            train(1, steps)
            peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert peaks[1] < peaks[0] + 20_000


def test_two_threads_train_at_once():
    alone = [train(seed, 20) for seed in (1, 2)]
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(list(pool.map(train, (1, 2), (20, 20))), alone)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x.tanh(),
        lambda x: x * x.mean((2, 3), True).sigmoid(),
        lambda x: lucid.ones(1, 6, 1, 1) * x,
        lambda x: x.float().sinh().half(),
        lambda x: lucid.concatenate([x, x**3], 1),
        lambda x: lucid.where(lucid.ones(x.shape) > 0, x, 0).pad(((0, 0), (0, 0), (1, 1), (1, 1))),
        lambda x: x[:, :2] * x[:, 4:],
        lambda x: lucid.add(*x.chunk(2, 1)),
    ],
)
def test_channels_last_is_kept_forward_and_backward(function):
    def is_channels_last(array):
        return array.transpose(0, 2, 3, 1).flags.c_contiguous

    x, layouts = leaf(noise(1, 3, 4, 5, 6).transpose(0, 3, 1, 2)), []
    h = x * 1
    h.register_hook(lambda tensor, grad: layouts.append(is_channels_last(grad)))
    y = function(h)
    y.mean((2, 3)).backward()
    assert is_channels_last(y.data) and layouts == [True] and is_channels_last(x.grad)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (2, 1, 0)])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2,
        lambda x: x.sum(1),
        lambda x: x.flip(0) * 2,
        lambda x: x.reshape(-1) * 2,
        lambda x: x[1] + x[0],
        lambda x: x.T * np.ones(x.shape[::-1]),
    ],
)
def test_a_leaf_gradient_has_the_layout_of_its_data(order, function):
    values = noise(1, 3, 4, 5).transpose(order)
    x, plain = leaf(values), leaf(np.ascontiguousarray(values))
    for _ in range(2):
        function(x).backward()
        function(plain).backward()
        assert x.grad.strides == values.strides and plain.grad.flags.c_contiguous
        assert np.array_equal(x.grad, plain.grad)
        x.grad.flags.writeable = False
