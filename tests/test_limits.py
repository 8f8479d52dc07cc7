"""Training at the edges of what a process allows. Each test runs in an interpreter of its own."""

import os
import sys
import textwrap

import pytest

from tests.support import run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

TRAINING = """
import os
import numpy as np
import lucid
from lucid import nn, optim
from lucid.nn import functional as F

class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv, self.lstm = nn.Conv1d(4, width, 3), nn.LSTM(width, width, batch_first=True)
        self.head = nn.Linear(width, 3)

    def forward(self, x):
        features = F.relu(self.conv(x)).swapaxes(1, 2)
        return self.head(self.lstm(features)[0][:, -1])

def start(width):
    global model, optimizer
    lucid.random.seed(0)
    model = Model(width)
    optimizer = optim.Adam(model.parameters())

def step(batch=16, length=12):
    rng = np.random.default_rng(batch)
    x, labels = rng.random((batch, 4, length), "float32"), rng.integers(0, 3, batch)
    optimizer.zero_grad()
    loss = F.cross_entropy(model(lucid.Tensor(x)), lucid.Tensor(labels))
    loss.backward()
    nn.utils.clip_grad_norm(model.parameters(), 1.0)
    optimizer.step()
    return loss.item()

def memory(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith(field))
"""


def printed_by(code, threads=3):
    done = run_python(TRAINING + textwrap.dedent(code), LUCID_NUM_THREADS=str(threads))
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@on_linux
@pytest.mark.unsanitized
def test_memory_cap_gives_memory_errors_and_training_goes_on():
    code = """
        import resource
        start(128)
        first = step()
        failures = 0
        for megabytes in range(0, 48, 2):
            limit = memory("VmSize") + (megabytes << 20)
            resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
            try:
                step(256, 64)
            except MemoryError:
                failures += 1
            resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        start(128)
        print(failures > 0, step() == first)
    """
    assert printed_by(code) == ["True", "True"]


def test_ctrl_c_stops_training_and_leaves_the_library_usable():
    code = """
        import signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        start(128)
        first = step()
        for attempt in range(20):
            try:
                threading.Timer(attempt / 1000, signal.raise_signal, [signal.SIGINT]).start()
                while True:
                    step()
            except KeyboardInterrupt:
                pass
        start(128)
        print(step() == first)
    """
    assert printed_by(code) == ["True"]


@pytest.mark.posix
def test_parent_and_child_train_alike_after_a_fork():
    code = """
        start(128)
        step()
        child = os.fork()
        if child:
            os.wait()
        print([step() for _ in range(3)][-1], flush=True)
        if not child:
            os._exit(0)
    """
    child, parent = printed_by(code)
    assert child == parent


def test_far_more_threads_than_cores_train_alike():
    code = "start(256); print([step(64) for _ in range(2)][-1])"
    assert printed_by(code, min(256, 16 * os.cpu_count())) == printed_by(code, 1)


@on_linux
@pytest.mark.unsanitized
def test_memory_stays_flat_over_ten_thousand_steps():
    code = """
        start(8)
        for count in (1000, 9000):
            for i in range(count):
                step(1 + i % 7, 3 + i % 5)
            print(memory("VmRSS"))
    """
    early, late = map(int, printed_by(code))
    assert late - early < 512 << 10


@on_linux
@pytest.mark.unsanitized
@pytest.mark.parametrize("then", ["lucid.empty_cache()", "for _ in range(500): step(2, 3)"])
def test_memory_of_one_large_step_goes_back_to_the_system(then):
    code = f"""
        start(16)
        step(2, 3)
        print(memory("VmRSS"))
        step(1024, 200)
        print(memory("VmRSS"))
        {then}
        print(memory("VmRSS"))
    """
    before, large, after = map(int, printed_by(code, 2))
    assert large - before > 100 << 20
    assert after - before < 10 << 20


@pytest.mark.unsanitized
@pytest.mark.skipif("LUCID_TEST_HUGE" not in os.environ, reason="needs 9 GB; set LUCID_TEST_HUGE")
def test_tensor_of_more_than_two_to_the_31_elements():
    code = """
        rows, cols = (1 << 21) + 3, 1 << 10
        x = lucid.zeros(1, 1)
        x.data = np.zeros((rows, cols), "float32")  # Pages that are only read take no memory.
        x[-1, -1] = 64
        image = x.reshape(1, rows, 64, 16).transpose((0, 3, 1, 2))
        for compute in (
            lambda: x.sum(),
            lambda: x.sum(axis=0),
            lambda: x.sum(axis=1),
            lambda: x @ lucid.ones(cols, 2),
            lambda: lucid.ones(1, rows) @ x,
            lambda: x + 0,
            lambda: F.relu(x),
            lambda: F.softmax(x, -1)[-1] * 64,
            lambda: F.embedding(lucid.Tensor([rows - 1]), x),
            lambda: F.max_pool2d(image, (1, 64)),
            lambda: F.conv2d(image, lucid.ones(1, 16, 1, 1)),
        ):
            print(compute().data.flat[-1])
    """
    assert printed_by(code) == ["64.0"] * 11
