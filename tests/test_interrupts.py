"""Signals that arrive during a long kernel. The timer counts CPU time, so load does not matter."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid.nn import functional as F
from tests.support import leaf, noise, run_python

SIGNAL = signal.SIGPROF if os.name == "posix" else signal.SIGINT


def start_timer(after, every):
    """Returns a function that stops it. Windows has no such timer, so there a thread signals."""
    if os.name == "posix":
        signal.setitimer(signal.ITIMER_PROF, after, every)
        return lambda: signal.setitimer(signal.ITIMER_PROF, 0)
    stopped = threading.Event()

    def run(pause):
        while pause and not stopped.wait(pause):
            signal.raise_signal(SIGNAL)
            pause = every

    thread = threading.Thread(target=run, args=(after,))
    thread.start()
    return lambda: (stopped.set(), thread.join())


@contextlib.contextmanager
def signalled(handler, after=0.02, every=0.0):
    previous = signal.signal(SIGNAL, handler)
    stop = start_timer(after, every)
    try:
        yield
    finally:
        stop()
        signal.signal(SIGNAL, previous)


def blank(*shape):
    """Pages that are only read take no memory."""
    return np.zeros(shape, "float32")


def attention():
    x = lucid.Tensor(blank(1, 1, 200_000, 16))
    return lambda: F.scaled_dot_product_attention(x, x, x)


def matmul():
    x = blank(12_000, 12_000)
    return lambda: _kernels.matmul(x, x)


def convolution(channels, side, kernel, groups=1):
    x = lucid.Tensor(blank(1, side, side, channels)).transpose((0, 3, 1, 2))
    weight = lucid.Tensor(blank(channels, channels // groups, kernel, kernel))
    return lambda: F.conv2d(x, weight, groups=groups)


def recurrence(batch):
    layer, x = nn.GRU(1, 512), lucid.Tensor(blank(600_000 // batch, batch, 1))
    return lambda: layer(x)


def one_wide_step():
    layer, x = nn.RNN(8192, 1024), lucid.Tensor(blank(1, 50_000, 8192))
    return lambda: layer(x)


def ctc():
    log_probs, labels = lucid.Tensor(blank(200_000, 2, 3)), np.ones((2, 20_000), "int64")
    return lambda: F.ctc_loss(log_probs, lucid.Tensor(labels), [200_000] * 2, [20_000] * 2)


def pooling():
    x = lucid.Tensor(blank(1, 1, 1200, 1200))
    return lambda: F.max_pool2d(x, 200, stride=1)


# Each of these takes several seconds at the least.
LONG_CALLS = {
    "attention": attention,
    "matmul": matmul,
    "convolution": lambda: convolution(64, 400, 63),
    "depthwise convolution": lambda: convolution(16, 1200, 201, groups=16),
    "recurrence split by units": lambda: recurrence(1),
    "recurrence split by sequences": lambda: recurrence(60),
    "one step of a huge batch": one_wide_step,
    "ctc": ctc,
    "pooling": pooling,
}


def small_step():
    lucid.random.seed(0)
    layer = nn.LSTM(16, 128)
    layer(lucid.Tensor(noise(0, 8, 3, 16, dtype="float32")))[0].sum().backward()
    return next(iter(layer.parameters())).grad


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_kernel_and_leaves_nothing_behind(name):
    lucid.set_num_threads(2)
    expected, call = small_step(), LONG_CALLS[name]()
    allocated, start = lucid.memory_stats()["allocated_bytes"], time.thread_time()
    with signalled(signal.default_int_handler), lucid.no_grad(), pytest.raises(KeyboardInterrupt):
        call()
    assert time.thread_time() - start < 2  # A late KeyboardInterrupt would pass otherwise.
    assert lucid.memory_stats()["allocated_bytes"] <= allocated
    np.testing.assert_array_equal(small_step(), expected)


def steps_of_a_tenth_of_a_second(layer, batch):
    def seconds(steps):
        start = time.thread_time()
        with lucid.no_grad():
            layer(lucid.Tensor(blank(steps, batch, 1)))
        return time.thread_time() - start

    return int(0.1 * 500 / max(min(seconds(500), seconds(500)), 0.005)) + 1


@pytest.mark.parametrize("threads", [1, 3])
def test_handler_that_does_not_raise_leaves_the_result_right(threads):
    lucid.set_num_threads(threads)
    layer = nn.LSTM(1, 384)
    x = lucid.Tensor(noise(0, 2 * steps_of_a_tenth_of_a_second(layer, 2), 2, 1, dtype="float32"))
    ones, seen = lucid.ones(200, 200), []

    def handler(*_):
        # Kernels flush subnormal numbers, which must not show here.
        seen.append(((ones @ ones).data.min(), np.float32(1e-38) / np.float32(4) > 0))

    with lucid.no_grad():
        expected = layer(x)[0].data
        with signalled(handler, every=0.05):
            result = layer(x)[0].data
    assert set(seen) == {(200, True)}
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize("threads", [1, 3])
def test_interrupted_backward_of_a_recurrence_gives_no_gradient(threads):
    lucid.set_num_threads(threads)
    layer = nn.LSTM(1, 384)
    x = leaf(blank(2 * steps_of_a_tenth_of_a_second(layer, 2), 2, 1))
    loss = layer(x)[1][0].sum()
    with signalled(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        loss.backward()
    assert all(tensor.grad is None for tensor in (x, *layer.parameters()))


@pytest.mark.unsanitized
def test_update_in_place_is_never_left_half_done():
    values = np.full(1 << 18, 1e300)  # The remainder of a huge number is slow to find.
    remainder = _kernels.Elementwise(np.fmod, None)
    with signalled(signal.default_int_handler), pytest.raises(KeyboardInterrupt):
        while True:
            remainder.update(values, 7.0)
    assert set(np.unique(values)) == {np.fmod(1e300, 7.0)}


def test_kernel_on_another_thread_is_left_to_finish():
    x = lucid.ones(1, 1, 6000, 16)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(F.scaled_dot_product_attention, x, x, x)
        with pytest.raises(KeyboardInterrupt), signalled(signal.default_int_handler, after=0):
            signal.raise_signal(SIGNAL)
        np.testing.assert_allclose(result.result().data, 1, rtol=1e-4)


@pytest.mark.unsanitized
@pytest.mark.posix
def test_child_of_a_handler_that_forks_does_not_wait_for_the_lost_threads():
    code = """
        import os, signal, lucid
        from tests.test_interrupts import recurrence, signalled

        def handler(*_):
            if os.fork():
                os.wait()
                raise SystemExit

        call, x = recurrence(1), lucid.ones(300, 300)
        try:
            with signalled(handler), lucid.no_grad():
                call()
        except RuntimeError as error:
            print("forked" in str(error), (x @ x).data.min())
    """
    assert run_python(code, timeout=60, LUCID_NUM_THREADS="2").stdout == "True 300.0\n"
