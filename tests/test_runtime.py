"""The instruction set, the thread pool, the buffer cache and the import."""

import gc
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid import _kernels
from tests.support import noise, run_python

UNSET = {"LUCID_NUM_THREADS": "", "OMP_NUM_THREADS": "", "LUCID_ISA": ""}


def config_with(**environment):
    return run_python("import lucid; lucid.show_config()", **{**UNSET, **environment})


def test_the_best_instruction_set_and_all_cores_are_the_default():
    shown = config_with(OMP_NUM_THREADS="nonsense").stdout
    assert f"instruction set: {_kernels.supported_isas()[-1]} " in shown
    assert f"threads: {_kernels.count_usable_cores()} " in shown


def test_environment_overrides_the_defaults():
    shown = config_with(
        LUCID_ISA="Baseline", LUCID_NUM_THREADS="5", OMP_NUM_THREADS="3", LUCID_CACHE_MB="7"
    ).stdout
    assert all(part in shown for part in ("set: baseline ", "threads: 5 ", "of 7 MiB"))
    assert "threads: 3 " in config_with(OMP_NUM_THREADS="3,1").stdout


@pytest.mark.parametrize("setting", [{"LUCID_ISA": "avx1024"}, {"LUCID_NUM_THREADS": "0"}], ids=str)
def test_bad_environment_is_refused_by_name(setting):
    ((name, value),) = setting.items()
    last_line = config_with(**setting).stderr.splitlines()[-1]
    assert last_line.startswith(f"ImportError: {name} must be")
    assert last_line.endswith(f"got {value!r}")


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_default_threads_follow_affinity():
    code = """
        import os
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import lucid
        print(lucid.get_num_threads())
    """
    assert run_python(code, **UNSET).stdout == "1\n"


@pytest.mark.parametrize(
    ("count", "error"),
    [(0, ValueError), (10**6, ValueError), (2.0, TypeError), (np.array([1, 2]), TypeError)],
)
def test_bad_thread_count_changes_nothing(count, error):
    lucid.set_num_threads(3)
    with pytest.raises(error, match="count must be"):
        lucid.set_num_threads(count)
    assert lucid.get_num_threads() == 3


def test_callers_on_several_threads_share_the_pool():
    lucid.set_num_threads(3)
    layer, x = lucid.nn.LSTM(16, 160), noise(0, 20, 2, 16)
    expected = layer(x)[0].data
    with ThreadPoolExecutor(4) as pool:
        for output, _ in pool.map(layer, [x] * 40):
            np.testing.assert_array_equal(output.data, expected)


def test_many_more_threads_than_cores():
    layer, x = lucid.nn.GRU(8, 400), noise(0, 30, 3, 8)
    expected = layer(x)[0].data
    lucid.set_num_threads(24)
    np.testing.assert_array_equal(layer(x)[0].data, expected)


@pytest.mark.posix
def test_forked_child_gets_a_pool_of_its_own():
    code = """
        import os, lucid
        x = lucid.ones(300, 300)
        assert (x @ x).data.min() == 300
        if os.fork() == 0:
            os._exit(int((x @ x).data.min() != 300))
        print(os.wait()[1], (x @ x).data.min())
    """
    assert run_python(code, LUCID_NUM_THREADS="3").stdout == "0 300.0\n"


@pytest.fixture
def empty_cache():
    limit = _kernels.get_cache_limit()
    gc.collect()
    lucid.empty_cache()
    _kernels.set_cache_limit(8 << 20)
    yield
    _kernels.set_cache_limit(limit)


def test_cache_hands_a_freed_buffer_out_again(empty_cache):
    address = _kernels.empty((1 << 18,), "float32").ctypes.data
    assert address % 64 == 0
    assert _kernels.cached_bytes() == 1 << 20
    again = _kernels.zeros((250_000,), "float32")
    assert (again.ctypes.data, _kernels.cached_bytes()) == (address, 0)
    assert not again.any()


def test_cache_stays_within_its_limit(empty_cache):
    arrays = [_kernels.empty((1 << 20,), "uint8") for _ in range(20)]
    del arrays
    assert _kernels.cached_bytes() == 8 << 20


def test_other_arrays_do_not_use_the_cache(empty_cache):
    kept = _kernels.empty((1 << 20,), "uint8")
    np.ones(kept.shape)
    assert _kernels.cached_bytes() == 0


def small_steps(count):
    x = np.ones((4, 4), "float32")
    for _ in range(count):
        _kernels.matmul(x, x)


def holds_large_buffer():
    return lucid.memory_stats()["cached_bytes"] >= 6 << 20


def test_idle_buffer_goes_but_one_in_regular_use_stays(empty_cache):
    _kernels.empty((6 << 20,), "uint8")
    for _ in range(4):
        small_steps(1500)
        assert holds_large_buffer()
        _kernels.empty((6 << 20,), "uint8")
    small_steps(3000)
    assert not holds_large_buffer()


def test_cache_learns_the_sizes_of_steps_with_very_many_kernels(empty_cache):
    held = []
    for _ in range(4):
        _kernels.empty((6 << 20,), "uint8")
        small_steps(3000)
        held.append(holds_large_buffer())
    assert held == [False, False, True, True]


def test_memory_stats_follow_a_result_from_use_to_the_cache(empty_cache):
    x = lucid.Tensor(np.ones(1 << 18, "float32"))
    before = lucid.memory_stats()
    result = x + x
    during = lucid.memory_stats()
    del result
    after = lucid.memory_stats()
    assert during["allocated_bytes"] == before["allocated_bytes"] + (1 << 20)
    assert after["allocated_bytes"] == before["allocated_bytes"]
    assert after["peak_allocated_bytes"] >= during["allocated_bytes"]
    assert [stats["cached_bytes"] for stats in (before, during, after)] == [0, 0, 1 << 20]
    assert after["cache_limit_bytes"] == 8 << 20


def test_scratch_of_workers_counts_towards_the_limit_and_can_be_emptied(empty_cache):
    lucid.set_num_threads(24)
    output = lucid.nn.LSTM(256, 256)(lucid.ones(8, 48, 256))[0]
    expected = output.data.copy()
    assert 0 < lucid.memory_stats()["cached_bytes"] <= 8 << 20
    lucid.empty_cache()
    assert lucid.memory_stats()["cached_bytes"] == 0
    np.testing.assert_array_equal(output.data, expected)


def test_cache_can_be_emptied_while_other_threads_compute():
    lucid.set_num_threads(3)
    layer, x = lucid.nn.LSTM(16, 160), noise(0, 20, 6, 16)
    expected = layer(x)[0].data
    with ThreadPoolExecutor(2) as pool:
        for output, _ in pool.map(layer, [x] * 30):
            lucid.empty_cache()
            np.testing.assert_array_equal(output.data, expected)


@pytest.mark.parametrize(
    ("environment", "call", "chosen"),
    [
        ({}, "", False),
        ({}, "lucid.set_num_threads(lucid.get_num_threads())", True),
        ({"OMP_NUM_THREADS": "2"}, "", True),
    ],
)
def test_a_chosen_thread_count_is_told_from_the_default(environment, call, chosen):
    code = f"import lucid\n{call}\nprint(lucid._base.runtime.threads_were_chosen())"
    assert run_python(code, **{**UNSET, **environment}).stdout == f"{chosen}\n"


def test_cached_array_can_be_resized():
    array = _kernels.empty((10_000,), "int64")
    array[:] = np.arange(10_000)
    array.resize(30_000, refcheck=False)
    np.testing.assert_array_equal(array[:10_000], np.arange(10_000))


def test_impossible_allocation_is_a_memory_error():
    with pytest.raises(MemoryError):
        _kernels.empty((1 << 30, 1 << 30), "float32")


def test_unbuilt_checkout_says_how_to_build(tmp_path):
    ignored = shutil.ignore_patterns("*.so", "*.pyd", "__pycache__")
    shutil.copytree(Path(lucid.__file__).parent, tmp_path / "lucid", ignore=ignored)
    assert "run `make build`" in run_python("import lucid", PYTHONPATH=str(tmp_path)).stderr
