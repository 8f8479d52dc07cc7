"""Threads that share tensors and models. `make test-free-threaded` runs these without a GIL."""

import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid import nn, optim
from tests.support import leaf, noise, run_python

ROUNDS = 3000


def together(*jobs):
    """Start the jobs at once, and return their results."""
    start = threading.Barrier(len(jobs))

    def run(job):
        start.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off():
    done = run_python("""
        import sys, lucid, lucid.nn, lucid.optim, lucid.serialization, lucid.demo
        print(sys._is_gil_enabled())
    """)
    assert (done.stdout, done.stderr) == ("False\n", "")


def test_small_passes_add_up_on_a_shared_leaf_and_its_views():
    weight = leaf(np.zeros(4))

    def work():
        for _ in range(ROUNDS):
            (weight[1:] * 2).sum().backward()

    together(work, work, work)
    assert weight.grad.tolist() == [0, *[6 * ROUNDS] * 3]


def test_readers_see_old_or_new_data_and_gradients():
    shared = lucid.zeros(8)
    shared.grad = np.zeros(8)

    def write():
        for value in range(10 * ROUNDS):
            shared.data, shared.grad = np.full(8, value, "float32"), np.full(8, value)

    def read():
        arrays = (x for _ in range(ROUNDS) for x in (shared[::2].data, shared.grad))
        return all(len(set(array.tolist())) == 1 for array in arrays)

    assert together(write, read, read)[1:] == [True, True]


def test_leaves_may_die_and_hooks_change_during_passes():
    weight, slots = leaf([1.0]), [leaf([1.0])]

    def replace():
        for _ in range(5 * ROUNDS):
            slots[0] = leaf([1.0])
            weight.register_hook(lambda *_: None)()

    def differentiate():
        for _ in range(ROUNDS):
            (weight * slots[0]).sum().backward()

    together(replace, differentiate, differentiate)
    assert weight.grad.tolist() == [2 * ROUNDS]


def test_deep_graphs_are_freed_in_several_threads():
    def work():
        start = leaf([0.0])
        for _ in range(5):
            end = start
            for _ in range(ROUNDS):
                end = end + 1
        end.backward()
        return end.item(), start.grad.item()

    assert together(work, work, work) == [(ROUNDS, 1)] * 3


def test_models_train_side_by_side_as_they_do_alone():
    def trainer():
        lucid.random.seed(0)
        model, x = nn.LSTM(8, 48), lucid.tensor(noise(0, 20, 8, 8, dtype="float32"))
        optimizer = optim.Adam(model.parameters(), lr=0.01)

        def train():
            for _ in range(30):
                optimizer.zero_grad()
                loss = (model(x)[0] ** 2).mean()
                loss.backward()
                optimizer.step()
            return loss.item()

        return train

    assert together(trainer(), trainer(), trainer()) == [trainer()()] * 3
