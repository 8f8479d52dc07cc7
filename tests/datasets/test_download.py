"""Downloads, from a server that these tests run on 127.0.0.1."""

import hashlib
import http.server
import shutil
import sys
import threading

import pytest

from lucid.datasets import CIFAR10, MNIST
from tests.datasets import files

pytest.importorskip("pooch")
pytest.importorskip("tqdm")


class Handler(http.server.BaseHTTPRequestHandler):
    """The first part of the path says how the mirror behaves."""

    def do_GET(self):
        _, mirror, name = self.path.split("/")
        self.server.requests.append(mirror)
        content = (self.server.folder / name).read_bytes()
        if mirror == "silent":
            self.server.closing.wait()
        elif mirror == "missing":
            self.send_error(404)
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
