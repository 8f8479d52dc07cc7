import shutil
import zipfile
from collections import OrderedDict

import numpy as np
import pytest

import lucid
from tests.serialization.samples import DATA, assert_same
from tests.support import run_python

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)
EXPECTED = {
    "model": OrderedDict(weight=GRID, tied=GRID, steps=np.array(7)),
    "views": [GRID.T, GRID[1:, ::2], np.tile(GRID[0], (2, 1))],
    "bfloat16": np.float32([1, -2.5]),
    "parameter": np.float64([0.1]),
    "plain": [3, 0.5, "text", (2, 3), "cpu", np.float64(0.25)],
}
ZIP = DATA / "formats" / "torch_zip.pt"


@pytest.mark.parametrize("name", ["torch_zip.pt", "torch_old.pth"])
def test_both_formats_open_under_any_name(tmp_path, name):
    assert_same(lucid.load(DATA / "formats" / name), EXPECTED)
    assert_same(lucid.load(shutil.copy(DATA / "formats" / name, tmp_path / "model.bin")), EXPECTED)


def test_pytorch_is_not_needed():
    done = run_python(f"""
        import sys
        sys.modules["torch"] = None
        import lucid
        print(lucid.load({str(ZIP)!r})["bfloat16"].tolist())
    """)
    assert done.stdout == "[1.0, -2.5]\n", done.stderr


def repacked(path, edit, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(ZIP) as old, zipfile.ZipFile(path, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, edit(name.partition("/")[2], old.read(name)))
    return path


def test_compressed_archive_opens(tmp_path):
    path = repacked(tmp_path / "small.pt", lambda name, data: data, zipfile.ZIP_DEFLATED)
    assert_same(lucid.load(path), EXPECTED)


# The opcodes of the weight's offset, shape and strides.
def layout(offset, rows, row_stride):
    rows = b"\x8a\x08" + rows.to_bytes(8, "little") if rows > 255 else b"K%c" % rows
    return b"K%c%bK\x04\x86q\x0bK%cK\x01\x86" % (offset, rows, row_stride)


@pytest.mark.parametrize(
    ("part", "old", "new", "message"),
    [
        ("data.pkl", layout(0, 3, 4), layout(1, 3, 4), "outside its storage"),
        ("data.pkl", layout(0, 3, 4), layout(0, 3, 5), "outside its storage"),
        ("data.pkl", layout(0, 3, 4), layout(0, 2**40, 0), "far more data"),
        ("data/0", GRID.tobytes(), GRID[:2].tobytes(), "should have 48 bytes"),
        ("byteorder", b"little", b"big", "big-endian"),
    ],
    ids=["offset", "stride", "expanded", "short storage", "byte order"],
)
def test_impossible_tensor_is_refused(tmp_path, part, old, new, message):
    path = repacked(
        tmp_path / "bad.pt", lambda name, data: data.replace(old, new) if name == part else data
    )
    with pytest.raises(ValueError, match=f"bad.pt.*{message}"):
        lucid.load(path)


def test_changed_value_is_reported_by_the_checksum(tmp_path):
    changed = ZIP.read_bytes().replace(GRID.tobytes(), (GRID + 1).tobytes())
    (tmp_path / "bad.pt").write_bytes(changed)
    with pytest.raises(ValueError, match=r"bad\.pt.*CRC"):
        lucid.load(tmp_path / "bad.pt")
