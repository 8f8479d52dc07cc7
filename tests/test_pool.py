"""How the pool shares out work on many cores and on busy ones, judged by counting."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid.nn import functional as F
from tests.support import assert_close, noise, on_each_thread_count, run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
on_two_cores = pytest.mark.skipif(
    sys.platform != "linux"
    or _kernels.count_usable_cores() < 2
    or not Path("/proc/self/schedstat").exists(),
    reason="needs two cores and the scheduler's statistics",
)


def counted(action):
    before = _kernels.runtime_counts()
    action()
    return {name: total - before[name] for name, total in _kernels.runtime_counts().items()}


def counted_after_a_rest(action, until):
    """The counts of the first try that suits `until`: the system decides when a thread runs."""
    for _ in range(500):
        time.sleep(0.02)
        if until(counts := counted(action)):
            return counts
    pytest.fail(f"the last try gave {counts}")


@pytest.mark.parametrize(
    ("grains", "threads"),
    [(0, 1), (1.9, 1), (2, 2), (8, 8), (32, 16), (512, 64), (2048, 128), (1e12, 128)],
)
def test_team_grows_ever_more_slowly_with_the_work(grains, threads):
    lucid.set_num_threads(128)
    assert _kernels.team_size_for(grains) == threads


def test_sleepers_wake_together_and_only_when_needed():
    def whole_team():
        _kernels.run_peak(1)

    lucid.set_num_threads(32)
    counts = counted_after_a_rest(whole_team, lambda counts: counts["workers_woken"] == 31)
    assert counts["wake_calls"] == 5
    lucid.set_num_threads(2)
    counts = counted_after_a_rest(whole_team, lambda counts: counts["workers_woken"] > 0)
    assert (counts["wake_calls"], counts["workers_woken"]) == (1, 1)


def test_caller_does_not_wait_for_a_worker_to_wake():
    lucid.set_num_threads(8)
    x = lucid.ones(1 << 18)

    def add():
        assert ((x + x).data == 2).all()

    counted_after_a_rest(add, lambda counts: counts["late_ranks"] > 0)


def test_idle_threads_take_over_from_one_with_more_work():
    lengths = [2000] * 8 + [3] * 16
    log_probs, labels = lucid.Tensor(noise(0, 2000, 24, 4)), lucid.Tensor(np.ones((24, 1), int))

    def losses():
        return F.ctc_loss(log_probs, labels, lengths, [1] * 24, reduction="none").data

    lucid.set_num_threads(1)
    expected = losses()
    lucid.set_num_threads(3)
    counted_after_a_rest(
        lambda: np.testing.assert_array_equal(losses(), expected),
        lambda counts: counts["helped_tasks"] > 0,
    )


@pytest.mark.parametrize("threads", [2, 3, 9, 40])
@pytest.mark.parametrize("rows", [2, 39, 41, 997])
def test_every_item_of_a_loop_is_claimed_exactly_once(threads, rows):
    lucid.set_num_threads(threads)
    table = np.arange(rows * 3001, dtype="float32").reshape(rows, 3001)
    order = np.arange(rows)[::-1]
    np.testing.assert_array_equal(
        F.embedding(lucid.Tensor(order), lucid.Tensor(table)).data, table[order]
    )
    total = lucid.Tensor(table.copy())
    total += 1
    np.testing.assert_array_equal(total.data, table + 1)


def test_convolution_of_many_pixels_is_the_same_in_any_pieces():
    x, weight = noise(0, 5, 3, 110, 111), noise(1, 4, 3, 3, 2)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 2), axis=(2, 3))
    result = on_each_thread_count(lambda: F.conv2d(lucid.Tensor(x), lucid.Tensor(weight)))
    assert_close(result, np.einsum("ncyxij,ocij->noyx", windows, weight))


@pytest.mark.unsanitized
def test_workers_find_their_scratch_without_the_shared_lock():
    lucid.set_num_threads(4)
    layer, x = nn.LSTM(32, 64), lucid.Tensor(noise(0, 10, 16, 32, dtype="float32"))

    def train():
        for _ in range(10):
            layer(x)[0].sum().backward()

    lucid.empty_cache()
    assert counted(train)["worker_locks"] >= 3
    assert min(counted(train)["worker_locks"] for _ in range(3)) == 0


@on_linux
@pytest.mark.unsanitized  # The thread sanitizer has a thread of its own, which blocks them all.
def test_workers_block_ctrl_c_but_not_faults():
    code = """
        import os, lucid
        others = set(os.listdir("/proc/self/task"))
        lucid.nn.LSTM(64, 64)(lucid.ones(20, 20, 64))
        for task in set(os.listdir("/proc/self/task")) - others:
            print(open(f"/proc/self/task/{task}/status").read())
    """
    shown = run_python(code, LUCID_NUM_THREADS="3").stdout
    masks = [int(mask, 16) for mask in re.findall(r"SigBlk:\s*(\w+)", shown)]
    assert len(masks) >= 2
    asked = signal.SIGINT, signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL
    for mask in masks:
        assert [number for number in asked if mask >> (number - 1) & 1] == [signal.SIGINT]


@on_linux
@pytest.mark.unsanitized
def test_no_more_threads_start_than_there_are_cores():
    code = """
        import os, lucid
        before = len(os.listdir("/proc/self/task"))
        lucid.ones(1500, 1500) @ lucid.ones(1500, 1500)
        print(lucid.get_num_threads(), len(os.listdir("/proc/self/task")) - before + 1)
    """
    shown = run_python(code, LUCID_NUM_THREADS="256", LUCID_DYNAMIC="").stdout
    limit, threads = map(int, shown.split())
    assert limit == 256
    assert min(2, _kernels.count_usable_cores()) <= threads <= _kernels.count_usable_cores()


CROWDED = """
import os, subprocess, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
import lucid
from tests.support import noise

layer, x = lucid.nn.GRU(8, 400), lucid.Tensor(noise(0, 30, 3, 8))
expected = layer(x)[0].data

def work_until_team_has(size):
    while lucid._kernels.team_size_for(1e9) != size:
        assert (layer(x)[0].data == expected).all()
    print(size)

spin = f"import os\\nwhile os.getppid() == {os.getpid()}: pass"
rivals = [subprocess.Popen([sys.executable, "-S", "-c", spin]) for _ in range(2)]
work_until_team_has(1)
for rival in rivals:
    rival.kill()
"""


@on_two_cores
def test_team_shrinks_beside_busy_programs():
    done = run_python(CROWDED, timeout=60, LUCID_NUM_THREADS="2", LUCID_DYNAMIC="")
    assert done.stdout == "1\n", done.stderr


@on_two_cores
@pytest.mark.slow  # It waits for a core that is really free.
def test_team_grows_again_when_the_cores_are_free():
    code = CROWDED + "work_until_team_has(2)"
    done = run_python(code, timeout=60, LUCID_NUM_THREADS="2", LUCID_DYNAMIC="")
    assert done.stdout == "1\n2\n", done.stderr


@pytest.mark.parametrize("modules", ["lucid, threadpoolctl", "threadpoolctl, lucid"])
def test_threadpoolctl_limits_the_pool_whichever_comes_first(modules):
    pytest.importorskip("threadpoolctl")
    code = f"""
        import {modules}
        for options in ({{"limits": 2}}, {{"limits": 1, "user_api": "blas"}}, {{"limits": 999}}):
            with threadpoolctl.threadpool_limits(**options):
                print(lucid.get_num_threads())
        pools = threadpoolctl.threadpool_info()
        print([pool["num_threads"] for pool in pools if pool["user_api"] == "lucid"])
    """
    done = run_python(code, LUCID_NUM_THREADS="5")
    assert done.stdout.split() == ["2", "5", "256", "[5]"], done.stderr


def test_import_leaves_threadpoolctl_alone():
    code = "import sys, lucid; print('threadpoolctl' in sys.modules)"
    assert run_python(code).stdout == "False\n"


UNIFIED = "42 36 0:38 / /sys/fs/cgroup rw,relatime shared:9 - cgroup2 cgroup2 rw"
SEPARATE = "37 36 0:33 {} /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"
CPUSET = "39 36 0:35 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset"
V1_GROUPS = "3:cpuset:/other\n2:cpu,cpuacct:{}\n0::/"


@pytest.mark.parametrize(
    ("mounts", "groups", "quotas", "cores"),
    [
        (UNIFIED, "0::/a/b", {"a/b": 250, "a": "max"}, 3),
        (UNIFIED, "0::/a/b", {"a/b": 800, "a": 200, "c": 100}, 2),
        (UNIFIED, "0::/my job:1", {"my job:1": 10}, 1),
        (UNIFIED, "0::/", {"": 400}, 4),
        (UNIFIED, "0::/a", {"a": "max"}, None),
        (SEPARATE.format("/"), V1_GROUPS.format("/a/b"), {"a/b": 300, "other": 100, "": -1}, 3),
        (SEPARATE.format("/"), V1_GROUPS.format("/a/b"), {"a/b": -1, "a": 500}, 5),
        (SEPARATE.format("/docker/7"), V1_GROUPS.format("/docker/7"), {"": 200}, 2),
        (SEPARATE.format("/docker/7"), V1_GROUPS.format("/docker/7/a"), {"": 600, "a": 400}, 4),
        (SEPARATE.format("/docker/7"), V1_GROUPS.format("/docker/77"), {"": 600, "7": 100}, 6),
        (SEPARATE.format(r"/m\134x2d1"), V1_GROUPS.format(r"/m\x2d1/a"), {"a": 700}, 7),
        (SEPARATE.format("/"), "", {"": 200}, 2),
        ("nonsense - cgroup2 ", "nonsense", {}, None),
    ],
)
@on_linux
def test_quota_is_the_least_from_the_own_group_upwards(tmp_path, mounts, groups, quotas, cores):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/mountinfo").write_text(f"{CPUSET}\n{mounts}\n")
    (tmp_path / "proc/self/cgroup").write_text(f"{groups}\n")
    for group, quota in quotas.items():
        if mounts == UNIFIED:
            folder, files = "", {"cpu.max": f"{quota} 100"}
        else:
            folder, files = "cpu,cpuacct", {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": 100}
        (place := tmp_path / "sys/fs/cgroup" / folder / group).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (place / name).write_text(f"{content}\n")
    assert _kernels.count_quota_cores(os.fsencode(tmp_path)) == (cores or 2**31 - 1)
