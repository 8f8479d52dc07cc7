import multiprocessing
import os
import random
import time

import numpy as np
import pytest

import lucid
from lucid.data import DataLoader, IterableDataset, TensorDataset, get_worker_info
from tests.support import run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


class Calls:
    """Sample `i` is `function(i)`."""

    def __init__(self, function, size=12):
        self.function, self.size = function, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.function(index)


def forked(dataset, batch_size=2, num_workers=2, **options):
    """Forking lets these tests use local functions."""
    return DataLoader(
        dataset, batch_size, num_workers=num_workers, multiprocessing_context="fork", **options
    )


def flat(loader):
    return [value for batch in loader for value in batch.tolist()]


def test_the_number_of_workers_changes_nothing():
    dataset = Calls(lambda i: i + lucid.random.rand(1)[0], 11)
    epochs = []
    for workers in (0, 1, 3, 8):
        lucid.random.seed(0)
        loader = forked(dataset, 2, workers, shuffle=True)
        epochs.append(flat(loader) + flat(loader))
    assert len(set(epochs[0])) == 22
    assert all(epoch == epochs[0] for epoch in epochs)


def test_workers_do_not_repeat_each_others_numpy_and_python_numbers():
    loader = forked(Calls(lambda i: np.array([np.random.rand(), random.random()])))
    assert len(set(np.ravel(flat(loader) + flat(loader)))) == 48


def test_spawned_workers():
    x = np.arange(12.0).reshape(6, 2)
    loader = DataLoader(TensorDataset(x), 4, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for (batch,) in loader] == [x[:4].tolist(), x[4:].tolist()]


def test_batches_and_tasks_larger_than_a_socket_buffer():
    x = np.arange(600_000)
    batches = [batch.data for (batch,) in forked(TensorDataset(x), 150_000, 1)]
    np.testing.assert_array_equal(np.concatenate(batches), x)
    assert batches[0].flags.writeable


def test_batches_are_made_ahead_but_not_without_bound():
    made = multiprocessing.Semaphore(0)
    batches = iter(forked(Calls(lambda i: made.release()), 1, 1, prefetch_factor=3))
    next(batches)
    assert all(made.acquire(timeout=30) for _ in range(4))
    assert not made.acquire(timeout=0.1)
    del batches


def test_an_exception_arrives_in_its_turn_with_its_traceback():
    seen = []
    with pytest.raises(KeyError, match="5") as caught:
        for batch in forked(Calls(lambda i: {}[i] if i == 5 else i)):
            seen += batch.tolist()
    assert seen == [0, 1, 2, 3]
    assert "in __getitem__" in str(caught.value.__cause__)
    assert not multiprocessing.active_children()


def test_failures_that_cannot_be_pickled():
    class Local(Exception):
        pass

    def fail(index):
        raise Local("no such sample")

    with pytest.raises(RuntimeError, match="Local: no such sample"):
        list(forked(Calls(fail)))
    with pytest.raises(Exception, match=r"pickle|local object"):
        list(forked(Calls(lambda i: fail)))
    with pytest.raises(RuntimeError, match="Local: no such sample"):
        list(forked(range(4), worker_init_fn=fail))


def test_a_worker_that_dies_or_hangs_is_reported():
    with pytest.raises(RuntimeError, match="worker 1 died with exit code 3"):
        list(forked(Calls(lambda i: os._exit(3) if i == 2 else i)))
    with pytest.raises(TimeoutError, match=r"timeout=0\.1 seconds"):
        list(forked(Calls(lambda i: time.sleep(600)), timeout=0.1))


def test_busy_workers_end_with_an_abandoned_loop():
    loader = forked(Calls(lambda i: time.sleep(600) if i > 1 else i))
    for _ in loader:
        assert len(multiprocessing.active_children()) == 2
        break
    assert not multiprocessing.active_children()
    with pytest.raises(ZeroDivisionError):
        for batch in loader:
            batch.size / 0
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("ending", ["os._exit(0)", "pass"])
def test_workers_end_with_their_parent(ending):
    # The output is read until every process that holds the pipe is gone.
    result = run_python(
        f"""
        import os
        from lucid.data import DataLoader
        batches = iter(DataLoader(range(99), num_workers=2, multiprocessing_context="fork"))
        print(next(batches).item(), flush=True)
        {ending}
        """,
        timeout=120,
    )
    assert (result.returncode, result.stdout) == (0, "0\n")
    assert "Traceback" not in result.stderr


class Stream(IterableDataset):
    def __iter__(self):
        return iter(range(7))


class Shards(IterableDataset):
    sharded = True

    def __iter__(self):
        worker = get_worker_info()
        assert worker.dataset is self
        return iter(range(worker.id, 7, worker.num_workers))


def test_a_stream_yields_each_sample_once():
    assert flat(forked(Stream(), 2, 3)) == list(range(7))
    assert flat(forked(Shards(), 2, 3)) == [0, 3, 1, 4, 2, 5, 6]
    assert get_worker_info() is None
