import itertools
import multiprocessing
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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
    if not hasattr(os, "fork"):
        pytest.skip("needs fork")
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
        batches = iter(DataLoader(range(99), num_workers=2))
        print(next(batches).item(), flush=True)
        next(batches)  # Now both have started.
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


class Rewinding:
    """Its own iterator, which starts over after its end, or else in `__iter__`."""

    def __init__(self, items, at_end):
        self.items, self.at_end, self.position = items, at_end, 0

    def __iter__(self):
        self.position *= self.at_end
        return self

    def __next__(self):
        self.position += 1
        if self.position > len(self.items):
            self.position *= not self.at_end
            raise StopIteration
        return self.items[self.position - 1]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("at_end", [True, False])
def test_a_pass_ends_although_its_source_starts_over(workers, at_end):
    batches = [[0, 1], [2]]
    for loader in (
        forked(Rewinding(range(3), at_end), 2, workers),
        forked(range(3), 2, workers, sampler=Rewinding(range(3), at_end)),
        forked(range(3), 1, workers, batch_sampler=Rewinding(batches, at_end)),
    ):
        for _ in range(2):
            assert [batch.tolist() for batch in itertools.islice(loader, 9)] == batches


class Settings:
    def __init__(self, reads):
        self.reads = reads

    def __len__(self):
        return 1

    def __getitem__(self, index):
        with self.reads.get_lock():
            self.reads.value += 1
        dtype = lucid.tensor(0.1).dtype
        return dtype, lucid.grad_enabled(), lucid.random.get_seed(), np.geterr()["divide"]


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
def test_a_worker_has_its_parents_settings_and_shared_values(method):
    reads = multiprocessing.get_context(method).Value("i")
    loader = DataLoader(
        Settings(reads), 1, False, list, num_workers=1, multiprocessing_context=method
    )
    lucid.random.seed(7)
    lucid.set_default_dtype(lucid.Float64)
    try:
        with lucid.no_grad(), np.errstate(divide="raise"):
            assert list(loader) == [[(lucid.Float64, False, 7, "raise")]]
    finally:
        lucid.set_default_dtype(lucid.Float32)
    assert reads.value == 1


def test_a_spawned_worker_that_dies_before_it_has_a_large_data_set_is_reported(tmp_path):
    # Without a main guard, the worker runs the script again and fails.
    (tmp_path / "train.py").write_text(
        "from lucid.data import DataLoader\n"
        "list(DataLoader(bytes(10**7), num_workers=1, multiprocessing_context='spawn'))"
    )
    done = run_python("import runpy; runpy.run_path('train.py', run_name='__main__')", cwd=tmp_path)
    assert "worker 0 died with exit code 1" in done.stderr


@pytest.mark.posix
def test_a_death_is_noticed_while_the_workers_own_child_lives_on():
    released, release = os.pipe()

    def die(index):
        if not os.fork():
            os.read(released, 1)
        os._exit(3)

    try:
        with pytest.raises(RuntimeError, match="died with exit code 3"):
            list(forked(Calls(die), num_workers=1, timeout=60))
    finally:
        os.write(release, b".")
        os.close(release)
        os.close(released)


def test_worker_options_cannot_end_a_pass_in_silence_or_exhaust_the_machine():
    with pytest.raises(RuntimeError, match="worker_init_fn raised StopIteration"):
        list(forked(range(4), worker_init_fn=lambda _: next(iter(()))))
    for name in "num_workers", "prefetch_factor":
        with pytest.raises(ValueError, match=f"{name} must be at most"):
            DataLoader(range(4), **{name: 2**31})


@pytest.mark.posix
def test_the_kernels_threads_cause_no_fork_warning():
    code = """
        import warnings, lucid
        lucid.set_num_threads(2)
        lucid.ones(512, 512) @ lucid.ones(512, 512)
        warnings.simplefilter("always")
        loader = lucid.data.DataLoader(range(2), num_workers=1, multiprocessing_context="fork")
        print(len(list(loader)))
    """
    done = run_python(code)
    assert (done.stdout, done.stderr) == ("2\n", "")


@pytest.mark.parametrize("library", ["lucid", "numpy"])
def test_a_worker_can_draw_although_a_thread_was_drawing_at_the_fork(library):
    draw = {"lucid": lucid.random.randn, "numpy": np.random.randn}[library]
    stop = threading.Event()

    def keep_drawing():
        while not stop.is_set():
            draw(500_000)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_drawing)
        try:
            assert len(flat(forked(Calls(lambda _: draw(1)), num_workers=3, timeout=60))) == 12
            child = multiprocessing.get_context("fork").Process(
                target=lucid.random.randn, args=(1,)
            )
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
        finally:
            stop.set()


def test_a_batchs_stream_belongs_to_the_thread_that_makes_it():
    def interrupted(index):
        with ThreadPoolExecutor(1) as other:
            beside.append(other.submit(lucid.random.rand, 1).result().item())
        return lucid.random.rand(1)

    beside, undisturbed = [], flat(DataLoader(Calls(lambda _: lucid.random.rand(1)), seed=3))
    assert flat(DataLoader(Calls(interrupted), seed=3)) == undisturbed
    lucid.random.seed(0)
    assert beside == lucid.random.rand(12).tolist()


def test_seeding_in_a_sample_leaves_the_models_stream_alone():
    state = lucid.random.get_state()
    values = flat(DataLoader(Calls(lambda i: lucid.random.seed(i) or lucid.random.rand(1)), seed=0))
    assert (lucid.random.get_state(), lucid.random.get_seed()) == (state, 0)
    lucid.random.seed(5)
    assert values[5] == lucid.random.rand(1).tolist()
