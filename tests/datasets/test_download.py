"""Downloads, from a server that these tests run on 127.0.0.1."""

import hashlib
import http.server
import os
import shutil
import sys
import threading
import types

import pytest

from lucid.datasets import CIFAR10, MNIST, _download
from tests.datasets import files

pytest.importorskip("pooch")
pytest.importorskip("tqdm")


class Handler(http.server.BaseHTTPRequestHandler):
    """The path's first part says how the mirror behaves. "busy2-7" twice asks for 7 seconds."""

    def do_GET(self):
        _, mirror, name = self.path.split("/")
        self.server.requests.append(mirror)
        content = (self.server.folder / name).read_bytes()
        if mirror == "silent":
            self.server.closing.wait()
        elif mirror == "missing":
            self.send_error(404)
        elif mirror.startswith("busy") and self.server.requests.count(mirror) <= int(mirror[4]):
            self.send_response(503 if mirror[5:] else 429)
            if mirror[5:]:
                self.send_header("Retry-After", mirror[6:].replace("_", " "))
            self.end_headers()
        else:
            self.send_response(302 if mirror == "moved" else 200)
            self.send_header("Location", f"/good/{name}")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write({"wrong": content[::-1], "cut": content[:10]}.get(mirror, content))

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """`serve(kind, *mirrors)` offers small files as the official ones, and returns the log."""
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.folder, server.requests, server.closing = tmp_path / "server", [], threading.Event()
    files.write_idx(server.folder, *files.contents(MNIST), zipped=True)
    unpacked = files.write_cifar(server.folder, CIFAR10, "binary")
    files.archive(unpacked, server.folder / "cifar-10-binary.tar.gz")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def offer(kind, *mirrors):
        digests = {n: hashlib.sha256((server.folder / n).read_bytes()) for n in kind.checksums}
        monkeypatch.setattr(kind, "checksums", {n: d.hexdigest() for n, d in digests.items()})
        base = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(kind, "mirrors", [f"{base}/{mirror}" for mirror in mirrors])
        return server.requests

    yield offer
    server.closing.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("kind", [MNIST, CIFAR10])
def test_files_are_fetched_once_with_a_progress_bar(tmp_path, serve, capsys, kind):
    requests = serve(kind, "good")
    for cache in (True, False):
        dataset = kind(tmp_path / "root", download=True, test_size=0, cache=cache)
        files.assert_holds(dataset, *files.contents(kind))
    assert len(requests) == len(kind.checksums)
    assert "100%" in capsys.readouterr().err


def test_a_mirror_that_failed_goes_to_the_back(tmp_path, serve):
    requests = serve(MNIST, "missing", "wrong", "cut", "moved")
    files.assert_holds(MNIST(tmp_path / "root", True, True, test_size=0), *files.contents(MNIST))
    assert requests == ["missing", "wrong", "cut", *["moved", "good"] * 4]


def test_a_failure_names_each_mirror_and_leaves_no_file(tmp_path, serve):
    serve(CIFAR10, "missing", "wrong")
    with pytest.raises(ConnectionError, match=r"(?s)/missing/.*404.*/wrong/.*does not match"):
        CIFAR10(tmp_path / "root", download=True)
    assert not [path for path in (tmp_path / "root").rglob("*") if path.is_file()]


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the downloader waits for, on a clock of its own."""
    slept = []
    clock = types.SimpleNamespace(sleep=slept.append, monotonic=lambda: 1 + sum(slept))
    monkeypatch.setattr(_download, "time", clock)
    return slept


@pytest.mark.parametrize(
    ("mirrors", "expected"),
    [
        (["busy3"], [0.5, 1, 2]),
        (["busy2-7"], [7, 7]),
        (["busy1-soon"], [0.5]),
        (["busy1-Sun,_06_Nov_1994_08:49:37_GMT"], []),
        (["busy1-7", "good"], []),
        (["busy1-7", "busy1-3", "missing"], [3]),
    ],
)
def test_a_busy_mirror_is_asked_again_when_it_says(tmp_path, serve, pauses, mirrors, expected):
    serve(CIFAR10, *mirrors)
    assert len(CIFAR10(tmp_path / "root", download=True))
    assert [pause for pause in pauses if pause] == expected


@pytest.mark.parametrize(
    ("mirror", "tries", "reason"),
    [
        ("busy9", 4, "429"),
        ("cut", 4, "IncompleteRead"),
        ("busy9-3600", 1, "again in 3600 seconds"),
        ("missing", 1, "404"),
    ],
)
def test_tries_are_limited(tmp_path, serve, pauses, mirror, tries, reason):
    requests = serve(CIFAR10, mirror)
    with pytest.raises(ConnectionError, match=reason):
        CIFAR10(tmp_path / "root", download=True)
    assert len(requests) == tries


@pytest.mark.parametrize("umask", [0o002, 0o027])
@pytest.mark.posix
def test_files_follow_the_umask(tmp_path, serve, umask):
    serve(CIFAR10, "good")
    previous = os.umask(umask)
    try:
        CIFAR10(tmp_path / "root", download=True)
    finally:
        os.umask(previous)
    modes = [path.stat().st_mode & 0o777 for path in tmp_path.glob("root/**/*.*")]
    assert modes == [0o666 & ~umask] * 2


def test_a_silent_mirror_times_out(tmp_path, serve, monkeypatch):
    serve(CIFAR10, "silent")
    monkeypatch.setattr(CIFAR10, "download_timeout", 0.1)
    with pytest.raises(ConnectionError, match="timed out"):
        CIFAR10(tmp_path / "root", download=True)


def test_an_interrupted_download_goes_on_with_the_missing_files(tmp_path, serve):
    requests, folder = serve(MNIST, "good"), tmp_path / "root/MNIST/raw"
    folder.mkdir(parents=True)
    shutil.copy(tmp_path / "server/train-images-idx3-ubyte.gz", folder)
    assert len(MNIST(tmp_path / "root", download=True)) == 16
    assert len(requests) == 3


def test_the_users_own_files_need_no_checksum(tmp_path, serve):
    requests, own = serve(MNIST, "good"), files.contents(MNIST, seed=1)
    files.write_idx(tmp_path / "root/MNIST/raw", *own, zipped=True)
    files.assert_holds(MNIST(tmp_path / "root", download=True, test_size=0), *own)
    assert not requests


def test_a_missing_extra_is_explained(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(ImportError, match="needs the package pooch"):
        MNIST(tmp_path, download=True)
