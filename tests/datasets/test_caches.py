import errno
import os
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from lucid.datasets import CIFAR10, MNIST, _base, _cache
from tests.datasets.files import assert_holds, write_npz
from tests.support import run_python

RAW_AND_PREPROCESSED = pytest.mark.parametrize("scale", [None, 1])


def caches(folder):
    return {path.name: path.stat().st_ino for path in folder.glob("*.cache")}


def stored(images, scale):
    return images if scale is None else images.astype(np.float16)


@RAW_AND_PREPROCESSED
def test_a_warm_start_maps_the_cache_and_reads_nothing_else(tmp_path, monkeypatch, scale):
    images, labels = write_npz(tmp_path, MNIST)
    MNIST(tmp_path, scale=scale)
    made = caches(tmp_path)
    monkeypatch.setattr(_base, "read_npz", lambda *args: pytest.fail("the source was read"))
    monkeypatch.setattr(_cache, "_SMALL_BYTES", 0)
    monkeypatch.setattr(_cache, "_checksum", lambda *args: pytest.fail("the cache was read"))
    dataset = MNIST(tmp_path, False, to_tensor=False, scale=scale, preprocess_chunk_size=3)
    assert isinstance(dataset.data, np.memmap)
    assert_holds(dataset, stored(images[16:], scale), labels[16:])
    assert caches(tmp_path) == made


def test_options_that_differ_at_all_have_their_own_cache(tmp_path):
    write_npz(tmp_path, CIFAR10)
    variants = [
        {"scale": 1 / 255},
        {"scale": np.nextafter(1 / 255, 1)},
        {"scale": 1 / 255, "preprocess_dtype": lucid.Float32},
        {"resize": (4, 6)},
        {"resize": (6, 4)},
        {"normalize": ((1, 2, 3), (4, 5, 6))},
        {"normalize": ((1, 2, 3), (4, 5, 6.000000001))},
        {"normalize": ((4, 5, 6), (1, 2, 3))},
    ]
    for options in [*variants, {"resize": [4, 6], "test_size": 0.5}]:
        CIFAR10(tmp_path, **options)
    assert len(caches(tmp_path)) == len(variants) + 1


@pytest.mark.parametrize(
    ("options", "count"), [({}, 2), ({"cache_preprocessed": False}, 1), ({"cache": False}, 0)]
)
def test_which_caches_are_kept(tmp_path, options, count):
    images, labels = write_npz(tmp_path, MNIST)
    assert_holds(MNIST(tmp_path, test_size=0, scale=1, **options), stored(images, 1), labels)
    assert len(list(tmp_path.iterdir())) == 1 + count


@RAW_AND_PREPROCESSED
def test_a_changed_source_is_read_again_and_a_deleted_one_is_not_missed(tmp_path, scale):
    write_npz(tmp_path, MNIST)
    os.utime(tmp_path / "MNIST_uint8.npz", (0, 0))
    MNIST(tmp_path, scale=scale)
    images, labels = write_npz(tmp_path, MNIST, seed=1)
    assert_holds(MNIST(tmp_path, test_size=0, scale=scale), stored(images, scale), labels)
    (tmp_path / "MNIST_uint8.npz").unlink()
    assert_holds(MNIST(tmp_path, test_size=0, scale=-1), -stored(images, 1), labels)


def flip(content, position):
    changed = bytearray(content)
    changed[position] ^= 1
    return changed


@RAW_AND_PREPROCESSED
@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[: len(b) // 2],
        lambda b: b[1:],
        lambda b: b + b"\0",
        *(lambda b, at=at: flip(b, at) for at in (0, 9000, -30, -14, -9, -1)),
    ],
)
def test_a_damaged_cache_is_rebuilt(tmp_path, monkeypatch, scale, damage):
    monkeypatch.setattr(_cache, "_SMALL_BYTES", 0)
    images, labels = write_npz(tmp_path, MNIST)
    MNIST(tmp_path, scale=scale)
    for path in tmp_path.glob("*.cache"):
        path.write_bytes(damage(path.read_bytes()))
    dataset = MNIST(tmp_path, test_size=0, to_tensor=False, scale=scale)
    assert isinstance(dataset.data, np.memmap)
    assert_holds(dataset, stored(images, scale), labels)


def test_a_sound_cache_with_a_new_date_is_kept(tmp_path):
    write_npz(tmp_path, MNIST)
    MNIST(tmp_path)
    path = tmp_path / "MNIST_raw.cache"
    before = path.stat()
    path.touch()
    MNIST(tmp_path)
    assert (path.stat().st_ino, path.stat().st_mtime) == (before.st_ino, before.st_mtime)


def test_writing_to_the_data_does_not_reach_the_cache(tmp_path):
    images, labels = write_npz(tmp_path, MNIST)
    MNIST(tmp_path).data[:] = 0
    assert_holds(MNIST(tmp_path, test_size=0), images, labels)


@RAW_AND_PREPROCESSED
@pytest.mark.parametrize(
    ("module", "call", "code"), [(tempfile, "mkdtemp", errno.EROFS), (os, "fsync", errno.ENOSPC)]
)
def test_a_read_only_root_or_a_full_disk(tmp_path, monkeypatch, scale, module, call, code):
    def refuse(*args):  # Permissions would not stop a test that runs as root.
        raise OSError(code, os.strerror(code))

    images, labels = write_npz(tmp_path, MNIST)
    monkeypatch.setattr(module, call, refuse)
    assert_holds(MNIST(tmp_path, test_size=0, scale=scale), stored(images, scale), labels)
    assert len(list(tmp_path.iterdir())) == 1


def test_caches_in_another_folder(tmp_path):
    write_npz(tmp_path, MNIST)
    MNIST(tmp_path, scale=1, cache_dir=tmp_path / "else/where")
    assert (len(caches(tmp_path)), len(caches(tmp_path / "else/where"))) == (0, 2)


def test_two_processes_that_start_at_once(tmp_path):
    images, _ = write_npz(tmp_path, MNIST, count=2000)
    code = """
        import os, pathlib, time
        from lucid.datasets import MNIST
        pathlib.Path(f"{os.getpid()}.ready").touch()
        while len(list(pathlib.Path().glob("*.ready"))) < 2:
            time.sleep(0.001)
        print(MNIST(".", test_size=0, scale=1, to_tensor=False).data.sum(dtype="int64"))
    """
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda _: run_python(code, cwd=tmp_path), range(2)))
    assert [result.stdout for result in results] == [f"{images.sum()}\n"] * 2
    assert (
        sorted(p.suffix for p in tmp_path.iterdir()) == [".cache"] * 2 + [".npz"] + [".ready"] * 2
    )


@pytest.mark.parametrize("cache", [True, False])
def test_peak_memory_is_the_result_and_a_chunk(tmp_path, cache):
    images, _ = write_npz(tmp_path, MNIST, count=8000)
    tracemalloc.start()
    try:
        MNIST(tmp_path, scale=1, cache=cache, preprocess_chunk_size=100)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    result_in_memory = 0 if cache else 2 * images.size
    assert peak < 1.125 * result_in_memory + 4e6
