import errno
import os
import signal
import stat
import sys
import threading
import zlib
from types import SimpleNamespace

import numpy as np
import pytest

import lucid
from tests.serialization.samples import assert_same
from tests.support import run_python

OLD = {"w": np.float32([1, 2])}


def nested(depth):
    value = 1.5
    for _ in range(depth):
        value = {"inner": value}
    return value


def circular():
    values = []
    values.append(values)
    return values


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (threading.Lock(), TypeError),
        (len, TypeError),
        (np.array([None]), TypeError),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError),
        ({lucid.Tensor([1.0]): 1}, TypeError),
        (circular(), ValueError),
        (nested(100), ValueError),
    ],
    ids=["lock", "function", "objects", "masked", "tensor key", "circular", "deep"],
)
def test_unsavable_value_is_named_and_the_old_file_stays(path, value, error):
    lucid.save(OLD, path)
    with pytest.raises(error, match=r"cannot save obj\['extra'\]"):
        lucid.save({"w": np.float32([8, 9]), "extra": value}, path)
    assert_same(lucid.load(path), OLD)
    assert os.listdir(path.parent) == [path.name]


def test_deepest_value_that_can_be_saved_can_be_loaded(path):
    assert lucid.load(lucid.save(nested(100), path)) == nested(100)


def save_beyond_the_size_limit(path, on_signal):
    return run_python(f"""
        import resource, signal, numpy, lucid
        save = lucid.save
        signal.signal(signal.SIGXFSZ, signal.{on_signal})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            save({{"w": numpy.ones(100_000)}}, {str(path)!r})
        except OSError as error:
            print(error.errno, error.filename)
    """)


@pytest.mark.posix
def test_write_that_fails_part_way_leaves_only_the_old_file(path):
    path = lucid.save(OLD, path)
    assert save_beyond_the_size_limit(path, "SIG_IGN").stdout == f"{errno.EFBIG} {path}\n"
    assert_same(lucid.load(path), OLD)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.posix
def test_process_killed_part_way_leaves_the_old_file_whole(path):
    lucid.save(OLD, path)
    assert save_beyond_the_size_limit(path, "SIG_DFL").returncode == -signal.SIGXFSZ
    assert_same(lucid.load(path), OLD)
    assert lucid.load(lucid.save({"epoch": 2}, path)) == {"epoch": 2}


@pytest.mark.posix
def test_file_is_synced_before_it_is_renamed_and_its_folder_after(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    lucid.save(OLD, path)
    assert synced == [(path.stat().st_ino, False), (path.parent.stat().st_ino, True)]


def test_disk_that_turns_out_full_at_the_sync_leaves_the_old_file(path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    lucid.save(OLD, path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=f"No space left.*{path.name}"):
        lucid.save({}, path)
    assert_same(lucid.load(path), OLD)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o002, 0o664), (0o077, 0o600)])
@pytest.mark.posix
def test_mode_follows_the_umask(path, umask, mode):
    outer = os.umask(umask)
    try:
        lucid.save(OLD, path)
    finally:
        os.umask(outer)
    assert stat.S_IMODE(path.stat().st_mode) == mode


@pytest.mark.posix
def test_save_writes_through_a_symbolic_link(path):
    lucid.save(OLD, path)
    link = path.with_stem("latest")
    link.symlink_to(path)
    lucid.save({"epoch": 2}, link)
    assert link.is_symlink()
    assert lucid.load(path) == {"epoch": 2}


def test_longest_file_name_can_be_saved(path):
    path = path.with_stem("n" * (255 - len(path.suffix)))
    assert_same(lucid.load(lucid.save(OLD, path)), OLD)


def test_values_that_change_during_a_save_leave_a_file_that_loads(path, monkeypatch):
    values, crc32 = np.zeros(200_000), zlib.crc32

    def sum_and_train(*arguments):
        checksum = crc32(*arguments)
        values[...] += 1
        return checksum

    monkeypatch.setattr(zlib, "crc32", sum_and_train)
    lucid.save({"w": values}, path)
    assert len(np.unique(lucid.load(path)["w"])) > 1


@pytest.mark.parametrize("is_supported", [True, False])
@pytest.mark.posix
def test_macos_is_asked_to_empty_the_drives_cache(path, monkeypatch, is_supported):
    calls = []

    def control(descriptor, command):
        calls.append(command)
        if not is_supported:
            raise OSError(errno.ENOTSUP, "not supported")

    save = lucid.save
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=control, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: calls.append("plain"))
    save(OLD, path)
    assert calls == (["full"] if is_supported else ["full", "plain"]) * 2
